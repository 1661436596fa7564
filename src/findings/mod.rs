//! Rules, their findings, waivers and the verdict, for hosts and fabrics alike.

mod finding;
mod outcome;
mod rule;
mod value;
mod verdict;
mod verdicts;
pub mod waivers;

pub use finding::{Evidence, Finding, Loss, Severity, Subject};
pub use outcome::Outcome;
pub use rule::{Explanation, Explanations, KnownFailure, Rule};
pub use value::Value;
pub use verdict::{Basis, Verdict};
pub use verdicts::{
    Next, PASTE_THE_HOST, READ_THE_KERNELS_LOG, RUN_ON_THE_HOST, Skipped, UnusedWaiver, Verdicts,
    Waived, WhyUnused,
};
