//! `topo fabric export`.

use super::source::Source;
use crate::analysis::fabric::{export, show};
use crate::cli::{output, status::Status};
use crate::model::fabric::Outage;
use crate::render::fabric as render;
use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A picture, folded by group and rail
    Svg,
    /// Every switch, for Graphviz
    Dot,
    /// Slurm's topology.conf
    Slurm,
    /// The form that ibnetdiscover prints and ibsim loads
    Ibnetdiscover,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Plugin {
    /// Groups, pods and the core as switches
    Tree,
    /// A block for each NVLink clique, or else each group
    Block,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topo fabric export svg fabric.txt -o fabric.svg
  topo fabric export slurm fabric.txt -o topology.conf
  topo fabric export slurm fabric.txt --plugin block --hosts captures/
  topo fabric export dot example:superpod | dot -Tpdf > fabric.pdf")]
pub struct Args {
    /// What to write
    format: Format,
    #[command(flatten)]
    source: Source,
    /// Slurm's topology plugin [default: tree]
    #[arg(long)]
    plugin: Option<Plugin>,
    /// Write to this file, not standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Status> {
    if args.plugin.is_some() && args.format != Format::Slurm {
        bail!("--plugin is for `export slurm`");
    }
    let (fabric, name) = (args.source.load()?, args.source.name());
    let text = match args.format {
        Format::Svg => render::svg::picture(&show::show(&fabric, &name, &Outage::none(&fabric))),
        Format::Dot => render::dot::text(&export::sketch(&fabric)),
        Format::Ibnetdiscover => {
            let records =
                export::records(&fabric.wiring).map_err(|cause| anyhow!("{name}: {cause}"))?;
            render::ibnetdiscover::text(&records)
        }
        Format::Slurm => {
            let is_block = args.plugin == Some(Plugin::Block);
            let blocks = export::blocks(&fabric, is_block);
            if blocks.blocks.is_empty() {
                bail!("{name}: no host has a name that Slurm could use");
            }
            if is_block {
                render::slurm::block(&blocks)
            } else {
                render::slurm::tree(&blocks)
            }
        }
    };
    output::deliver(&text, args.output.as_deref())?;
    Ok(Status::CLEAN)
}
