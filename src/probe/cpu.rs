//! NUMA nodes, sockets and cores.

use super::files::{Files, Folder};
use super::pci::DEVICES;
use crate::capture::{Capture, Cause, NumaNode, PciFunction, Socket, Topic, limits};
use crate::units::{CpuSet, NumaId};

const NODES: &str = "sys/devices/system/node";
const CPUS: &str = "sys/devices/system/cpu";

/// The CPUs that are online, and how they are grouped.
pub struct Cpus {
    online: CpuSet,
    sockets: Option<Vec<Socket>>,
}

impl Cpus {
    /// Takes a file for each core, and nothing else of the host.
    pub fn read(files: &dyn Files) -> Self {
        let online: CpuSet = files
            .value(&format!("{CPUS}/online"))
            .unwrap_or_else(|| numbered(files, CPUS, "cpu").into_iter().collect());
        Self {
            sockets: sockets(files, &online),
            online,
        }
    }
}

/// Reads the NUMA nodes, and records them with the sockets. The PCI functions must have been read.
pub fn read(files: &dyn Files, Cpus { online, sockets }: Cpus, capture: &mut Capture) {
    let ids: Vec<_> = numbered(files, NODES, "node")
        .into_iter()
        .take(limits::NUMA_NODES + 1)
        .map(NumaId)
        .collect();
    capture.numa = ids.iter().map(|id| node(files, *id, &ids)).collect();
    // Some kernels keep offline CPUs in a node's list.
    for cpus in capture
        .numa
        .iter_mut()
        .filter_map(|node| node.cpus.as_mut())
        .filter(|_| !online.is_empty())
    {
        *cpus = cpus.intersection(&online);
    }
    if ids.is_empty() {
        // Only a kernel built without NUMA leaves this file out.
        let lacks_numa = |function: &PciFunction| {
            let path = format!("{DEVICES}/{}/numa_node", function.address);
            files.text(&path).is_none()
        };
        if !online.is_empty() && !capture.pci.is_empty() && capture.pci.iter().all(lacks_numa) {
            capture.numa.push(NumaNode {
                cpus: Some(online.clone()),
                ..NumaNode::new(NumaId(0))
            });
        } else {
            capture.add_gap(
                Topic::Numa,
                Cause::Unreadable,
                None,
                format!("/{NODES} lists no nodes"),
            );
        }
    }
    match sockets.filter(|sockets| !sockets.is_empty()) {
        Some(sockets) => capture.sockets = sockets,
        None => capture.add_gap(
            Topic::Cpu,
            Cause::Unreadable,
            None,
            format!("/{CPUS} does not give sockets and cores"),
        ),
    }
}

/// The numbers of a folder's entries `cpu0`, `cpu1` and so on, in order.
fn numbered(files: &dyn Files, folder: &str, stem: &str) -> Vec<u32> {
    let mut numbers: Vec<u32> = files
        .names(folder)
        .iter()
        .filter_map(|name| name.strip_prefix(stem)?.parse::<u16>().ok())
        .map(u32::from)
        .collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// A set of CPUs from its list file, or else its mask file. Old kernels have only the mask form.
fn cpu_set(files: &dyn Files, list: &str, mask: &str) -> Option<CpuSet> {
    files
        .value(list)
        .or_else(|| CpuSet::from_mask(&files.text(mask)?).ok())
}

/// One node's CPUs, memory, and distances to `all` the nodes.
fn node(files: &dyn Files, id: NumaId, all: &[NumaId]) -> NumaNode {
    let path = |name| format!("{NODES}/node{id}/{name}");
    let kibibytes = files.text(&path("meminfo")).and_then(|text| {
        let (_, total) = text.split_once("MemTotal:")?;
        total.split_whitespace().next()?.parse::<u64>().ok()
    });
    let row: Vec<u32> = files
        .text(&path("distance"))
        .unwrap_or_default()
        .split_whitespace()
        .map_while(|distance| distance.parse().ok())
        .collect();
    NumaNode {
        id,
        cpus: cpu_set(files, &path("cpulist"), &path("cpumap")),
        memory_bytes: kibibytes.map(|size| size.saturating_mul(1024)),
        // One column for each online node, in order; the position is not the id.
        distances: all
            .iter()
            .copied()
            .zip(row.iter().copied())
            .filter(|_| row.len() == all.len())
            .collect(),
    }
}

/// Each socket with its cores. It reads one file a socket and one a core, not several a CPU.
fn sockets(files: &dyn Files, online: &CpuSet) -> Option<Vec<Socket>> {
    let files = &Folder::new(files, CPUS.to_owned());
    // The kernel's "core siblings" share a socket, and its "thread siblings" a core.
    let groups = |cpus: &CpuSet, name: &str| {
        let (mut groups, mut seen) = (Vec::new(), foldhash::HashSet::default());
        for cpu in cpus.iter() {
            if !seen.contains(&cpu) {
                let path = format!("cpu{cpu}/topology/{name}");
                let group = cpu_set(files, &format!("{path}_list"), &path)?.intersection(cpus);
                seen.extend(group.iter());
                groups.push(group);
            }
        }
        Some(groups)
    };
    let socket = |cpus: CpuSet| Socket {
        cores: groups(&cpus, "thread_siblings").unwrap_or_default(),
        cpus,
    };
    Some(
        groups(online, "core_siblings")?
            .into_iter()
            .map(socket)
            .collect(),
    )
}
