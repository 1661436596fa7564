//! Groups the findings of a fleet.

use super::fleet_report::{
    CheckGroup, CheckedHost, FleetCheck, Open, SharedFinding, SharedSkip, SharedWaived,
};
use super::seen::{self, OpenLine};
use crate::findings::{Finding, Next, Verdict, Verdicts};
use crate::units::counting::{by_key, distinct};
use crate::words::names;
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::sync::Arc;

/// One host, checked and with the waivers applied.
pub struct HostResult {
    pub name: String,
    /// The chassis's.
    pub serial: Option<String>,
    pub verdicts: Arc<Verdicts>,
}

/// `of_no_host` has the faults in output that names none of the hosts. Listing each host under
/// each rule that could not look is worth it only where that is printed, which `lists_skips` says.
pub fn group<'a>(
    hosts: &'a [HostResult],
    of_no_host: &'a Verdicts,
    lists_skips: bool,
) -> FleetCheck<'a> {
    let (mut findings, groups) = findings_and_groups(hosts);
    findings.extend(of_no_host.findings.iter().map(SharedFinding::new));
    findings.sort_by_key(|shared| Reverse((shared.finding.severity, shared.hosts.len())));
    // With no fault of its own, such output neither earns a pass nor stands in the way of one.
    let unplaced = Some(of_no_host.verdict).filter(|verdict| *verdict > Verdict::Unchecked);
    let verdicts = hosts
        .iter()
        .map(|host| host.verdicts.verdict)
        .chain(unplaced);
    let ignored = hosts.iter().map(|host| &host.verdicts.ignored);
    let checked = |host: &'a HostResult| CheckedHost {
        host: &host.name,
        serial: host.serial.as_deref(),
        verdict: host.verdicts.verdict,
        basis: &host.verdicts.basis,
        findings: &host.verdicts.findings,
        waived: &host.verdicts.waived,
        verdicts: &host.verdicts,
    };
    FleetCheck {
        schema: "topo.fleet-check/1",
        verdict: verdicts.max().unwrap_or_default(),
        host_count: hosts.len(),
        findings,
        waived: waived(hosts, of_no_host),
        unused_waivers: Vec::new(),
        // A host with no capture lists only the rule that says so.
        ignored: ignored
            .max_by_key(|rules| rules.len())
            .cloned()
            .unwrap_or_default(),
        groups,
        not_checked: if lists_skips {
            skips(hosts)
        } else {
            Vec::new()
        },
        next: Next::for_failures(hosts.iter().map(|host| &*host.verdicts)),
        unreadable: &[],
        hosts: hosts.iter().map(checked).collect(),
        measurements: Vec::new(),
        fabric: None,
        open: open(hosts),
    }
}

/// Each fault once with the hosts that have it, and the sets of hosts that have the same faults.
fn findings_and_groups(hosts: &[HostResult]) -> (Vec<SharedFinding<'_>>, Vec<CheckGroup<'_>>) {
    let (mut findings, mut groups) = (IndexMap::new(), IndexMap::new());
    for HostResult { name, verdicts, .. } in hosts {
        let mut own = Vec::new();
        for finding in &verdicts.findings {
            // One host can have two findings of one kind, such as two processes on a GPU.
            let is_taken = |repeat: &usize| {
                let position = findings.get_index_of(&(finding.kind(), *repeat));
                position.is_some_and(|position| own.contains(&position))
            };
            let repeat = (0..).take_while(is_taken).count();
            let entry = findings.entry((finding.kind(), repeat));
            own.push(entry.index());
            let shared = entry.or_insert(SharedFinding::new(finding));
            shared.messages_vary |= shared.finding.message != finding.message;
            shared.hosts.push(name);
        }
        let (_, members) = groups
            .entry(distinct(own))
            .or_insert((&verdicts.findings[..], Vec::new()));
        members.push(&**name);
    }
    groups.sort_by_key(|_, (_, hosts)| Reverse(hosts.len()));
    let groups = groups
        .into_values()
        .map(|(findings, hosts): (&[Finding], _)| CheckGroup {
            host_ranges: names::host_ranges(&hosts),
            hosts,
            findings,
        });
    (findings.into_values().collect(), groups.collect())
}

fn waived<'a>(hosts: &'a [HostResult], of_no_host: &'a Verdicts) -> Vec<SharedWaived<'a>> {
    let named = hosts
        .iter()
        .map(|host| (Some(&*host.name), &*host.verdicts));
    let mut shared = IndexMap::new();
    for (name, verdicts) in named.chain([(None, of_no_host)]) {
        for waived in &verdicts.waived {
            let key = (waived.finding.kind(), &waived.reason);
            let new = SharedWaived {
                waived,
                hosts: Vec::new(),
            };
            shared.entry(key).or_insert(new).hosts.extend(name);
        }
    }
    shared.into_values().collect()
}

fn skips(hosts: &[HostResult]) -> Vec<SharedSkip<'_>> {
    let each = hosts.iter().flat_map(|host| {
        let skipped = host.verdicts.not_checked.iter();
        skipped.map(|skipped| (skipped, &*host.name))
    });
    let shared = by_key(each).into_iter();
    shared
        .map(|(skipped, hosts)| SharedSkip { skipped, hosts })
        .collect()
}

/// Each kind of doubt, and each next step, once.
fn open(hosts: &[HostResult]) -> Vec<Open<'_>> {
    let mut open = IndexMap::new();
    let failed = hosts.iter().filter(|host| host.verdicts.has_a_failure);
    let gravest = failed.min_by_key(|host| {
        (
            Reverse(host.verdicts.worst()),
            host.verdicts.next.is_empty(),
        )
    });
    let its_step = gravest.map(|host| {
        host.verdicts
            .next
            .first()
            .filter(|next| next.is_for_a_failure)
    });
    for host in hosts {
        // A job has one next step, which follows its failure. Its hosts' wiring can wait.
        let is_in_focus = |line: &OpenLine| match its_step {
            _ if line.lead != seen::NEXT => true,
            _ if line.is_for_coverage => its_step.is_none() && !host.verdicts.is_of_a_job,
            Some(Some(step)) => line.topic == step.command,
            _ => true,
        };
        for line in seen::open(&host.verdicts).into_iter().filter(is_in_focus) {
            let shared = open.entry((line.lead, line.topic)).or_insert_with(|| Open {
                lead: line.lead,
                words: line.words.clone(),
                hosts: Vec::new(),
                words_vary: false,
            });
            shared.words_vary |= shared.words != line.words;
            shared.hosts.push(&host.name);
        }
    }
    open.sort_by_key(|(lead, _), _| *lead == seen::NEXT);
    open.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::{Outcome, Severity};

    #[test]
    fn findings_group_by_rule_severity_and_devices() {
        let verdicts = |found: &[(&'static str, Severity, &str, &str)]| {
            let mut verdicts = Verdicts::default();
            for &(rule, severity, device, message) in found {
                let finding = Finding::new(severity, message, "")
                    .about([device.to_owned()])
                    .at("link", message);
                verdicts.record(rule, Outcome::of(vec![finding]));
            }
            verdicts.record("acs-redirect", Outcome::not_checked("needs root"));
            verdicts
        };
        let note = ("slot-limited", Severity::Note, "NIC0", "a slow slot");
        let narrow = |device, message| ("pcie-width", Severity::Error, device, message);
        let hosts = [
            verdicts(&[note, narrow("GPU5", "x8 at 0000:b3:00.0")]),
            verdicts(&[note, narrow("GPU3", "x8 at 0000:53:00.0")]),
            verdicts(&[note, narrow("GPU3", "x8 at 0000:54:00.0")]),
            verdicts(&[note]),
        ];
        let hosts = hosts
            .into_iter()
            .enumerate()
            .map(|(number, verdicts)| HostResult {
                name: format!("n{number}"),
                serial: None,
                verdicts: verdicts.into(),
            });
        let hosts = Vec::from_iter(hosts);
        let none = Verdicts::default();
        let fleet = group(&hosts, &none, true);
        let groups: Vec<_> = fleet
            .groups
            .iter()
            .map(|group| &group.host_ranges)
            .collect();
        assert_eq!(groups, ["n[1-2]", "n0", "n3"]);
        let findings: Vec<_> = (fleet.findings.iter())
            .map(|shared| {
                (
                    shared.finding.devices[0].as_str(),
                    shared.hosts.len(),
                    shared.messages_vary,
                )
            })
            .collect();
        assert_eq!(
            findings,
            [("GPU3", 2, true), ("GPU5", 1, false), ("NIC0", 4, false)]
        );
        assert_eq!(
            (
                fleet.findings.first().map(|shared| shared.finding.severity),
                fleet.not_checked[0].hosts.len()
            ),
            (Some(Severity::Error), 4)
        );
    }
}
