//! What the fabric commands report.

mod diff;
mod ecmp;
pub mod export;
mod path;
mod show;

pub use diff::{Change, ChangeKind, Diff};
pub use ecmp::{Ecmp, PortBalance, Stage};
pub use path::{Leg, Path, Route, Via};
pub use show::{
    Clique, Counts, Group, Loss, RailLoss, Shape, Show, Span, SpeedCount, Tier, Uplinks,
};

use super::Verdicts;
use schemars::{JsonSchema, Schema, schema_for};
use serde::Serialize;

/// The JSON Schema of each report, by the name that `topo schema` takes.
#[allow(clippy::type_complexity)]
pub const SCHEMAS: &[(&str, fn() -> Schema)] = &[
    ("fabric-show", || schema_for!(Show)),
    ("fabric-check", || schema_for!(Check)),
    ("fabric-path", || schema_for!(Path)),
    ("fabric-diff", || schema_for!(Diff)),
];

/// Where a fabric came from.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Source {
    pub name: String,
    /// `ibnetdiscover`, `ibnetdiscover-ports`, `iblinkinfo`, `lldp` or `design`.
    pub format: &'static str,
    pub description: Option<String>,
    /// What could not be seen or used.
    pub gaps: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Check {
    pub schema: &'static str,
    pub source: Source,
    /// The `devices` of a finding are host and switch names.
    #[serde(flatten)]
    pub verdicts: Verdicts,
}

/// A rule's page, as `--explain` prints it.
#[derive(Debug, Clone, Copy)]
pub struct RulePage {
    pub name: &'static str,
    pub summary: &'static str,
    pub paragraphs: &'static [&'static str],
}
