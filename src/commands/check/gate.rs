//! What a host is held to beyond its own evidence: a baseline, its past, an age and required rules.

use crate::capture::Aspect;
use crate::commands::check_options::{Options, rule_names};
use crate::commands::outside::Outside;
use crate::commands::{fleet, sources};
use crate::findings::{Outcome, Severity, Verdicts};
use crate::host::Topology;
use crate::host::coverage::Coverage;
use crate::rules;
use crate::rules::fleet::baseline::{self, Baseline};
use crate::rules::fleet::{host_rebooted, host_stale};
use crate::rules::pcie::link_errors::{self, Earlier};
use crate::units::names::host_key;
use anyhow::{Context, Result, bail};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
pub struct Flags {
    /// Hold each host to this capture of a good one
    #[arg(long, value_name = "GOLDEN")]
    pub expect: Option<PathBuf>,
    /// Fail if this rule could not look; repeat it, or separate rules with commas
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    #[arg(value_parser = rule_names(rules::pages()), hide_possible_values = true)]
    require: Vec<String>,
    /// Judge how the error counts grew since this capture, or this folder of them
    #[arg(long, value_name = "EARLIER")]
    pub since: Option<PathBuf>,
    /// Warn of a capture that is older than this, such as 30m, 12h or 7d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    max_age: Option<Duration>,
}

/// The flags, with the files that they name read once for a whole fleet.
pub struct Gate<'a> {
    flags: &'a Flags,
    ignored: &'a [String],
    baseline: Option<Baseline>,
    earlier: Option<EarlierHosts>,
    now: SystemTime,
}

/// The captures of `--since`, by the [`key`] of each host.
type EarlierHosts = HashMap<String, Earlier>;

const BASELINE: &str = baseline::RULE.page.rule;
const HOST_REBOOTED: &str = host_rebooted::RULE.page.rule;
const HOST_STALE: &str = host_stale::RULE.page.rule;
/// It tells of the files that were given and played no part.
const SOURCES_DISAGREE: &str = "sources-disagree";
const LINK_ERRORS: &str = link_errors::RULE.page.rule;

/// A host's short name in lower case. It is empty for one that has none.
fn key(host: &Topology) -> String {
    host_key(host.facts.host.name.as_deref().unwrap_or_default())
}

fn one_host(outside: &dyn Outside, path: &Path) -> Result<Topology> {
    let mut hosts = sources::topologies(outside, path)?;
    if hosts.len() != 1 {
        let (name, count) = (sources::name(path), hosts.len());
        bail!("{name}: it is about {count} hosts, and one is needed");
    }
    Ok(hosts.remove(0))
}

/// Reads `--expect`, and refuses a capture that any host would match.
fn golden(outside: &dyn Outside, path: &Path) -> Result<Baseline> {
    let (golden, name) = (one_host(outside, path)?, sources::name(path));
    if golden.gpus_and_nics().next().is_none() {
        bail!("{name}: it shows no GPU and no RDMA NIC, so any host would match it");
    } else if golden.driver_answers() == Some(false) {
        bail!("{name}: its GPU driver did not answer, so it is not of a good host");
    }
    let findings = rules::check(&golden, &[]).findings;
    if let Some(fault) = findings
        .first()
        .filter(|worst| worst.severity == Severity::Error)
    {
        outside.tell(&format!(
            "{name}: the baseline itself has an error: {}",
            fault.message
        ));
    }
    Ok(Baseline::new(golden))
}

/// Reads `--since`, which is one capture or a folder of them.
fn earlier(outside: &dyn Outside, path: &Path) -> Result<EarlierHosts> {
    let keep = |host: &Topology| (key(host), Earlier::of(host));
    if !outside.is_folder(path) {
        return Ok(HashMap::from([keep(&one_host(outside, path)?)]));
    }
    let read = fleet::read_with(outside, &[path.to_owned()], |_, path| {
        let hosts = sources::topologies(outside, path)?;
        Ok(Vec::from_iter(
            hosts
                .iter()
                .map(|host| (host.facts.host.name.clone(), keep(host))),
        ))
    })?;
    let mut hosts = Vec::from_iter(read.told(outside)?.hosts.into_iter().map(|(_, kept)| kept));
    // Of several of one host, the latest stands.
    hosts.sort_by_key(|(_, earlier)| earlier.unix_time_s);
    Ok(HashMap::from_iter(hosts))
}

/// A host's own earlier capture, or why there is none.
fn earlier_of<'a>(host: &Topology, all: &'a EarlierHosts) -> Result<&'a Earlier, &'static str> {
    let own = key(host);
    // An anonymized capture has no name to go by.
    let may_be_its = |name: &String| all.len() == 1 && (own.is_empty() || name.is_empty());
    let only = || {
        all.iter()
            .find_map(|(name, earlier)| may_be_its(name).then_some(earlier))
    };
    let found = all.get(&own).or_else(only);
    let found = found.ok_or("--since has no capture of this host, so growth was not checked")?;
    match host
        .facts
        .unix_time_s
        .is_some_and(|now| found.unix_time_s > Some(now))
    {
        true => Err("the capture of --since is the later one, so growth was not checked"),
        false => Ok(found),
    }
}

impl<'a> Gate<'a> {
    /// Reads the files, and refuses flags that contradict each other.
    pub fn load(flags: &'a Flags, options: &'a Options, outside: &dyn Outside) -> Result<Self> {
        for rule in &flags.require {
            if options.ignore.contains(rule) {
                bail!("{rule} cannot be both required and ignored");
            } else if rule == BASELINE && flags.expect.is_none() {
                bail!("--require {rule} needs --expect");
            } else if rule == HOST_STALE && flags.max_age.is_none() {
                bail!("--require {rule} needs --max-age");
            }
        }
        let baseline = flags.expect.as_ref().map(|path| golden(outside, path));
        let earlier = flags.since.as_ref().map(|path| earlier(outside, path));
        Ok(Self {
            flags,
            ignored: &options.ignore,
            baseline: baseline.transpose().context("--expect")?,
            earlier: earlier.transpose().context("--since")?,
            now: outside.now(),
        })
    }

    /// The host of `--expect`.
    pub fn golden(&self) -> Option<&Topology> {
        self.baseline.as_ref().map(|baseline| &baseline.golden)
    }

    /// Checks a host, with the `given` outcomes of other rules. The waivers are still to be
    /// applied. `was_benchmarked` says that a run in another file had the host in it.
    pub fn check(
        &self,
        host: &Topology,
        mut given: Vec<(&'static str, Outcome)>,
        was_benchmarked: bool,
    ) -> Verdicts {
        // The rules that a flag asks for and that have nothing to go by, each with its flag.
        let (mut blind, mut since_s) = (Vec::new(), None);
        if let Some(all) = &self.earlier {
            let earlier = earlier_of(host, all);
            since_s = earlier.ok().and_then(|earlier| earlier.unix_time_s);
            if earlier.is_err() || host.coverage(Aspect::LinkErrors) == Coverage::None {
                blind.push((LINK_ERRORS, "--since"));
            }
            let boot_id = earlier.ok().and_then(|earlier| earlier.boot_id.as_deref());
            given.push((HOST_REBOOTED, host_rebooted::judge(host, boot_id)));
            let doubt = earlier.err().map(str::to_owned);
            given.push((LINK_ERRORS, link_errors::judge(host, earlier.ok(), doubt)));
        }
        if let Some(most) = self.flags.max_age {
            blind.extend(
                host.facts
                    .unix_time_s
                    .is_none()
                    .then_some((HOST_STALE, "--max-age")),
            );
            given.push((HOST_STALE, host_stale::judge(host, self.now, most)));
        }
        given.extend(
            self.baseline
                .iter()
                .map(|baseline| (BASELINE, baseline.judge(host))),
        );
        // What `--since` could not do is told once, under the rule about error counts.
        let asked_for = given.iter().map(|(rule, _)| *rule);
        let asked_for = Vec::from_iter(asked_for.filter(|rule| *rule != HOST_REBOOTED));
        let mut verdicts = rules::check_with(host, self.ignored, given, since_s);
        for rule in &self.flags.require {
            if rules::lacks_its_run(host, rule, was_benchmarked) {
                let unrun = verdicts
                    .not_applicable
                    .extract_if(.., |own| own.rule == rule);
                verdicts.not_checked.extend(unrun);
            }
            verdicts.require(rule, Severity::Error, "required");
        }
        for (rule, flag) in &blind {
            if !self.flags.require.iter().any(|required| required == rule) {
                verdicts.require(rule, Severity::Warning, &format!("asked for by {flag}"));
            }
        }
        let skipped = verdicts
            .not_checked
            .iter()
            .filter(|skip| asked_for.contains(&skip.rule) || skip.rule == SOURCES_DISAGREE);
        verdicts.unanswered = skipped.cloned().collect();
        // What could be done only in part is told as a doubt, unless a finding tells it.
        let is_told = |rule: &&str| *rule == BASELINE || blind.iter().any(|(own, _)| own == rule);
        verdicts.had_evidence.extend(asked_for);
        verdicts.had_evidence.retain(|rule| !is_told(rule));
        verdicts
    }
}
