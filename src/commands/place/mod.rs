//! `topo place`: says where a job should run, or runs it there.

pub mod report;
mod text;

use super::devices;
use super::outside::{Launch, Outside};
use super::sources::Sources;
use super::status::Status;
use crate::hardware::Vendor;
use crate::host::cuda;
use crate::placement::plan::Placement;
use crate::placement::{self, Library, Request};
use crate::units::counting::distinct;
use crate::words::about;
use anyhow::{Context, Result, bail};
use report::Place;
use std::ffi::OsString;
use std::num::NonZeroUsize;

/// Where launchers put a process's local rank. The innermost launcher comes first: torchrun's
/// workers inherit srun's variables.
const RANK_VARIABLES: [&str; 6] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PMI_LOCAL_RANK",
    "SLURM_LOCALID",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Lines for a shell's `eval`
    Env,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  topo place --count 4 example:dgx1-v100
  topo place --tp 2 -- vllm serve MODEL -tp 2 -pp 4
  eval \"$(topo place --count 4 --format env)\"
  topo place --gpus 3 -- python train.py
  srun topo place --rank --for ucx --for nvshmem -- python serve.py
  srun topo place --rank -- python train.py")]
pub struct Args {
    /// Pick the best N of the GPUs that CUDA can see [default: all of them]
    #[arg(long, value_name = "N", group = "request")]
    count: Option<NonZeroUsize>,
    /// Take these GPUs: 0,2,4-7, or any of their names
    #[arg(long, value_name = "LIST", group = "request")]
    gpus: Option<String>,
    /// Take the GPU of this process's local rank under torchrun, srun or mpirun
    #[arg(long, group = "request", conflicts_with = "paths")]
    rank: bool,
    /// Order the GPUs so that each N in a row make a fast tensor-parallel group
    #[arg(long, value_name = "N")]
    tp: Option<NonZeroUsize>,
    /// Give this library's settings for the NICs; repeat it for more
    #[arg(
        long = "for",
        value_enum,
        value_name = "LIBRARY",
        value_delimiter = ','
    )]
    #[arg(default_value = "nccl")]
    libraries: Vec<Library>,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    source: Sources,
    /// Run this, bound to the GPUs' CPUs and memory
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["paths", "json", "format"])]
    command: Vec<OsString>,
}

/// This process's rank among those of its host.
fn local_rank(outside: &dyn Outside) -> Result<usize> {
    let Some((name, value)) = RANK_VARIABLES
        .iter()
        .find_map(|name| Some((name, outside.variable(name)?)))
    else {
        bail!(
            "--rank found no local rank; a launcher sets one of {}",
            RANK_VARIABLES.join(", ")
        );
    };
    value
        .trim()
        .parse()
        .ok()
        .with_context(|| format!("{name} is \"{value}\", which is not a rank"))
}

/// Prints the placement, or becomes the command that was given.
pub fn run(args: Args, outside: &dyn Outside) -> Result<Status> {
    let rank = args.rank.then(|| local_rank(outside)).transpose()?;
    let topology = args.source.topology(outside)?;
    if (args.rank || !args.command.is_empty()) && topology.facts.context.is_none() {
        bail!("--rank and a command need a live host, and --root with --no-nvml is a recording");
    }
    let request = match (args.count, &args.gpus, rank) {
        (Some(count), ..) => Request::Best(count.get()),
        (_, Some(list), _) => Request::Given(devices::gpus(&topology, list)?),
        (.., Some(rank)) => Request::Rank(rank),
        _ => Request::All,
    };
    let libraries = distinct(args.libraries);
    let tp = args.tp.map(NonZeroUsize::get);
    let mut placement = placement::place(&topology, &request, tp, &libraries)?;
    // The program picks its own device by rank, so only --tp may change its view of the GPUs.
    let selects = !args.rank || args.tp.is_some();
    let selector = cuda::variable(&topology);
    if !selects {
        placement.environment.shift_remove(selector);
    }
    let runs = !args.command.is_empty();
    if !runs && args.format != Format::Env {
        let report = Place {
            schema: "topo.place/1",
            subject: about::subject(&topology),
            placement,
        };
        outside.report(
            &report,
            args.json || args.format == Format::Json,
            text::text,
        )?;
        return Ok(Status::CLEAN);
    }
    // Standard output is the shell's or the command's now, so warnings go to standard error.
    placement
        .warnings
        .iter()
        .for_each(|warning| outside.tell(warning));
    // Without the variable the job would run on other GPUs than were chosen.
    if selects && !placement.environment.contains_key(selector) {
        match topology.vendor() {
            Vendor::Nvidia => bail!(
                "the driver cannot open one of these GPUs, so CUDA has no number for it; \
                 `topo check` says more"
            ),
            _ => bail!("the numbers that select these GPUs are not known"),
        }
    }
    if runs {
        return Err(outside.execute(&launch(&placement, &libraries, &args.command, outside)));
    }
    outside.print(&text::env(&placement))?;
    Ok(Status::CLEAN)
}

/// The command with the placement's variables, bound to all its GPUs' CPUs and memory.
fn launch<'a>(
    placement: &'a Placement,
    libraries: &[Library],
    command: &'a [OsString],
    outside: &dyn Outside,
) -> Launch<'a> {
    let seats = || placement.gpus.iter();
    // With one GPU's place unknown, binding to the others' could shut it out.
    let cpus: Option<Vec<_>> = seats().map(|seat| seat.cpus.clone()).collect();
    // A choice of NICs that the user has already made stands.
    let is_set = |name: &str| outside.variable(name).is_some();
    let is_overruled = |name: &str| libraries.iter().any(|own| own.is_overruled(name, is_set));
    let variables = (placement.environment.iter()).filter(|(name, _)| !is_overruled(name));
    Launch {
        command,
        variables: variables
            .map(|(name, value)| (*name, value.as_str()))
            .collect(),
        cpus: cpus.and_then(|all| all.into_iter().reduce(|a, b| a.union(&b))),
        memory_nodes: seats().map(|seat| seat.memory_node).collect(),
    }
}
