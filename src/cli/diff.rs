//! `topo diff`.

use super::{files, fleet, output, source::SourceOptions, status::Status};
use crate::analysis::{self, diff::Detail};
use crate::model::Topology;
use crate::render;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 no differences, 1 differences, 2 a source could not be read.

Examples:
  topo diff good.json slow.json    how the second machine differs from the first
  topo diff golden.json            how this host differs from a capture
  topo diff captures/              group the equal hosts of a folder
  topo diff example:dgx-h100 -     compare a built-in machine with standard input")]
pub struct Args {
    /// One source to compare this host with, two to compare, or a folder or more than two to group
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// List every change, even between quite different machines
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: SourceOptions,
}

pub fn run(args: Args) -> Result<Status> {
    let Args {
        sources, options, ..
    } = &args;
    if sources
        .iter()
        .filter(|path| *path == Path::new("-"))
        .count()
        > 1
    {
        bail!("standard input can be only one of the sources");
    }
    let detail = if args.all {
        Detail::Full
    } else {
        Detail::Brief
    };
    let (first, second) = match &sources[..] {
        [first] if !first.is_dir() => (first, None),
        [first, second] if !first.is_dir() && !second.is_dir() => (first, Some(second)),
        _ => return fleet::diff(sources, options, detail, args.json),
    };
    if second.is_some() {
        options.refuse_probe_flags()?;
    }
    let before = Topology::new(options.read(first)?);
    let after = Topology::new(match second {
        Some(path) => options.read(path)?,
        None => options.probe(&[])?,
    });
    let names = [Some(first), second].map(|path| path.map(|path| files::name(path)));
    let report = analysis::diff::diff([&before, &after], names, detail);
    output::report(&report, args.json, render::diff::text)?;
    Ok(Status::found_if(!report.changes.is_empty()))
}
