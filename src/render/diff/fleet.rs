//! Many hosts as text.

use crate::render::findings;
use crate::render::page::{Page, Screen, Tone};
use crate::report::Severity;
use crate::report::diff::Side;
use crate::report::fleet::{FleetCheck, FleetDiff, Unreadable};
use crate::units::names;
use indexmap::IndexMap;

/// A host list is never wrapped, so that it can be pasted into scontrol or clush.
fn hosts(page: &mut Page, indent: &str, hosts: &[String]) {
    page.verbatim(&format!("{indent}{}", names::host_ranges(hosts)));
}

fn count(hosts: &[String]) -> String {
    names::count(hosts.len(), "host")
}

fn conclude(page: &mut Page, summary: String, unreadable: &[Unreadable]) {
    let files: Vec<_> = unreadable.iter().map(|broken| &broken.file).collect();
    page.heading(&match files.len() {
        0 => summary,
        count => format!(
            "{summary}; {} could not be read: {}",
            names::count(count, "file"),
            names::some_of(&files, 5)
        ),
    });
}

pub fn diff(fleet: &FleetDiff, screen: Screen) -> String {
    let mut page = Page::new(screen);
    for (number, group) in fleet.groups.iter().enumerate() {
        let mut heading = format!("Group {}: {}", number + 1, count(&group.hosts));
        if number == 0 || group.description != fleet.groups[0].description {
            heading = format!("{heading} with {}", group.description);
        }
        page.heading(&heading);
        hosts(&mut page, "  ", &group.hosts);
        group
            .changes
            .iter()
            .for_each(|change| super::change(&mut page, "  ", change));
        for partly in &group.not_comparable {
            let shown_by = match partly.unknown_in {
                Side::Before => format!("{} does not show", fleet.groups[0].representative),
                Side::After => format!(
                    "{} show",
                    if partly.hosts.len() > 1 {
                        "they do not"
                    } else {
                        "it does not"
                    }
                ),
            };
            let text = format!(
                "{}, as {shown_by}: {}",
                count(&partly.hosts),
                partly.what.join(", ")
            );
            page.item("  compared in part: ", Tone::Near, "    ", &text);
            if partly.hosts != group.hosts {
                hosts(&mut page, "    ", &partly.hosts);
            }
        }
    }
    if !fleet.software.is_empty() {
        page.heading("Software (no difference)");
    }
    for software in &fleet.software {
        for (rank, version) in software.versions.iter().enumerate() {
            let text = format!(
                "{} {}: {}",
                software.what,
                version.version,
                count(&version.hosts)
            );
            page.item("  ", Tone::Plain, "    ", &text);
            if rank > 0 {
                hosts(&mut page, "    ", &version.hosts);
            }
        }
    }
    let total = names::count(fleet.host_count, "host");
    let summary = match &fleet.groups[..] {
        [only] if only.not_comparable.is_empty() => format!("{total}, no differences"),
        [_] => format!("{total}, no differences in what could be compared"),
        groups => format!("{total} in {} groups; \"was\" is group 1", groups.len()),
    };
    conclude(&mut page, summary, &fleet.unreadable);
    page.finish()
}

pub fn check(fleet: &FleetCheck, screen: Screen) -> String {
    let mut page = Page::new(screen);
    let whom = |page: &mut Page, indent, list: &[String]| match list.len() {
        1 => page.verbatim(&format!("{indent}on {}", list[0])),
        all if all == fleet.host_count => page.verbatim(&format!("{indent}on all {all} hosts")),
        some => page.verbatim(&format!(
            "{indent}on {some} hosts: {}",
            names::host_ranges(list)
        )),
    };
    for shared in &fleet.findings {
        page.gap();
        findings::full(&mut page, &shared.finding);
        whom(&mut page, "  ", &shared.hosts);
        if shared.messages_vary {
            page.hanging(
                "  ",
                Tone::Plain,
                &format!("the details are those of {}, and vary", shared.hosts[0]),
            );
        }
    }
    let mut skips: IndexMap<_, Vec<&str>> = IndexMap::new();
    for skip in &fleet.not_checked {
        skips
            .entry((&skip.skipped.reason, &skip.hosts))
            .or_default()
            .push(skip.skipped.rule);
    }
    if !skips.is_empty() {
        page.heading("Not checked");
    }
    for ((reason, list), rules) in skips {
        page.item(
            "  ",
            Tone::Plain,
            "    ",
            &format!("{}: {reason}", rules.join(", ")),
        );
        whom(&mut page, "    ", list);
    }
    let with_worst = |wanted: fn(Option<Severity>) -> bool| {
        let groups = fleet
            .groups
            .iter()
            .filter(|group| wanted(group.findings.iter().map(|it| it.severity).max()));
        groups.map(|group| group.hosts.len()).sum::<usize>()
    };
    let counts = [
        (
            with_worst(|worst| worst == Some(Severity::Error)),
            "with errors",
        ),
        (
            with_worst(|worst| worst == Some(Severity::Warning)),
            "with warnings",
        ),
        (
            with_worst(|worst| worst <= Some(Severity::Note)),
            "with no problems found",
        ),
    ];
    let counts: Vec<_> = counts
        .iter()
        .filter(|count| count.0 > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    let summary = format!(
        "{}: {}",
        names::count(fleet.host_count, "host"),
        counts.join(", ")
    );
    conclude(&mut page, summary, &fleet.unreadable);
    page.finish()
}
