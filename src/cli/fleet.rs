//! Many hosts at once.

use super::source::SourceOptions;
use super::status::{FailOn, Status};
use super::{files, output};
use crate::analysis::diff::{Detail, fleet, fleet_check};
use crate::analysis::rules;
use crate::model::Topology;
use crate::render;
use crate::report::fleet::Unreadable;
use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use std::collections::HashMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};

/// Each thread's heap reserves address space, which a batch job may have capped.
const MOST_THREADS: usize = 8;
/// Fewer files are read before a progress bar could be.
const PROGRESS_FROM: usize = 64;

pub fn diff(
    sources: &[PathBuf],
    options: &SourceOptions,
    detail: Detail,
    json: bool,
) -> Result<Status> {
    let specimens = fleet::Specimens::default();
    let read = read(sources, options, |position, topology| {
        specimens.take(position, topology)
    })?;
    let report = fleet::group(&read.hosts, specimens, read.unreadable, detail);
    output::report(&report, json, render::diff::fleet::diff)?;
    Ok(status(report.groups.len() > 1, &report.unreadable))
}

pub fn check(
    folder: &Path,
    options: &SourceOptions,
    ignored: &[String],
    fail_on: FailOn,
    json: bool,
) -> Result<Status> {
    let read = read(&[folder.to_owned()], options, |_, topology| {
        rules::check(&topology, ignored).into()
    })?;
    let report = fleet_check::group(read.hosts, read.unreadable);
    output::report(&report, json, render::diff::fleet::check)?;
    Ok(status(
        report.worst() >= Some(fail_on.severity()),
        &report.unreadable,
    ))
}

fn status(found: bool, unreadable: &[Unreadable]) -> Status {
    if unreadable.is_empty() {
        Status::found_if(found)
    } else {
        Status::TROUBLE
    }
}

struct Fleet<T> {
    hosts: Vec<(String, T)>,
    unreadable: Vec<Unreadable>,
}

/// Reads every source in parallel, and keeps of each host only what `keep` returns.
fn read<T: Send>(
    sources: &[PathBuf],
    options: &SourceOptions,
    keep: impl Fn(usize, Topology) -> T + Sync,
) -> Result<Fleet<T>> {
    options.refuse_probe_flags()?;
    let paths = expand(sources)?;
    let progress = progress(paths.len())?;
    let one = |(position, path): (usize, &PathBuf)| {
        let host = options.read(path).map(|capture| {
            (
                capture.host.name.clone(),
                keep(position, Topology::new(capture)),
            )
        });
        progress.inc(1);
        host.map_err(|error| format!("{error:#}"))
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.min(MOST_THREADS).min(paths.len()));
    let pool = pool.build().context("cannot start threads")?;
    let results: Vec<_> = pool.install(|| paths.par_iter().enumerate().map(one).collect());
    progress.finish_and_clear();

    let (mut sources, mut kept, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for (path, result) in paths.iter().zip(results) {
        match result {
            Ok((name, host)) => {
                sources.push((path.as_path(), name));
                kept.push(host);
            }
            Err(message) => {
                output::tell(&message);
                unreadable.push(Unreadable {
                    file: files::name(path),
                    message,
                });
            }
        }
    }
    if kept.is_empty() {
        bail!("no host could be read");
    }
    Ok(Fleet {
        hosts: host_names(&sources).into_iter().zip(kept).collect(),
        unreadable,
    })
}

fn expand(sources: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for source in sources {
        // A recorded tree is no folder of hosts, and reading it as a file says what to do instead.
        if source.is_dir() && !source.join("sys").is_dir() {
            paths.extend(files::in_folder(source)?);
        } else {
            paths.push(source.clone());
        }
    }
    Ok(paths)
}

/// It draws only on a terminal.
fn progress(files: usize) -> Result<ProgressBar> {
    if files < PROGRESS_FROM {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template("Reading hosts {wide_bar} {pos}/{len}")?;
    Ok(ProgressBar::new(files as u64).with_style(style))
}

/// A host with no name, or with another's, goes by its file's name, or failing that by its path.
fn host_names(sources: &[(&Path, Option<String>)]) -> Vec<String> {
    let stem = |path: &Path| {
        let name = files::name(path.file_name().map_or(path, Path::new));
        // Not every ending is an extension: a file may be named node1.example.org.
        let bare = [".json", ".xml", ".txt"]
            .iter()
            .find_map(|ending| name.strip_suffix(ending));
        bare.unwrap_or(&name).to_owned()
    };
    let own = |(path, name): &(&Path, Option<String>)| {
        name.clone()
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| stem(path))
    };
    let mut names: Vec<_> = sources.iter().map(own).collect();
    let fallbacks: [&dyn Fn(usize) -> String; 3] = [
        &|host| stem(sources[host].0),
        &|host| files::name(sources[host].0),
        &|host| format!("{}#{}", files::name(sources[host].0), host + 1),
    ];
    for fallback in fallbacks {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        names
            .iter()
            .for_each(|name| *counts.entry(name).or_default() += 1);
        let repeated: Vec<_> = (0..names.len())
            .filter(|host| counts[names[*host].as_str()] > 1)
            .collect();
        repeated
            .into_iter()
            .for_each(|host| names[host] = fallback(host));
    }
    names
}
