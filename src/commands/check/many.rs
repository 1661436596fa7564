//! Checks many hosts, and holds them to the list of those expected.

use super::arguments::Args;
use super::bad_runs::BadRuns;
use super::between::Between;
use super::fleet::{self, HostResult};
use super::fleet_report::FleetCheck;
use super::fleet_text;
use super::gate::Gate;
use super::markdown::{self, Occasion};
use super::one_of_many::{Checked, Checker, Endings};
use super::run_files::RunFiles;
use crate::commands::check_options::{Format, Options};
use crate::commands::fleet::{self as files, Fleet, Unreadable};
use crate::commands::outside::Outside;
use crate::commands::sources;
use crate::commands::status::Status;
use crate::fabric::host_captures::Join;
use crate::findings::{Finding, Outcome, Verdict, Verdicts};
use crate::host::Topology;
use crate::host::join::Parts;
use crate::render::escape;
use crate::render::findings::csv::Ticket;
use crate::rules::fleet::domain_split::{self, Member};
use crate::rules::fleet::host_missing::{self, Missing};
use crate::units::HostList;
use crate::units::names::host_key;
use crate::words::names;
use anyhow::Result;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const HOST_MISSING: &str = host_missing::RULE.page.rule;

/// How many sources a report names. A shell's `*` can give thousands.
const SOURCES_NAMED: usize = 6;

/// One `topo check` of many hosts.
pub struct Run<'a> {
    args: &'a Args,
    options: &'a Options,
    gate: &'a Gate<'a>,
    /// The value of `--nodes`.
    nodes: Option<HostList>,
    outside: &'a dyn Outside,
    endings: Endings,
}

impl<'a> Run<'a> {
    /// A run that has checked no host yet.
    pub fn new(
        args: &'a Args,
        gate: &'a Gate<'a>,
        nodes: Option<HostList>,
        outside: &'a dyn Outside,
    ) -> Self {
        Self {
            args,
            options: &args.options,
            gate,
            nodes,
            outside,
            endings: Endings::default(),
        }
    }

    fn checker<'b>(&'b self, bad_runs: &'b BadRuns, keeps_nics: bool) -> Result<Checker<'b>> {
        Ok(Checker {
            gate: self.gate,
            endings: &self.endings,
            bad_runs,
            has_a_list: self.nodes.is_some(),
            keeps_nics,
            fabric: self.args.between.join(self.outside)?,
        })
    }

    /// Checks each file as a host of its own, with the runs that name it.
    pub fn of_files(&self, paths: &[PathBuf], runs: &RunFiles) -> Result<Status> {
        let checker = self.checker(&runs.bad_runs, !runs.by_host.is_empty())?;
        let check = |position: usize, host: Topology| {
            let name = host.facts.host.name.clone();
            let name = name.unwrap_or_else(|| files::stem(&paths[position]));
            checker.check(host, &name, runs.by_host.get(&host_key(&name)))
        };
        let mut read = files::read_all(self.outside, paths, &self.args.source.options, check)?;
        let names = read
            .hosts
            .iter()
            .map(|(name, own)| own.own_name.as_ref().unwrap_or(name));
        let captured = HashSet::<_>::from_iter(names.map(|name| host_key(name)));
        for (_, own) in runs
            .by_host
            .iter()
            .filter(|(key, _)| !captured.contains(*key))
        {
            let mut host = checker.check(own.alone()?, &own.name, Some(own));
            (host.has_no_capture, host.kept.on_fabric) = (true, None);
            read.hosts.push((own.name.clone(), host));
        }
        let mut loose = Verdicts::default();
        for (file, remarks) in &runs.of_no_host {
            loose.include(file, remarks.clone());
        }
        let unexplained = match &self.nodes {
            Some(nodes) => {
                let unexplained = take_unexplained(&mut read, nodes, paths, runs);
                for file in &unexplained {
                    self.outside.tell(&file.message);
                }
                unexplained
            }
            None => {
                read = read.told(self.outside)?;
                std::mem::take(&mut read.unreadable)
            }
        };
        self.finish(read, checker.fabric, loose.findings, &unexplained)
    }

    /// Checks the hosts that some texts hold between them.
    pub fn of_hosts(&self, hosts: Vec<Parts>, bad_runs: &BadRuns) -> Result<Status> {
        let has_a_run = hosts.iter().flat_map(Parts::runs).next().is_some();
        let checker = self.checker(bad_runs, has_a_run)?;
        let check = |parts: Parts| {
            let name = parts.name().unwrap_or("unnamed").to_owned();
            let checked = checker.check(Topology::new(parts.join()), &name, None);
            (name, checked)
        };
        let read = Fleet {
            hosts: hosts.into_iter().map(check).collect(),
            unreadable: Vec::new(),
        };
        self.finish(read, checker.fabric, Vec::new(), &[])
    }

    /// Sets the hosts against each other and against the fabric.
    fn between(&self, hosts: &mut [(String, Checked)], join: Option<Join>) -> Result<Between> {
        let (ignored, flags) = (&self.options.ignore, &self.args.between);
        let names = hosts.iter().map(|(name, _)| &**name);
        let mut between = match &self.nodes {
            Some(nodes) => Between::new(nodes.names()),
            None => Between::new(names),
        };
        let cabled = hosts
            .iter_mut()
            .filter_map(|(name, own)| Some((name.clone(), own.kept.on_fabric.take()?)));
        let cabled = Vec::from_iter(cabled);
        let fabric =
            join.map(|join| between.check_cables((join, cabled), flags, ignored, self.outside));
        let kept = Vec::from_iter(hosts.iter().map(|(name, own)| (&**name, &own.kept)));
        between.compare_runs(&kept, fabric.transpose()?.as_ref(), ignored);
        if !ignored
            .iter()
            .any(|rule| rule == domain_split::RULE.page.rule)
        {
            let trays = kept
                .iter()
                .filter_map(|(name, own)| Some((*name, own.domain.as_ref()?)));
            let baseline = self.gate.golden().and_then(Member::of);
            between.compare_domains(&Vec::from_iter(trays), baseline.as_ref());
        }
        Ok(between)
    }

    /// Leaves the hosts of the list, and adds those that it lacks.
    fn hold_to(&self, nodes: &HostList, read: &mut Fleet<Checked>) {
        // For each listed host, why it has no capture to go by. None once it has one.
        let mut missing = vec![Some(Missing::NoFile); nodes.names().len()];
        read.unreadable.retain(|broken| {
            let position = nodes.position(&files::stem(Path::new(&broken.file)));
            position.inspect(|at| missing[*at] = Some(Missing::Unreadable(broken.message.clone())));
            position.is_some()
        });
        read.hosts.retain(|(name, host)| {
            let Some(at) = nodes.position(name).filter(|_| !host.has_no_capture) else {
                return false;
            };
            let is_another = |own: &String| nodes.position(own).is_some_and(|other| other != at);
            let trouble = host
                .own_name
                .clone()
                .filter(is_another)
                .map(Missing::OfAnother);
            let trouble = trouble.or(host.is_empty.then_some(Missing::Empty));
            let is_good = trouble.is_none();
            if missing[at].is_some() {
                missing[at] = trouble;
            }
            is_good
        });
        for (name, missing) in nodes.names().zip(missing) {
            read.hosts
                .extend(missing.map(|why| (name.to_owned(), self.absent(why))));
        }
    }

    fn absent(&self, why: Missing) -> Checked {
        let mut verdicts = Verdicts::default();
        match self.options.ignore.iter().any(|rule| rule == HOST_MISSING) {
            true => verdicts.ignored.push(HOST_MISSING),
            false => verdicts.record(HOST_MISSING, Outcome::of([why]).worded(host_missing::words)),
        }
        Checked {
            verdicts: self.endings.shared(verdicts),
            ..Checked::default()
        }
    }

    /// The faults of no one host, each once, whichever hosts borrowed the wiring that has it.
    fn of_no_host(&self, hosts: &[(String, Checked)], loose: Vec<Finding>) -> Verdicts {
        let borrowed = hosts.iter().flat_map(|(_, host)| &host.of_no_host);
        let (mut verdicts, mut kinds) = (Verdicts::default(), HashSet::new());
        let each_once = borrowed
            .filter(|finding| kinds.insert(finding.kind()))
            .cloned();
        each_once
            .chain(loose)
            .for_each(|finding| verdicts.insert(finding));
        self.options.settle(None, verdicts)
    }

    /// Adds to a host's own result what the comparisons found, and applies the waivers.
    fn settled(&self, name: String, host: Checked, between: &Between) -> HostResult {
        let (mut verdicts, key) = ((*host.verdicts).clone(), host_key(&name));
        let found = between.of_host.get(&key).into_iter().flatten();
        found.for_each(|finding| verdicts.insert(finding.clone()));
        let doubts = between.not_judged.get(&key).into_iter().flatten();
        verdicts.basis.not_judged.extend(doubts.cloned());
        let mut verdicts = self.options.settle(Some(&name), verdicts);
        verdicts.fold_echoes();
        HostResult {
            verdicts: self.endings.shared(verdicts),
            serial: host.serial,
            name,
        }
    }

    fn occasion(&self, hosts: &[(String, Checked)]) -> Occasion {
        let Args { gate, source, .. } = self.args;
        let given = Vec::from_iter(source.paths.iter().map(|path| sources::name(path)));
        let mut inputs = vec![("Sources", names::some_of(&given, SOURCES_NAMED))];
        inputs.retain(|_| !given.is_empty());
        let files = [
            ("Baseline", &gate.expect),
            ("Earlier captures", &gate.since),
            ("Waivers", &self.options.waivers),
        ];
        let named =
            |(what, path): (_, &Option<PathBuf>)| Some((what, sources::name(path.as_ref()?)));
        inputs.extend(files.into_iter().filter_map(named));
        let least = self.options.fail_on.severity().name();
        inputs.push(("Fails on", format!("any {least}, or worse")));
        let times = hosts.iter().filter_map(|(_, host)| host.unix_time_s);
        Occasion {
            inputs,
            now: self.outside.now(),
            captured: times.clone().min().zip(times.max()),
        }
    }

    /// `unexplained` are the bad files that no finding stands for.
    fn finish(
        &self,
        mut read: Fleet<Checked>,
        join: Option<Join>,
        mut loose: Vec<Finding>,
        unexplained: &[Unreadable],
    ) -> Result<Status> {
        let options = self.options;
        // A host that is not listed still clears or blames those that are.
        let mut between = self.between(&mut read.hosts, join)?;
        if let Some(nodes) = &self.nodes {
            self.hold_to(nodes, &mut read);
        }
        read.unreadable.extend_from_slice(unexplained);
        loose.append(&mut between.of_no_host);
        let (of_no_host, occasion) = (
            self.of_no_host(&read.hosts, loose),
            self.occasion(&read.hosts),
        );
        let settled = |(name, host)| self.settled(name, host, &between);
        let mut hosts = Vec::from_iter(read.hosts.into_iter().map(settled));
        hosts.sort_by(|a, b| names::natural(&a.name, &b.name));
        let lists_skips =
            options.verbose || matches!(options.format(), Format::Json | Format::Markdown);
        let mut report = fleet::group(&hosts, &of_no_host, lists_skips);
        report.unreadable = &read.unreadable;
        report.unused_waivers = options.unused_waivers();
        (report.measurements, report.fabric) = (between.spreads, between.fabric);
        let has_unseen_cables = report.fabric.iter().any(|own| !own.basis.earns_a_pass());
        if !unexplained.is_empty() || has_unseen_cables {
            report.verdict = report.verdict.max(Verdict::Unchecked);
        }
        let text = match options.format() {
            Format::Json => escape::json(&report)?,
            Format::Csv => self.ticket(&report, &of_no_host, unexplained).text()?,
            Format::Markdown => markdown::text(&report, &occasion),
            _ => fleet_text::text(&report, options.verbose, options.screen(self.outside)),
        };
        self.outside.deliver(&text, options.file())?;
        Ok(files::status(
            report.verdict == Verdict::Failed,
            unexplained,
        ))
    }

    fn ticket(
        &self,
        report: &FleetCheck,
        of_no_host: &Verdicts,
        unreadable: &[Unreadable],
    ) -> Ticket {
        let mut ticket = Ticket::new(self.options.fail_on.severity());
        for host in &report.hosts {
            ticket.add_host(host.host, host.serial, host.verdicts);
        }
        ticket.add_faults("", None, of_no_host);
        for reason in report.fabric.iter().flat_map(|own| &own.basis.not_judged) {
            ticket.remark("", "", "unchecked", reason);
        }
        for Unreadable { file, message } in unreadable {
            ticket.remark(&files::stem(Path::new(file)), "", "unchecked", message);
        }
        ticket.add_remarks(&report.ignored, &report.unused_waivers);
        ticket
    }
}

/// Takes out the bad files that `--nodes` does not account for, such as a run that never began.
/// A listed host's bad capture is a finding, which a waiver can accept. Any other bad file in a
/// folder of captures is taken for that of a host that is not listed.
fn take_unexplained(
    read: &mut Fleet<Checked>,
    nodes: &HostList,
    paths: &[PathBuf],
    runs: &RunFiles,
) -> Vec<Unreadable> {
    let bad = HashSet::<_>::from_iter(read.unreadable.iter().map(|own| &own.file));
    let good = paths
        .iter()
        .filter(|path| !bad.contains(&sources::name(path)));
    let mut of_captures = HashSet::<_>::from_iter(good.filter_map(|path| path.parent()));
    of_captures.retain(|folder| !runs.folders.contains(*folder));
    let captured = read.hosts.iter().filter(|(_, own)| !own.has_no_capture);
    let captured = HashSet::<_>::from_iter(captured.filter_map(|(name, _)| nodes.position(name)));
    let is_explained = |path: &Path| {
        let host = nodes.position(&files::stem(path));
        host.is_some_and(|host| !captured.contains(&host))
            || path.parent().is_some_and(|own| of_captures.contains(own))
    };
    let is_unexplained = |own: &mut Unreadable| !is_explained(Path::new(&own.file));
    read.unreadable.extract_if(.., is_unexplained).collect()
}
