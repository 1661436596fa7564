//! `topo export`.

use super::{files, output, show, source::Source, status::Status};
use crate::analysis::export::{self, gres::Sockets, leaves::Passed};
use crate::analysis::rules;
use crate::model::Topology;
use crate::render::export as render;
use anyhow::{Context, Result, bail};
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A picture, drawn with no other program
    Svg,
    /// The picture as input for Graphviz
    Dot,
    /// One offline page with the picture, a matrix of paths and the findings
    Html,
    /// Slurm's gres.conf
    Gres,
    /// A file for NCCL_TOPO_FILE
    NcclXml,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  topo export svg example:dgx-h100 -o dgx-h100.svg
  topo export html node07.json -o node07.html
  topo export dot | dot -Tpng -o host.png
  topo export gres -o gres.conf
  topo export nccl-xml host.json --map GPU0=00:05.0,mlx5_0=00:06.0")]
pub struct Args {
    /// What to write
    #[arg(value_enum)]
    format: Format,
    /// Write to FILE, atomically
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// svg, dot, html: add the NICs without RDMA, and NVMe drives
    #[arg(long)]
    all: bool,
    /// gres: give each GPU only its NUMA node's cores, for a site with this in SlurmdParameters
    #[arg(long)]
    numa_node_as_socket: bool,
    /// nccl-xml: leave NVLink out, for NCCL to find when it starts
    #[arg(long)]
    pcie: bool,
    /// nccl-xml: write the file for a guest that has these devices of SOURCE at these addresses
    #[arg(long, value_name = "HOST=GUEST", value_delimiter = ',', value_parser = passed)]
    map: Vec<Passed>,
    #[command(flatten)]
    source: Source,
}

fn passed(text: &str) -> Result<Passed, String> {
    let (host, guest) = text
        .split_once('=')
        .ok_or("expected a device and its address in the guest, such as GPU0=0000:00:05.0")?;
    let guest = guest.parse().map_err(|bad| format!("{bad}"))?;
    Ok(Passed {
        host: host.to_owned(),
        guest,
    })
}

pub fn run(args: Args) -> Result<Status> {
    let is_picture = matches!(args.format, Format::Svg | Format::Dot | Format::Html);
    for (given, fits, flag, formats) in [
        (args.all, is_picture, "--all", "svg, dot and html"),
        (
            args.numa_node_as_socket,
            args.format == Format::Gres,
            "--numa-node-as-socket",
            "gres",
        ),
        (
            args.pcie,
            args.format == Format::NcclXml,
            "--pcie",
            "nccl-xml",
        ),
        (
            !args.map.is_empty(),
            args.format == Format::NcclXml,
            "--map",
            "nccl-xml",
        ),
    ] {
        if given && !fits {
            bail!("{flag} is only for {formats}");
        }
    }
    let topology = args.source.topology()?;
    let source = || {
        args.source
            .path
            .as_deref()
            .map_or("this host".to_owned(), files::name)
    };
    output::deliver(
        &write(&args, &topology).with_context(source)?,
        args.output.as_deref(),
    )?;
    Ok(Status::CLEAN)
}

fn write(args: &Args, topology: &Topology) -> Result<String, export::Refusal> {
    let draw = || {
        let verdicts = rules::check(topology, &[]);
        (
            export::picture::picture(topology, &verdicts.findings, args.all),
            verdicts,
        )
    };
    if args.format != Format::Html {
        export::require_wires(topology)?;
    }
    Ok(match args.format {
        Format::Svg => render::svg::document(&draw().0.picture),
        Format::Dot => render::dot::text(&draw().0.picture),
        Format::Html => {
            let (drawn, verdicts) = draw();
            render::html::page(
                &drawn.picture,
                &export::paths::paths(topology, &drawn),
                &verdicts,
            )
        }
        Format::Gres => {
            let sockets = if args.numa_node_as_socket {
                Sockets::NumaNodes
            } else {
                Sockets::Physical
            };
            render::gres::text(&export::gres::gres(topology, sockets)?)
        }
        Format::NcclXml => render::nccl::xml(&export::nccl::nccl(
            topology,
            show::links(args.pcie),
            &args.map,
        )?),
    })
}
