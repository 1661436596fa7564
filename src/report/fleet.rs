//! The reports of `topo diff` and `topo check` for many hosts.

use super::diff::{Change, Side};
use super::{Finding, Severity, Skipped};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Serialize, JsonSchema)]
pub struct FleetDiff {
    pub schema: &'static str,
    /// How many hosts were read.
    pub host_count: usize,
    /// Largest first.
    pub groups: Vec<Group>,
    /// Only what has more than one version in the fleet. It splits no group.
    pub software: Vec<Software>,
    pub unreadable: Vec<Unreadable>,
}

/// Hosts with no differences between them.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Group {
    pub hosts: Vec<String>,
    /// The same hosts as Slurm writes them: `gpu[001-004,007]`.
    pub host_ranges: String,
    /// The host whose names and addresses the messages use.
    pub representative: String,
    /// Its GPUs and RDMA NICs in a few words.
    pub description: String,
    /// From the largest group, whose own list is empty.
    pub changes: Vec<Change>,
    /// Hosts that are in the group only as far as they could be compared with the largest.
    pub not_comparable: Vec<PartlyCompared>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PartlyCompared {
    pub hosts: Vec<String>,
    pub what: Vec<&'static str>,
    /// `before` is the largest group's representative, and `after` these hosts.
    pub unknown_in: Side,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Software {
    pub what: &'static str,
    /// The commonest first.
    pub versions: Vec<Version>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Version {
    pub version: String,
    pub hosts: Vec<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Unreadable {
    pub file: String,
    /// The file, the place in it and the cause.
    pub message: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FleetCheck {
    pub schema: &'static str,
    /// How many hosts were read.
    pub host_count: usize,
    /// Each finding once, with every host that has it. Worst first, then commonest.
    pub findings: Vec<SharedFinding>,
    /// Hosts with the same findings, largest first.
    pub groups: Vec<CheckGroup>,
    pub not_checked: Vec<SharedSkip>,
    pub unreadable: Vec<Unreadable>,
}

impl FleetCheck {
    pub fn worst(&self) -> Option<Severity> {
        self.findings.first().map(|shared| shared.finding.severity)
    }
}

/// One rule, severity and list of devices. The message is that of the first host.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SharedFinding {
    #[serde(flatten)]
    pub finding: Finding,
    pub hosts: Vec<String>,
    /// Whether any host's message differs from the first's, as in an address or a figure.
    pub messages_vary: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CheckGroup {
    pub hosts: Vec<String>,
    /// The same hosts as Slurm writes them: `gpu[001-004,007]`.
    pub host_ranges: String,
    /// Those of the first host.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SharedSkip {
    #[serde(flatten)]
    pub skipped: Skipped,
    pub hosts: Vec<String>,
}
