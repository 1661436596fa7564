//! `topo show` and `topo tree`.

use super::{output, source::Source, status::Status};
use crate::analysis::{self, route::Links};
use crate::render::{self, show::Cells, show::View};
use anyhow::{Result, bail};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// The tab-separated layout of `nvidia-smi topo -m`
    Smi,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  topo show
  topo show --pcie example:h20
  topo show --json machine.xml
  nvidia-smi topo -m | topo show - --gpu-model 'H100 SXM'")]
pub struct ShowArgs {
    /// Add the NICs without RDMA, and NVMe drives
    #[arg(long)]
    all: bool,
    /// Leave NVLink out, as `nvidia-smi topo -mp` does
    #[arg(long)]
    pcie: bool,
    /// Show whether the driver allows peer-to-peer access
    #[arg(long, conflicts_with = "pcie")]
    p2p: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print JSON, with every device and both labels
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    pub source: Source,
}

pub fn links(pcie_only: bool) -> Links {
    if pcie_only {
        Links::WithoutNvlink
    } else {
        Links::All
    }
}

pub fn show(args: ShowArgs) -> Result<Status> {
    let topology = args.source.topology()?;
    let report = analysis::show::show(
        &topology,
        links(args.pcie),
        analysis::rules::check(&topology, &[]).findings,
    );
    let cells = match (args.p2p, args.pcie) {
        (true, _) => Cells::P2p,
        (_, true) => Cells::PcieLabels,
        _ => Cells::Labels,
    };
    let view = View {
        cells,
        all: args.all,
    };
    output::report(
        &report,
        args.json || args.format == Format::Json,
        |report, screen| match args.format {
            Format::Smi => render::smi::text(report, view),
            _ => render::show::text(report, view, screen),
        },
    )?;
    // The layout has no room to say so itself.
    if args.format == Format::Smi && cells == Cells::Labels && !report.nvlink_unseen_on.is_empty() {
        output::tell("NVLink was not observed, so these are the labels of the PCIe routes");
    }
    Ok(Status::CLEAN)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  topo tree
  topo tree example:desktop
  topo tree --root sosreport/ --no-nvml")]
pub struct TreeArgs {
    /// Add every other PCI function
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub source: Source,
}

pub fn tree(args: TreeArgs) -> Result<Status> {
    let topology = args.source.topology()?;
    if topology.is_stated() {
        bail!(
            "pasted nvidia-smi output states labels and holds no PCIe tree; `topo show` prints what it has"
        );
    }
    output::report(
        &analysis::tree::tree(&topology, args.all),
        args.json,
        render::tree::text,
    )?;
    Ok(Status::CLEAN)
}
