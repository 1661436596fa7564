//! A finding: whom it is about, the values behind it, and the sentences made from those.

use super::value::Value;
use crate::units::{PciAddress, Rate};
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt;

/// How grave a finding is.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// It describes the design, and needs no action.
    Note,
    /// It is likely to harm a job.
    Warning,
    /// It is a fault.
    Error,
}

impl Severity {
    /// The order in which reports count them.
    pub const WORST_FIRST: [Self; 3] = [Self::Error, Self::Warning, Self::Note];

    /// `error`, `warning` or `note`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A device, a switch or a host that a finding is about.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Subject {
    pub name: String,
    /// The kernel's name for a NIC or a drive.
    pub os_name: Option<String>,
    pub pci: Option<PciAddress>,
    pub slot: Option<String>,
    pub serial: Option<String>,
    /// The part at fault, where the other subjects only suffer from it.
    #[serde(skip)]
    pub is_cause: bool,
}

impl Subject {
    /// A PCIe switch that is at fault, where the devices behind it only suffer from that.
    pub(crate) fn switch(pci: Option<PciAddress>, slot: Option<String>) -> Self {
        Self {
            pci,
            slot,
            is_cause: true,
            ..Self::from("switch".to_owned())
        }
    }
}

impl From<String> for Subject {
    fn from(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }
}

/// One value behind a finding.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Evidence {
    pub what: &'static str,
    pub observed: Value,
    /// Null for a value that is held against nothing.
    pub expected: Option<Value>,
    /// An address or a process id, which differs between hosts that have the same fault.
    #[serde(skip)]
    pub is_place: bool,
}

/// The bandwidth that a fault leaves, beside what there should be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Loss {
    pub now: Rate,
    pub due: Rate,
}

impl Loss {
    /// None unless both rates are known.
    pub fn of(now: Option<Rate>, due: Option<Rate>) -> Option<Self> {
        Some(Self {
            now: now?,
            due: due?,
        })
    }

    /// Of `up` links where there should be `due`, each of this rate.
    pub fn of_links(each: Option<Rate>, up: usize, due: usize) -> Option<Self> {
        Self::of(each.map(|rate| rate * up), each.map(|rate| rate * due))
    }
}

/// `15.8 GB/s, expected 31.5`
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, expected {}", self.now, self.due.figure())
    }
}

/// One cause, however many paths it touches.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Finding {
    /// The permanent name of the rule that found it.
    pub rule: &'static str,
    /// Other rules that found the same cause.
    pub also: Vec<&'static str>,
    pub severity: Severity,
    /// The names of its subjects.
    pub devices: Vec<String>,
    /// What was observed, against what was expected.
    pub message: String,
    pub fix: String,
    /// The one-way bandwidth lost, where known.
    #[serde(rename = "cost_gbytes_per_s")]
    pub cost: Option<Rate>,
    pub subjects: Vec<Subject>,
    pub evidence: Vec<Evidence>,
    /// Rules that find the same fault in their own way, so that one waiver serves both.
    #[serde(skip)]
    pub(crate) echoes: &'static [&'static str],
    /// Whether it is in output that names none of several hosts, so that none is blamed for it.
    #[serde(skip)]
    pub(crate) is_of_no_host: bool,
    /// The command whose output would tell its cause.
    #[serde(skip)]
    pub(crate) follow_up: Option<&'static str>,
}

/// How a rule words its fault. Scripts, waivers and tickets read the values, so each value
/// in a sentence is given as evidence too.
impl Finding {
    /// The rule's name is filled in when it is recorded.
    pub(crate) fn new(severity: Severity, message: impl ToString, fix: impl ToString) -> Self {
        Self {
            rule: "",
            also: Vec::new(),
            severity,
            devices: Vec::new(),
            message: message.to_string(),
            fix: fix.to_string(),
            cost: None,
            subjects: Vec::new(),
            evidence: Vec::new(),
            echoes: &[],
            is_of_no_host: false,
            follow_up: None,
        }
    }

    /// Names the command to run next, ahead of those that would only show more of the host.
    pub(crate) fn followed_by(mut self, command: Option<&'static str>) -> Self {
        self.follow_up = command;
        self
    }

    /// Says whom it is about. Without this, it is about the whole host or fabric.
    pub(crate) fn about(mut self, subjects: impl IntoIterator<Item: Into<Subject>>) -> Self {
        self.subjects = subjects.into_iter().map(Into::into).collect();
        self.devices = Vec::from_iter(self.subjects.iter().map(|subject| subject.name.clone()));
        self
    }

    fn add(mut self, what: &'static str, data: impl Serialize, is_place: bool) -> Self {
        let observed = Value::new(data, "");
        self.evidence.push(Evidence {
            what,
            observed,
            expected: None,
            is_place,
        });
        self
    }

    /// Adds a value that is held against nothing.
    pub(crate) fn with(self, what: &'static str, data: impl Serialize) -> Self {
        self.add(what, data, false)
    }

    /// Adds such a value if it is known.
    pub(crate) fn with_known(self, what: &'static str, data: Option<impl Serialize>) -> Self {
        data.into_iter()
            .fold(self, |finding, data| finding.with(what, data))
    }

    /// Adds a value that says where the fault is, and not what it is.
    pub(crate) fn at(self, what: &'static str, place: impl Serialize) -> Self {
        self.add(what, place, true)
    }

    /// Adds such a place if it is known.
    pub(crate) fn at_known(self, what: &'static str, place: Option<impl Serialize>) -> Self {
        place
            .into_iter()
            .fold(self, |finding, place| finding.at(what, place))
    }

    /// Adds what was observed, beside what should have been. A ticket shows these two.
    pub(crate) fn against(
        mut self,
        what: &'static str,
        observed: impl Into<Value>,
        expected: impl Into<Value>,
    ) -> Self {
        self.evidence.push(Evidence {
            what,
            observed: observed.into(),
            expected: Some(expected.into()),
            is_place: false,
        });
        self
    }

    /// Adds both rates, and their difference as the cost, if they are known.
    pub(crate) fn losing(self, loss: Option<Loss>) -> Self {
        let Some(Loss { now, due }) = loss else {
            return self;
        };
        let finding = self.against("gbytes_per_s", now, Value::figure(due));
        finding.costing(Some(due - now))
    }

    /// Sets the bandwidth that is lost.
    pub(crate) fn costing(self, cost: Option<Rate>) -> Self {
        Self { cost, ..self }
    }
}

/// How findings are told apart, which is by their values and never by their sentences.
impl Finding {
    /// Whether both say the same of the same devices, whichever rules found them.
    pub(crate) fn is_same_fault(&self, other: &Self) -> bool {
        let is_comparable = !self.evidence.is_empty() || self.rule == other.rule;
        is_comparable && self.subjects == other.subjects && self.evidence == other.evidence
    }

    /// Equal for the hosts of a fleet that have this fault, at whatever address.
    pub(crate) fn kind(&self) -> FaultKind<'_> {
        FaultKind {
            rule: self.rule,
            severity: self.severity,
            devices: &self.devices,
            values: Vec::from_iter(self.evidence.iter().filter(|value| !value.is_place)),
        }
    }

    /// The values that were held against others. Like faults have the same ones, wherever they are.
    pub(crate) fn comparisons(&self) -> Vec<&Evidence> {
        let all = self.evidence.iter();
        all.filter(|value| value.expected.is_some()).collect()
    }

    /// The comparisons that are the fault, without the rates that follow from it.
    pub(crate) fn readings(&self) -> Vec<&Evidence> {
        let is_rate = |value: &&Evidence| value.what.ends_with("gbytes_per_s");
        let (rates, others): (Vec<_>, Vec<_>) = self.comparisons().into_iter().partition(is_rate);
        if others.is_empty() { rates } else { others }
    }

    /// Where to send an engineer.
    pub(crate) fn places(&self) -> Vec<&Subject> {
        let has_cause = self.subjects.iter().any(|subject| subject.is_cause);
        let all = self.subjects.iter();
        all.filter(|subject| subject.is_cause || !has_cause)
            .collect()
    }

    /// Every rule that found it.
    pub(crate) fn rules(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.rule).chain(self.also.iter().copied())
    }

    /// Whether the rule of this name found it.
    pub fn is_of(&self, rule: &str) -> bool {
        self.rule == rule || self.also.contains(&rule)
    }

    /// An error or a warning, which reports other than `check` show too.
    pub fn is_problem(&self) -> bool {
        self.severity > Severity::Note
    }

    /// Whether other findings, no milder, say of each of its devices what it says.
    pub(crate) fn is_echo_among(&self, all: &[Self]) -> bool {
        let is_said = |device| {
            let mut graver = all.iter().filter(|other| other.severity >= self.severity);
            graver.any(|other| self.repeats(other, device))
        };
        !self.devices.is_empty() && self.devices.iter().all(is_said)
    }

    /// Whether it says of a device what another rule's finding says.
    pub(crate) fn repeats(&self, other: &Self, device: &String) -> bool {
        other.devices.contains(device) && self.echoes.iter().any(|rule| other.is_of(rule))
    }
}

/// A fault apart from its place.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FaultKind<'a> {
    rule: &'static str,
    severity: Severity,
    devices: &'a [String],
    values: Vec<&'a Evidence>,
}
