//! The runs that failed, or listed their ranks and printed no figure, as one that hangs does.
//! Any of their hosts may be the cause, so none of them passes.

use crate::capture::measurement::Measurements;
use crate::findings::Verdicts;
use crate::units::names::host_key;
use crate::words::names;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// How many files a sentence names.
const FILES_NAMED: usize = 3;

/// How a run ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Ending {
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "gave no figure")]
    NoFigure,
}

/// By the [`host_key`] of each host in such runs, how they ended, and in which files if that is
/// known.
#[derive(Default)]
pub struct BadRuns(HashMap<String, BTreeMap<Ending, BTreeSet<String>>>);

impl BadRuns {
    /// Notes one run.
    pub fn add(&mut self, run: &Measurements, ending: Ending, file: Option<&str>) {
        for host in run.setup.iter().flat_map(|setup| setup.members.keys()) {
            let endings = self.0.entry(host_key(host)).or_default();
            let files = endings.entry(ending).or_default();
            files.extend(file.map(str::to_owned));
        }
    }

    /// Notes those of some runs that gave no figure.
    pub fn add_silent<'a>(
        &mut self,
        runs: impl Iterator<Item = &'a Measurements>,
        file: Option<&str>,
    ) {
        let silent = runs.filter(|run| run.tests.is_empty());
        silent.for_each(|run| self.add(run, Ending::NoFigure, file));
    }

    /// Keeps a host that was in one from a pass.
    pub fn deny_a_pass(&self, host: &str, verdicts: &mut Verdicts) {
        for (ending, files) in self.0.get(&host_key(host)).into_iter().flatten() {
            let reason = match &Vec::from_iter(files)[..] {
                [] => format!("a run {ending}"),
                files => format!("a run in {} {ending}", names::some_of(files, FILES_NAMED)),
            };
            verdicts.basis.not_judged.push(reason);
        }
    }
}
