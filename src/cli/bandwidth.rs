//! `topo path` and `topo bandwidth`.

use super::{devices, files, output, show, source::Source, status::Status};
use crate::analysis::{self, contention::Pattern};
use crate::{import, render};
use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  topo path GPU0 GPU5
  topo path GPU0 mlx5_3 node.json
  topo path GPU0 NUMA0 example:b300")]
pub struct PathArgs {
    /// GPU0, NIC1, NVME0, mlx5_3, a PCI address, a UUID, NUMA0, or HOST for the nearest memory
    #[arg(value_name = "A")]
    from: String,
    /// The other end, named in the same way
    #[arg(value_name = "B")]
    to: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

pub fn path(args: PathArgs) -> Result<Status> {
    if args.source.path.is_none()
        && (args.to.starts_with("example:")
            || args.to.contains('.') && std::path::Path::new(&args.to).is_file())
    {
        bail!(
            "{} is a SOURCE; a path needs two devices before it",
            args.to
        );
    }
    let topology = args.source.topology()?;
    let (from, to) = devices::ends(&topology, &args.from, &args.to)?;
    output::report(
        &analysis::path::path(&topology, from, to),
        args.json,
        render::path::text,
    )?;
    Ok(Status::CLEAN)
}

const PATTERNS: [(Pattern, &str); 4] = [
    (
        Pattern::HostToGpu,
        "Every GPU reads from its nearest memory",
    ),
    (Pattern::GpuToNic, "Every GPU sends to its best RDMA NIC"),
    (Pattern::AllToAll, "Every GPU sends to every other"),
    (
        Pattern::Ring,
        "Every GPU sends to the next, in the order of --gpus",
    ),
];

fn pattern() -> impl TypedValueParser<Value = Pattern> {
    let names = PossibleValuesParser::new(
        PATTERNS.map(|(pattern, help)| PossibleValue::new(pattern.name()).help(help)),
    );
    names.try_map(|name| {
        PATTERNS
            .iter()
            .map(|known| known.0)
            .find(|known| known.name() == name)
            .ok_or("no such pattern")
    })
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  topo bandwidth example:dgx1-v100
  topo bandwidth --pattern host-to-gpu example:dgx2
  topo bandwidth --flow GPU0:GPU1 --flow GPU2:GPU1
  topo bandwidth --measured nvbandwidth.txt")]
pub struct BandwidthArgs {
    /// Only these GPUs: 0,2,4-7, or any of their names
    #[arg(long, value_name = "LIST")]
    gpus: Option<String>,
    /// Leave NVLink out
    #[arg(long)]
    pcie: bool,
    /// Run this pattern's flows at once, and give each one's fair share
    #[arg(long, value_parser = pattern())]
    pattern: Option<Pattern>,
    /// Add one flow; repeat it for more
    #[arg(long, value_name = "FROM:TO")]
    flow: Vec<String>,
    /// Set the output of nvbandwidth, p2pBandwidthLatencyTest or nccl-tests beside the ceilings
    #[arg(long, value_name = "FILE")]
    measured: Option<PathBuf>,
    /// List every flow and figure, however many
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

pub fn bandwidth(args: BandwidthArgs) -> Result<Status> {
    let topology = args.source.topology()?;
    let links = show::links(args.pcie);
    let chosen = args
        .gpus
        .map(|list| devices::gpus(&topology, &list))
        .transpose()?;
    let gpus = chosen.clone().unwrap_or_else(|| topology.gpus().collect());
    if gpus.is_empty() && args.flow.is_empty() {
        bail!(
            "this machine has no GPU; `topo show` says why, and `topo bandwidth example:dgx-h100` shows one that has"
        );
    }
    let mut report = analysis::bandwidth::bandwidth(&topology, &gpus, links);
    if args.pattern.is_some() || !args.flow.is_empty() {
        if topology.is_stated() {
            bail!(
                "pasted nvidia-smi output has no wires, so it cannot tell which paths share a link"
            );
        }
        let mut flows = args
            .pattern
            .map_or(Vec::new(), |pattern| pattern.flows(&topology, &gpus));
        match args.pattern.filter(|_| flows.is_empty()) {
            Some(Pattern::GpuToNic) => {
                bail!("gpu-to-nic needs an RDMA NIC that is not down, and this machine has none")
            }
            Some(pattern) => bail!("{} needs at least two GPUs", pattern.name()),
            None => {}
        }
        for flow in &args.flow {
            flows.push(devices::flow(&topology, flow)?);
        }
        report.contention = Some(analysis::contention::contention(
            &topology,
            args.pattern,
            &flows,
            links,
        ));
    }
    if let Some(path) = &args.measured {
        let measurements =
            import::measurement::read(&files::read_text(path, files::HOST_LIMIT_MIB)?)
                .with_context(|| files::name(path))?;
        report.measured = Some(
            analysis::measured::compare(&topology, &measurements, chosen.as_deref(), links)
                .with_context(|| files::name(path))?,
        );
    }
    output::report(&report, args.json, |report, screen| {
        render::bandwidth::text(report, args.all, screen)
    })?;
    Ok(Status::CLEAN)
}
