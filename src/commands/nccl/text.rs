//! `topo nccl` as text. Like pairs are printed once, and so are similar hosts.

use super::report::{HostReport, Nccl, PairTransport, VersionFrom, is_about_jobs};
use crate::capture::Transport;
use crate::findings::Verdicts;
use crate::render::findings::text as findings;
use crate::render::page::{Cell, Page, Screen};
use crate::units::NcclVersion;
use crate::units::counting::{self, grouped};
use crate::words::names;
use indexmap::IndexSet;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many groups of like hosts get their tables. A large job may have dozens.
const GROUPS_SHOWN: usize = 4;

/// How many lines of each kind close the report, where each host may have its own.
const LINES_OF_A_KIND: usize = 4;

/// The verdict and the findings, then the tables of each group of like hosts, and the advice.
pub fn text(report: &Nccl, screen: Screen) -> String {
    let mut page = Page::new(screen);
    let title = match &report.hosts[..] {
        [only] => only.title.clone(),
        hosts => names::count(hosts.len(), "host"),
    };
    findings::head(&mut page, &title, report.verdict);
    let shown = report
        .findings
        .iter()
        .filter(|shared| shared.finding.is_problem() || is_about_jobs(shared.finding.rule));
    for shared in shown.clone() {
        page.gap();
        findings::full(&mut page, &shared.finding);
        if report.hosts.len() > 1 {
            findings::on_hosts(&mut page, "  ", &shared.hosts, report.hosts.len());
        }
    }
    if shown.clone().next().is_some() {
        page.gap();
    }
    groups_of_hosts(&mut page, &report.hosts);
    page.gap();
    closing_lines(&mut page, report);
    let is_open = |host: &HostReport| host.next.is_some() || !host.left_out.is_empty();
    let saw_all = report.doubts.is_empty() && !report.hosts.iter().any(is_open);
    let verdicts = Verdicts {
        findings: shown.map(|shared| shared.finding.clone()).collect(),
        verdict: report.verdict,
        basis: report.basis.clone(),
        ..Verdicts::default()
    };
    let tally = findings::tally_of(&verdicts, saw_all);
    page.heading(&tally);
    page.finish()
}

/// Each group's heading and the tables of its first host, the largest group first.
fn groups_of_hosts(page: &mut Page, hosts: &[HostReport]) {
    let mut groups = Vec::from_iter(grouped(hosts, |host| Likeness::of(host)).into_values());
    groups.sort_by_key(|hosts| Reverse(hosts.len()));
    let names_of = |hosts: &[&HostReport]| {
        names::host_ranges(&Vec::from_iter(hosts.iter().map(|host| host.name())))
    };
    let (shown, others) = groups.split_at(groups.len().min(GROUPS_SHOWN));
    let is_alone = hosts.len() == 1;
    for hosts in shown {
        let (first, count) = (hosts[0], hosts.len());
        let heading = match count {
            1 => first.title.clone(),
            _ => {
                let (all, first) = (names_of(hosts), first.name());
                format!("{all} ({count} similar hosts, as on {first})")
            }
        };
        if !is_alone {
            page.heading(&heading);
        }
        version_and_settings(page, first);
        pairs_table(page, first);
        if first.may_use_network {
            network_table(page, first);
        }
    }
    if !others.is_empty() {
        let others = names_of(&others.concat());
        page.gap();
        page.paragraph(&format!("{others} differ again; choose one with --host."));
    }
}

/// What hosts must share to be printed as one. Which neighbours were seen differs from host to
/// host, and makes none of them odd, so of what was observed only the worst counts.
#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    version: &'a str,
    settings: &'a BTreeMap<String, String>,
    /// Each pair's predicted transport, and the reason for it.
    predictions: Vec<(Option<Transport>, &'a String)>,
    gpudirect_predicted: Vec<Option<bool>>,
    slowest_observed: Option<Transport>,
    networks_observed: BTreeSet<&'a String>,
    /// False if any GPU went without it.
    gpudirect_observed: Option<bool>,
}

impl<'a> Likeness<'a> {
    fn of(host: &'a HostReport) -> Self {
        let (pairs, gpus) = (|| host.pairs.iter(), || host.network.iter());
        Self {
            version: &host.nccl_version,
            settings: &host.settings,
            predictions: pairs().map(|pair| (pair.predicted, &pair.reason)).collect(),
            gpudirect_predicted: gpus().map(|gpu| gpu.gpudirect_predicted).collect(),
            slowest_observed: pairs().filter_map(|pair| pair.observed).max(),
            networks_observed: gpus().filter_map(|gpu| gpu.observed.as_ref()).collect(),
            gpudirect_observed: gpus().filter_map(|gpu| gpu.gpudirect_observed).min(),
        }
    }
}

/// What to try, what was left out or open, and what to run next. Each line comes once.
fn closing_lines(page: &mut Page, report: &Nccl) {
    let of_hosts = |lines: fn(&HostReport) -> &[String]| -> IndexSet<_> {
        report.hosts.iter().flat_map(lines).collect()
    };
    // A failure comes before what the prediction leaves open.
    let of_a_failure = report
        .next
        .first()
        .map(|next| format!("`{}` would tell more of the cause", next.command));
    let next = match &of_a_failure {
        Some(step) => IndexSet::from([step]),
        None => of_hosts(|host| host.next.as_slice()),
    };
    for (lead, lines) in [
        ("Try: ", of_hosts(|host| &host.advice)),
        ("Left out: ", of_hosts(|host| &host.left_out)),
        ("Not sure: ", report.doubts.iter().collect()),
        ("Next: ", next),
    ] {
        findings::of_a_kind(
            page,
            lead,
            &Vec::from_iter(lines.into_iter().take(LINES_OF_A_KIND)),
        );
    }
}

/// What the predictions rest on: the version whose rules they follow, and the settings.
fn version_and_settings(page: &mut Page, host: &HostReport) {
    // NCCL's rules change only with its minor version, so a later patch is no newer.
    let newest = NcclVersion::NEWEST;
    let NcclVersion(major, minor, _) = newest;
    let is_newer = host.nccl_version.parse() > Ok(NcclVersion(major, minor, u32::MAX));
    let whence = match host.nccl_version_from {
        _ if is_newer => &format!("by the rules of {newest}, the newest that topo knows"),
        VersionFrom::Flag => "as asked",
        VersionFrom::Log => "from the log",
        VersionFrom::Newest => "the newest that topo knows; --nccl-version sets another",
    };
    let version = format!("{}, {whence}", host.nccl_version);
    let assignment = |(name, value)| format!("{name}={value}");
    let settings = match host.settings.is_empty() {
        true => "none seen".to_owned(),
        false => Vec::from_iter(host.settings.iter().map(assignment)).join(" "),
    };
    page.fields("  ", &[(host.library, version), ("Settings", settings)]);
}

/// The transports within the host, with a row for the pairs of each prediction.
fn pairs_table(page: &mut Page, host: &HostReport) {
    let alike = grouped(&host.pairs, |pair| (pair.predicted, &pair.reason));
    let rows = alike.iter().map(|((predicted, reason), pairs)| {
        [
            which(pairs, host.pairs.len()),
            predicted.map_or("unknown".to_owned(), |transport| transport.to_string()),
            observed(pairs),
            reason.to_string(),
        ]
    });
    let header = ["Pairs", "Predicted", OBSERVED, "Why"];
    table(page, host, header, rows.collect());
}

/// The ways to other hosts, with a row for the GPUs that fare alike.
fn network_table(page: &mut Page, host: &HostReport) {
    let answer = |gpudirect: Option<bool>| match gpudirect {
        Some(true) => "yes",
        Some(false) => "no",
        None => "unknown",
    };
    let alike = grouped(&host.network, |gpu| {
        let observed = (&gpu.observed, gpu.gpudirect_observed);
        (gpu.gpudirect_predicted, observed, &gpu.reason)
    });
    let rows = alike.values().map(|gpus| {
        let first = gpus[0];
        let nics: IndexSet<_> = gpus.iter().flat_map(|gpu| &gpu.nics).collect();
        let nics = match nics.is_empty() {
            true => "-".to_owned(),
            false => names::folded(&Vec::from_iter(nics)).join(" "),
        };
        let observed = match (&first.observed, first.gpudirect_observed) {
            (Some(network), direct @ Some(_)) => format!("{} ({network})", answer(direct)),
            _ => "-".to_owned(),
        };
        [
            names::devices(gpus.iter().map(|gpu| &gpu.gpu)),
            nics,
            answer(first.gpudirect_predicted).to_owned(),
            observed,
            first.reason.clone(),
        ]
    });
    let header = ["To other hosts", "NIC", "GPUDirect", OBSERVED, "Why"];
    table(page, host, header, rows.collect());
}

/// The heading of the column that only a log can fill.
const OBSERVED: &str = "Observed";

/// Prints a table that has rows, without [`OBSERVED`] for a host that has no log.
fn table<const COLUMNS: usize>(
    page: &mut Page,
    host: &HostReport,
    header: [&str; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
) {
    if rows.is_empty() {
        return;
    }
    let cells = |row: [String; COLUMNS]| {
        let columns = header.into_iter().zip(row);
        let shown = columns.filter(|(heading, _)| host.has_log || *heading != OBSERVED);
        Vec::from_iter(shown.map(|(_, text)| Cell::from(text)))
    };
    let all = std::iter::once(header.map(str::to_owned)).chain(rows);
    page.gap();
    page.table(&Vec::from_iter(all.map(cells)));
}

/// Names some of a host's `total` pairs: `all 28 of GPU0-7`, `GPU0-GPU1 and 3 like it`.
fn which(pairs: &[&PairTransport], total: usize) -> String {
    let name = |pair: &&PairTransport| pair.gpus.join("-");
    let gpus: IndexSet<_> = pairs.iter().flat_map(|pair| &pair.gpus).collect();
    match pairs.len() {
        1 | 2 => Vec::from_iter(pairs.iter().map(name)).join(", "),
        count if count == total => format!("all {count} of {}", names::devices(gpus)),
        count => format!("{} and {} like it", name(&pairs[0]), count - 1),
    }
}

/// The transports that the log shows for some pairs: `P2P`, or `P2P on 6, SHM on 2`.
fn observed(pairs: &[&PairTransport]) -> String {
    let counts = counting::tally(pairs.iter().filter_map(|pair| pair.observed));
    if counts.is_empty() {
        return "-".to_owned();
    }
    let text = |(transport, count): (Transport, usize)| match count == pairs.len() {
        true => transport.to_string(),
        false => format!("{transport} on {count}"),
    };
    Vec::from_iter(counts.into_iter().map(text)).join(", ")
}
