//! Fabric reports as text, pictures and other programs' files.

pub mod check;
pub mod diff;
pub mod dot;
mod ecmp;
pub mod ibnetdiscover;
mod loss;
pub mod path;
pub mod show;
pub mod slurm;
pub mod svg;
mod words;

use super::page::{Page, Tone};
use crate::report::fabric::Source;

/// What could not be seen or used.
fn gaps(page: &mut Page, source: &Source) {
    for gap in &source.gaps {
        page.item("note: ", Tone::Near, "  ", gap);
    }
}
