//! What the copies prove, and what they leave open. Their faults are filed afterwards.

use crate::capture::copies::{Skip, Trouble};
use crate::findings::Outcome;
use crate::host::{Topology, p2p};
use crate::rules::shared::named::Devices;
use crate::units::counting::{by_key, distinct};
use crate::words::names;

/// How `data-corrupt` ends, if no copy did.
pub fn of_the_data(host: &Topology) -> Outcome {
    if host.copy_runs().next().is_none() {
        return Outcome::not_applicable(
            "`topo measure` was not run, and no test reports wrong data",
        );
    }
    let mut mishaps = host.copy_runs().flat_map(|run| &run.copies.mishaps);
    let doubts = left_open(host);
    match mishaps.any(|mishap| !mishap.trouble.is_corruption()) {
        true if doubts.is_empty() => Outcome::inconclusive("some copies did not finish"),
        _ => Outcome::doubting([], doubts),
    }
}

/// How `p2p-broken` ends, if no pair failed.
pub fn of_p2p(host: &Topology) -> Outcome {
    if host.copy_runs().next().is_none() {
        return Outcome::not_applicable("no program reports that P2P failed");
    }
    let runs = || host.copy_runs();
    let mut tests = runs().flat_map(|run| &run.benchmark.measurements.tests);
    let mut mishaps = runs().flat_map(|run| &run.copies.mishaps);
    if host
        .gpu_pairs()
        .all(|(a, b)| p2p::denial(host, a, b).is_some())
    {
        Outcome::not_applicable("no pair of GPUs is offered P2P")
    } else if mishaps.any(|mishap| mishap.way.is_direct() && mishap.trouble.is_corruption()) {
        Outcome::inconclusive("P2P returned wrong data, which is data-corrupt")
    } else if tests.any(|test| test.traffic.is_direct()) || !skipped(host).is_empty() {
        Outcome::doubting([], left_open(host))
    } else {
        Outcome::inconclusive("no copy was made with P2P on")
    }
}

/// What was not tried, and why.
pub fn left_open(host: &Topology) -> Vec<String> {
    [skipped(host), without_kernel(host)].concat()
}

/// The GPUs that no run measured to the end, with a clause for each reason.
pub fn skipped(host: &Topology) -> Vec<String> {
    let all = host.copy_runs().flat_map(|run| run.skipped());
    let never_measured = all.filter(|(gpu, _)| {
        (host.copy_runs()).all(|run| run.skipped().any(|(other, _)| other.id == gpu.id))
    });
    let words = |(why, gpus): (Skip, Vec<_>)| {
        let were = Devices::new(host, &distinct(gpus)).with_verb("was", "were");
        format!("{were} not measured ({})", reason(host, why))
    };
    let by_reason = by_key(never_measured.map(|(gpu, why)| (why, gpu.id)));
    by_reason.into_iter().map(words).collect()
}

fn reason(host: &Topology, why: Skip) -> &'static str {
    let mut contexts = host.facts.context.iter();
    let is_filtered = contexts.any(|own| own.variable("CUDA_VISIBLE_DEVICES").is_some());
    match why {
        Skip::NotChosen => "left out by --gpus",
        Skip::Hidden if is_filtered => "left out by CUDA_VISIBLE_DEVICES",
        Skip::Hidden => "not listed by CUDA",
        Skip::Busy => "busy",
        Skip::Mig => "in MIG mode",
        Skip::Prohibited => "the compute mode is Prohibited",
        Skip::ShortOfMemory => "short of memory; try a smaller --size",
        Skip::Failed => "copies with the host failed",
        Skip::Stuck => "stuck since a copy failed",
        Skip::NoCuda => "CUDA did not start",
    }
}

/// Likewise for those on which the kernel did not run.
fn without_kernel(host: &Topology) -> Vec<String> {
    let all = host.copy_runs().flat_map(|run| {
        let troubles = run.copies.without_kernel.iter();
        troubles.filter_map(move |(gpu, trouble)| Some((how(trouble), run.gpu(*gpu)?.id)))
    });
    let words = |(how, gpus): (String, Vec<_>)| {
        let gpus = Devices::new(host, &distinct(gpus));
        format!("loads and stores are untested, since the kernel did not run on {gpus}: {how}")
    };
    by_key(all).into_iter().map(words).collect()
}

/// What happened to a step, as a clause.
pub fn how(trouble: &Trouble) -> String {
    match trouble {
        Trouble::Hung { after_s } => format!("it did not finish within {after_s} s"),
        Trouble::Crashed => "the CUDA driver crashed".to_owned(),
        Trouble::Failed(error) => error.to_string(),
        Trouble::Corrupt {
            bytes,
            wrong_bytes,
            unwritten_bytes,
            ..
        } => {
            let [wrong, all] = [wrong_bytes, bytes].map(names::number);
            match unwritten_bytes == wrong_bytes {
                true => format!("{wrong} of {all} bytes never arrived"),
                false => format!("{wrong} of {all} bytes were wrong"),
            }
        }
    }
}
