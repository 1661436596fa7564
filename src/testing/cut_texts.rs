//! A line that is missing is unknown, and no fault: no cut of a text has a problem that the whole
//! lacks. `TOPO_CUT_FILES` names a folder of more texts, and `TOPO_CUTS` how many cuts to make of
//! each.

use crate::findings::Finding;
use crate::host::Topology;
use crate::host::join::{Parts, hosts};
use crate::testing::sweeps;
use crate::{import, rules};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

/// Rules that report one fact from less evidence and from more. A link is narrow whether or not
/// its port is shown.
const SAME_FACT: [[&str; 2]; 2] = [
    ["pcie-width", "slot-limited"],
    ["nvlink-uneven", "nvlink-down"],
];

/// The findings of a text. None if it is refused.
fn findings(text: &str) -> Option<Vec<Finding>> {
    let hosts = hosts::split(import::read(text.as_bytes()).ok()?).ok()?;
    let checked = |parts: Parts| rules::check(&Topology::new(parts.join()), &[]).findings;
    Some(hosts.into_iter().flat_map(checked).collect())
}

fn is_new(finding: &Finding, known: &[Finding]) -> bool {
    let same = SAME_FACT.iter().filter(|[less, _]| *less == finding.rule);
    let mut rules = finding.rules().chain(same.map(|[_, more]| *more));
    finding.is_problem() && !rules.any(|rule| known.iter().any(|known| known.is_of(rule)))
}

/// The lines that are lost: as by `head`, by `tail`, one alone, or a few in the middle.
fn lost(rng: &mut Rng, lines: usize) -> std::ops::Range<usize> {
    let at = rng.usize(..lines);
    match rng.u8(..4) {
        0 => at..lines,
        1 => 0..at,
        2 => at..at + 1,
        _ => at..lines.min(at + rng.usize(2..12)),
    }
}

#[test]
fn no_cut_of_a_text_raises_a_new_alarm() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/inputs");
    let more = env::var_os("TOPO_CUT_FILES").map(Into::into);
    let cuts = env::var("TOPO_CUTS").map_or(sweeps::cases(40), |count| count.parse().unwrap());
    let entries = [samples]
        .into_iter()
        .chain(more)
        .flat_map(fs::read_dir)
        .flatten();
    let (mut alarms, mut read) = (Vec::new(), 0);
    for path in BTreeSet::from_iter(entries.map(|entry| entry.unwrap().path())) {
        let text = import::text::read(fs::File::open(&path).unwrap(), 32).unwrap_or_default();
        let (lines, mut rng) = (Vec::from_iter(text.lines()), Rng::with_seed(2026));
        let Some(whole) = findings(&text) else {
            continue;
        };
        for _ in 0..cuts {
            let lost = lost(&mut rng, lines.len());
            let cut = [&lines[..lost.start], &lines[lost.end..]]
                .concat()
                .join("\n");
            let Some(own) = findings(&cut) else { continue };
            read += 1;
            let (name, first, last) = (path.display(), lost.start + 1, lost.end);
            for Finding { message, .. } in own.iter().filter(|own| is_new(own, &whole)) {
                alarms.push(format!("{name} without lines {first},{last}: {message}"));
            }
        }
    }
    println!("{read} cuts were read");
    assert!(read > 10 * cuts, "too few cuts got past the readers");
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
}
