//! nvidia-smi's label for a pair of devices. docs/glossary.md gives the rule.

use super::graph::{Device, Link, NvPeer, Topology};
use crate::capture::{LabelMatrix, PciFunction, PortRole};
use crate::units::Label;
use smallvec::{SmallVec, smallvec};

/// A label, or the labels that the source leaves open, nearest first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(SmallVec<[Label; 6]>);

impl Labels {
    fn one(label: Label) -> Self {
        Self(smallvec![label])
    }

    /// The label, where only one is left.
    pub fn decided(&self) -> Option<Label> {
        if let [label] = self.0[..] {
            Some(label)
        } else {
            None
        }
    }

    /// Every label that the pair may have. There is at least one.
    pub fn candidates(&self) -> &[Label] {
        &self.0
    }

    /// How many NVLinks or xGMI links the pair is known to have.
    pub fn nvlinks(&self) -> Option<u8> {
        self.decided()?.nvlinks()
    }

    /// The nearest that the pair can be.
    pub fn best(&self) -> Label {
        self.0[0]
    }

    /// The farthest that the pair can be.
    pub fn worst(&self) -> Label {
        self.0.last().copied().unwrap_or(Label::Sys)
    }

    /// Whether two sources cannot both be right.
    pub fn contradicts(&self, other: &Self) -> bool {
        !self.0.iter().any(|label| other.0.contains(label))
    }
}

/// `PHB/NODE`
impl std::fmt::Display for Labels {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let labels = Vec::from_iter(self.0.iter().map(Label::to_string));
        f.write_str(&labels.join("/"))
    }
}

/// A pair's label. A matrix's word on NVLink stands, since the graph may lack the links.
pub fn label(topology: &Topology, a: &Device, b: &Device) -> Labels {
    if let Some(label) = stated(topology, a, b, |stated| &stated.labels) {
        return match label {
            Label::Nv(_) => Labels::one(label),
            _ => pcie_label(topology, a, b),
        };
    }
    if topology.xgmi(a, b) == Some(true) {
        let count = nvlinks(topology, a, b).and_then(|links| links.try_into().ok());
        return Labels::one(Label::Xgmi(count));
    }
    if let Some(links) = nvlinks(topology, a, b) {
        return Labels::one(nv(links));
    }
    let mut labels = pcie_label(topology, a, b);
    if let Some(links) = possible_nvlinks(a, b) {
        labels.0.insert(0, nv(links));
    }
    labels
}

fn nv(links: usize) -> Label {
    Label::Nv(links.try_into().unwrap_or(u8::MAX))
}

/// A pair's cell in one of the pasted matrices.
pub fn stated(
    topology: &Topology,
    a: &Device,
    b: &Device,
    matrix: fn(&crate::capture::Stated) -> &LabelMatrix,
) -> Option<Label> {
    let matrix = matrix(topology.facts.stated.as_ref()?);
    let cell = |row: &Device, column: &Device| matrix.get(&row.name)?.get(&column.name).copied();
    // Old drivers print no rows for NICs.
    cell(a, b).or_else(|| cell(b, a))
}

/// How many NVLinks join a pair in the graph.
pub fn nvlinks(topology: &Topology, a: &Device, b: &Device) -> Option<usize> {
    let through_switch = topology
        .links_to_switches(a)?
        .min(topology.links_to_switches(b)?);
    match topology.direct_link(a, b).map(|link| topology.link(link)) {
        Some(Link::Nvlink { links, .. }) => Some(*links),
        _ => (through_switch > 0 && !topology.are_in_other_cliques(a, b)).then_some(through_switch),
    }
}

/// How many links would join two GPUs if those with an unknown peer went to each other.
pub fn possible_nvlinks(a: &Device, b: &Device) -> Option<usize> {
    let unknown = |end: &Device| Some(end.gpu()?.links_to(NvPeer::Unknown));
    Some(unknown(a)?.min(unknown(b)?)).filter(|links| *links > 0)
}

/// The label with NVLink left out. The driver's own decides what the tree leaves open.
pub fn pcie_label(topology: &Topology, a: &Device, b: &Device) -> Labels {
    let [first, second] = topology.facing(a, b);
    let traced = traced(topology, first, second);
    match driver_label(topology, a, b) {
        Some(label) if traced.decided().is_none() && traced.0.contains(&label) => {
            Labels::one(label)
        }
        _ => traced,
    }
}

/// A pair's PCIe label in a pasted matrix. That of `topo -m` hides it behind NV#.
pub fn stated_pcie(topology: &Topology, a: &Device, b: &Device) -> Option<Label> {
    let with_nvlink = || {
        stated(topology, a, b, |stated| &stated.labels).filter(|label| label.nvlinks().is_none())
    };
    stated(topology, a, b, |stated| &stated.pcie_labels).or_else(with_nvlink)
}

/// The driver's own PCIe label, from NVML or from a matrix.
pub fn driver_label(topology: &Topology, a: &Device, b: &Device) -> Option<Label> {
    let Some(level) = topology.pair(a, b).and_then(|pair| pair.level) else {
        return stated_pcie(topology, a, b);
    };
    // NVML's nvmlGpuTopologyLevel_t.
    match level {
        10 => Some(Label::Pix),
        20 => Some(Label::Pxb),
        30 => Some(Label::Phb),
        40 => Some(Label::Node),
        50 => Some(Label::Sys),
        _ => None,
    }
}

/// The label that the PCI tree and the NUMA nodes give.
pub fn traced(topology: &Topology, a: &Device, b: &Device) -> Labels {
    let Some((first, second)) = topology.function(a).zip(topology.function(b)) else {
        return outside_the_tree(topology, a, b);
    };
    let card = |function: &PciFunction| {
        function
            .physical_function
            .unwrap_or(function.address)
            .card()
    };
    if card(first) == card(second) {
        return Labels::one(Label::Pix);
    }
    if let Some(label) = under_one_bridge(topology, a, b) {
        return Labels::one(label);
    }
    let root = |end| topology.lineage(end).next_back()?.root_bus;
    let same_root = root(a).zip(root(b)).map(|(own, other)| own == other);
    if same_root == Some(true) {
        return Labels::one(Label::Phb);
    }
    let nodes = a.numa.as_ref().zip(b.numa.as_ref());
    if nodes.is_some_and(|(own, other)| !own.iter().any(|node| other.contains(node))) {
        return Labels::one(Label::Sys);
    }
    let mut labels: SmallVec<_> = match same_root {
        Some(_) => smallvec![Label::Node],
        // Under root ports that are not shown, every switch still is.
        None if topology.is_placed(a) && topology.is_placed(b) => {
            smallvec![Label::Phb, Label::Node]
        }
        None => smallvec![Label::Pix, Label::Pxb, Label::Phb, Label::Node],
    };
    labels.extend((!a.shares_a_node_with(b)).then_some(Label::Sys));
    Labels(labels)
}

/// For a pair that the PCI tree lacks. AMD's tools give each GPU's node, and no PCIe label.
fn outside_the_tree(topology: &Topology, a: &Device, b: &Device) -> Labels {
    let all = [Label::Pix, Label::Pxb, Label::Phb, Label::Node, Label::Sys];
    let mut labels = SmallVec::from_slice(&all);
    if let Some((own, other)) = a.home().zip(b.home())
        && topology.xgmi(a, b).is_some()
    {
        labels.retain(|label| (*label == Label::Sys) == (own != other));
    }
    Labels(labels)
}

/// PIX or PXB, for two devices that have a bridge above both.
fn under_one_bridge(topology: &Topology, a: &Device, b: &Device) -> Option<Label> {
    let (first, second) = (topology.lineage(a), topology.lineage(b));
    let depth = first.len().max(second.len());
    let from_the_top = first.rev().zip(second.rev());
    let above_both = from_the_top.take_while(|(own, other)| own.address == other.address);
    let (shared, (deepest, _)) = (1..).zip(above_both).last()?;
    // A whole switch has already used up the one bridge that PIX allows below it.
    let allowed = usize::from(deepest.role != Some(PortRole::WholeSwitch));
    let below = (depth - shared).saturating_sub(1);
    Some(if below <= allowed {
        Label::Pix
    } else {
        Label::Pxb
    })
}

/// Whether NVLink or xGMI is known to join a pair.
pub fn have_nvlink(topology: &Topology, a: &Device, b: &Device) -> bool {
    label(topology, a, b).nvlinks().is_some()
}
