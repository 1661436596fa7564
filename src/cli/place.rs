//! `topo place`.

use super::{bind, devices, output, source::Source, status::Status};
use crate::analysis::place::{self, Request};
use crate::render;
use anyhow::{Context, Result, bail};
use std::{env, ffi::OsString, num::NonZeroUsize};

/// The innermost launcher comes first: torchrun's workers inherit srun's variables.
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
  eval \"$(topo place --count 4 --format env)\"
  topo place --gpus 3 -- python train.py
  srun topo place --rank -- python train.py")]
pub struct Args {
    /// Pick the best N of the GPUs that CUDA can see [default: all of them]
    #[arg(long, value_name = "N", group = "request")]
    count: Option<NonZeroUsize>,
    /// Take these GPUs: 0,2,4-7, or any of their names
    #[arg(long, value_name = "LIST", group = "request")]
    gpus: Option<String>,
    /// Take the GPU of this process's local rank under torchrun, srun or mpirun
    #[arg(long, group = "request", conflicts_with = "path")]
    rank: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    source: Source,
    /// Run this, bound to the GPUs' CPUs and memory
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["path", "json", "format"])]
    command: Vec<OsString>,
}

fn local_rank() -> Result<usize> {
    let Some((name, value)) = RANK_VARIABLES
        .iter()
        .find_map(|name| Some((name, env::var(name).ok()?)))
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

pub fn run(args: Args) -> Result<Status> {
    let rank = args.rank.then(local_rank).transpose()?;
    let topology = args.source.topology()?;
    if (args.rank || !args.command.is_empty()) && topology.capture.context.is_none() {
        bail!("--rank and a command need a live host, and --root with --no-nvml is a recording");
    }
    let request = match (args.count, &args.gpus, rank) {
        (Some(count), ..) => Request::Best(count.get()),
        (_, Some(list), _) => Request::Given(devices::gpus(&topology, list)?),
        (.., Some(rank)) => Request::Rank(rank),
        _ => Request::All,
    };
    let mut placement = place::place(&topology, &request)?;
    if args.rank {
        // The program picks its own device by rank, so its view of the GPUs must stay as it is.
        placement
            .environment
            .retain(|name, _| *name == "CUDA_DEVICE_ORDER");
    }
    let runs = !args.command.is_empty();
    if !runs && args.format != Format::Env {
        output::report(
            &placement,
            args.json || args.format == Format::Json,
            render::place::text,
        )?;
        return Ok(Status::CLEAN);
    }
    if !args.rank && !placement.environment.contains_key("CUDA_VISIBLE_DEVICES") {
        bail!(
            "the driver cannot open one of these GPUs, so CUDA has no number for it; `topo check` says more"
        );
    }
    placement
        .warnings
        .iter()
        .for_each(|warning| output::tell(warning));
    if runs {
        return Err(bind::execute(&placement, &args.command));
    }
    output::print(&render::place::env(&placement))?;
    Ok(Status::CLEAN)
}
