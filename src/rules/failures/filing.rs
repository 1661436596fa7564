//! Files each incident under the rule for its cause, beside what the rules found in the wiring.

use super::pages::JOB_STALLED;
use super::place::Place;
use super::suspects::Suspects;
use super::triage::{self, Incident};
use super::words;
use crate::findings::{Finding, READ_THE_KERNELS_LOG, Severity, Verdicts};
use crate::host::failures::Event;
use crate::host::failures::blame::Blame;
use crate::host::{Facts, Topology};
use crate::import::failures::table::Role;
use crate::import::readers;

/// Adds the findings of a host's failures. Those that a live host logged before `since_s`, in
/// seconds since 1970, are left out.
pub fn file(host: &Topology, since_s: Option<u64>, verdicts: &mut Verdicts) {
    let Some(blame) = &host.facts.failures else {
        return;
    };
    let wiring = verdicts.clone();
    let mut commands = Vec::new();
    if let Some(of_no_host) = &blame.of_no_host {
        // This host's wiring says nothing of a failure that may be any host's.
        let (host, wiring) = (&Topology::new(Facts::default()), &Verdicts::default());
        Desk {
            host,
            since_s,
            wiring,
            verdicts,
            commands: &mut commands,
        }
        .file(of_no_host, true);
    }
    Desk {
        host,
        since_s,
        wiring: &wiring,
        verdicts,
        commands: &mut commands,
    }
    .file(blame, false);
    for (command, rule) in commands.into_iter().rev() {
        verdicts.ask_first(command, rule);
    }
}

/// Where one set of failures is filed.
struct Desk<'a> {
    host: &'a Topology,
    since_s: Option<u64>,
    /// What the rules made of the wiring alone.
    wiring: &'a Verdicts,
    verdicts: &'a mut Verdicts,
    /// What would confirm each finding, with its rule.
    commands: &'a mut Vec<(&'static str, &'static str)>,
}

impl Desk<'_> {
    fn is_ignored(&self, rule: &str) -> bool {
        self.verdicts.ignored.contains(&rule)
    }

    fn is_recent(&self, event: &Event) -> bool {
        let ago = self.host.facts.unix_time_s.zip(event.line.age_s);
        ago.is_none_or(|(now, age)| Some(now.saturating_sub(age)) >= self.since_s)
    }

    fn file(&mut self, blame: &Blame, is_of_no_host: bool) {
        let events = blame.events.iter().filter(|event| self.is_recent(event));
        // A stall is what the job's timeouts come to.
        let events =
            events.filter(|event| blame.stall.is_none() || !event.may_follow_another_rank());
        let incidents = triage::incidents(self.host, events);
        let mut findings = Vec::from_iter(
            incidents
                .iter()
                .filter_map(|incident| self.finding(incident)),
        );
        let rule = JOB_STALLED.page.rule;
        let stall = blame.stall.as_ref().filter(|_| !self.is_ignored(rule));
        self.commands
            .extend(stall.map(|_| (READ_THE_KERNELS_LOG, rule)));
        findings.splice(
            0..0,
            stall.map(|stall| Finding {
                rule,
                ..words::stall(stall)
            }),
        );
        for (position, mut finding) in findings.into_iter().enumerate() {
            if position == 0 && !blame.victims.is_empty() {
                finding = words::with_victims(finding, &blame.victims);
            }
            self.verdicts.has_a_failure |= finding.is_problem();
            self.verdicts.insert(Finding {
                is_of_no_host,
                ..finding
            });
        }
    }

    /// None for an incident that is ignored, or that a rule's own finding says enough about.
    fn finding(&mut self, incident: &Incident) -> Option<Finding> {
        let row = incident.lead().row();
        if self.is_ignored(&row.rule) {
            return None;
        }
        let mut finding = Finding {
            rule: &row.rule,
            ..words::incident(self.host, incident)
        };
        let mut all = self.verdicts.findings.iter();
        let known = all.position(|known| {
            self.wiring.findings.contains(known) && is_same_fault(known, &finding)
        });
        if let Some(at) = known {
            if row.role != Role::Cause {
                return None;
            }
            let known = self.verdicts.findings.remove(at);
            let severity = known.severity.max(finding.severity);
            finding = Finding {
                severity,
                ..words::add_to(known, incident)
            };
        } else if words::age_s(incident).is_some() && finding.severity == Severity::Error {
            // The rules found nothing of it in the live host, so it may be over.
            finding.severity = Severity::Warning;
            finding.message += "; nothing of it shows in the host's state now";
        }
        self.advise(&mut finding, incident);
        Some(finding)
    }

    /// Gives a finding the fixes that the wiring leaves open, and asks for what tells them apart.
    fn advise(&mut self, finding: &mut Finding, incident: &Incident) {
        let row = incident.lead().row();
        finding.fix = match row.role {
            Role::Harmless => "none".to_owned(),
            _ => row.fix.clone(),
        };
        let suspects = Suspects::new(self.host, self.wiring, incident.lead().suspects(), &[]);
        if suspects.blame(finding, self.verdicts) {
            return;
        }
        suspects.list_the_open(finding);
        let is_unidentified = incident
            .places
            .iter()
            .any(|place| matches!(place, Place::Unidentified(_)));
        let command = (is_unidentified.then_some(LIST_THE_DEVICES))
            .or(suspects.confirming_command())
            .or(row
                .confirm
                .as_deref()
                .filter(|command| !self.has_the_output_of(command)));
        self.commands.extend(
            command
                .filter(|_| finding.is_problem() || is_unidentified)
                .map(|command| (command, finding.rule)),
        );
    }

    /// Whether the evidence already holds what a command would show.
    fn has_the_output_of(&self, command: &str) -> bool {
        let facts = &self.host.facts;
        let mut events = facts.failures.iter().flat_map(|blame| &blame.events);
        match command {
            READ_THE_KERNELS_LOG => events.any(|event| event.row().is_of_the_kernel),
            "NCCL_DEBUG=INFO" => facts
                .job
                .iter()
                .any(|job| job.size > 0 || !job.networks.is_empty()),
            _ => readers::shows(command)
                .is_some_and(|all| all.iter().all(|aspect| self.host.sees(*aspect))),
        }
    }
}

/// It tells which device an address is.
const LIST_THE_DEVICES: &str = "sudo lspci -vvv";

/// Whether a rule's own finding is about what a log tells of: the same device, or a GPU or a driver
/// that is gone where one of the two does not say which.
fn is_same_fault(known: &Finding, logged: &Finding) -> bool {
    let cards = |finding: &Finding| {
        Vec::from_iter(
            finding
                .subjects
                .iter()
                .filter_map(|subject| Some(subject.pci?.card())),
        )
    };
    let shares_a_device = cards(known).iter().any(|card| cards(logged).contains(card))
        || known
            .devices
            .iter()
            .any(|device| logged.devices.contains(device));
    let is_unplaced = known.subjects.is_empty() || logged.subjects.is_empty();
    known.is_of(logged.rule)
        && known.is_problem()
        && (shares_a_device || is_unplaced && known.is_of("device-missing"))
}
