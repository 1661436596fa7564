//! What analyses return. The JSON that commands print is these types, so keys are never renamed or removed.

pub mod fabric;
mod finding;

pub use finding::{Finding, Outcome, Severity, Skipped, Verdicts};
