//! The boxes and lines of a picture: the PCIe tree with ports folded away, and the NVLinks.

use super::{captions, is_switch};
use crate::analysis::route::{self, Links};
use crate::analysis::{machine, show, tree};
use crate::model::{Device, DeviceId, Endpoint, Link, LinkId, Node, NodeId, Topology};
use crate::report::export::{Home, Part, PartId, PartKind, Picture, Wire, WireKind};
use crate::report::{Finding, Severity};
use crate::units::PciAddress;
use std::collections::{BTreeMap, HashMap};

/// This many like NICs or drives side by side become one box.
const FOLD_FROM: usize = 3;

/// A picture, and what its pieces stand for in the model.
pub struct Drawn {
    pub picture: Picture,
    /// The links of each wire.
    pub(super) links: Vec<Vec<LinkId>>,
    pub(super) part_of: BTreeMap<DeviceId, PartId>,
}

/// `all` adds the NICs without RDMA, and drives. Errors and warnings are marked.
pub fn picture(topology: &Topology, findings: &[Finding], all: bool) -> Drawn {
    let findings: Vec<_> = findings
        .iter()
        .filter(|finding| finding.severity > Severity::Note)
        .cloned()
        .collect();
    let marks = marks(topology, &findings);
    let all = all || topology.gpus().next().is_none();
    let (shown, left_out): (Vec<_>, Vec<_>) = topology.devices.iter().partition(|device| {
        all || device.is_gpu()
            || device.nic().is_some_and(|nic| nic.rdma)
            || marks.contains_key(&device.node)
    });
    let picture = Picture {
        subject: machine::subject(topology),
        product: topology.capture.host.product.clone(),
        homes: Vec::new(),
        parts: Vec::new(),
        wires: Vec::new(),
        nvlink_observed: topology.nvlink_observed(),
        nvlink_unseen_on: show::nvlink_unseen_on(topology),
        left_out: left_out.iter().map(|device| device.name.clone()).collect(),
        findings,
        not_seen: machine::not_seen(topology),
    };
    let mut builder = Builder {
        topology,
        marks,
        ratios: oversubscription(topology),
        shown,
        parts: HashMap::new(),
        drawn: Drawn {
            picture,
            links: Vec::new(),
            part_of: BTreeMap::new(),
        },
    };
    if !topology.is_stated() {
        builder.add_homes();
        builder.add_nvlinks();
        builder.mark_limits();
    }
    builder.drawn
}

type Marks = HashMap<NodeId, Vec<(Severity, &'static str)>>;

fn marks(topology: &Topology, findings: &[Finding]) -> Marks {
    let node = |name: &String| match topology.find(name) {
        Ok(Endpoint::Device(id)) => Some(topology[id].node),
        Ok(Endpoint::Memory(numa)) => topology.numa_node(numa),
        _ => topology.node_at(name.parse().ok()?),
    };
    let mut marks = Marks::new();
    for finding in findings {
        for node in finding.devices.iter().filter_map(node) {
            marks
                .entry(node)
                .or_default()
                .push((finding.severity, finding.rule));
        }
    }
    marks
}

/// The ratio that `topo tree` gives each switch whose links ask more than its uplink carries.
fn oversubscription(topology: &Topology) -> HashMap<PciAddress, f64> {
    let mut open: Vec<_> = tree::tree(topology, false)
        .nodes
        .into_iter()
        .flat_map(|node| node.children)
        .collect();
    let mut ratios = HashMap::new();
    while let Some(branch) = open.pop() {
        let own = branch.link.and_then(|link| link.ceiling);
        let ratio = branch
            .oversubscribed
            .zip(own)
            .map(|(demand, own)| demand.gbytes() / own.rate.gbytes());
        ratios.extend(branch.pci.zip(ratio));
        open.extend(branch.children);
    }
    ratios
}

/// A box to be, with the links from it up to the box above.
struct Twig<'a> {
    node: NodeId,
    links: Vec<LinkId>,
    /// How many like twigs were folded into it.
    count: usize,
    devices: Vec<&'a Device>,
    children: Vec<Twig<'a>>,
}

impl Twig<'_> {
    fn is_peripheral(&self) -> bool {
        self.devices.first().is_some_and(|device| !device.is_gpu())
    }

    fn has_host_link(&self) -> bool {
        self.devices
            .iter()
            .any(|device| device.gpu().is_some_and(|gpu| gpu.host_link.is_some()))
            || self.children.iter().any(Self::has_host_link)
    }
}

struct Builder<'a> {
    topology: &'a Topology,
    marks: Marks,
    ratios: HashMap<PciAddress, f64>,
    shown: Vec<&'a Device>,
    parts: HashMap<NodeId, PartId>,
    drawn: Drawn,
}

impl<'a> Builder<'a> {
    fn twigs(&self, node: NodeId, mut links: Vec<LinkId>) -> Vec<Twig<'a>> {
        let topology = self.topology;
        let in_tree = |link: &LinkId| matches!(topology.link(*link), Link::Pcie(_) | Link::Hidden);
        if let Some(link) = topology.uplink(node).filter(in_tree) {
            links.insert(0, link);
        }
        let below = |links: &[LinkId]| -> Vec<_> {
            topology
                .children(node)
                .into_iter()
                .flat_map(|child| self.twigs(child, links.to_vec()))
                .collect()
        };
        let devices: Vec<_> = self
            .shown
            .iter()
            .copied()
            .filter(|device| device.node == node)
            .collect();
        let twig = |links, devices, children| Twig {
            node,
            links,
            count: 1,
            devices,
            children,
        };
        if devices.is_empty()
            && (is_switch(topology, node) || matches!(topology.node(node), Node::RootBus(Some(_))))
        {
            let children = self.fold(below(&[]));
            return Vec::from_iter((!children.is_empty()).then(|| twig(links, devices, children)));
        }
        let mut twigs = below(&links);
        let (gpus, others): (Vec<_>, Vec<_>) =
            devices.into_iter().partition(|device| device.is_gpu());
        let groups = gpus
            .into_iter()
            .map(|gpu| vec![gpu])
            .chain((!others.is_empty()).then_some(others));
        twigs.extend(groups.map(|devices| twig(links.clone(), devices, Vec::new())));
        twigs
    }

    /// Joins the functions of one card, then runs of like cards that have no finding.
    fn fold(&self, mut twigs: Vec<Twig<'a>>) -> Vec<Twig<'a>> {
        twigs.dedup_by(|next, kept| {
            let one_card = next.is_peripheral() && kept.is_peripheral() && next.links == kept.links;
            if one_card {
                kept.devices.append(&mut next.devices);
            }
            one_card
        });
        let look = |twig: &Twig| {
            let plain = twig
                .devices
                .iter()
                .all(|device| !self.marks.contains_key(&device.node));
            (twig.is_peripheral() && plain).then(|| {
                let states: Vec<_> = twig
                    .devices
                    .iter()
                    .map(|device| captions::state(device))
                    .collect();
                (states, self.wire([0, 0], &twig.links))
            })
        };
        let looks: Vec<_> = twigs.iter().map(look).collect();
        let (mut folded, mut twigs) = (Vec::new(), twigs.into_iter());
        for run in looks.chunk_by(|a, b| a.is_some() && a == b) {
            let like = twigs.by_ref().take(run.len());
            if run.len() < FOLD_FROM {
                folded.extend(like);
                continue;
            }
            folded.extend(like.reduce(|mut all, next| {
                all.count += 1;
                all.links.extend(next.links);
                all.devices.extend(next.devices);
                all
            }));
        }
        // A link straight to the CPU then passes under the boxes, not behind them.
        folded.sort_by_key(Twig::has_host_link);
        folded
    }

    fn wire(&self, ends: [PartId; 2], links: &[LinkId]) -> Wire {
        let own = links.first().map(|link| self.topology.link(*link));
        Wire {
            kind: match own {
                Some(Link::Nvlink { links, .. }) => WireKind::Nvlink { links: *links },
                Some(Link::C2c { .. }) => WireKind::C2c,
                Some(Link::Interconnect) => WireKind::Interconnect,
                _ => WireKind::Pcie,
            },
            ends,
            ceiling: own.and_then(Link::ceiling),
            count: 1,
            detail: captions::wire(self.topology, links),
            limits: false,
        }
    }

    fn add_wire(&mut self, ends: [PartId; 2], links: Vec<LinkId>, count: usize) {
        let wire = Wire {
            count,
            ..self.wire(ends, &links)
        };
        self.drawn.picture.wires.push(wire);
        self.drawn.links.push(links);
    }

    fn add_part(
        &mut self,
        kind: PartKind,
        title: &str,
        lines: Vec<String>,
        nodes: &[NodeId],
    ) -> PartId {
        let id = self.drawn.picture.parts.len();
        let mut marks: Vec<_> = nodes
            .iter()
            .filter_map(|node| self.marks.get(node))
            .flatten()
            .copied()
            .collect();
        marks.sort_by_key(|mark| (std::cmp::Reverse(mark.0), mark.1));
        marks.dedup();
        self.parts.extend(nodes.iter().map(|node| (*node, id)));
        self.drawn.picture.parts.push(Part {
            kind,
            title: title.to_owned(),
            lines,
            marks,
            children: Vec::new(),
        });
        id
    }

    fn add_twig(&mut self, above: PartId, mut twig: Twig<'a>) {
        twig.devices.sort_by_key(|device| device.id);
        let (kind, title, lines) = match (self.topology.node(twig.node), twig.devices.first()) {
            (_, Some(device)) => {
                let (title, lines) = captions::devices(&twig.devices);
                (
                    if device.is_gpu() {
                        PartKind::Gpu
                    } else {
                        PartKind::Peripheral
                    },
                    title,
                    lines,
                )
            }
            (Node::RootBus(Some(bus)), _) => {
                (PartKind::RootBus, "root".to_owned(), vec![bus.to_string()])
            }
            _ => {
                let address = self
                    .topology
                    .function_of_node(twig.node)
                    .map(|function| function.address);
                let ratio = address.and_then(|address| self.ratios.get(&address));
                let ratio = ratio.map(|ratio| format!("shared {ratio:.1}:1"));
                let lines = address
                    .map(|address| address.to_string())
                    .into_iter()
                    .chain(ratio)
                    .collect();
                (PartKind::Switch, "PCIe switch".to_owned(), lines)
            }
        };
        let nodes: Vec<_> = twig
            .devices
            .iter()
            .map(|device| device.node)
            .chain([twig.node])
            .collect();
        let part = self.add_part(kind, &title, lines, &nodes);
        self.drawn.picture.parts[above].children.push(part);
        self.drawn
            .part_of
            .extend(twig.devices.iter().map(|device| (device.id, part)));
        if !twig.links.is_empty() {
            self.add_wire([above, part], twig.links, twig.count);
        }
        twig.children
            .into_iter()
            .for_each(|child| self.add_twig(part, child));
    }

    fn add_homes(&mut self) {
        let topology = self.topology;
        let mut tops: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for top in topology.children(Topology::machine()) {
            let numa = if let Node::Numa(numa) = topology.node(top) {
                Some(numa)
            } else {
                None
            };
            tops.entry((numa.is_none(), numa)).or_default().push(top);
        }
        let mut uplinks = Vec::new();
        for ((_, numa), tops) in tops {
            let twigs = self.fold(
                tops.iter()
                    .flat_map(|top| self.twigs(*top, Vec::new()))
                    .collect(),
            );
            let node = topology
                .capture
                .numa
                .iter()
                .find(|node| Some(node.id) == numa);
            let cpu = match numa {
                Some(_) => {
                    let cpus = node
                        .and_then(|node| node.cpus.as_ref())
                        .map(ToString::to_string);
                    self.add_part(PartKind::Cpu, "CPUs", Vec::from_iter(cpus), &tops)
                }
                None if twigs.is_empty() => continue,
                None => self.add_part(PartKind::Cpu, "Host", Vec::new(), &[]),
            };
            twigs.into_iter().for_each(|twig| self.add_twig(cpu, twig));
            self.drawn.picture.homes.push(Home {
                numa,
                socket: numa.and_then(|numa| topology.socket_of(numa)),
                memory_bytes: node.and_then(|node| node.memory_bytes),
                cpu,
            });
            uplinks.push((
                cpu,
                tops.iter()
                    .filter_map(|top| topology.uplink(*top))
                    .collect(),
            ));
        }
        if uplinks.len() > 1 {
            let homes = self
                .drawn
                .picture
                .homes
                .iter()
                .filter(|home| home.numa.is_some());
            let title = captions::interconnect(&homes.map(|home| home.socket).collect::<Vec<_>>());
            let hub = self.add_part(PartKind::Interconnect, title, Vec::new(), &[]);
            uplinks
                .into_iter()
                .for_each(|(cpu, links)| self.add_wire([hub, cpu], links, 1));
        }
    }

    fn add_nvlinks(&mut self) {
        let topology = self.topology;
        for link in topology.links() {
            let (lower, upper) = topology.ends(link);
            let ends = match (topology.link(link), topology.node(upper)) {
                (Link::Nvlink { .. }, Node::NvSwitch) => {
                    if !self.parts.contains_key(&upper) {
                        self.add_part(
                            PartKind::Nvswitch,
                            "NVSwitch",
                            captions::nvswitch(topology),
                            &[upper],
                        );
                    }
                    [lower, upper]
                }
                (Link::Nvlink { .. } | Link::C2c { .. }, Node::Numa(_) | Node::RootBus(_)) => {
                    [upper, lower]
                }
                (Link::Nvlink { .. }, _) => [lower, upper],
                _ => continue,
            };
            // A root that is not drawn is in the last box, that of unknown nodes.
            let homeless = self.drawn.picture.homes.last().map(|home| home.cpu);
            if let [Some(a), Some(b)] = ends.map(|node| self.parts.get(&node).copied().or(homeless))
            {
                self.add_wire([a, b], vec![link], 1);
            }
        }
    }

    fn mark_limits(&mut self) {
        for gpu in self.topology.gpus() {
            let route = route::best(
                self.topology,
                Endpoint::Device(gpu.id),
                Endpoint::LocalMemory,
                Links::All,
            );
            let Some(limit) = route.limit(self.topology) else {
                continue;
            };
            for (wire, links) in self.drawn.picture.wires.iter_mut().zip(&self.drawn.links) {
                wire.limits |= links.contains(&limit.link);
            }
        }
    }
}
