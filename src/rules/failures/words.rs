//! The sentences about a failure and a stall.

use super::place::Place;
use super::triage::Incident;
use crate::findings::{Finding, Severity, Subject};
use crate::host::Topology;
use crate::host::failures::stall::{How, Stall};
use crate::import::failures::table::Role;
use crate::rules::shared::named::{Devices, subject};
use crate::units::counting::distinct;
use crate::words::names::{self, clause};
use std::ops::Range;

/// How much of a line a message quotes. The evidence has all that was kept.
const QUOTED_BYTES: usize = 240;
/// How many devices, and how many other failures, a message names.
const NAMED: usize = 4;

/// The finding of an incident, without its fix.
pub fn incident(host: &Topology, incident: &Incident) -> Finding {
    let (lead, row) = (incident.lead(), incident.lead().row());
    let places = Vec::from_iter(
        incident
            .places
            .iter()
            .filter_map(|place| title(host, place)),
    );
    let mut message = clause((!places.is_empty()).then_some(&places), |places| {
        names::some_of(places, NAMED) + ": "
    });
    message += if row.role == Role::Harmless {
        "healthy hosts and jobs print this too"
    } else {
        &row.means
    };
    if row.role == Role::Application {
        message +=
            "; that is usually the application's own error, and the interconnect is not at fault";
    }
    if incident
        .places
        .iter()
        .any(|place| matches!(place, Place::Unidentified(_)))
    {
        message += "; the text does not show whether GPU traffic passes there";
    }
    message += &format!("; {}", in_the_log(incident));
    let subjects = incident
        .places
        .iter()
        .flat_map(|place| subjects(host, place));
    let mut finding =
        with_the_lines(Finding::new(incident.severity, message, ""), incident).about(subjects);
    for (name, value) in lead
        .found
        .values
        .iter()
        .filter(|(name, _)| !["gpu", "pci", "driver", "host"].contains(name))
    {
        finding = finding.at(name, value);
    }
    finding
}

/// Adds an incident to the finding in which a rule has already told of its device.
pub fn add_to(finding: Finding, incident: &Incident) -> Finding {
    let message = format!(
        "{}; the log says that {}; {}",
        finding.message,
        incident.lead().row().means,
        in_the_log(incident)
    );
    with_the_lines(Finding { message, ..finding }, incident)
}

fn count(incident: &Incident) -> u64 {
    incident
        .events
        .iter()
        .map(|event| event.line.count)
        .fold(0, u64::saturating_add)
}

fn reporters<'a>(incident: &Incident<'a>) -> Vec<&'a String> {
    distinct(incident.events.iter().flat_map(|event| &event.reported_by))
}

fn with_the_lines(finding: Finding, incident: &Incident) -> Finding {
    let (lead, reporters) = (incident.lead(), reporters(incident));
    finding
        .with("cause", &lead.row().id)
        .at("count", count(incident))
        .at_known("line", lead.line.line)
        .at_known("file", lead.line.file.as_ref())
        .at_known("age_s", age_s(incident))
        .at_known(
            "quote",
            Some(&lead.line.text).filter(|text| !text.is_empty()),
        )
        .at_known("reported_by", (!reporters.is_empty()).then_some(&reporters))
}

/// How long before the capture a live host last logged it.
pub fn age_s(incident: &Incident) -> Option<u64> {
    incident
        .events
        .iter()
        .filter_map(|event| event.line.age_s)
        .min()
}

/// `3 lines, the first at line 12 of a.log: "..."`, and what else is known of them.
fn in_the_log(incident: &Incident) -> String {
    let (line, count) = (&incident.lead().line, count(incident));
    let file = clause(line.file.as_ref(), |file| format!(" of {file}"));
    let lines = names::count(count as usize, "line");
    let mut text = match (line.line, age_s(incident), count) {
        (_, Some(age), 1) => format!("{} ago", names::duration(age)),
        (_, Some(age), _) => format!("{lines}, the last {} ago", names::duration(age)),
        (Some(number), _, 1) => format!("line {}{file}", names::number(number)),
        (Some(number), ..) => format!("{lines} from line {}{file}", names::number(number)),
        (None, ..) if line.text.is_empty() => "in NCCL's log".to_owned(),
        (None, ..) => "in `topo measure`".to_owned(),
    };
    let boots = distinct(incident.events.iter().map(|event| event.line.boots_ago));
    match boots[..] {
        [0] => {}
        [_] => text += ", in an earlier boot",
        [0, ..] => text += &format!(", in {} boots", boots.len()),
        _ => text += &format!(", in {} earlier boots", boots.len()),
    }
    let reporters = reporters(incident);
    text += &clause((!reporters.is_empty()).then_some(&reporters), |hosts| {
        format!(", printed by {}", names::host_ranges(hosts))
    });
    text += &clause(incident.lead().line.rank, |rank| {
        format!(", on rank {rank}")
    });
    if !line.text.is_empty() {
        text += &format!(
            ": \"{}\"",
            shortened(&line.text, &incident.lead().found.span)
        );
    }
    let also = Vec::from_iter(incident.also.iter().map(|event| &event.row().means));
    text + &clause((!also.is_empty()).then_some(&also), |also| {
        format!("; also, {}", names::some_of(also, NAMED / 2))
    })
}

/// A long line is quoted around the end of its message, where the error's number is.
fn shortened(text: &str, message: &Range<usize>) -> String {
    let end = message.end.max(QUOTED_BYTES).min(text.len());
    let end = text.floor_char_boundary(end + usize::from(end > QUOTED_BYTES) * QUOTED_BYTES / 4);
    let start = text.floor_char_boundary(end.saturating_sub(QUOTED_BYTES));
    let dots = |is_cut: bool| if is_cut { "..." } else { "" };
    format!(
        "{}{}{}",
        dots(start > 0),
        &text[start..end],
        dots(end < text.len())
    )
}

/// `GPU3 (0000:82:00.0, slot 5)`. None for the whole host.
fn title(host: &Topology, place: &Place) -> Option<String> {
    Some(match place {
        Place::Host => return None,
        Place::Device(id) => {
            let device = &host[*id];
            let slot = host.slot(device).as_deref().map(names::slot);
            let address = device.address.map(|address| address.to_string());
            let own = device.os_name.clone().filter(|_| !device.is_gpu());
            let known = Vec::from_iter([own, address, slot].into_iter().flatten());
            format!("{} ({})", device.name, known.join(", "))
        }
        Place::Port(port, behind) => {
            format!("the port {port} above {}", Devices::new(host, behind))
        }
        Place::Address(address) | Place::Unidentified(address) => address.to_string(),
        Place::Nic(name) => name.clone(),
    })
}

fn subjects(host: &Topology, place: &Place) -> Vec<Subject> {
    let mut all = Vec::from_iter(place.devices().iter().map(|id| subject(host, &host[*id])));
    match place {
        Place::Host | Place::Device(_) => {}
        Place::Port(port, _) => all.push(Subject {
            name: "port".to_owned(),
            ..Subject::switch(Some(*port), None)
        }),
        Place::Address(address) | Place::Unidentified(address) => all.push(Subject {
            pci: Some(*address),
            ..address.to_string().into()
        }),
        Place::Nic(name) => all.push(name.clone().into()),
    }
    all
}

/// Names the hosts that failed because of this finding.
pub fn with_victims(mut finding: Finding, victims: &[String]) -> Finding {
    let victims = distinct(victims);
    finding.message += &format!(
        "; the errors on {} follow from it",
        names::host_ranges(&victims)
    );
    finding.at("victims", victims)
}

/// The finding about the ranks that a job waited for.
pub fn stall(Stall { ranks, size, how }: &Stall) -> Finding {
    let who = format!(
        "{} {}",
        names::agree(ranks.len(), "rank", "ranks"),
        names::ranges(ranks.iter().copied())
    );
    let size_words = names::number(size);
    let read_its_log = "read the end of that rank's log and its host's kernel log";
    let (cause, message, fix) = match how {
        How::NeverStarted => (
            "never-started",
            format!(
                "{who} of {size_words} never began to start NCCL, so no rank finished \
                 starting"
            ),
            "if the log is whole, see whether the launcher started that rank, and whether it died \
             or hung before its first collective"
                .to_owned(),
        ),
        How::NeverFinished => (
            "never-finished-starting",
            format!("{who} of {size_words} never finished starting NCCL, and the others did"),
            read_its_log.to_owned(),
        ),
        How::Behind { own, others } => (
            "fell-behind",
            format!(
                "{who} fell behind, at collective {own} where the others have launched \
                 {others} or more"
            ),
            format!(
                "{read_its_log}; `py-spy dump` shows whether it is stuck in the data loader, \
                 a checkpoint or a branch that skips a collective"
            ),
        ),
        How::Silent => (
            "silent",
            format!(
                "every rank of {size_words} but {who} timed out in a collective, so they were \
                 probably waiting there"
            ),
            format!("{read_its_log}; `py-spy dump` shows where it is stuck"),
        ),
    };
    Finding::new(Severity::Error, message, fix)
        .with("cause", cause)
        .with("ranks", ranks)
        .with("size", size)
}
