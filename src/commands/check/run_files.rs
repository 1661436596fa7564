//! The files of a folder that are runs of a benchmark, and no hosts of their own.

use super::bad_runs::{BadRuns, Ending};
use crate::capture::Capture;
use crate::capture::measurement::Measurements;
use crate::commands::outside::Outside;
use crate::commands::{fleet, sources};
use crate::findings::{Finding, Verdicts};
use crate::host::Topology;
use crate::host::facts::Benchmark;
use crate::host::join::{Parts, benchmark, hosts};
use crate::import::{self, readers};
use crate::rules;
use crate::units::names::host_key;
use anyhow::Result;
use indexmap::IndexMap;
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The runs of all such files, by the [`host_key`] of the hosts that they name.
#[derive(Default)]
pub struct RunFiles {
    pub by_host: IndexMap<String, OfHost>,
    /// The failures in them that name none of a run's hosts, each with its file.
    pub of_no_host: Vec<(String, Verdicts)>,
    pub bad_runs: BadRuns,
    /// The folders that hold any.
    pub folders: HashSet<PathBuf>,
}

/// What the files hold of one host.
pub struct OfHost {
    /// As the first file spells it.
    pub name: String,
    /// Its GPUs as a run lists them, which is all that is known of a host with no capture.
    pub listed: Capture,
    /// The runs whose figures it printed, each with its file.
    pub runs: Vec<(String, Measurements)>,
    /// What the logs and failures beside the figures say of it, each with its file.
    pub remarks: Vec<(String, Verdicts)>,
}

/// One file, as it was read.
struct File {
    name: String,
    benchmarks: Vec<Capture>,
    remarks: Vec<(Option<String>, Verdicts)>,
}

impl RunFiles {
    /// Takes the runs out of some paths. A file that names no host, or shows any wiring, stays.
    pub fn take(
        outside: &dyn Outside,
        paths: &mut Vec<PathBuf>,
        ignored: &[String],
    ) -> Result<Self> {
        let read = |path: &PathBuf| read(outside, path, ignored);
        let files =
            fleet::threads(paths.len())?.install(|| Vec::from_par_iter(paths.par_iter().map(read)));
        let (mut all, mut is_a_run) = (Self::default(), files.iter().map(Option::is_some));
        let runs = paths.extract_if(.., |_| is_a_run.next() == Some(true));
        all.folders
            .extend(runs.filter_map(|path| Some(path.parent()?.to_owned())));
        files.into_iter().flatten().for_each(|file| all.add(file));
        Ok(all)
    }

    fn add(&mut self, file: File) {
        let runs = file.benchmarks.iter().flat_map(|part| &part.measurements);
        let name = Some(&*file.name);
        // A failure that names a host is that host's, and says nothing against its partners.
        let is_anyones = |(host, verdicts): &(Option<String>, Verdicts)| {
            host.is_none() && verdicts.findings.iter().any(Finding::is_problem)
        };
        match file.remarks.iter().any(is_anyones) {
            true => runs.for_each(|run| self.bad_runs.add(run, Ending::Failed, name)),
            false => self.bad_runs.add_silent(runs, name),
        }
        for mut part in file.benchmarks {
            let name = owner(&part).unwrap_or_default().to_owned();
            let runs = part.measurements.iter().filter(|run| !run.tests.is_empty());
            let runs = Vec::from_iter(runs.map(|run| (file.name.clone(), run.clone())));
            part.host.name = Some(name.clone());
            part.measurements
                .iter_mut()
                .for_each(|run| run.tests.clear());
            let own = self
                .by_host
                .entry(host_key(&name))
                .or_insert_with(|| OfHost {
                    name,
                    listed: part,
                    runs: Vec::new(),
                    remarks: Vec::new(),
                });
            own.runs.extend(runs);
        }
        for (host, verdicts) in file.remarks {
            let own = host.and_then(|host| self.by_host.get_mut(&host_key(&host)));
            let remarks = own.map_or(&mut self.of_no_host, |own| &mut own.remarks);
            remarks.push((file.name.clone(), verdicts));
        }
    }
}

/// The host that a benchmark's part is of. perftest's is the client.
fn owner(part: &Capture) -> Option<&str> {
    let setup = part.measurements.first()?.setup.as_ref();
    let client = setup.and_then(|setup| setup.members.keys().next());
    let name = part.host.name.as_ref().or(client)?;
    Some(name.as_str()).filter(|name| !matches!(&*host_key(name), "" | "localhost"))
}

/// None for a file that is left for the reading of hosts, which also reports any error in it.
fn read(outside: &dyn Outside, path: &Path, ignored: &[String]) -> Option<File> {
    // Standard input can be read only once.
    let is_a_file = path != Path::new("-");
    let may_be_one = is_a_file && import::opening(outside.open(path).ok()?).has_a_benchmark;
    let parts = may_be_one.then(|| import::read(outside.open(path).ok()?).ok())??;
    let is_a_benchmark = |part: &Capture| !part.measurements.is_empty();
    let belongs = |part: &Capture| match is_a_benchmark(part) {
        true => owner(part).is_some(),
        false => readers::of(&part.origin).is_of_a_job(),
    };
    if !parts.iter().any(is_a_benchmark) || !parts.iter().all(belongs) {
        return None;
    }
    let is_plain = |part: &Capture| is_a_benchmark(part) && part.gaps.is_empty();
    let mut remarks = Vec::new();
    if !parts.iter().all(is_plain) {
        // The figures are judged on their host, beside its capture.
        let mut without_figures = parts.clone();
        let runs = without_figures
            .iter_mut()
            .flat_map(|part| &mut part.measurements);
        runs.for_each(|run| run.tests.clear());
        for host in hosts::split(without_figures).ok()? {
            let name = host.name().map(str::to_owned);
            let mut verdicts = rules::check(&Topology::new(host.join()), ignored);
            let loose = verdicts.findings.extract_if(.., |own| own.is_of_no_host);
            let loose = Verdicts {
                findings: loose.collect(),
                ..Verdicts::default()
            };
            remarks.extend([(name, verdicts), (None, loose)]);
        }
    }
    Some(File {
        name: sources::name(path.file_name().map_or(path, Path::new)),
        benchmarks: parts.into_iter().filter(is_a_benchmark).collect(),
        remarks,
    })
}

impl OfHost {
    /// The host as its runs show it.
    pub fn alone(&self) -> Result<Topology> {
        Ok(Topology::new(Parts::new(vec![self.listed.clone()])?.join()))
    }

    /// Gives a host its runs. Returns the files of those that it took, in their order, and of
    /// those that are of other GPUs than it has.
    pub fn attach(&self, host: &mut Topology) -> (Vec<&str>, Vec<&str>) {
        let (mut taken, mut foreign) = (Vec::new(), Vec::new());
        for (file, measurements) in &self.runs {
            match benchmark::identify(&host.facts, measurements) {
                Some(identified) => {
                    host.facts.benchmarks.push(Benchmark {
                        measurements: measurements.clone(),
                        numbers: identified.numbers,
                    });
                    taken.push(&**file);
                }
                None => foreign.push(&**file),
            }
        }
        (taken, foreign)
    }
}
