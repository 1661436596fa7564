//! The runs that listed their ranks and printed no figure, as one that hangs does.

use crate::capture::measurement::Measurements;
use crate::findings::Verdicts;
use crate::units::names::host_key;
use crate::words::names;
use std::collections::{BTreeSet, HashMap};

/// How many files a sentence names.
const FILES_NAMED: usize = 3;

/// By the [`host_key`] of each host in such a run, the files that are known to hold one.
#[derive(Default)]
pub struct Unfinished(HashMap<String, BTreeSet<String>>);

impl Unfinished {
    /// Notes those of some runs that gave no figure.
    pub fn add<'a>(&mut self, runs: impl Iterator<Item = &'a Measurements>, file: Option<&str>) {
        let silent = runs.filter(|run| run.tests.is_empty());
        let setups = silent.flat_map(|run| &run.setup);
        for host in setups.flat_map(|setup| setup.members.keys()) {
            let files = self.0.entry(host_key(host)).or_default();
            files.extend(file.map(str::to_owned));
        }
    }

    /// Keeps a host that was in one from a pass.
    pub fn deny_a_pass(&self, host: &str, verdicts: &mut Verdicts) {
        let Some(files) = self.0.get(&host_key(host)) else {
            return;
        };
        let reason = match &Vec::from_iter(files)[..] {
            [] => "a run gave no figure".to_owned(),
            files => format!(
                "a run in {} gave no figure",
                names::some_of(files, FILES_NAMED)
            ),
        };
        verdicts.basis.not_judged.push(reason);
    }
}
