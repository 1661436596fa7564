//! Pure functions from a fabric to its reports.

pub mod diff;
pub mod ecmp;
pub mod export;
pub mod join;
mod loss;
pub mod path;
pub mod rules;
mod search;
pub mod show;
mod tiers;

use crate::model::fabric::Wiring;
use crate::report::fabric::Source;

fn source(wiring: &Wiring, name: &str) -> Source {
    Source {
        name: name.to_owned(),
        format: wiring.format.name(),
        description: wiring.description.clone(),
        gaps: wiring.gaps.clone(),
    }
}

/// To three decimals, which keeps JSON the same on every machine.
fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| (part / whole * 1000.0).round() / 1000.0)
}
