//! Reads many hosts at once and gives each a name, for the commands that take a folder.

use super::outside::Outside;
use super::sources::{self, SourceOptions};
use super::status::Status;
use crate::host::Topology;
use crate::render::page::Page;
use crate::units::HostList;
use crate::units::counting::tally;
use crate::words::names;
use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use std::num::NonZero;
use std::path::{Path, PathBuf};

/// The most hosts that are read at once. Each thread's heap reserves address space, which a batch
/// job may have capped.
const MOST_THREADS: usize = 8;

/// How many unreadable files a report's last line names. Standard error has them all.
const FILES_NAMED: usize = 5;

/// The limit on a file of host names, far above what any cluster needs.
const NODES_FILE_MIB: u64 = 16;

/// The exit status for many hosts. A file left unread is trouble, whatever the others show.
pub fn status(found: bool, unreadable: &[Unreadable]) -> Status {
    if unreadable.is_empty() {
        Status::found_if(found)
    } else {
        Status::TROUBLE
    }
}

/// What was kept of each host, and the files that gave none.
pub struct Fleet<T> {
    /// Each with its name, in the order of the files.
    pub hosts: Vec<(String, T)>,
    pub unreadable: Vec<Unreadable>,
}

/// Reads every source in parallel, and keeps of each host only what `keep` returns. That is also
/// given the position of the host's file.
pub fn read<T: Send>(
    outside: &dyn Outside,
    sources: &[PathBuf],
    options: &SourceOptions,
    keep: impl Fn(usize, Topology) -> T + Sync,
) -> Result<Fleet<T>> {
    read_all(outside, sources, options, keep)?.told(outside)
}

/// Likewise, but says nothing of bad files, and may find no host.
pub fn read_all<T: Send>(
    outside: &dyn Outside,
    sources: &[PathBuf],
    options: &SourceOptions,
    keep: impl Fn(usize, Topology) -> T + Sync,
) -> Result<Fleet<T>> {
    options.refuse_probe_flags(outside)?;
    read_with(outside, sources, |position, path| {
        let hosts = options.read(outside, &[path.to_owned()])?;
        let kept = hosts.into_iter().map(|parts| {
            let name = parts.name().map(str::to_owned);
            (name, keep(position, Topology::new(parts.join())))
        });
        Ok(kept.collect())
    })
}

impl<T> Fleet<T> {
    /// Names each bad file on standard error, and fails if no host is left.
    pub fn told(self, outside: &dyn Outside) -> Result<Self> {
        for file in &self.unreadable {
            outside.tell(&file.message);
        }
        if self.hosts.is_empty() {
            bail!("no host could be read");
        }
        Ok(self)
    }
}

/// Reads every source in parallel with `hosts_in`, which gives each host of a file, with its name
/// if it has one.
pub fn read_with<T: Send>(
    outside: &dyn Outside,
    sources: &[PathBuf],
    hosts_in: impl Fn(usize, &Path) -> Result<Vec<(Option<String>, T)>> + Sync,
) -> Result<Fleet<T>> {
    let paths = sources::expand(outside, sources)?;
    let progress = outside.progress(paths.len());
    let one = |(position, path): (usize, &PathBuf)| {
        let hosts = hosts_in(position, path);
        progress.inc(1);
        hosts.map_err(|error| format!("{error:#}"))
    };
    let pool = threads(paths.len())?;
    let results: Vec<_> = pool.install(|| paths.par_iter().enumerate().map(one).collect());
    progress.finish_and_clear();

    let (mut in_files, mut kept, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for (path, result) in paths.iter().zip(results) {
        match result {
            Ok(hosts) => {
                for (name, host) in hosts {
                    in_files.push(HostInFile { path, name });
                    kept.push(host);
                }
            }
            Err(message) => {
                unreadable.push(Unreadable {
                    file: sources::name(path),
                    message,
                });
            }
        }
    }

    Ok(Fleet {
        hosts: host_names(&in_files).into_iter().zip(kept).collect(),
        unreadable,
    })
}

/// The host that a file is named after.
pub fn stem(path: &Path) -> String {
    let name = sources::name(path.file_name().map_or(path, Path::new));
    // Not every ending is an extension: a file may be named node1.example.org.
    let bare = [".json", ".xml", ".txt"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending));
    bare.unwrap_or(&name).to_owned()
}

/// Where a host was read, and the name that its evidence gives it.
struct HostInFile<'a> {
    path: &'a Path,
    name: Option<String>,
}

/// A name for each host. One with no name, or with another's, goes by its file's name, failing
/// that by its path, and at last by its path and its place among the hosts.
fn host_names(hosts: &[HostInFile]) -> Vec<String> {
    let own = |host: &HostInFile| {
        let name = host.name.clone().filter(|name| !name.is_empty());
        name.unwrap_or_else(|| stem(host.path))
    };
    let mut names: Vec<_> = hosts.iter().map(own).collect();
    let fallbacks: [fn(&Path, usize) -> String; 3] = [
        |path, _| stem(path),
        |path, _| sources::name(path),
        |path, position| format!("{}#{}", sources::name(path), position + 1),
    ];
    for fallback in fallbacks {
        let counts = tally(names.clone());
        for (position, name) in names.iter_mut().enumerate() {
            if counts[name] > 1 {
                *name = fallback(hosts[position].path, position);
            }
        }
    }
    names
}

/// A file from which no host could be read.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Unreadable {
    pub file: String,
    /// The file, the place in it and the cause.
    pub message: String,
}

/// The last line of a report, with the files that it lacks.
pub fn conclude(page: &mut Page, summary: String, unreadable: &[Unreadable]) {
    let files: Vec<_> = unreadable.iter().map(|broken| &broken.file).collect();
    page.heading(&match files.len() {
        0 => summary,
        count => format!(
            "{summary}; {} could not be read: {}",
            names::count(count, "file"),
            names::some_of(&files, FILES_NAMED)
        ),
    });
}

/// The value of `--nodes`. As in Slurm, one with a `/` is a file of names.
pub fn nodes(outside: &dyn Outside, given: &str) -> Result<HostList> {
    if !given.contains('/') {
        return given
            .parse()
            .map_err(|cause| anyhow::anyhow!("--nodes: {cause}"));
    }
    let mut list = HostList::default();
    let text = sources::text(outside, Path::new(given), NODES_FILE_MIB)?;
    for (number, line) in (1..).zip(text.lines()) {
        if let Err(cause) = list.add(line.split('#').next().unwrap_or_default()) {
            bail!("{given}: line {number}: {cause}");
        }
    }
    if list.names().len() == 0 {
        bail!("{given}: it names no host");
    }
    Ok(list)
}

/// A pool of threads for work on so many hosts.
pub fn threads(hosts: usize) -> Result<rayon::ThreadPool> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS).min(hosts.max(1)));
    pool.build().context("cannot start threads")
}
