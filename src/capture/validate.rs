//! What must hold of a capture before a graph can be built from it.

use super::{Capture, NcclLog, PciFunction};
use crate::units::PciAddress;
use foldhash::{HashMap, HashSet};

/// Bounds on hostile input, far above any real host. docs/inputs.md lists them.
pub mod limits {
    pub const PCI_FUNCTIONS: usize = 16_384;
    /// Bridges above one function.
    pub const PCI_DEPTH: usize = 64;
    pub const GPUS: usize = 128;
    /// GPUs, NICs and drives together: the matrix has the square of this many cells.
    pub const DEVICES: usize = 768;
    pub const NVLINKS_PER_GPU: usize = 128;
    pub const NUMA_NODES: usize = 1024;
    /// Of one host, not counting repeats. Each is compared with the others.
    pub const PARTS: usize = 64;
    /// Of one tool, counting repeats.
    pub const RUNS: usize = 1000;
    pub const NAME_BYTES: usize = 1024;
    /// Of one quoted failure.
    pub const QUOTE_BYTES: usize = 600;
    /// Different failures of one host. Each rank of a large job can print its own.
    pub const FAILURE_LINES: usize = 100_000;
}

/// How much of a name that is too long its message quotes.
const QUOTED_CHARS: usize = 40;

/// Why a capture cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("{found} {what}; the limit is {limit}")]
    TooMany {
        what: &'static str,
        found: usize,
        limit: usize,
    },
    #[error(
        "the product name \"{0}...\" is longer than the limit of {limit} bytes",
        limit = limits::NAME_BYTES
    )]
    LongName(String),
    #[error("{0} is listed twice")]
    Repeated(String),
    #[error("the bridge {parent} above {child} is not listed")]
    NoParent {
        child: PciAddress,
        parent: PciAddress,
    },
    #[error(
        "the bridges above {0} form a loop, or nest more than {depth} deep",
        depth = limits::PCI_DEPTH
    )]
    TooDeep(PciAddress),
}

/// Refuses a count that is over its limit. `what` follows the count in the message.
pub fn at_most(what: &'static str, found: usize, limit: usize) -> Result<(), Invalid> {
    if found > limit {
        Err(Invalid::TooMany { what, found, limit })
    } else {
        Ok(())
    }
}

/// Refuses a value that comes twice.
fn distinct<T: std::hash::Hash + Eq + Copy + std::fmt::Display>(
    what: &str,
    mut values: impl Iterator<Item = T>,
) -> Result<(), Invalid> {
    let mut seen = HashSet::default();
    match values.find(|value| !seen.insert(*value)) {
        Some(value) => Err(Invalid::Repeated(format!("{what} {value}"))),
        None => Ok(()),
    }
}

impl Capture {
    /// Checks that it is within the limits, lists nothing twice, and has a tree for its PCI
    /// functions.
    pub fn validate(&self) -> Result<(), Invalid> {
        self.validate_sizes()?;
        distinct(
            "PCI function",
            self.pci.iter().map(|function| function.address),
        )?;
        distinct("RDMA device", self.rdma.iter().map(|device| &device.name))?;
        distinct("NUMA node", self.numa.iter().map(|node| node.id))?;
        distinct("GPU index", self.gpus.iter().filter_map(|gpu| gpu.index))?;
        distinct("the GPU at", self.gpus.iter().filter_map(|gpu| gpu.address))?;
        self.nccl.iter().try_for_each(validate_log)?;
        let failures = self.failures.as_deref().unwrap_or_default();
        at_most(
            "different failures of one host",
            failures.len(),
            limits::FAILURE_LINES,
        )?;
        let longest = failures
            .iter()
            .map(|line| line.text.len())
            .max()
            .unwrap_or(0);
        at_most("bytes in a quoted failure", longest, limits::QUOTE_BYTES)?;
        for measured in &self.measurements {
            let count = measured
                .devices()
                .last()
                .map_or(0, |last| last.saturating_add(1));
            at_most("as a benchmark's device", count, limits::GPUS)?;
        }
        validate_tree(&self.pci)
    }

    fn validate_sizes(&self) -> Result<(), Invalid> {
        at_most("PCI functions", self.pci.len(), limits::PCI_FUNCTIONS)?;
        let lines = self.pci_lines.links.len() + self.pci_lines.acs_controls.len();
        at_most(
            "lines of lspci without a device",
            lines,
            limits::PCI_FUNCTIONS,
        )?;
        at_most("NUMA nodes", self.numa.len(), limits::NUMA_NODES)?;
        at_most("sockets", self.sockets.len(), limits::NUMA_NODES)?;
        let on_bus = self.pci.iter().filter(|function| function.is_gpu()).count();
        at_most("GPUs", self.gpus.len().max(on_bus), limits::GPUS)?;
        let pairs = self.gpu_pairs.len();
        at_most("GPU pairs", pairs, limits::GPUS * limits::GPUS)?;
        at_most("devices", self.device_count(), limits::DEVICES)?;
        for gpu in &self.gpus {
            let links = gpu.nvlinks.as_ref().map_or(0, Vec::len);
            at_most("NVLinks on one GPU", links, limits::NVLINKS_PER_GPU)?;
            let index = gpu.index.unwrap_or(0) as usize;
            at_most("as a GPU's index", index, u16::MAX.into())?;
        }
        // A product's name is searched for every model that topo knows.
        let of_functions = self.pci.iter().map(|function| &function.description);
        let names = self.gpus.iter().map(|gpu| &gpu.name).chain(of_functions);
        match names.flatten().find(|name| name.len() > limits::NAME_BYTES) {
            Some(name) => Err(Invalid::LongName(name.chars().take(QUOTED_CHARS).collect())),
            None => Ok(()),
        }
    }

    /// About how many rows its matrix could have.
    fn device_count(&self) -> usize {
        let is_device = |function: &&PciFunction| {
            function.is_of_interest() && function.physical_function.is_none()
        };
        let on_bus = self.pci.iter().filter(is_device).count();
        let rdma: usize = self.pci.iter().map(|function| function.rdma.len()).sum();
        let stated = self.stated.as_ref();
        let stated = stated.map_or(0, |stated| stated.nics.len() + stated.drives().count());
        on_bus.max(rdma) + stated + self.rdma.len()
    }
}

/// Holds the devices that an NCCL log names to the same limits.
fn validate_log(log: &NcclLog) -> Result<(), Invalid> {
    let members = log.members.iter().map(|member| &member.bus_id);
    let ends = log.pairs.iter().flat_map(|(from, to, ..)| [from, to]);
    let senders = log.network.iter().map(|connection| &connection.gpu);
    let named = HashSet::<_>::from_iter(members.chain(ends).chain(senders));
    let in_tree = log.tree.iter().filter(|function| function.is_gpu()).count();
    let gpus = named.len().max(in_tree);
    at_most("GPUs in one host's log", gpus, limits::GPUS)?;
    let indexes = HashSet::<_>::from_iter(log.members.iter().map(|member| member.index));
    at_most("GPU numbers in one host's log", indexes.len(), limits::GPUS)?;
    let devices = log.tree.len() + log.devices.len();
    at_most("devices in one host's log", devices, limits::DEVICES)?;
    distinct(
        "PCI function",
        log.tree.iter().map(|function| function.address),
    )?;
    validate_tree(&log.tree)
}

/// Checks that each function's bridges are listed, and lead up to a root.
fn validate_tree(functions: &[PciFunction]) -> Result<(), Invalid> {
    let parents: HashMap<_, _> = functions
        .iter()
        .map(|function| (function.address, function.parent))
        .collect();
    for function in functions {
        let (mut child, mut above, mut depth) = (function.address, function.parent, 0);
        while let Some(parent) = above {
            above = *parents
                .get(&parent)
                .ok_or(Invalid::NoParent { child, parent })?;
            child = parent;
            depth += 1;
            if depth > limits::PCI_DEPTH {
                return Err(Invalid::TooDeep(function.address));
            }
        }
    }
    Ok(())
}
