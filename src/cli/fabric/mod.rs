//! `topo fabric`.

mod check;
mod export;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod schemas;
mod source;

use super::{output, status::Status};
use crate::analysis::fabric::{diff, ecmp, path, show};
use crate::model::fabric::{Fabric, Outage, Wiring};
use crate::render::fabric as render;
use anyhow::{Result, bail};
use source::Source;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sudo ibnetdiscover > fabric.txt
  topo fabric show fabric.txt
  topo fabric check fabric.txt
  topo fabric show example:hpn-8k")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Tiers, groups, rails, planes and oversubscription, inferred from the cabling
    Show(ShowArgs),
    /// What is miswired, missing or slow; exits 1 on errors
    Check(check::Args),
    /// Switch hops, equal-cost paths and the ceiling between two ends
    Path(PathArgs),
    /// Switches and cables added, lost, moved or slowed; exits 1 if there are any
    Diff(DiffArgs),
    /// The fabric as a picture, or as a file for Slurm, Graphviz or ibsim
    Export(export::Args),
}

#[derive(clap::Args)]
struct Without {
    /// Leave out a SWITCH, a cable (SWITCH:PORT), a NIC (HOST:ADAPTER) or a HOST; may be repeated
    #[arg(long, value_name = "PART")]
    without: Vec<String>,
}

impl Without {
    fn outage(&self, fabric: &Fabric) -> Result<Outage> {
        let parts = self.without.iter().map(|name| fabric.wiring.find(name));
        Ok(Outage::new(fabric, parts.collect::<Result<_, _>>()?)?)
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topo fabric show fabric.txt
  topo fabric show lldp/ --hosts captures/
  topo fabric show example:hpn-8k --without leaf-g1-r0a
  topo fabric show example:dual-tor --ecmp")]
struct ShowArgs {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    without: Without,
    /// Simulate a few large flows hashed over equal-cost paths
    #[arg(long)]
    ecmp: bool,
    /// The simulation's seed
    #[arg(long, value_name = "N", default_value_t = 1, requires = "ecmp")]
    seed: u64,
    /// Simulated flows from each NIC, up to 32
    #[arg(long, value_name = "N", default_value_t = 4, requires = "ecmp")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=32))]
    flows: u8,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topo fabric path gpu01:mlx5_0 gpu40:mlx5_3 fabric.txt
  topo fabric path gpu01:GPU0 gpu40:GPU3 fabric.txt --hosts captures/
  topo fabric path node0001:GPU0 node0200:GPU3 example:hpn-8k
  topo fabric path node0001 node0002 example:superpod --without leaf-g1-r0")]
struct PathArgs {
    /// HOST:GPU0, HOST:ADAPTER, a whole host, a switch or a GUID
    a: String,
    /// The other end
    b: String,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    without: Without,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topo fabric diff monday.txt tuesday.txt
  sudo ibnetdiscover | topo fabric diff known-good.txt -")]
struct DiffArgs {
    /// The earlier fabric, in any form that `show` reads
    a: PathBuf,
    /// The later fabric
    b: PathBuf,
    /// List every change, however many
    #[arg(short, long)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    match args.command {
        Command::Show(args) => run_show(&args),
        Command::Check(args) => check::run(args),
        Command::Path(args) => run_path(&args),
        Command::Diff(args) => run_diff(&args),
        Command::Export(args) => export::run(&args),
    }
}

fn run_show(args: &ShowArgs) -> Result<Status> {
    let fabric = args.source.load()?;
    let outage = args.without.outage(&fabric)?;
    let mut report = show::show(&fabric, &args.source.name(), &outage);
    let settings = ecmp::Settings {
        seed: args.seed,
        flows: args.flows.into(),
    };
    report.ecmp = args
        .ecmp
        .then(|| ecmp::simulate(&fabric, &outage, &settings));
    output::report(&report, args.json, render::show::text)?;
    Ok(Status::CLEAN)
}

fn run_path(args: &PathArgs) -> Result<Status> {
    let fabric = args.source.load()?;
    let ends = [fabric.wiring.find(&args.a)?, fabric.wiring.find(&args.b)?];
    let report = path::path(
        &fabric,
        &args.source.name(),
        ends,
        &args.without.outage(&fabric)?,
    )?;
    output::report(&report, args.json, render::path::text)?;
    Ok(Status::CLEAN)
}

fn run_diff(args: &DiffArgs) -> Result<Status> {
    if args.a == args.b && args.a == Path::new("-") {
        bail!("standard input can be only one of the two fabrics");
    }
    let (before, after) = (
        Wiring::new(source::cabling(&args.a)?),
        Wiring::new(source::cabling(&args.b)?),
    );
    let [a, b] = [&args.a, &args.b].map(|path| super::files::name(path));
    let report = diff::diff((&before, &a), (&after, &b));
    output::report(&report, args.json, |report, screen| {
        render::diff::text(report, screen, args.verbose)
    })?;
    Ok(Status::found_if(!report.changes.is_empty()))
}
