//! What analyses return. The JSON that commands print is these types, so keys are never renamed or removed.

pub mod bandwidth;
pub mod check;
pub mod diff;
pub mod examples;
pub mod export;
pub mod fabric;
mod finding;
pub mod fleet;
mod machine;
pub mod path;
pub mod place;
pub mod show;
pub mod tree;

pub use finding::{Finding, Outcome, Severity, Skipped, Verdicts};
pub use machine::{
    Arrangement, Device, DeviceKind, GpuDetails, Machine, NicDetails, NotSeen, NumaNode, Subject,
};
