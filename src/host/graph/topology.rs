//! One host as a typed graph, and the questions that analyses ask of it.

use super::{Device, DeviceId, Gpu, Link, LinkId, NodeId, PcieLink};
use crate::capture::{self, GpuPair, NumaNode, PciFunction, PortRole, RdmaDevice};
use crate::hardware::Vendor;
use crate::host::facts::Facts;
use crate::units::{NumaId, P2pStatus, PciAddress, RootBus};
use foldhash::HashMap;
use petgraph::Direction;
use petgraph::graph::DiGraph;
use petgraph::visit::EdgeRef;
use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::OnceLock;

/// A place where links meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Node {
    /// Where the NUMA nodes meet.
    Machine,
    /// A node's CPUs and memory.
    Numa(NumaId),
    /// The bus of one host bridge. None where the source does not say which.
    RootBus(Option<RootBus>),
    /// The upper end of a link whose port is not shown.
    Unseen,
    /// The lower end of a PCIe link, which its functions share.
    Card,
    /// A PCI function, by its position in the facts. `role` is set for a bridge.
    Function {
        position: usize,
        role: Option<PortRole>,
    },
    /// All the NVSwitch chips, which together do not block.
    NvSwitch,
}

impl Node {
    /// What kind of bridge it is, if it is one.
    pub fn role(self) -> Option<PortRole> {
        match self {
            Self::Function { role, .. } => role,
            _ => None,
        }
    }
}

/// One host: its facts, its devices, and the graph of its links. The graph is a tree whose edges
/// point towards the host, plus the GPUs' own links.
#[derive(Debug)]
pub struct Topology {
    /// What was observed, with the sources joined.
    pub facts: Facts,
    /// By [`DeviceId`].
    pub devices: Vec<Device>,
    /// Whether this is a virtual machine, by its own word or by the look of its tree.
    pub is_guest: bool,
    /// Whether a source says which pairs xGMI joins.
    pub has_xgmi_pairs: bool,
    /// Each NIC that has a Data Direct function, as if it were that function.
    pub(super) data_direct: Vec<Device>,
    pub(super) graph: DiGraph<Node, Link>,
    /// By node, its link towards the host.
    pub(super) up: Vec<Option<LinkId>>,
    /// By node, kept from the first [`Self::climb`], since every pair of devices asks again.
    pub(super) climbs: Vec<OnceLock<Vec<LinkId>>>,
    /// By function, its node. A function is its position in the facts' `pci`.
    pub(super) function_nodes: Vec<NodeId>,
    pub(super) numa_nodes: BTreeMap<NumaId, NodeId>,
    /// The function at each address.
    pub(super) functions: HashMap<PciAddress, usize>,
    /// For each function, the position of the bridge above it.
    pub(super) parents: Vec<Option<usize>>,
    /// By function, kept from the first [`Self::lineage`].
    pub(super) lineages: Vec<OnceLock<Vec<usize>>>,
    /// By GPU, counted once, since the label of every pair asks.
    pub(super) switch_links: Vec<usize>,
    /// Each GPU with each NIC on its switch, kept from the first of the rules that ask.
    pub(crate) neighbours: OnceLock<Vec<(DeviceId, DeviceId)>>,
    /// Positions in the facts, by the indexes of the two GPUs.
    pub(super) pairs: HashMap<(u32, u32), usize>,
}

impl std::ops::Index<DeviceId> for Topology {
    type Output = Device;

    fn index(&self, id: DeviceId) -> &Device {
        &self.devices[id.0]
    }
}

/// The graph.
impl Topology {
    /// The root of the tree.
    pub fn machine() -> NodeId {
        NodeId::new(0)
    }

    /// What a node is.
    pub fn node(&self, id: NodeId) -> Node {
        self.graph[id]
    }

    /// What a link is.
    pub fn link(&self, id: LinkId) -> &Link {
        &self.graph[id]
    }

    /// Every link, in the tree or not.
    pub fn links(&self) -> impl ExactSizeIterator<Item = LinkId> {
        self.graph.edge_indices()
    }

    /// A link's lower end, then its upper.
    pub fn ends(&self, id: LinkId) -> (NodeId, NodeId) {
        (self.lower_end(id), self.upper_end(id))
    }

    /// The end of a link that is farther from the host.
    pub fn lower_end(&self, id: LinkId) -> NodeId {
        self.graph.raw_edges()[id.index()].source()
    }

    /// The end of a link that is nearer the host.
    pub fn upper_end(&self, id: LinkId) -> NodeId {
        self.graph.raw_edges()[id.index()].target()
    }

    /// A node's link towards the host. The machine and the NVSwitches have none.
    pub fn uplink(&self, node: NodeId) -> Option<LinkId> {
        self.up[node.index()]
    }

    /// The links from a node up to the machine.
    pub fn climb(&self, node: NodeId) -> impl Iterator<Item = LinkId> {
        let next = |link: &LinkId| self.uplink(self.upper_end(*link));
        let links =
            self.climbs[node.index()].get_or_init(|| successors(self.uplink(node), next).collect());
        links.iter().copied()
    }

    /// The nodes just under one in the tree, in address order.
    pub fn children(&self, node: NodeId) -> Vec<NodeId> {
        let mut below = Vec::from_iter(self.under(node));
        // petgraph lists the newest edge first.
        below.reverse();
        below
    }

    fn under(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let incoming = self.graph.edges_directed(node, Direction::Incoming);
        let of_the_tree = incoming.filter(|edge| self.uplink(edge.source()) == Some(edge.id()));
        of_the_tree.map(|edge| edge.source())
    }

    /// How many of a GPU's active NVLinks go to NVSwitches.
    pub fn links_to_switches(&self, gpu: &Device) -> Option<usize> {
        self.switch_links.get(gpu.id.0).copied()
    }

    /// The graph's node for a NUMA node.
    pub fn numa_node(&self, numa: NumaId) -> Option<NodeId> {
        self.numa_nodes.get(&numa).copied()
    }

    /// The bundle of NVLinks that joins two GPUs directly.
    pub fn direct_link(&self, a: &Device, b: &Device) -> Option<LinkId> {
        let (link, _) = self.graph.find_edge_undirected(a.node, b.node)?;
        matches!(self.link(link), Link::Nvlink { .. }).then_some(link)
    }

    /// The bundle of a GPU's NVLinks that go to the NVSwitches.
    pub fn switch_link(&self, gpu: &Device) -> Option<LinkId> {
        self.graph
            .edges(gpu.node)
            .find(|edge| self.node(edge.target()) == Node::NvSwitch)
            .map(|edge| edge.id())
    }

    /// The PCIe links from a device to its root, its own first.
    pub fn pcie_links(&self, device: &Device) -> impl Iterator<Item = (LinkId, &PcieLink)> {
        self.climb(device.node)
            .filter_map(|id| Some((id, self.link(id).pcie()?)))
    }

    /// The PCIe link that is nearest a device.
    pub fn own_link(&self, device: &Device) -> Option<&PcieLink> {
        self.pcie_links(device).next().map(|(_, link)| link)
    }

    /// The firmware's name for the slot that a device is in.
    pub fn slot(&self, device: &Device) -> Option<String> {
        self.own_link(device)?.slot.clone()
    }

    /// A device's serial number, by its driver or else its PCI function.
    pub fn serial(&self, device: &Device) -> Option<String> {
        let of_gpu = self.record(device).and_then(|record| record.serial.clone());
        of_gpu.or_else(|| self.function(device)?.serial.clone())
    }

    /// A GPU's VBIOS, or a NIC's firmware.
    pub fn firmware(&self, device: &Device) -> Option<&str> {
        let of_gpu = self
            .record(device)
            .and_then(|record| record.vbios.as_deref());
        of_gpu.or_else(|| self.rdma(device)?.firmware.as_deref())
    }

    /// The PCI function that a node stands for, if any.
    pub fn function_of_node(&self, node: NodeId) -> Option<&PciFunction> {
        match self.node(node) {
            Node::Function { position, .. } => Some(&self.facts.pci[position]),
            _ => None,
        }
    }

    /// The node of the function at an address.
    pub fn node_at(&self, address: PciAddress) -> Option<NodeId> {
        self.functions
            .get(&address)
            .map(|position| self.function_nodes[*position])
    }
}

/// Devices, and what was observed of them.
impl Topology {
    /// Every GPU, in the order of their numbers.
    pub fn gpus(&self) -> impl Iterator<Item = &Device> + Clone {
        self.devices.iter().take_while(|device| device.is_gpu())
    }

    /// The maker of the GPUs that a job would use: NVIDIA where there are any of its. With no GPU
    /// in sight, a failure may tell.
    pub fn vendor(&self) -> Vendor {
        let mut events = self.facts.failures.iter().flat_map(|blame| &blame.events);
        let logged = || {
            events
                .any(|event| event.row().is_of_amd())
                .then_some(Vendor::Amd)
        };
        let seen = self.gpu_facts().map(|(_, gpu)| gpu.vendor).min();
        seen.or_else(logged).unwrap_or_default()
    }

    /// One vendor's GPUs.
    pub fn gpus_of(&self, vendor: Vendor) -> impl Iterator<Item = &Device> + Clone {
        self.gpu_facts()
            .filter(move |(_, gpu)| gpu.vendor == vendor)
            .map(|(device, _)| device)
    }

    /// Whether xGMI joins two GPUs, directly or through others.
    pub fn xgmi(&self, a: &Device, b: &Device) -> Option<bool> {
        a.gpu().filter(|gpu| gpu.vendor == Vendor::Amd)?;
        self.pair(a, b)?.xgmi
    }

    /// Each GPU with its GPU facts.
    pub fn gpu_facts(&self) -> impl Iterator<Item = (&Device, &Gpu)> + Clone {
        self.devices
            .iter()
            .map_while(|device| Some((device, device.gpu()?)))
    }

    /// Each unordered pair of GPUs once.
    pub fn gpu_pairs(&self) -> impl Iterator<Item = (&Device, &Device)> {
        self.gpus()
            .flat_map(|a| self.gpus().skip(a.id.0 + 1).map(move |b| (a, b)))
    }

    /// The devices whose links carry GPU traffic.
    pub fn gpus_and_nics(&self) -> impl Iterator<Item = &Device> + Clone {
        self.gpus().chain(self.data_nics())
    }

    /// The RDMA NICs that carry traffic.
    pub fn data_nics(&self) -> impl Iterator<Item = &Device> + Clone {
        self.devices.iter().filter(|device| device.is_data_nic())
    }

    /// A device's PCI function. None for one that only a driver or a matrix names.
    pub fn function(&self, device: &Device) -> Option<&PciFunction> {
        device.function.map(|position| &self.facts.pci[position])
    }

    /// A device's function, or those of a bond's members.
    pub fn functions<'a>(&'a self, device: &'a Device) -> impl Iterator<Item = &'a PciFunction> {
        let members = device.nic().into_iter().flat_map(|nic| &nic.members);
        let others = members.filter(|member| Some(member.address) != device.address);
        self.function(device)
            .into_iter()
            .chain(others.filter_map(|member| self.function_at(member.address)))
    }

    /// A device's function, then each bridge above it.
    pub fn lineage(
        &self,
        device: &Device,
    ) -> impl DoubleEndedIterator<Item = &PciFunction> + ExactSizeIterator {
        let all = || successors(device.function, |below| self.parents[*below]).collect();
        let positions = device
            .function
            .map_or(&[][..], |own| self.lineages[own].get_or_init(all));
        positions.iter().map(|at| &self.facts.pci[*at])
    }

    /// Whether every bridge between a device and the CPU is known.
    pub fn is_placed(&self, device: &Device) -> bool {
        self.lineage(device)
            .next_back()
            .is_some_and(|top| self.facts.is_top(top))
    }

    /// Whether a node stands for a PCIe switch. Its downstream ports do not.
    pub fn is_switch(&self, node: NodeId) -> bool {
        let role = self.node(node).role();
        matches!(role, Some(PortRole::Upstream | PortRole::WholeSwitch))
    }

    /// The root and downstream ports above a device.
    pub fn ports_above(&self, device: &Device) -> impl Iterator<Item = &PciFunction> {
        let above = self.climb(device.node).map(|link| self.upper_end(link));
        let faces_down = |node: &NodeId| {
            self.node(*node)
                .role()
                .is_some_and(|role| role != PortRole::Upstream)
        };
        let ports = above.filter(faces_down);
        ports.filter_map(|node| self.function_of_node(node))
    }

    /// Whether the firmware gives it no NUMA node.
    pub fn is_nodeless(&self, device: &Device) -> bool {
        let has_none = |at: &PciFunction| at.vmbus || self.facts.nodeless.contains(&at.address);
        device.numa.is_none() && self.function(device).is_some_and(has_none)
    }

    /// The PCI function at an address.
    pub fn function_at(&self, address: PciAddress) -> Option<&PciFunction> {
        self.functions
            .get(&address)
            .map(|position| &self.facts.pci[*position])
    }

    /// What the driver said of a GPU.
    pub fn record(&self, device: &Device) -> Option<&capture::GpuRecord> {
        device
            .gpu()?
            .record
            .map(|position| &self.facts.gpus[position])
    }

    /// The size of a GPU's BAR1, by its driver or else its PCI function.
    pub fn bar1_bytes(&self, gpu: &Device) -> Option<u64> {
        let by_driver = self.record(gpu).and_then(|record| record.bar1_bytes);
        // A driver that cannot tell gives 0.
        by_driver
            .filter(|bytes| *bytes > 0)
            .or_else(|| self.function(gpu)?.bar1_bytes)
    }

    /// A NIC's RDMA device.
    pub fn rdma(&self, device: &Device) -> Option<&RdmaDevice> {
        let list = self
            .function(device)
            .map_or(&self.facts.rdma, |function| &function.rdma);
        list.get(device.nic()?.rdma_index?)
    }

    /// The driver's answers about `a` reaching `b`.
    pub fn pair(&self, a: &Device, b: &Device) -> Option<&GpuPair> {
        let (from, to) = (self.record(a)?.index?, self.record(b)?.index?);
        let find = |ends| self.pairs.get(&ends).map(|at| &self.facts.gpu_pairs[*at]);
        find((from, to)).or_else(|| find((to, from)))
    }

    /// The driver's word on P2P from `a` to `b`. Peer access needs both reads and writes, so this
    /// is the worse of the two.
    pub fn p2p(&self, a: &Device, b: &Device) -> Option<P2pStatus> {
        let pair = self.pair(a, b)?;
        let answers = [pair.p2p_read, pair.p2p_write, pair.p2p_unspecified]
            .into_iter()
            .flatten();
        answers.max_by_key(|status| (status.is_refused(), *status))
    }

    /// Whether the NVSwitch fabric keeps two GPUs apart.
    pub fn are_in_other_cliques(&self, a: &Device, b: &Device) -> bool {
        let fabric = |gpu| self.record(gpu)?.fabric.as_ref();
        fabric(a)
            .zip(fabric(b))
            .is_some_and(|(a, b)| a.is_apart_from(b))
    }

    /// NUMA nodes that have CPUs, unlike those of GPU or expander memory.
    pub fn cpu_nodes(&self) -> impl Iterator<Item = &NumaNode> {
        self.facts.cpu_nodes()
    }

    /// The position of the socket that holds a node's CPUs.
    pub fn socket_of(&self, numa: NumaId) -> Option<usize> {
        let node = self.facts.numa.iter().find(|node| node.id == numa)?;
        let cpus = node.cpus.as_ref().filter(|cpus| !cpus.is_empty())?;
        let mut sockets = self.facts.sockets.iter();
        sockets.position(|socket| cpus.is_subset(&socket.cpus))
    }

    /// Whether a table says which pairs NVLink or xGMI joins, which needs no link to be seen.
    pub fn states_peers(&self) -> bool {
        self.facts.has_matrix() || self.has_xgmi_pairs
    }

    /// Whether the source says anything of NVLink, or of xGMI.
    pub fn nvlink_observed(&self) -> bool {
        self.states_peers() || self.gpu_facts().any(|(_, gpu)| gpu.ports.is_some())
    }

    /// Whether the GPUs' models are known, and none has NVLink.
    pub fn lacks_nvlink(&self) -> bool {
        self.gpu_facts().all(|(_, gpu)| !gpu.may_have_nvlink())
    }

    /// GPUs on the bus that a driver which answered in full did not list.
    pub fn unlisted(&self) -> Vec<&Device> {
        let driver = &self.facts.driver;
        let answered = driver.gpu_count.is_some() && !driver.cut_short;
        self.gpus_of(self.vendor())
            .filter(|gpu| answered && self.record(gpu).is_none())
            .collect()
    }

    /// The names of the GPUs that should have NVLink, where nothing was seen of it.
    pub fn nvlink_unseen_on(&self) -> Vec<String> {
        // A GPU of unknown model is taken to have NVLink if there are NVSwitches on the bus.
        let has_chips = self.facts.nvswitches().next().is_some();
        let unseen = self.gpu_facts().filter(|(_, gpu)| {
            gpu.ports.is_none() && gpu.spec.map_or(has_chips, |spec| spec.nvlinks > 0)
        });
        unseen
            .filter(|_| !self.states_peers())
            .map(|(device, _)| device.name.clone())
            .collect()
    }

    /// Whether a PCIe link is a switch's uplink, not a device's own.
    pub fn is_uplink(&self, link: LinkId) -> bool {
        let is_bridge = |node: NodeId| {
            let function = self.function_of_node(node);
            self.node(node).role().is_some() && function.is_some_and(|own| !own.is_gpu_bridge())
        };
        self.link(link).pcie().is_some() && self.under(self.lower_end(link)).any(is_bridge)
    }
}
