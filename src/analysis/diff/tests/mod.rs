//! Tests that plant faults in the built-in machines. Every sample here is reconstructed.

mod cases;
mod faults;
mod fleets;
mod laws;
mod sources;

use super::Detail;
use crate::capture::Capture;
use crate::report::diff::{ChangeKind, Diff};
use crate::testing::topology;

fn diff(a: &Capture, b: &Capture) -> Diff {
    super::diff([&topology(a), &topology(b)], [None, None], Detail::Brief)
}

fn messages(a: &Capture, b: &Capture) -> Vec<String> {
    diff(a, b)
        .changes
        .into_iter()
        .map(|change| change.message)
        .collect()
}

fn kinds(a: &Capture, b: &Capture) -> Vec<ChangeKind> {
    diff(a, b)
        .changes
        .iter()
        .map(|change| change.kind)
        .collect()
}

const NONE: [&str; 0] = [];
