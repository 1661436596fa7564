//! The commands, and their help.

use super::reference;
use crate::commands::{
    bandwidth, capture, check, diff, examples, export, fabric, measure, nccl, pairs, path, place,
    show, tree,
};

/// How a GPU machine is wired, how fast each path can be, and what is wrong with it
#[derive(clap::Parser)]
#[command(
    name = "topo",
    version,
    args_conflicts_with_subcommands = true,
    max_term_width = 100
)]
#[command(after_help = "Examples:
  topo                           this host
  topo show example:dgx-h100     a built-in machine, with no GPU needed
  topo check                     what is wrong, and the fix
  topo measure                   prove every path by copying over it
  topo show - < bug-report.txt   pasted nvidia-smi output

Exit status: 0 done, passed or the same; 1 a check failed or a diff found differences; \
2 could not run.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub show: show::Args,
}

// Only the command that is run has its flags built.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// The label matrix, affinity, ceilings in brief, and findings (also bare `topo`)
    Show(show::Args),
    /// The PCIe tree by NUMA node, with each link's state
    Tree(tree::Args),
    /// Every hop between two devices, and which one limits
    Path(path::Args),
    /// The ceiling matrix, contention, ring all-reduce, and measurements against ceilings
    Bandwidth(bandwidth::Args),
    /// What is wrong, what it costs, and how to fix it; sets the exit status
    Check(Box<check::Args>),
    /// Copy over every path, verify the data, and judge the speed; sets the exit status
    Measure(measure::Args),
    /// Which transport NCCL will use for each pair, which it did use, and why
    Nccl(nccl::Args),
    /// Which GPUs, NICs and CPUs a job should use; can run the job there
    Place(place::Args),
    /// Which hosts to benchmark together, in rounds, so that a slow one shows
    Pairs(pairs::Args),
    /// How two machines differ, or which of many are the odd ones
    Diff(diff::Args),
    /// A picture, a web page, or a file for Slurm or NCCL
    Export(export::Args),
    /// The machine as one JSON file, which every command reads
    Capture(capture::Args),
    /// The switches between hosts: rails, planes, paths and miswiring
    Fabric(fabric::Args),
    /// List the built-in machines and fabrics
    Examples(examples::Args),
    /// The JSON Schema of the capture or of a report
    Schema(reference::SchemaArgs),
    /// A shell's completion script
    Completions(reference::CompletionsArgs),
    /// Write the man pages into a folder
    Man(reference::ManArgs),
}
