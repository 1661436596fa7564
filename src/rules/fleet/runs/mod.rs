//! `measured-low` across a fleet: like runs are held to each other, and the slow ones to what they
//! share.

mod blame;
mod run;
mod words;

use crate::findings::Finding;
use crate::units::Rate;
use crate::units::counting::by_key;
use blame::Trial;
use run::Kind;
pub use run::{Part, Run, nics_by_bus};
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::HashMap;

/// A run is slow below this share of what is usual. Healthy ones are within a few percent.
const SLOW_SHARE: f64 = 0.85;
/// The best run is this far above what is usual only if most runs are slow.
const MOSTLY_SLOW_SHARE: f64 = 0.75;

/// How the figures of like runs lie.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Spread {
    /// The test, with its size and its number of ranks.
    pub test: String,
    pub runs: usize,
    /// How many are far below the others, or below their ceiling.
    pub slow_runs: usize,
    #[serde(rename = "lowest_gbytes_per_s")]
    pub lowest: Rate,
    #[serde(rename = "median_gbytes_per_s")]
    pub median: Rate,
    #[serde(rename = "highest_gbytes_per_s")]
    pub highest: Rate,
    /// The highest of their ceilings, where any is known.
    #[serde(rename = "ceiling_gbytes_per_s")]
    pub ceiling: Option<Rate>,
}

/// What all the runs of a fleet show.
#[derive(Default)]
pub struct Compared {
    pub spreads: Vec<Spread>,
    /// Each with its host, or with none where the runs blame no one host.
    pub findings: Vec<(Option<String>, Finding)>,
    /// Hosts that may be the slow one, each with why it earns no pass.
    pub suspects: Vec<(String, String)>,
}

/// Each run with what it is compared by. The same GPUs' second unnamed run may be of another
/// collective than their first, so it is held only to the second of others.
fn in_turns(runs: &[Run]) -> impl Iterator<Item = ((&Kind, usize), &Run)> {
    let mut turns = HashMap::new();
    runs.iter().map(move |run| {
        let turn = turns.entry((&run.kind, &run.members)).or_insert(0);
        *turn += usize::from(run.kind.is_unnamed());
        ((&run.kind, *turn), run)
    })
}

/// `parts` gives all that a run's traffic depends on.
pub fn compare(runs: &[Run], parts: impl Fn(&Run) -> Vec<Part>) -> Compared {
    let (mut compared, mut culprits) = (Compared::default(), Vec::new());
    for ((kind, _), runs) in by_key(in_turns(runs)) {
        let mut rates = Vec::from_iter(runs.iter().map(|run| run.rate));
        rates.sort_unstable();
        // The upper quartile stays with the healthy runs when half of them have a slow partner.
        let (usual, highest) = (rates[rates.len() * 3 / 4], rates[rates.len() - 1]);
        let is_mostly_slow = usual < highest.scaled(MOSTLY_SLOW_SHARE);
        let usual = if is_mostly_slow { highest } else { usual };
        let is_slow = |run: &Run| run.is_low || run.rate < usual.scaled(SLOW_SHARE);
        let slow = Vec::from_iter(runs.iter().copied().filter(|run| is_slow(run)));
        compared.spreads.push(Spread {
            test: kind.to_string(),
            runs: runs.len(),
            slow_runs: slow.len(),
            lowest: rates[0],
            median: rates[rates.len() / 2],
            highest,
            ceiling: runs.iter().filter_map(|run| run.ceiling).max(),
        });
        if slow.is_empty() {
            continue;
        } else if kind.hosts == 1 {
            // One that is low against its ceiling already has a finding, with its likely cause.
            let lagging = slow.iter().filter(|run| !run.is_low);
            let named = lagging.filter_map(|run| Some((run.members.first()?.host.clone(), *run)));
            for (host, own) in by_key(named) {
                culprits.push((vec![Part::Host(host)], words::Slow::of(own, usual)));
            }
            continue;
        } else if slow.len() == runs.len() {
            compared.doubt(&slow, words::all_low(&slow));
            continue;
        }
        let trial = |run: &&Run| Trial {
            parts: parts(run),
            is_slow: is_slow(run),
        };
        let sound = runs.iter().filter(|run| !is_slow(run));
        let sound = sound
            .flat_map(|run| &run.members)
            .next()
            .map(|own| &*own.host);
        for verdict in blame::of(&Vec::from_iter(runs.iter().map(trial))) {
            let own = Vec::from_iter(verdict.trials.iter().map(|at| runs[*at]));
            match verdict.is_sure {
                true => culprits.push((verdict.parts, words::Slow::of(own, usual))),
                false => {
                    let slow = words::Slow::of(own.clone(), usual);
                    compared.doubt(&own, words::undecided(&verdict.parts, &slow, sound));
                }
            }
        }
    }
    // A host that is slow in several tests has one fault.
    for (parts, tests) in by_key(culprits) {
        let host = parts[0].host().map(str::to_owned);
        compared
            .findings
            .push((host, words::culprit(&parts, &tests)));
    }
    compared
}

impl Compared {
    /// Adds a finding that blames no one host, and keeps a pass from the hosts of its runs.
    fn doubt(&mut self, runs: &[&Run], finding: Finding) {
        let hosts = runs.iter().flat_map(|run| &run.members);
        let reason = "it was in a slow run, and nothing clears it";
        let suspects = hosts.map(|member| (member.host.clone(), reason.to_owned()));
        self.suspects.extend(suspects);
        self.findings.push((None, finding));
    }
}
