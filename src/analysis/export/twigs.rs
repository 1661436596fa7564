//! The PCIe tree as it is drawn: ports and unshown devices dropped, and like devices folded.

use super::{captions, is_switch};
use crate::model::{Device, Endpoint, Link, LinkId, Node, NodeId, Topology};
use crate::report::{Finding, Severity};
use std::collections::HashMap;

/// This many like NICs or drives side by side become one box.
const FOLD_FROM: usize = 3;

/// The rules that have a finding at each node.
pub type Marks = HashMap<NodeId, Vec<(Severity, &'static str)>>;

pub fn marks(topology: &Topology, findings: &[Finding]) -> Marks {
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

/// A box to be, with the links from it up to the box above.
pub struct Twig<'a> {
    pub node: NodeId,
    pub links: Vec<LinkId>,
    /// How many like twigs were folded into it.
    pub count: usize,
    pub devices: Vec<&'a Device>,
    pub children: Vec<Twig<'a>>,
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

pub struct Pruner<'a> {
    pub topology: &'a Topology,
    pub shown: Vec<&'a Device>,
    pub marks: Marks,
}

impl<'a> Pruner<'a> {
    /// What is drawn at and under some nodes.
    pub fn under(&self, tops: &[NodeId]) -> Vec<Twig<'a>> {
        self.fold(
            tops.iter()
                .flat_map(|top| self.twigs(*top, Vec::new()))
                .collect(),
        )
    }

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
                (states, captions::wire(self.topology, [0, 0], &twig.links))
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
}
