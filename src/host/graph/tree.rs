//! Lays out the graph's tree: the machine, its NUMA nodes and root buses, and each PCIe link down
//! to every function.
//!
//! A function is named by its position in the facts' `pci`.

use super::inventory::Locator;
use super::link_ends::{Ends, slowest_generation};
use super::{Device, Link, LinkId, Node, NodeId, Topology};
use crate::capture::{Aspect, GpuRecord, PciFunction, PortRole};
use crate::hardware;
use crate::host::facts::Facts;
use crate::units::{Generation, LinkMode, NumaId, PciAddress, PciClass, PciId, Rate, RootBus};
use foldhash::HashMap;
use petgraph::graph::DiGraph;
use std::collections::BTreeMap;

/// The graph while it is being made. Its last four fields become the [`Topology`]'s.
pub(super) struct Builder<'a> {
    pub facts: &'a Facts,
    locator: &'a Locator<'a>,
    pub devices: &'a [Device],
    has_hypervisor: bool,
    /// The functions in address order, by the bridge above them.
    children: HashMap<Option<PciAddress>, Vec<usize>>,
    pub graph: DiGraph<Node, Link>,
    pub up: Vec<Option<LinkId>>,
    pub function_nodes: Vec<NodeId>,
    pub numa_nodes: BTreeMap<NumaId, NodeId>,
}

/// The bridge above a bus.
#[derive(Clone, Copy)]
struct Port<'a> {
    function: &'a PciFunction,
    /// As it was reported, or else as its depth in the tree implies.
    role: PortRole,
}

impl<'a> Builder<'a> {
    /// Starts a graph that has only the machine.
    pub fn new(
        facts: &'a Facts,
        locator: &'a Locator<'a>,
        devices: &'a [Device],
        has_hypervisor: bool,
    ) -> Self {
        let mut order = Vec::from_iter(0..facts.pci.len());
        order.sort_by_key(|function| facts.pci[*function].address);
        let mut children: HashMap<_, Vec<_>> = HashMap::default();
        for function in order {
            let parent = facts.pci[function].parent;
            children.entry(parent).or_default().push(function);
        }
        // Each function is a node, and most have a card.
        let nodes = 2 * facts.pci.len();
        let mut graph = DiGraph::with_capacity(nodes, nodes);
        graph.add_node(Node::Machine);
        Self {
            facts,
            locator,
            devices,
            has_hypervisor,
            children,
            graph,
            up: vec![None],
            function_nodes: vec![Topology::machine(); facts.pci.len()],
            numa_nodes: BTreeMap::new(),
        }
    }

    /// Adds the NUMA nodes, and every function of the PCI tree.
    pub fn add_tree(&mut self) {
        for node in self.facts.cpu_nodes() {
            self.numa_node(node.id);
        }
        // A card whose root bus is unknown gets one to itself.
        let mut roots: BTreeMap<Result<RootBus, PciAddress>, Vec<usize>> = BTreeMap::new();
        for &position in self.children.get(&None).into_iter().flatten() {
            let function = &self.facts.pci[position];
            let root = function.root_bus.ok_or(function.address.card());
            roots.entry(root).or_default().push(position);
        }
        for (root, tops) in roots {
            let home = self.home_of_bus(&tops);
            let node = self.hang_at_home(Node::RootBus(root.ok()), home.as_deref());
            self.add_bus(node, None, &tops);
        }
    }

    /// A device's node. One that is not in the PCI tree gets its own link, in the state that the
    /// driver reports.
    pub fn place(&mut self, device: &'a Device) -> NodeId {
        if let Some(function) = device.function {
            return self.function_nodes[function];
        }
        let root = self.hang_at_home(Node::RootBus(None), device.numa.as_deref());
        let unseen = self.hang(Node::Unseen, Link::Hidden, root);
        let ends = Ends {
            upper_is_root: true,
            gpu: device.gpu(),
            record: self.record(device),
            ..Ends::default()
        };
        self.hang(Node::Card, Link::Pcie(ends.link()), unseen)
    }

    /// The graph's node for a NUMA node, which is added if it is new.
    pub fn numa_node(&mut self, numa: NumaId) -> NodeId {
        if let Some(node) = self.numa_nodes.get(&numa) {
            return *node;
        }
        let node = self.hang(Node::Numa(numa), Link::Interconnect, Topology::machine());
        self.numa_nodes.insert(numa, node);
        node
    }

    /// Adds a node, and the link up from it.
    fn hang(&mut self, node: Node, link: Link, above: NodeId) -> NodeId {
        let id = self.graph.add_node(node);
        self.up.push(Some(self.graph.add_edge(id, above, link)));
        id
    }

    /// Adds a node under its NUMA node. With that unknown, it may be across the interconnect from
    /// anything else.
    fn hang_at_home(&mut self, node: Node, numa: Option<&[NumaId]>) -> NodeId {
        match numa {
            Some([numa]) => {
                let home = self.numa_node(*numa);
                self.hang(node, Link::Internal, home)
            }
            _ => self.hang(node, Link::Interconnect, Topology::machine()),
        }
    }

    /// Adds the functions on one bus, under a bridge or on a root bus.
    fn add_bus(&mut self, above: NodeId, port: Option<Port<'a>>, members: &[usize]) {
        let role = port.map(|port| port.role);
        if let Some(PortRole::Root | PortRole::Downstream) = role {
            // One wire serves everything under a port, virtual functions included.
            return self.add_card(above, port, members);
        }
        // The bus is inside a CPU or a switch, so its bridges are that chip's ports.
        let role_by_depth = role.map_or(PortRole::Root, |_| PortRole::Downstream);
        let mut cards: BTreeMap<PciAddress, Vec<usize>> = BTreeMap::new();
        for &member in members {
            let function = &self.facts.pci[member];
            if function.role == Some(PortRole::WholeSwitch) {
                cards.entry(function.address).or_default().push(member);
            } else if self.is_bridge(function) {
                self.add_function(above, member, role_by_depth);
            } else {
                let physical = function.physical_function.unwrap_or(function.address);
                cards.entry(physical.card()).or_default().push(member);
            }
        }
        for card in cards.into_values() {
            self.add_card(above, port, &card);
        }
    }

    /// Adds a function, and all that is under it.
    fn add_function(&mut self, above: NodeId, position: usize, role_by_depth: PortRole) {
        let function = &self.facts.pci[position];
        let role = self
            .is_bridge(function)
            .then(|| function.role.unwrap_or(role_by_depth));
        let node = self.hang(Node::Function { position, role }, Link::Internal, above);
        self.function_nodes[position] = node;
        let below = self.below(function).to_vec();
        if let Some(role) = role.filter(|_| !below.is_empty()) {
            self.add_bus(node, Some(Port { function, role }), &below);
        }
    }

    /// Adds one PCIe link, and the functions at its lower end.
    fn add_card(&mut self, mut above: NodeId, port: Option<Port<'a>>, members: &[usize]) {
        let real_port = port.filter(|port| {
            port.role != PortRole::Upstream && !self.is_emulated_bridge(port.function)
        });
        let lower = self.speaker_for(members);
        let ends = self.ends(real_port, lower, self.gpu_served(members));
        let has_implied_port =
            self.facts.under_root_port.contains(&lower.address) && !self.has_hypervisor;
        if real_port.is_none() && !has_implied_port && !ends.lower_is_emulated {
            // The card is real and its port is not shown, so there may be more above it.
            above = self.hang(Node::Unseen, Link::Hidden, above);
        }
        let link = ends.link();
        let is_on_the_chip = real_port
            .is_some_and(|port| port.role != PortRole::Root && port.function.is_gpu_bridge());
        // A link inside a GPU's chip limits nothing. One below its best is kept, to be judged.
        let is_degraded = hardware::pcie_rate(link.negotiated)
            .is_some_and(|now| Some(now) < hardware::pcie_rate(link.both_max));
        let link = match is_on_the_chip && !is_degraded {
            true => Link::Internal,
            false => Link::Pcie(link),
        };
        let card = self.hang(Node::Card, link, above);
        for &member in members {
            self.add_function(card, member, PortRole::Upstream);
        }
    }
}

/// Questions about the facts, which add nothing to the graph.
impl<'a> Builder<'a> {
    /// Whether a device's place shows a guest: a discrete GPU is never straight on a real root
    /// bus, nor under an emulated bridge.
    pub fn looks_virtual(&self, device: &Device) -> bool {
        let Some(function) = device.function.filter(|_| device.is_gpu()) else {
            return false;
        };
        let function = &self.facts.pci[function];
        let parent = self.parent(function);
        function.root_bus.is_some() || parent.is_some_and(|parent| self.is_emulated_bridge(parent))
    }

    /// What the driver said of a GPU.
    pub fn record(&self, device: &Device) -> Option<&'a GpuRecord> {
        Some(&self.facts.gpus[device.gpu()?.record?])
    }

    /// The NUMA nodes of a root bus, if the devices that matter on it agree.
    fn home_of_bus(&self, tops: &[usize]) -> Option<Vec<NumaId>> {
        let mut witnesses = self.subtree(tops);
        match witnesses.iter().any(|function| function.is_of_interest()) {
            true => witnesses.retain(|function| function.is_of_interest()),
            false => witnesses.truncate(1),
        }
        let home = |function: &PciFunction| {
            let by_driver = || {
                self.gpus()
                    .find(|gpu| gpu.address == Some(function.address))
            };
            self.locator
                .numa(function)
                .or_else(|| by_driver()?.numa.clone())
        };
        let mut homes = Vec::from_iter(witnesses.into_iter().map(home));
        // One device that has a node places the bus for those whose node was not read.
        if !self.facts.lists(Aspect::DeviceNodes) {
            homes.retain(Option::is_some);
        }
        homes.dedup();
        if homes.len() == 1 {
            homes.remove(0)
        } else {
            None
        }
    }

    /// What is known of the two ends of a card's link. `port` is None unless it is real.
    fn ends(
        &self,
        port: Option<Port<'a>>,
        lower: &'a PciFunction,
        gpu: Option<&'a Device>,
    ) -> Ends<'a> {
        let lower_is_bridge = self.is_bridge(lower);
        let in_layers =
            port.filter(|port| port.role == PortRole::Downstream && lower.is_layered_switch());
        let lacks_a_maximum = lower.link_max.is_unknown();
        Ends {
            lower: Some(lower),
            upper: port.map(|port| port.function),
            upper_switch: in_layers.and_then(|port| self.parent(port.function)),
            upper_is_root: port.is_none_or(|port| port.role == PortRole::Root),
            lower_is_bridge,
            lower_is_emulated: match lower_is_bridge {
                true => self.is_emulated_bridge(lower),
                // Amazon's NICs and drives are cards only where they sit under a real port.
                false => lower.vendor == Some(PciId::AMAZON) && port.is_none(),
            },
            gpu: gpu.and_then(Device::gpu),
            record: gpu.and_then(|gpu| self.record(gpu)),
            limit: self.limit(lower),
            fastest_below: lacks_a_maximum.then(|| self.fastest_below(lower)).flatten(),
        }
    }

    /// The function whose figures stand for a card's link: its GPU, or else the first physical
    /// function that reports any.
    fn speaker_for(&self, members: &[usize]) -> &'a PciFunction {
        let pci = &self.facts.pci;
        let reports = |function: &usize| {
            pci[*function].physical_function.is_none() && pci[*function].link.lanes.is_some()
        };
        let gpu = self.gpu_among(members).and_then(|gpu| gpu.function);
        let speaker = gpu.or_else(|| members.iter().copied().find(reports));
        &pci[speaker.unwrap_or(members[0])]
    }

    /// The GPU whose link a card's is. The link above a GPU's own switch is the card's too, and
    /// rests with it.
    fn gpu_served(&self, members: &[usize]) -> Option<&'a Device> {
        self.gpu_among(members).or_else(|| {
            let is_gpu_bridge = self.facts.pci[members[0]].is_gpu_bridge();
            let below = is_gpu_bridge.then(|| self.subtree(members))?;
            self.gpus()
                .find(|gpu| below.iter().any(|own| Some(own.address) == gpu.address))
        })
    }

    fn gpu_among(&self, members: &[usize]) -> Option<&'a Device> {
        self.gpus()
            .find(|gpu| gpu.function.is_some_and(|own| members.contains(&own)))
    }

    fn gpus(&self) -> impl Iterator<Item = &'a Device> {
        self.devices.iter().filter(|device| device.is_gpu())
    }

    fn parent(&self, function: &PciFunction) -> Option<&'a PciFunction> {
        let mut all = self.facts.pci.iter();
        all.find(|other| Some(other.address) == function.parent)
    }

    fn below(&self, function: &PciFunction) -> &[usize] {
        self.children
            .get(&Some(function.address))
            .map_or(&[], Vec::as_slice)
    }

    /// Some functions and all that are under them, level by level.
    fn subtree(&self, tops: &[usize]) -> Vec<&'a PciFunction> {
        let at = |position: &usize| &self.facts.pci[*position];
        let mut all = Vec::from_iter(tops.iter().map(at));
        let mut next = 0;
        while let Some(function) = all.get(next) {
            all.extend(self.below(function).iter().map(at));
            next += 1;
        }
        all
    }

    fn is_bridge(&self, function: &PciFunction) -> bool {
        function.role.is_some()
            || function.class == Some(PciClass::BRIDGE)
            || !self.below(function).is_empty()
    }

    /// A bridge cannot be passed through, so in a guest every one is emulated.
    fn is_emulated_bridge(&self, function: &PciFunction) -> bool {
        let is_known_as_one = |vendor| hardware::is_emulated_bridge(vendor, function.device);
        self.has_hypervisor
            || function.address.is_invented()
            || function.vendor.is_some_and(is_known_as_one)
    }

    /// The most that both ends of a function's link can do, where a source gives that.
    fn limit(&self, function: &PciFunction) -> LinkMode {
        let limit = self.facts.link_limits.get(&function.address);
        limit.copied().unwrap_or_default()
    }

    /// The fastest generation that any link under a bridge is known to have.
    fn fastest_below(&self, bridge: &PciFunction) -> Option<Generation> {
        let generation = |function: &PciFunction| {
            let by_figure = || slowest_generation(Rate::from_mbytes(function.link_mbytes_per_s?));
            let mode = function.link.or(self.limit(function));
            mode.generation.or_else(by_figure)
        };
        let below = self.subtree(self.below(bridge));
        below.into_iter().filter_map(generation).max()
    }
}
