//! Every fact that is compared. None means that the source does not say.
//!
//! A comparison finds changes only in these three structs, and the fingerprint is their derived
//! hash, so a new fact reaches both.

use super::copy_facts::CopyFacts;
use crate::capture::{Aspect, DriverError, GpuPair, PciFunction, Topic};
use crate::hardware::Form;
use crate::host::classify::{self, Labels};
use crate::host::route::Links;
use crate::host::{Device, Gpu, NvPeer, PcieLink, Reading, Topology};
use crate::units::{Generation, Label, Lanes, NumaId, P2pStatus, PciId, Rate};
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};

/// What a source lists. Sources of one family show the same things in the same way.
pub fn family(topology: &Topology) -> &BTreeSet<Aspect> {
    &topology.facts.listed
}

/// The facts of the machine as a whole.
#[derive(Debug, Hash)]
pub struct HostFacts<'a> {
    pub family: &'a BTreeSet<Aspect>,
    pub cpu_model: Option<&'a str>,
    pub threads: Option<usize>,
    /// How many nodes have CPUs.
    pub numa_nodes: Option<usize>,
    /// How many NVSwitch chips are on the bus.
    pub nvswitches: Option<usize>,
    /// Of each node that has CPUs.
    pub memory: Option<Vec<(NumaId, Size)>>,
    /// Whether the GPU driver answered.
    pub driver_answers: Option<bool>,
}

/// A memory size, coarse enough that similar hosts have few.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub struct Size {
    pub bytes: u64,
}

impl Size {
    /// The bits that are kept after the leading one, which rounds by 0.2 % at most.
    const PRECISION_BITS: u32 = 8;
    /// Firmware and the kernel reserve up to 2 %, and one DIMM of 24 is 4 %.
    const SAME_WITHIN_PERCENT: u64 = 3;

    fn of(bytes: u64) -> Self {
        let magnitude = bytes.checked_ilog2().unwrap_or(0);
        let step = 1 << magnitude.saturating_sub(Self::PRECISION_BITS);
        Self {
            bytes: bytes.saturating_add(step / 2) / step * step,
        }
    }

    /// Whether two sizes are too far apart to be the same hardware.
    pub fn differs_from(self, other: Self) -> bool {
        let tolerance = self.bytes.max(other.bytes) / 100 * Self::SAME_WITHIN_PERCENT;
        self.bytes.abs_diff(other.bytes) > tolerance
    }
}

impl<'a> HostFacts<'a> {
    /// Only a source that read the whole bus is believed about CPUs and counts.
    pub fn of(topology: &'a Topology) -> Self {
        let facts = &topology.facts;
        let sysfs = topology.facts.lists(Aspect::Bus);
        let counted = |count: usize| (sysfs && count > 0).then_some(count);
        let chips = facts.nvswitches();
        Self {
            family: family(topology),
            cpu_model: facts.host.cpu.name.as_deref().filter(|_| sysfs),
            threads: counted(facts.sockets.iter().map(|socket| socket.cpus.len()).sum()),
            numa_nodes: counted(topology.cpu_nodes().count()),
            nvswitches: (sysfs && !facts.pci.is_empty()).then(|| chips.count()),
            memory: topology
                .cpu_nodes()
                .map(|node| Some((node.id, Size::of(node.memory_bytes?))))
                .collect::<Option<Vec<_>>>()
                .filter(|nodes| !nodes.is_empty() && facts.lists(Aspect::NumaNodes)),
            driver_answers: topology.driver_answers(),
        }
    }
}

/// What the driver makes of a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Health {
    Answers,
    /// It is on the bus, and not in the driver's list.
    Unlisted,
    Failed(DriverError),
}

/// The facts of one GPU, NIC or drive. The private ones only tell fingerprints apart.
#[derive(Debug, Hash)]
pub struct DeviceFacts<'a> {
    name: &'a str,
    /// Whether a NIC has RDMA, and whether it only manages NVSwitches.
    nic_role: Option<(bool, bool)>,
    /// Each node above it, with its port number. Nodes are numbered in tree order, so they stand
    /// for the shape.
    place: Vec<(usize, Option<(u8, u8)>)>,
    /// The PCIe links up to its root, its own first.
    pub links: Vec<LinkFacts>,
    /// Whether each bridge above it redirects, nearest first.
    pub acs: Vec<Option<bool>>,
    /// Whether the source shows its NVLinks, by their states or by labels.
    pub sees_nvlink: bool,
    /// The far end of each NVLink that is up, sorted.
    pub nvlink_peers: Option<Vec<NvPeer>>,
    /// The PCI vendor and device.
    pub ids: Option<(PciId, PciId)>,
    /// The row of the hardware table, unless that is a bare family name.
    pub table_model: Option<&'static str>,
    /// The name that the driver gives.
    pub driver_model: Option<&'a str>,
    /// Its NUMA nodes. Empty where the firmware gives the device none.
    pub numa: Option<&'a [NumaId]>,
    /// `translated`, `passthrough` or `off`.
    pub iommu: Option<&'a str>,
    pub health: Option<Health>,
    pub memory: Option<Size>,
    /// PCIe's maximum payload size.
    pub payload_bytes: Option<u16>,
    pub mig: Option<bool>,
    /// Whether it has registered with the NVSwitch fabric.
    pub fabric_ready: Option<bool>,
    /// The rate of one link.
    pub nvlink_rate: Option<Rate>,
    pub c2c_links: Option<u32>,
    /// Whether the kernel gives a NIC an RDMA device.
    pub has_rdma_device: Option<bool>,
    /// That device's name, without what comes from a bus number.
    pub rdma_name: Option<&'a str>,
    pub active: Option<bool>,
    pub link_layer: Option<&'a str>,
    pub port_rate: Option<Rate>,
    pub copies: Option<CopyFacts>,
}

impl<'a> DeviceFacts<'a> {
    /// Reads them from the model. A fact that the source could have hidden stays None.
    pub fn of(topology: &'a Topology, device: &'a Device) -> Self {
        let facts = &topology.facts;
        let (function, record) = (topology.function(device), topology.record(device));
        let (gpu, nic) = (device.gpu(), device.nic());
        let in_sysfs = topology.facts.lists(Aspect::Bus) && function.is_some();
        let nodeless = in_sysfs && !facts.numa.is_empty() && facts.gap(Topic::Numa).is_none();
        let has_rdma = function.is_none_or(|function| !function.rdma.is_empty());
        let sees_rdma = has_rdma || !facts.is_confined() && facts.gap(Topic::Nic).is_none();
        let spec = gpu.and_then(|gpu| gpu.spec);
        let fabric = record.and_then(|record| record.fabric.as_ref());
        let step = |link| {
            let (node, _) = topology.ends(link);
            let address = topology.function_of_node(node).map(|at| at.address);
            (node.index(), address.map(|at| (at.device, at.function)))
        };
        let peers = |gpu: &Gpu| {
            let mut peers: Vec<_> = gpu.links_up().map(|port| port.peer).collect();
            peers.sort_unstable();
            peers
        };
        Self {
            name: &device.name,
            nic_role: nic.map(|nic| (nic.rdma, nic.manages_nvswitch)),
            place: topology.climb(device.node).map(step).collect(),
            links: topology
                .pcie_links(device)
                .map(|(_, link)| LinkFacts::of(link))
                .collect(),
            acs: topology
                .lineage(device)
                .skip(1)
                .map(|port| Some(port.acs_control?.redirect().is_some()))
                .collect(),
            sees_nvlink: sees_nvlink(topology, device),
            nvlink_peers: gpu.filter(|gpu| gpu.ports.is_some()).map(peers),
            ids: function.and_then(|function| function.vendor.zip(function.device)),
            table_model: spec
                .filter(|spec| spec.form != Form::Unstated)
                .map(|spec| spec.name),
            driver_model: record.and_then(|record| record.name.as_deref()),
            numa: device.numa.as_deref().or(nodeless.then_some(&[])),
            iommu: function
                .filter(|_| carries_traffic(device))
                .and_then(iommu_mode),
            health: gpu.and_then(|_| health(topology, device)),
            memory: record.and_then(|record| record.memory_bytes).map(Size::of),
            payload_bytes: function
                .filter(|_| carries_traffic(device))
                .and_then(|function| function.max_payload_bytes),
            mig: record.and_then(|record| record.mig),
            fabric_ready: fabric
                .filter(|fabric| fabric.state != 0)
                .map(|fabric| fabric.has_joined()),
            nvlink_rate: gpu
                .filter(|gpu| gpu.links_up().next().is_some())
                .and_then(|gpu| gpu.link_rate),
            c2c_links: record.and_then(|record| Some(record.c2c?.active_links)),
            has_rdma_device: (nic.is_some() && in_sysfs && sees_rdma).then_some(has_rdma),
            rdma_name: (device.os_name.as_deref())
                .filter(|_| nic.is_some() && has_rdma)
                .map(lasting_name),
            active: nic.and_then(|nic| nic.active),
            link_layer: nic.and_then(|nic| nic.link_layer.as_deref()),
            port_rate: nic.and_then(|nic| nic.port_rate),
            copies: CopyFacts::of(topology, device),
        }
    }

    /// Whether two devices are of one model, by the surest name that both sides have.
    pub fn same_model(&self, other: &Self) -> Option<bool> {
        fn equal<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<bool> {
            Some(a? == b?)
        }
        equal(self.ids, other.ids)
            .or_else(|| equal(self.table_model, other.table_model))
            .or_else(|| {
                // A name that the table knows only as a family may be a user's shorthand.
                let untabled = self.table_model.or(other.table_model).is_none();
                equal(self.driver_model, other.driver_model).filter(|same| *same || untabled)
            })
    }
}

/// Whether its paths matter to a GPU job.
pub fn carries_traffic(device: &Device) -> bool {
    device.is_gpu() || device.is_data_nic()
}

/// None unless the driver answered, and could have seen this GPU.
fn health(topology: &Topology, gpu: &Device) -> Option<Health> {
    let facts = &topology.facts;
    facts
        .driver
        .gpu_count
        .filter(|_| topology.facts.lists(Aspect::Bus))?;
    match topology.record(gpu).map(|record| record.error) {
        Some(None) => Some(Health::Answers),
        Some(Some(DriverError::BLOCKED | DriverError::NO_PERMISSION)) => None,
        Some(Some(error)) => Some(Health::Failed(error)),
        None if facts.driver.cut_short || facts.is_confined() => None,
        None => Some(Health::Unlisted),
    }
}

/// The kernel's type of IOMMU domain, in the words that people use.
fn iommu_mode(function: &PciFunction) -> Option<&str> {
    Some(match function.iommu_type.as_deref()? {
        "DMA" | "DMA-FQ" => "translated",
        "identity" => "passthrough",
        "none" => "off",
        other => other,
    })
}

/// udev can name a device after its bus (`ibp24s0`) or GUID (`rocex0c42`). Only the scheme lasts.
fn lasting_name(name: &str) -> &str {
    let scheme = |stem: &str| {
        let rest = name.strip_prefix(stem)?.strip_prefix(['p', 'P', 'x'])?;
        rest.starts_with(|c: char| c.is_ascii_hexdigit())
            .then(|| &name[..stem.len()])
    };
    let stems = ["ib", "roce", "rdma", "iw", "opa"];
    stems.into_iter().find_map(scheme).unwrap_or(name)
}

/// What tells one physical card from every other.
pub fn serial<'a>(topology: &'a Topology, device: &Device) -> Option<&'a str> {
    match topology.record(device) {
        Some(record) => record.uuid.as_deref(),
        None => topology.rdma(device)?.node_guid.as_deref(),
    }
}

/// The facts of one PCIe link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LinkFacts {
    pub lanes: Option<Lanes>,
    /// The speed. For an idle GPU, what both ends can do.
    pub generation: Option<Generation>,
    pub rate: Option<Rate>,
    /// Whether these are what the link can do, and not what it trained at.
    pub is_limit: bool,
}

impl LinkFacts {
    /// Leaves out the readings that say nothing of a wire.
    pub fn of(link: &PcieLink) -> Self {
        let has_width = link.reading.is_wire()
            || matches!(link.reading, Reading::MaybeIdle | Reading::Unreported);
        let ceiling = link.ceiling.filter(|ceiling| ceiling.complete);
        Self {
            is_limit: link.negotiated.is_unknown() && !link.counted.is_unknown(),
            lanes: link.counted.lanes.filter(|_| has_width),
            generation: ceiling.and(link.counted.generation),
            rate: ceiling.map(|ceiling| ceiling.rate),
        }
    }
}

/// The facts of two devices of one machine.
#[derive(Debug, Hash)]
pub struct PairFacts {
    /// The label with NVLink, for two GPUs whose NVLinks were seen.
    label: Option<Labels>,
    pcie_label: Labels,
    driver_label: Option<Label>,
    /// Whether `pcie_label` is only the driver's word.
    is_quoted: bool,
    pub p2p: Option<P2pAnswer>,
}

/// What the driver says of peer access between two GPUs.
#[derive(Debug, Clone, Copy, Hash)]
pub struct P2pAnswer {
    /// The worse of the two directions.
    status: P2pStatus,
    /// It may be about another capability than reads and writes.
    is_vague: bool,
}

impl P2pAnswer {
    /// The status, unless it is vague and the other machine's is not.
    pub fn comparable_with(self, other: Option<Self>) -> Option<P2pStatus> {
        (!self.is_vague || other.is_some_and(|other| other.is_vague)).then_some(self.status)
    }
}

impl PairFacts {
    /// Reads them from the model.
    pub fn of(topology: &Topology, [x, y]: [&Device; 2]) -> Self {
        let sees_nvlink = |end: &Device| end.is_gpu() && sees_nvlink(topology, end);
        let answers = [topology.p2p(x, y), topology.p2p(y, x)]
            .into_iter()
            .flatten();
        let decided = answers.filter(|status| status.is_refused() || *status == P2pStatus::OK);
        let answer = |(status, pair): (P2pStatus, &GpuPair)| P2pAnswer {
            status,
            is_vague: pair.p2p_read.or(pair.p2p_write).is_none(),
        };
        Self {
            label: (sees_nvlink(x) && sees_nvlink(y)).then(|| classify::label(topology, x, y)),
            pcie_label: classify::pcie_label(topology, x, y),
            driver_label: classify::driver_label(topology, x, y),
            is_quoted: topology.function(x).and(topology.function(y)).is_none(),
            p2p: decided.max().zip(topology.pair(x, y)).map(answer),
        }
    }

    /// The labels in each machine, if they cannot both be right, and which links they count.
    pub fn changed_labels(was: Self, now: Self) -> Option<([Labels; 2], Links)> {
        // Some drivers get a label wrong. A paste of it then agrees with the driver's own word.
        let quotes = |paste: &Self, other: &Self| {
            paste.is_quoted
                && other.driver_label.is_some()
                && paste.pcie_label.decided() == other.driver_label
        };
        let is_excused = quotes(&was, &now) || quotes(&now, &was);
        if let (Some(was), Some(now)) = (was.label, now.label) {
            let labels = [was, now];
            let has_nvlink = |labels: &Labels| labels.candidates()[0].nvlinks().is_some();
            // Links with unknown peers could make any NV label.
            let is_open = |labels: &Labels| has_nvlink(labels) && labels.decided().is_none();
            // A source that does not count xGMI links agrees with any count.
            let are_xgmi = labels
                .iter()
                .all(|label| matches!(label.decided(), Some(Label::Xgmi(_))));
            let are_counted = match are_xgmi {
                true => labels.iter().all(has_nvlink),
                false => labels.iter().any(has_nvlink),
            };
            if are_counted && !labels.iter().any(is_open) && labels[0].contradicts(&labels[1]) {
                return Some((labels, Links::All));
            }
        }
        (was.pcie_label.contradicts(&now.pcie_label) && !is_excused)
            .then_some(([was.pcie_label, now.pcie_label], Links::WithoutNvlink))
    }
}

/// A hash of every compared fact, so machines with one fingerprint have no differences. No fact
/// holds a bus number, a serial or a load, so a fleet has few; equal machines may still have two.
pub fn fingerprint(topology: &Topology) -> u64 {
    let state = &mut foldhash::quality::FixedState::default().build_hasher();
    HostFacts::of(topology).hash(state);
    for device in &topology.devices {
        DeviceFacts::of(topology, device).hash(state);
    }
    let shown: Vec<_> = topology
        .devices
        .iter()
        .filter(|device| carries_traffic(device))
        .collect();
    for (position, x) in shown.iter().enumerate() {
        for y in &shown[position + 1..] {
            PairFacts::of(topology, [x, y]).hash(state);
        }
    }
    state.finish()
}

fn sees_nvlink(topology: &Topology, gpu: &Device) -> bool {
    topology.states_peers() || gpu.gpu().is_some_and(|gpu| gpu.ports.is_some())
}
