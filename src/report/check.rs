//! The report of `topo check`, and the pages that explain its rules.

use super::{Subject, Verdicts};
use crate::units::{Ceiling, Rate};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Check {
    pub schema: &'static str,
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub verdicts: Verdicts,
    /// Every GPU and RDMA NIC, so that a monitor can watch its ceilings change.
    pub devices: Vec<Checked>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Checked {
    pub name: String,
    /// Its path to the nearest host memory.
    pub host_ceiling: Option<Ceiling>,
    /// All its active NVLinks together. Null for a NIC, and where they were not seen.
    #[serde(rename = "nvlink_gbytes_per_s")]
    pub nvlink_rate: Option<Rate>,
}

/// What `topo check --explain` prints.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Explanations {
    pub schema: &'static str,
    pub rules: Vec<Explanation>,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
pub struct Explanation {
    pub rule: &'static str,
    pub summary: &'static str,
    /// What it reports, and how gravely.
    pub finds: &'static str,
    pub matters: &'static str,
    /// What looks like the fault and is not.
    pub spares: &'static str,
    /// What a source must hold for the rule to look.
    pub needs: &'static str,
    pub fix: &'static str,
}
