//! Findings as text, for hosts and fabrics alike.

use crate::findings::{
    Basis, Finding, Severity, Skipped, Subject, UnusedWaiver, Verdict, Verdicts, Waived, WhyUnused,
};
use crate::render::page::{Page, Tone};
use crate::units::counting::{by_key, grouped};
use crate::words::names;

/// Of like faults. That is each GPU and NIC of a large host.
const PLACES_NAMED: usize = 16;
/// How many waivers for other hosts are listed before they are only counted.
const WAIVERS_NAMED: usize = 3;

/// The finding without its fix.
pub fn brief(page: &mut Page, finding: &Finding) {
    let tone = match finding.severity {
        Severity::Error => Tone::Bad,
        Severity::Warning => Tone::Caution,
        Severity::Note => Tone::Near,
    };
    let lead = format!("{} {}: ", finding.severity.name(), finding.rule);
    page.item(&lead, tone, "  ", &finding.message);
}

/// Faults with the same values and the same fix, together. With `apart`, each is on its own.
pub fn alike<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
    apart: bool,
) -> Vec<Vec<&'a Finding>> {
    /// Two read as quickly in full.
    const FEWEST: usize = 3;
    let groups = grouped(findings, |&own| {
        (own.rule, own.severity, &own.fix, own.comparisons())
    });
    let split = |group: Vec<&'a Finding>| {
        let is_folded = !apart && group.len() >= FEWEST && !group[0].comparisons().is_empty();
        match is_folded {
            true => vec![group],
            false => group.into_iter().map(|finding| vec![finding]).collect(),
        }
    };
    groups.into_values().flat_map(split).collect()
}

/// The first finding, and where the others are.
pub fn brief_alike(page: &mut Page, alike: &[&Finding]) {
    brief(page, alike[0]);
    let place = |subject: &Subject| {
        let slot = subject.slot.as_deref().map(names::slot);
        let place: Vec<_> = subject
            .pci
            .map(|at| at.to_string())
            .into_iter()
            .chain(slot)
            .collect();
        match place.is_empty() {
            true => subject.name.clone(),
            false => format!("{} ({})", subject.name, place.join(", ")),
        }
    };
    let each = |other: &&Finding| Vec::from_iter(other.subjects.iter().map(place)).join(" + ");
    let others: Vec<_> = alike[1..].iter().map(each).collect();
    if !others.is_empty() {
        let lead = format!("  and {} like it: ", others.len());
        page.item(
            &lead,
            Tone::Plain,
            "    ",
            &names::some_of(&others, PLACES_NAMED),
        );
    }
}

/// The finding with its fix.
pub fn full(page: &mut Page, finding: &Finding) {
    brief(page, finding);
    fix(page, finding, false);
}

/// A note that asks for nothing keeps its fix for `--verbose`.
fn fix(page: &mut Page, finding: &Finding, verbose: bool) {
    let is_none = finding.fix.starts_with("none") || finding.fix.starts_with("None");
    if verbose || finding.is_problem() || !is_none {
        page.hanging("  fix: ", Tone::Plain, &finding.fix);
    }
}

/// The first line of a check: what it is of, and how it ends.
pub fn head(page: &mut Page, title: &str, verdict: Verdict) {
    page.heading(&format!("{title}: {}", verdict.name()));
}

/// Lines of one kind, under one lead.
pub fn of_a_kind(page: &mut Page, lead: &str, lines: &[impl AsRef<str>]) {
    let below = " ".repeat(lead.len());
    match lines {
        [only] => page.item(lead, Tone::Strong, "  ", only.as_ref()),
        _ => {
            for (number, line) in lines.iter().enumerate() {
                let lead = if number == 0 { lead } else { &below };
                page.item(lead, Tone::Strong, &format!("{below}  "), line.as_ref());
            }
        }
    }
}

/// What is sound, and what stands in the way of a pass.
pub fn why_unchecked(verdicts: &Verdicts) -> String {
    let Basis { judged, not_judged } = &verdicts.basis;
    let rest = names::joined(not_judged);
    match (judged.is_empty(), verdicts.waived.is_empty()) {
        (true, _) if rest.is_empty() => "nothing was judged".to_owned(),
        (true, _) => rest,
        (false, true) => format!("{} are sound, but {rest}", names::joined(judged)),
        (false, false) => format!("{} have no other fault, but {rest}", names::joined(judged)),
    }
}

/// The verdict in words: `1 error, 2 warnings`, `no problems found`, or why it is `unchecked`.
pub fn tally(verdicts: &Verdicts) -> String {
    tally_of(
        verdicts,
        verdicts.next.is_empty() && verdicts.doubts().next().is_none(),
    )
}

/// Likewise, where the caller knows whether anything was left open.
pub fn tally_of(verdicts: &Verdicts, saw_all: bool) -> String {
    let lead = match verdicts.verdict {
        Verdict::Passed if !verdicts.waived.is_empty() => Some("no other problems found".into()),
        Verdict::Passed if saw_all => Some("no problems found".into()),
        Verdict::Passed => Some("no problems found in what was seen".into()),
        Verdict::Unchecked => Some(format!("unchecked: {}", why_unchecked(verdicts))),
        Verdict::Warned | Verdict::Failed => None,
    };
    let counts = Severity::WORST_FIRST.map(|severity| (verdicts.count(severity), severity.name()));
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, noun)| names::count(count, noun));
    let waived = (!verdicts.waived.is_empty()).then(|| format!("{} waived", verdicts.waived.len()));
    // The reason for `unchecked` has commas of its own.
    let between = if verdicts.verdict == Verdict::Unchecked {
        "; "
    } else {
        ", "
    };
    Vec::from_iter(lead.into_iter().chain(counts).chain(waived)).join(between)
}

/// The tally, and how the other rules ended.
pub fn summary(verdicts: &Verdicts) -> String {
    let mut parts = vec![format!(
        "{} passed",
        names::count(verdicts.passed.len(), "rule")
    )];
    for (count, what) in [
        (verdicts.not_checked.len(), "not checked"),
        (verdicts.not_applicable.len(), "not applicable"),
        (verdicts.ignored.len(), "ignored"),
    ] {
        parts.extend((count > 0).then(|| format!("{count} {what}")));
    }
    format!("{}; {}", tally(verdicts), parts.join(", "))
}

fn skipped(page: &mut Page, heading: &str, rules: &[Skipped]) {
    let by_reason = by_key(rules.iter().map(|rule| (&rule.reason, rule.rule)));
    if !by_reason.is_empty() {
        page.heading(heading);
    }
    for (reason, rules) in by_reason {
        page.item(
            "  ",
            Tone::Plain,
            "    ",
            &format!("{}: {reason}", rules.join(", ")),
        );
    }
}

/// Every finding with its fix.
pub fn findings(page: &mut Page, verdicts: &Verdicts, verbose: bool) {
    for alike in alike(&verdicts.findings, verbose) {
        page.gap();
        brief_alike(page, &alike);
        fix(page, alike[0], verbose);
    }
    verdicts.waived.iter().for_each(|own| waived(page, own));
    remarks(page, &verdicts.ignored, &verdicts.unused_waivers, verbose);
}

/// A finding that a waiver accepts, with the reason.
pub fn waived(page: &mut Page, waived: &Waived) {
    page.gap();
    page.item(
        &format!("waived {}: ", waived.finding.rule),
        Tone::Near,
        "  ",
        &waived.finding.message,
    );
    page.hanging("  reason: ", Tone::Plain, &waived.terms());
}

/// The rules that were not run, and the waivers that did nothing.
pub fn remarks(page: &mut Page, ignored: &[&str], unused: &[UnusedWaiver], verbose: bool) {
    // One file serves a whole cluster, so most of it is about other hosts.
    let is_elsewhere = |waiver: &&UnusedWaiver| waiver.why == WhyUnused::OtherHosts;
    let elsewhere = unused.iter().filter(is_elsewhere).count();
    let is_folded = !verbose && elsewhere > WAIVERS_NAMED;
    let told = unused
        .iter()
        .filter(|waiver| !is_folded || !is_elsewhere(waiver));
    let mut lines = Vec::from_iter(told.map(|waiver| ("Unused: ", waiver.message.clone())));
    if is_folded {
        let waivers = names::count(elsewhere, "waiver");
        lines.push((
            "Unused: ",
            format!("{waivers} are for hosts that were not checked"),
        ));
    }
    lines.extend((!ignored.is_empty()).then(|| ("Ignored: ", ignored.join(", "))));
    if !lines.is_empty() {
        page.gap();
    }
    for (lead, words) in lines {
        page.item(lead, Tone::Strong, "  ", &words);
    }
}

/// How each rule ended that has no finding.
pub fn endings(page: &mut Page, verdicts: &Verdicts, verbose: bool) {
    skipped(page, "Not checked", &verdicts.not_checked);
    if verbose {
        skipped(page, "Not applicable", &verdicts.not_applicable);
        if !verdicts.passed.is_empty() {
            page.heading("Passed");
            page.hanging("  ", Tone::Plain, &verdicts.passed.join(", "));
        }
    }
    if !verdicts.next.is_empty() {
        page.heading("Next, to let these rules look");
        let rows = verdicts.next.iter();
        let rows = rows.map(|next| (next.command, next.rules.join(", ")));
        page.fields("  ", &rows.collect::<Vec<_>>());
    }
}

/// Which of `all` hosts have what stands above.
pub fn on_hosts(page: &mut Page, indent: &str, hosts: &[impl AsRef<str>], all: usize) {
    page.verbatim(&match hosts.len() {
        0 => return,
        1 => format!("{indent}on {}", hosts[0].as_ref()),
        2 if all == 2 => format!("{indent}on both hosts"),
        count if count == all => format!("{indent}on all {all} hosts"),
        count => format!("{indent}on {count} hosts: {}", names::host_ranges(hosts)),
    });
}
