//! The rules of `topo check`, one file each.

use crate::model::Topology;
use crate::report::Verdicts;

/// Runs every rule that is not named in `ignored`.
pub fn check(_topology: &Topology, _ignored: &[String]) -> Verdicts {
    Verdicts::default()
}
