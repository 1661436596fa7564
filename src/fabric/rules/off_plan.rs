//! `plan`: a cable that is not where it was ordered.

use super::words::NAMED;
use crate::fabric::graph::{Fabric, LinkId, Wiring};
use crate::fabric::plan::compare::Difference;
use crate::fabric::plan::{Row, Socket};
use crate::findings::{Explanation, Finding, Outcome, Rule, Severity, Value};
use crate::units::counting::by_key;
use crate::units::names::short_host;
use crate::words::names::{clause, count, counted};
use indexmap::IndexSet;
use std::collections::HashMap;

/// Its page. It is run with the differences from `--plan`, which no fabric holds.
pub const RULE: Rule<Fabric> = Rule {
    page: Explanation {
        rule: "plan",
        summary: "A cable differs from the plan",
        finds: "An error for each cable that is missing, extra or misplaced, with both its ends. \
            Cables that are in each other's ports are one finding, and so are those of one host.",
        matters: "Two hosts on each other's ports look healthy, and the scheduler, the labels and \
            the next repair all go by the plan.",
        spares: "Speeds and GUIDs, so a part that was replaced under its old name is as planned.",
        needs: "`--plan FILE`: a CSV with the columns from, from_port, to and to_port, or an \
            earlier dump. `topo fabric export plan` writes one.",
        fix: "Move each cable to the port named, or mend the plan.",
    },
    needs: &[],
    check: |_| Outcome::not_applicable("no plan was given (--plan)"),
};

/// How some cables are not as planned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum How {
    Swapped,
    Misplaced,
    Missing,
    Extra,
}

/// One cable, from the end that is right.
struct Cable {
    from: Socket,
    found: Option<Socket>,
    planned: Option<Socket>,
    line: Option<usize>,
}

/// One finding for the cables of a device, or of two that have each other's, that differ alike.
pub fn judge(fabric: &Fabric, differences: &[Difference]) -> Outcome {
    let misplaced = differences
        .iter()
        .filter_map(|difference| match difference {
            Difference::Misplaced {
                row,
                link,
                in_its_place,
                ..
            } => Some((*link, (&row.ends[0].device, *in_its_place))),
            _ => None,
        });
    let misplaced = HashMap::<_, _>::from_iter(misplaced);
    let wanted = differences.iter().filter(|one| concerns(fabric, one));
    let mut unseen = 0;
    let keyed = wanted.filter_map(|difference| {
        let (how, cable) = match difference {
            Difference::Unseen(_) => {
                unseen += 1;
                return None;
            }
            Difference::Missing(row) => (How::Missing, planned(row, None)),
            Difference::Extra(link) => (How::Extra, extra(&fabric.wiring, *link)),
            Difference::Misplaced {
                row,
                link,
                found,
                in_its_place,
            } => {
                let other = in_its_place.and_then(|other| misplaced.get(&other));
                let cable = planned(row, Some(found.clone()));
                if let Some((device, _)) = other.filter(|(_, back)| *back == Some(*link)) {
                    let mut both = vec![cable.from.device.clone(), (*device).clone()];
                    both.sort();
                    return Some(((How::Swapped, both), cable));
                }
                (How::Misplaced, cable)
            }
        };
        Some(((how, vec![cable.from.device.clone()]), cable))
    });
    let findings = Vec::from_iter(by_key(keyed).iter().map(|((how, _), all)| words(*how, all)));
    let doubt =
        (unseen > 0).then(|| format!("no file shows {} of the plan", count(unseen, "cable")));
    Outcome::doubting(findings, doubt)
}

/// Whether it touches the job, if there is one.
fn concerns(fabric: &Fabric, difference: &Difference) -> bool {
    let Some(job) = &fabric.job else { return true };
    match difference {
        Difference::Extra(link) | Difference::Misplaced { link, .. } => fabric.concerns_link(*link),
        Difference::Missing(row) | Difference::Unseen(row) => {
            let wiring = &fabric.wiring;
            let hosts = job.hosts.iter().map(|host| &wiring.hosts[*host].name);
            let leaves = job.hosts.iter().flat_map(|host| wiring.leaves_of(*host));
            let device = short_host(&row.ends[0].device);
            let mut names = hosts
                .chain(&job.absent)
                .chain(leaves.map(|leaf| &wiring[leaf].name));
            names.any(|name| short_host(name).eq_ignore_ascii_case(device))
        }
    }
}

fn planned(row: &Row, found: Option<Socket>) -> Cable {
    Cable {
        from: row.ends[0].clone(),
        found,
        planned: Some(row.ends[1].clone()),
        line: row.line,
    }
}

fn extra(wiring: &Wiring, link: LinkId) -> Cable {
    let ends = wiring.ends_in_order(link);
    let [from, to] = ends.map(|end| Socket::of(wiring, link, end.node));
    Cable {
        from,
        found: Some(to),
        planned: None,
        line: None,
    }
}

fn words(how: How, cables: &[Cable]) -> Finding {
    let each = cables.iter().take(NAMED).map(|cable| {
        let (from, line) = (
            &cable.from,
            clause(cable.line, |line| format!(" (line {line})")),
        );
        match (&cable.found, &cable.planned) {
            (Some(found), Some(due)) => format!("{from} goes to {found}, and not {due}{line}"),
            (Some(end), None) | (None, Some(end)) => format!("{from} to {end}{line}"),
            (None, None) => from.to_string(),
        }
    });
    let more = cables.len().checked_sub(NAMED).filter(|more| *more > 0);
    let each = Vec::from_iter(each).join("; ") + &clause(more, |more| format!("; and {more} more"));
    let (cause, lead, fix) = match how {
        How::Swapped => ("swapped", "in each other's ports", "Exchange them."),
        How::Misplaced => ("misplaced", "misplaced", "Recable as the plan says."),
        How::Missing => (
            "missing",
            "missing or down",
            "Check the cable, its transceivers and both ports.",
        ),
        How::Extra => (
            "extra",
            "not in the plan",
            "Unplug what is extra, or add it to the plan.",
        ),
    };
    let are = counted(cables.len(), "cable is", "cables are");
    let devices = IndexSet::<_>::from_iter(cables.iter().map(|cable| cable.from.device.clone()));
    let whose = match (devices.first(), devices.get_index(1)) {
        (Some(one), Some(other)) if cables.len() > 2 => format!("Between {one} and {other}, "),
        _ => String::new(),
    };
    let finding = Finding::new(
        Severity::Error,
        format!("{whose}{are} {lead}: {each}."),
        fix,
    )
    .about(devices)
    .with("cause", cause);
    cables.iter().fold(finding, |finding, cable| {
        let value = |end: &Option<Socket>| {
            let to = end.as_ref().map(Socket::to_string);
            let words = format!("{} to {}", cable.from, to.as_deref().unwrap_or("nothing"));
            Value::new(
                serde_json::json!({"from": cable.from.to_string(), "to": to}),
                words,
            )
        };
        finding.against("cable", value(&cable.found), value(&cable.planned))
    })
}
