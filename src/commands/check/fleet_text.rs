//! The findings of many hosts as text.

use super::fleet_report::{CheckedHost, FabricCheck, FleetCheck};
use crate::commands::fleet::conclude;
use crate::findings::{Severity, Verdict};
use crate::render::findings::text as findings;
use crate::render::page::{Page, Screen, Tone};
use crate::units::counting::{by_key, tally};
use crate::words::names;

/// Each fault, doubt and next step once, with the hosts that have it.
pub fn text(fleet: &FleetCheck, verbose: bool, screen: Screen) -> String {
    let mut page = Page::new(screen);
    findings::head(
        &mut page,
        &names::count(fleet.host_count, "host"),
        fleet.verdict,
    );
    faults(&mut page, fleet);
    findings::remarks(&mut page, &fleet.ignored, &fleet.unused_waivers, verbose);
    unchecked(&mut page, fleet);
    between_hosts(&mut page, fleet);
    match verbose {
        true => skipped(&mut page, fleet),
        false => open(&mut page, fleet),
    }
    conclude(&mut page, summary(fleet), fleet.unreadable);
    page.finish()
}

fn faults(page: &mut Page, fleet: &FleetCheck) {
    for shared in &fleet.findings {
        page.gap();
        findings::full(page, shared.finding);
        findings::on_hosts(page, "  ", &shared.hosts, fleet.host_count);
        if shared.messages_vary {
            let first = shared.hosts[0];
            let words = format!("the details are those of {first}; --format csv has each host's");
            page.hanging("  ", Tone::Plain, &words);
        }
    }
    for shared in &fleet.waived {
        findings::waived(page, shared.waived);
        findings::on_hosts(page, "  ", &shared.hosts, fleet.host_count);
    }
}

/// Why the hosts that have no warning have not passed.
fn unchecked(page: &mut Page, fleet: &FleetCheck) {
    let hosts = fleet
        .hosts
        .iter()
        .filter(|host| host.verdict == Verdict::Unchecked);
    let reasons = hosts.map(|host| (findings::why_unchecked(host.verdicts), host.host));
    for (reason, hosts) in by_key(reasons) {
        page.gap();
        page.item("Unchecked: ", Tone::Strong, "  ", &reason);
        findings::on_hosts(page, "  ", &hosts, fleet.host_count);
    }
}

/// How the runs lie, and what was seen of the cables.
fn between_hosts(page: &mut Page, fleet: &FleetCheck) {
    page.gap();
    for spread in &fleet.measurements {
        let (lowest, median) = (spread.lowest.figure(), spread.median.figure());
        let figures = match spread.runs {
            1 => spread.highest.to_string(),
            _ => format!("{lowest} to {}, median {median}", spread.highest),
        };
        let runs = names::count(spread.runs, "run");
        let ceiling = names::clause(spread.ceiling, |most| {
            format!("; the ceiling is {}", most.figure())
        });
        let words = format!("{runs} of {}: {figures}{ceiling}", spread.test);
        page.item("Measured: ", Tone::Strong, "  ", &words);
    }
    let Some(fabric) = &fleet.fabric else { return };
    page.item("Cables: ", Tone::Strong, "  ", &cables(fabric));
    for reason in open_on(fabric) {
        page.item("Not sure: ", Tone::Strong, "  ", &reason);
    }
}

/// `512 in fabric.txt, held to plan.csv`
pub fn cables(fabric: &FabricCheck) -> String {
    let plan = fabric.plan.as_ref();
    let plan = plan.map_or("with no plan".to_owned(), |plan| format!("held to {plan}"));
    format!(
        "{} in {}, {plan}",
        names::number(fabric.cables),
        fabric.source.name
    )
}

/// All that was not seen or not judged of the cables.
pub fn open_on(fabric: &FabricCheck) -> Vec<String> {
    let skipped = fabric.not_checked.iter();
    let skipped = skipped.map(|skipped| format!("{}: {}", skipped.rule, skipped.reason));
    let unseen = fabric.basis.not_judged.iter().chain(&fabric.source.gaps);
    unseen.cloned().chain(skipped).collect()
}

/// The doubts and the next steps.
fn open(page: &mut Page, fleet: &FleetCheck) {
    for open in &fleet.open {
        let mut words = open.words.clone();
        if open.words_vary {
            words += &format!(" (so on {}; --verbose has each host's)", open.hosts[0]);
        }
        page.gap();
        page.item(open.lead, Tone::Strong, "  ", &words);
        findings::on_hosts(page, "  ", &open.hosts, fleet.host_count);
    }
}

/// Every rule that could not look, with its reason.
fn skipped(page: &mut Page, fleet: &FleetCheck) {
    let all = fleet.not_checked.iter();
    let alike = by_key(all.map(|skip| ((&skip.skipped.reason, &skip.hosts), skip.skipped.rule)));
    if !alike.is_empty() {
        page.heading("Not checked");
    }
    for ((reason, hosts), rules) in alike {
        page.item(
            "  ",
            Tone::Plain,
            "    ",
            &format!("{}: {reason}", rules.join(", ")),
        );
        findings::on_hosts(page, "    ", hosts, fleet.host_count);
    }
}

/// How a host is counted in the last line, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Standing {
    #[strum(to_string = "with errors")]
    Errors,
    #[strum(to_string = "with warnings")]
    Warnings,
    #[strum(to_string = "with notes")]
    FailingNotes,
    #[strum(to_string = "unchecked")]
    Unchecked,
    #[strum(to_string = "with only waived faults")]
    Waived,
    #[strum(to_string = "with no problems found")]
    Passed,
}

fn standing(host: &CheckedHost) -> Standing {
    match (host.verdicts.worst(), host.verdict) {
        (Some(Severity::Error), _) => Standing::Errors,
        (Some(Severity::Warning), _) => Standing::Warnings,
        (_, Verdict::Failed | Verdict::Warned) => Standing::FailingNotes,
        (_, Verdict::Unchecked) => Standing::Unchecked,
        (_, Verdict::Passed) if !host.waived.is_empty() => Standing::Waived,
        (_, Verdict::Passed) => Standing::Passed,
    }
}

/// `64 hosts: 2 with errors, 62 with no problems found`
pub fn summary(fleet: &FleetCheck) -> String {
    let counts = tally(fleet.hosts.iter().map(standing));
    let counts = Vec::from_iter(counts.iter().map(|(how, count)| format!("{count} {how}")));
    let mut summary = format!(
        "{}: {}",
        names::count(fleet.host_count, "host"),
        counts.join(", ")
    );
    let unplaced = fleet
        .findings
        .iter()
        .filter(|shared| shared.hosts.is_empty());
    match unplaced
        .filter(|shared| shared.finding.is_problem())
        .count()
    {
        0 => {}
        count => summary += &format!("; {} of no one host", names::count(count, "fault")),
    }
    summary
}
