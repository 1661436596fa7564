//! How every rule of one check ended: its findings, and what it passed or could not look at.

use super::finding::{Finding, Severity};
use super::outcome::Outcome;
use super::verdict::{Basis, Verdict};
use crate::units::counting::{by_key, grouped};
use schemars::JsonSchema;
use serde::Serialize;
use std::cmp::Reverse;

/// The command that shows all that can be seen.
pub const RUN_ON_THE_HOST: &str = "sudo topo capture";
/// The same, for one who has so far pasted the output of other tools.
pub const PASTE_THE_HOST: &str = "sudo topo capture --paste";
/// Most faults of a device leave their cause there.
pub const READ_THE_KERNELS_LOG: &str = "sudo dmesg";

/// The rule that says what a check could not do.
const INCOMPLETE: &str = "incomplete";

/// Rules whose faults are rare on a host that shows no failure. They do not decide which command is
/// asked for first, since the links tell more.
const RARELY_TELLING: [&str; 3] = ["bar-size", "gpu-fault", "rdma-config"];

/// A rule that did not look, or did not look at everything.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Skipped {
    pub rule: &'static str,
    pub reason: String,
}

/// A finding that a waiver accepts. It plays no part in the verdict.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
    /// The waiver's last day.
    pub until: Option<String>,
}

impl Waived {
    /// `RMA 4411, until 2027-01-31`
    pub fn terms(&self) -> String {
        match &self.until {
            Some(day) => format!("{}, until {day}", self.reason),
            None => self.reason.clone(),
        }
    }
}

/// A waiver that waived nothing.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct UnusedWaiver {
    /// Where it starts in its file.
    pub line: usize,
    pub rule: String,
    pub why: WhyUnused,
    pub message: String,
}

/// Why a waiver waived nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WhyUnused {
    Expired,
    Unmatched,
    OtherHosts,
}

/// A command, and the rules that its output would let look.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Next {
    pub command: &'static str,
    pub rules: Vec<&'static str>,
    /// Whether it follows up a failure, and not something that was not seen.
    #[serde(skip)]
    pub is_for_a_failure: bool,
}

impl Next {
    /// Those of many hosts that follow up a failure, each command once.
    pub(crate) fn for_failures<'a>(hosts: impl Iterator<Item = &'a Verdicts>) -> Vec<&'a Self> {
        let all = hosts
            .flat_map(|host| &host.next)
            .filter(|next| next.is_for_a_failure);
        grouped(all, |next| next.command)
            .into_values()
            .map(|alike| alike[0])
            .collect()
    }
}

/// What every rule concluded. A rule that saw only part can have findings and be in `not_checked`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Verdicts {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub basis: Basis,
    /// Worst first.
    pub findings: Vec<Finding>,
    pub waived: Vec<Waived>,
    pub unused_waivers: Vec<UnusedWaiver>,
    /// The rules that saw all that they cover, and found nothing.
    pub passed: Vec<&'static str>,
    pub not_checked: Vec<Skipped>,
    pub not_applicable: Vec<Skipped>,
    pub ignored: Vec<&'static str>,
    /// The commands whose output would let more rules look, the most telling first.
    pub next: Vec<Next>,
    /// Whether a log has given a warning or an error. What else could be seen can then wait.
    #[serde(skip)]
    pub(crate) has_a_failure: bool,
    /// Whether all that is known of the host is from a job's output.
    #[serde(skip)]
    pub(crate) is_of_a_job: bool,
    /// The rules that had all that they need.
    #[serde(skip)]
    pub(crate) had_evidence: Vec<&'static str>,
    /// What a flag asked for, and could not be done in full.
    #[serde(skip)]
    pub(crate) unanswered: Vec<Skipped>,
}

/// How it is filled in.
impl Verdicts {
    /// Files one rule's outcome.
    pub(crate) fn record(&mut self, rule: &'static str, outcome: Outcome) {
        match outcome {
            Outcome::Blind(reason) => self.not_checked.push(Skipped { rule, reason }),
            Outcome::Inconclusive(reason) => {
                self.had_evidence.retain(|own| *own != rule);
                self.not_checked.push(Skipped { rule, reason });
            }
            Outcome::NotApplicable(reason) => self.not_applicable.push(Skipped { rule, reason }),
            Outcome::Looked { faults, blind } => {
                if faults.is_empty() && blind.is_none() {
                    self.passed.push(rule);
                }
                for finding in faults {
                    self.add(Finding { rule, ..finding });
                }
                self.not_checked
                    .extend(blind.map(|reason| Skipped { rule, reason }));
            }
        }
    }

    /// Two rules that give the same finding have found one cause.
    fn add(&mut self, finding: Finding) {
        let is_same =
            |known: &&mut Finding| known.rule != finding.rule && known.is_same_fault(&finding);
        match self.findings.iter_mut().find(is_same) {
            Some(known) => known.also.push(finding.rule),
            None => self.insert(finding),
        }
    }

    /// Puts a finding after those that are as grave.
    pub(crate) fn insert(&mut self, finding: Finding) {
        self.passed.retain(|rule| !finding.is_of(rule));
        self.not_applicable
            .retain(|skipped| !finding.is_of(skipped.rule));
        let place = self
            .findings
            .partition_point(|known| known.severity >= finding.severity);
        self.findings.insert(place, finding);
    }

    /// Adds the errors and warnings of a `part` of the evidence that stands apart.
    pub(crate) fn include(&mut self, part: &str, other: Self) {
        let looked = |rule| other.has_looked(rule);
        for skipped in self
            .not_checked
            .iter_mut()
            .filter(|skipped| looked(skipped.rule))
        {
            skipped.reason = format!("checked only in {part}, which is not joined");
        }
        for next in &mut self.next {
            next.rules.retain(|rule| !looked(rule));
        }
        self.next.retain(|next| !next.rules.is_empty());
        for finding in other.findings.into_iter().filter(Finding::is_problem) {
            // It may be known already: from this host, or from the same part under another.
            let of_the_part = finding.clone().at("part", part);
            let is_known = |known: &Finding| {
                known.is_same_fault(&finding)
                    || known.rule == finding.rule && known.is_same_fault(&of_the_part)
            };
            if !self.findings.iter().any(is_known) {
                self.insert(Finding {
                    // Its names are not this report's.
                    devices: Vec::new(),
                    message: format!("{} (in {part})", finding.message),
                    ..of_the_part
                });
            }
        }
    }

    /// Lists a fault once: a finding that only repeats others, no milder, becomes their `also`.
    pub(crate) fn fold_echoes(&mut self) {
        let all = self.findings.clone();
        let echoes = self
            .findings
            .extract_if(.., |finding| finding.is_echo_among(&all));
        for echo in Vec::from_iter(echoes) {
            let is_its =
                |own: &&mut Finding| echo.devices.iter().any(|device| echo.repeats(own, device));
            for original in self.findings.iter_mut().filter(is_its) {
                original
                    .also
                    .extend((!original.is_of(echo.rule)).then_some(echo.rule));
            }
        }
    }

    /// Takes commands with the rules that asked for them. Stock tools come before topo itself,
    /// which the reporter may not have.
    pub(crate) fn ask(&mut self, mut asks: Vec<(&'static str, &'static str)>) {
        let is_telling = |rule: &&&str| !RARELY_TELLING.contains(rule);
        let worth = |next: &Next| next.rules.iter().filter(is_telling).count();
        asks.sort_by_key(|(_, rule)| RARELY_TELLING.contains(rule));
        let by_command = by_key(asks).into_iter();
        self.next = Vec::from_iter(by_command.map(|(command, rules)| Next {
            command,
            rules,
            is_for_a_failure: false,
        }));
        self.next
            .sort_by_key(|next| (next.command == RUN_ON_THE_HOST, Reverse(worth(next))));
    }

    /// Puts the command that follows up a failure before all the others.
    pub(crate) fn ask_first(&mut self, command: &'static str, rule: &'static str) {
        let known = self
            .next
            .extract_if(.., |next| next.command == command)
            .next();
        let mut rules = known.map_or(Vec::new(), |next| next.rules);
        rules.retain(|known| *known != rule);
        rules.insert(0, rule);
        self.next.insert(
            0,
            Next {
                command,
                rules,
                is_for_a_failure: true,
            },
        );
    }

    /// Makes it a finding that a rule could not look, if it could not. `why` says who wanted it to.
    pub(crate) fn require(&mut self, rule: &str, severity: Severity, why: &str) {
        let mut skipped = self.not_checked.iter();
        let Some(Skipped { rule, reason }) = skipped.find(|skipped| skipped.rule == rule) else {
            return;
        };
        let next = self.next.iter().find(|next| next.rules.contains(rule));
        let command = next.map(|next| next.command);
        let fix = match command {
            Some(command) => format!("run `{command}`"),
            None => format!("`topo check --explain {rule}` says what it needs"),
        };
        let message = format!("{rule} is {why}, and could not look: {reason}");
        let finding = Finding::new(severity, message, fix)
            .with("required", rule)
            .with("cause", reason)
            .with_known("command", command);
        self.insert(Finding {
            rule: INCOMPLETE,
            ..finding
        });
    }

    /// Sets the verdict, for a check that a finding as grave as `least` fails.
    pub fn failing_on(mut self, least: Severity) -> Self {
        self.verdict = Verdict::of(self.worst(), least, &self.basis);
        self
    }
}

/// What is asked of it.
impl Verdicts {
    /// Whether a rule has passed, or has a finding.
    pub(crate) fn has_looked(&self, rule: &str) -> bool {
        self.passed.contains(&rule) || self.findings.iter().any(|finding| finding.is_of(rule))
    }

    /// What the rules that had all their evidence could still not judge.
    pub(crate) fn doubts(&self) -> impl Iterator<Item = &Skipped> {
        let skipped = self.not_checked.iter();
        skipped.filter(|skipped| self.had_evidence.contains(&skipped.rule))
    }

    /// How many findings are of this severity.
    pub fn count(&self, severity: Severity) -> usize {
        let all = self.findings.iter();
        all.filter(|finding| finding.severity == severity).count()
    }

    /// The severity of the gravest finding.
    pub fn worst(&self) -> Option<Severity> {
        self.findings.first().map(|finding| finding.severity)
    }
}
