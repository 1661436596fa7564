//! Checks one host of a fleet, and keeps what the comparisons with the others will need.

use super::bad_runs::BadRuns;
use super::between::Kept;
use super::gate::Gate;
use super::run_files::OfHost;
use crate::capture::Aspect;
use crate::fabric::host_captures::Join;
use crate::findings::{Finding, Outcome, Verdicts};
use crate::host::Topology;
use crate::rules::fleet::domain_split::Member;
use crate::rules::fleet::host_missing;
use crate::rules::fleet::runs::{Run, nics_by_bus};
use crate::rules::job::measured::report::BETWEEN_HOSTS;
use crate::words::names;
use foldhash::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

/// How many files a sentence names.
const FILES_NAMED: usize = 3;

/// What is kept of a host, so that a fleet's graphs are never in memory together.
#[derive(Default)]
pub struct Checked {
    /// What its evidence calls it, which need not be its file's name.
    pub own_name: Option<String>,
    pub serial: Option<String>,
    /// When it was captured, in seconds since 1970.
    pub unix_time_s: Option<u64>,
    /// Whether its file shows nothing at all.
    pub is_empty: bool,
    /// Whether only a run names it.
    pub has_no_capture: bool,
    pub verdicts: Arc<Verdicts>,
    /// The faults of wiring that it only borrowed.
    pub of_no_host: Vec<Finding>,
    pub kept: Kept,
}

/// Healthy hosts end alike, and share one record.
#[derive(Default)]
pub struct Endings(Mutex<HashSet<Arc<Verdicts>>>);

impl Endings {
    /// The one copy of these verdicts.
    pub fn shared(&self, verdicts: Verdicts) -> Arc<Verdicts> {
        let mut endings = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        endings.get(&verdicts).cloned().unwrap_or_else(|| {
            let new = Arc::new(verdicts);
            endings.insert(new.clone());
            new
        })
    }
}

/// What every host of one run of `topo check` is held to.
pub struct Checker<'a> {
    pub gate: &'a Gate<'a>,
    pub endings: &'a Endings,
    pub bad_runs: &'a BadRuns,
    pub has_a_list: bool,
    /// Whether any run spans hosts, so that NICs may be blamed.
    pub keeps_nics: bool,
    pub fabric: Option<Join>,
}

impl Checker<'_> {
    /// `name` is the host's own, or else its file's. `runs` are those in other files.
    pub fn check(&self, mut host: Topology, name: &str, runs: Option<&OfHost>) -> Checked {
        let own_runs = host.facts.benchmarks.len();
        let (files, foreign) = runs.map(|own| own.attach(&mut host)).unwrap_or_default();
        let is_there = (host_missing::RULE.page.rule, Outcome::CLEAN);
        let given = Vec::from_iter(self.has_a_list.then_some(is_there));
        let mut verdicts = self.gate.check(&host, given, runs.is_some());
        verdicts
            .findings
            .retain(|finding| !is_of_several_hosts(finding));
        for (file, remarks) in runs.iter().flat_map(|own| &own.remarks) {
            verdicts.include(file, remarks.clone());
        }
        self.bad_runs.deny_a_pass(name, &mut verdicts);
        if !foreign.is_empty() {
            let files = names::some_of(&foreign, FILES_NAMED);
            let reason =
                format!("its runs in {files} list other GPUs than it has, and are left out");
            verdicts.basis.not_judged.push(reason);
        }
        let of_no_host = verdicts
            .findings
            .extract_if(.., |finding| finding.is_of_no_host);
        let of_no_host = of_no_host.collect();
        let mut kept = Kept {
            domain: Member::of(&host),
            on_fabric: self
                .fabric
                .as_ref()
                .map(|join| join.host(&host, &verdicts, name)),
            ..Kept::default()
        };
        let files = std::iter::repeat_n(None, own_runs).chain(files.into_iter().map(Some));
        for (benchmark, file) in host.facts.benchmarks.iter().zip(files) {
            let runs = Run::all_in(&host, benchmark).into_iter();
            kept.runs.extend(runs.map(|run| Run {
                file: file.map(str::to_owned),
                ..run
            }));
        }
        if self.keeps_nics {
            kept.nics = nics_by_bus(&host);
        }
        Checked {
            of_no_host,
            has_no_capture: false,
            own_name: host.facts.host.name.clone(),
            serial: host.facts.host.serial.clone(),
            unix_time_s: host.facts.unix_time_s,
            is_empty: host.devices.is_empty()
                && host.facts.pci.is_empty()
                && !host.sees(Aspect::Failures),
            verdicts: self.endings.shared(verdicts),
            kept,
        }
    }
}

/// A run's first host prints its figure, and is no more at fault for it than its partners are. The
/// comparison of the runs reports it instead.
fn is_of_several_hosts(finding: &Finding) -> bool {
    let mut evidence = finding.evidence.iter();
    evidence.any(|value| value.what == "path" && value.observed.data == BETWEEN_HOSTS)
}
