//! Runs the rules on a host. Every command takes its findings from here.

use super::needs::{self, Extent, Lack, Unseen};
use super::shared::HostRule;
use super::table::RULES;
use super::{basis, failures};
use crate::capture::Aspect;
use crate::findings::{
    Finding, Next, Outcome, PASTE_THE_HOST, RUN_ON_THE_HOST, Severity, Verdicts,
};
use crate::host::Topology;
use crate::import::readers;
use crate::units::counting::distinct;
use crate::words::about;

/// Runs every rule that is not named in `ignored`.
pub fn check(host: &Topology, ignored: &[String]) -> Verdicts {
    check_with(host, ignored, Vec::new(), None)
}

/// Likewise, for the question whether a job runs well. A log passes by what it shows of the job.
pub fn check_job(host: &Topology, ignored: &[String]) -> Verdicts {
    let mut verdicts = check(host, ignored);
    if host.sees(Aspect::Log) {
        verdicts.basis = basis::of_log(host, &verdicts);
    }
    verdicts.failing_on(Severity::Error)
}

/// Likewise, for the question whether the copies of `topo measure` prove a host. It passes only if
/// every GPU made them.
pub fn check_copies(host: &Topology, ignored: &[String]) -> Verdicts {
    let mut verdicts = check(host, ignored);
    let unmeasured = failures::copies::coverage::skipped(host);
    verdicts.basis.not_judged.extend(unmeasured);
    verdicts.failing_on(Severity::Error)
}

/// `given` has the outcomes of rules that look at more than the host, such as a baseline. What a
/// live host logged before `since_s` is left out.
pub fn check_with(
    host: &Topology,
    ignored: &[String],
    mut given: Vec<(&'static str, Outcome)>,
    since_s: Option<u64>,
) -> Verdicts {
    let (mut verdicts, mut asks) = (Verdicts::default(), Vec::new());
    let given_rules = Vec::from_iter(given.iter().map(|(rule, _)| *rule));
    for rule in RULES {
        let name = rule.page.rule;
        if ignored.iter().any(|ignored| ignored == name) {
            verdicts.ignored.push(name);
            continue;
        }
        let unseen = match unseen_needs(host, rule) {
            Ok(unseen) => unseen,
            Err(absent) => {
                verdicts.record(name, Outcome::not_applicable(absent));
                continue;
            }
        };
        let given = given.extract_if(.., |(rule, _)| *rule == name).next();
        let look = || given.map_or_else(|| (rule.check)(host), |(_, outcome)| outcome);
        let outcome = as_far_as_seen(look, &unseen);
        if !matches!(outcome, Outcome::NotApplicable(_)) {
            asks.extend(commands(&unseen).into_iter().map(|command| (command, name)));
        }
        verdicts
            .had_evidence
            .extend(unseen.is_empty().then_some(name));
        verdicts.record(name, outcome);
    }
    verdicts.ask(asks);
    offer_a_paste(&mut verdicts);
    let has_run = host.sees(Aspect::Log) || !host.facts.benchmarks.is_empty();
    let unborrowed = host.facts.own.as_deref().unwrap_or(&host.facts);
    verdicts.is_of_a_job = has_run && unborrowed.is_of_a_job();
    verdicts.basis = basis::of_host(host, &verdicts);
    for apart in &host.facts.apart {
        let alone = check(&Topology::new(apart.facts.clone()), ignored);
        verdicts.include(&about::whence(&apart.facts), alone);
    }
    if let Some(own) = &host.facts.own {
        let alone = check(&Topology::new((**own).clone()), ignored);
        blame_only_what_is_own(&mut verdicts, &alone, &given_rules);
        // Nor does wiring that may be another host's earn this one a pass.
        verdicts.basis = alone.basis;
    }
    verdicts.next.extend(needs::measurement(host, &verdicts));
    failures::copies::file(host, &mut verdicts);
    failures::file(host, since_s, &mut verdicts);
    follow_the_worst(&mut verdicts);
    verdicts.failing_on(Severity::Error)
}

/// Where it would take several tools to show the rest, one block shows all that they would.
fn offer_a_paste(verdicts: &mut Verdicts) {
    let is_a_tools = |next: &&Next| readers::shown_by(next.command).is_some();
    if verdicts.next.iter().filter(is_a_tools).count() < 2 {
        return;
    }
    let rules = verdicts.next.iter().flat_map(|next| next.rules.clone());
    let rules = distinct(rules);
    verdicts.next.retain(|next| next.command != RUN_ON_THE_HOST);
    verdicts.next.push(Next {
        command: PASTE_THE_HOST,
        rules,
        is_for_a_failure: false,
    });
}

/// The cause of a fault matters more than the rest of the host. A failure in a log has its own step.
fn follow_the_worst(verdicts: &mut Verdicts) {
    let mut problems = verdicts.findings.iter().filter(|own| own.is_problem());
    let step = problems.find_map(|finding| Some((finding.follow_up?, finding.rule)));
    if let Some((command, rule)) = step.filter(|_| !verdicts.has_a_failure) {
        verdicts.ask_first(command, rule);
    }
}

/// One matrix beside several hosts gives each its wiring, and may be any one's. So a fault in the
/// wiring is a host's only if its own evidence, checked `alone`, shows one too.
fn blame_only_what_is_own(verdicts: &mut Verdicts, alone: &Verdicts, given: &[&str]) {
    use Aspect::{Environment, Log, Measurements, NcclSettings};
    let is_about_the_job = |name: &str| {
        let mut needs = RULES
            .iter()
            .filter(|rule| rule.page.rule == name)
            .flat_map(|rule| rule.needs);
        needs.any(|need| [Environment, Log, Measurements, NcclSettings].contains(need))
    };
    for finding in &mut verdicts.findings {
        let is_shown = |own: &Finding| own.rule == finding.rule && own.severity >= finding.severity;
        let is_own = is_about_the_job(finding.rule)
            || given.contains(&finding.rule)
            || alone.findings.iter().any(is_shown);
        if !is_own {
            finding.is_of_no_host = true;
            finding.message += " (in output that names no host)";
        }
    }
}

/// What a rule needs and the evidence does not show. Fails where its subject is known to be absent.
fn unseen_needs(host: &Topology, rule: &HostRule) -> Result<Vec<Unseen>, &'static str> {
    let lacks = rule
        .needs
        .iter()
        .filter_map(|need| needs::lack(host, *need));
    let unseen = lacks.map(|lack| match lack {
        Lack::Absent(reason) => Err(reason),
        Lack::Unseen(unseen) => Ok(unseen),
    });
    unseen.collect()
}

/// A rule judges what it finds. That it could not see everything is added here, so that
/// finding nothing in nothing is no pass.
fn as_far_as_seen(look: impl FnOnce() -> Outcome, unseen: &[Unseen]) -> Outcome {
    let Some(widest) = unseen.iter().min_by_key(|lack| lack.extent) else {
        return look();
    };
    let reason = widest.reason.clone();
    if widest.extent == Extent::Subject {
        return Outcome::Blind(reason);
    }
    match look() {
        Outcome::Looked { faults, blind }
            if widest.extent == Extent::Some || !faults.is_empty() =>
        {
            Outcome::doubting(faults, [reason].into_iter().chain(blind))
        }
        Outcome::Looked { .. } | Outcome::Blind(_) => Outcome::Blind(reason),
        not_applicable => not_applicable,
    }
}

/// The commands that would show what a rule lacks. A capture shows it all.
fn commands(unseen: &[Unseen]) -> Vec<&'static str> {
    let mut commands = Vec::from_iter(unseen.iter().filter_map(|lack| lack.command));
    commands.dedup();
    if commands.contains(&RUN_ON_THE_HOST) {
        vec![RUN_ON_THE_HOST]
    } else {
        commands
    }
}
