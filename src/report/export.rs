//! `topo export`: what each file holds, before it is given that file's syntax.

use super::{Finding, NotSeen, Severity, Subject};
use crate::units::{Ceiling, CpuSet, Label, LinkMode, NumaId, PciAddress, PciClass, PciId};

/// Slurm's gres.conf.
#[derive(Debug)]
pub struct Gres {
    pub subject: Subject,
    /// What whoever installs the file must know.
    pub notes: Vec<String>,
    /// In PCI address order.
    pub gpus: Vec<GresGpu>,
}

#[derive(Debug, PartialEq)]
pub struct GresGpu {
    pub minor: u32,
    /// Logical core indexes, which are not Linux CPU numbers.
    pub cores: Vec<u32>,
    /// Direct NVLinks to each GPU, with None for itself.
    pub links: Option<Vec<Option<usize>>>,
}

/// An NCCL_TOPO_FILE. NCCL fills in whatever is None from the host that it runs on.
#[derive(Debug)]
pub struct NcclFile {
    pub notes: Vec<String>,
    pub arch: Option<&'static str>,
    pub vendor: Option<String>,
    /// Family and model, as NCCL numbers them.
    pub cpu_id: Option<(u32, u32)>,
    pub nodes: Vec<NcclNode>,
}

#[derive(Debug)]
pub struct NcclNode {
    pub numa: NumaId,
    pub cpus: Option<CpuSet>,
    pub children: Vec<NcclPci>,
}

/// A whole switch, or a device.
#[derive(Debug)]
pub struct NcclPci {
    pub address: PciAddress,
    pub class: Option<PciClass>,
    pub ids: Option<(PciId, PciId)>,
    pub link: LinkMode,
    pub nvlinks: Vec<NcclNvlink>,
    /// The number of links, and the MB/s of each.
    pub c2c: Option<(u32, u32)>,
    pub children: Vec<NcclPci>,
}

#[derive(Debug)]
pub struct NcclNvlink {
    pub peer: NcclPeer,
    /// None where the peer is hidden.
    pub target: Option<PciAddress>,
    pub count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NcclPeer {
    Gpu,
    Switch,
    Cpu,
}

/// A position in [`Picture::parts`].
pub type PartId = usize;
/// A position in [`Picture::wires`].
pub type WireId = usize;

/// Boxes and the lines between them, with no positions. A paste has neither.
#[derive(Debug)]
pub struct Picture {
    pub subject: Subject,
    pub product: Option<String>,
    pub is_guest: bool,
    pub homes: Vec<Home>,
    pub parts: Vec<Part>,
    pub wires: Vec<Wire>,
    pub nvlink_observed: bool,
    pub nvlink_unseen_on: Vec<String>,
    /// Devices that are not drawn.
    pub left_out: Vec<String>,
    /// The errors and warnings.
    pub findings: Vec<Finding>,
    pub not_seen: Vec<NotSeen>,
}

/// A NUMA node, or the place of whatever has none that is known.
#[derive(Debug)]
pub struct Home {
    pub numa: Option<NumaId>,
    pub socket: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub cpu: PartId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartKind {
    Interconnect,
    Cpu,
    RootBus,
    Switch,
    Gpu,
    /// NICs and drives.
    Peripheral,
    Nvswitch,
}

#[derive(Debug)]
pub struct Part {
    pub kind: PartKind,
    pub title: String,
    pub lines: Vec<String>,
    /// The rules that found an error or a warning here.
    pub marks: Vec<(Severity, &'static str)>,
    /// What hangs from it in the PCIe tree.
    pub children: Vec<PartId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WireKind {
    Pcie,
    Interconnect,
    Nvlink { links: usize },
    C2c,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Wire {
    pub kind: WireKind,
    /// The end nearer the CPU, then the other. A GPU comes before its NVSwitch.
    pub ends: [PartId; 2],
    pub ceiling: Option<Ceiling>,
    /// How many like links it stands for.
    pub count: usize,
    /// What it is, or why it has no rate.
    pub detail: String,
    /// Whether it limits some GPU's path to host memory.
    pub limits: bool,
}

/// The path from each GPU to each device of a picture, and to host memory.
#[derive(Debug)]
pub struct Paths {
    /// Each name, with the one that the system has for it.
    pub columns: Vec<(String, Option<String>)>,
    /// A GPU has no path to itself.
    pub rows: Vec<(String, Vec<Option<Path>>)>,
}

#[derive(Debug)]
pub struct Path {
    /// The label, or those that it may be. A path to memory has none.
    pub labels: Vec<Label>,
    pub ceiling: Option<Ceiling>,
    /// What sets the ceiling, or why there is none.
    pub reason: String,
    pub parts: Vec<PartId>,
    pub wires: Vec<WireId>,
    pub limit: Option<WireId>,
}
