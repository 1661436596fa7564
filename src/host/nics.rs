//! Which NIC each GPU should use.

use super::classify;
use super::graph::{Device, Topology};
use super::path::Path;
use super::route::Links;
use crate::hardware;
use crate::units::{Label, Rate};
use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;
use std::cmp::Reverse;

// What a seat at a NIC costs a GPU. Each reason outweighs all those after it.

/// The NIC is not among the GPU's best.
const NOT_BEST: i64 = 1 << 54;
/// For each other GPU that has the NIC.
const SHARED: i64 = LATER_FUNCTION * (MOST_FUNCTIONS as i64 + 1);
/// For each earlier function of the NIC's card, since they share its PCIe link.
const LATER_FUNCTION: i64 = 1 << 36;
/// The NIC is under another host bridge, where an equal one may be under the GPU's own.
const OTHER_HOST_BRIDGE: i64 = 1 << 28;

/// No more of a card's functions than this are counted against a NIC.
const MOST_FUNCTIONS: usize = 63;

/// RDMA NICs that are not known to be down.
pub fn usable(topology: &Topology) -> Vec<&Device> {
    let may_be_up = |device: &&Device| device.nic().is_some_and(|nic| nic.active != Some(false));
    topology.data_nics().filter(may_be_up).collect()
}

/// Whether a NIC is Amazon's EFA, which libraries drive through libfabric and not as InfiniBand.
pub fn is_efa(topology: &Topology, nic: &Device) -> bool {
    (topology.function(nic)).is_some_and(|own| hardware::is_efa(own.vendor, own.device))
}

/// The ceiling of the path from a GPU to a NIC's PCIe function.
pub fn path_rate(topology: &Topology, gpu: &Device, nic: &Device) -> Option<Rate> {
    Some(Path::between(topology, gpu, nic, Links::All).ceiling?.rate)
}

/// The lower of what the path to a NIC and its port can carry.
pub fn rate(topology: &Topology, gpu: &Device, nic: &Device) -> Option<Rate> {
    let port = nic.nic().and_then(|nic| nic.port_rate);
    path_rate(topology, gpu, nic).into_iter().chain(port).min()
}

/// What a GPU's traffic to a NIC stays inside, nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Within {
    /// NCCL uses GPUDirect RDMA only here.
    Switch,
    NumaNode,
    Host,
}

impl Within {
    fn of(label: Label) -> Self {
        match label {
            _ if label.is_switched() => Self::Switch,
            Label::Sys => Self::Host,
            _ => Self::NumaNode,
        }
    }
}

/// How well a NIC suits a GPU. Lower is better, and the first field that differs decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    within: Within,
    rate: Reverse<Option<Rate>>,
    label: Label,
}

impl Rank {
    fn of(topology: &Topology, gpu: &Device, nic: &Device) -> Self {
        let label = classify::pcie_label(topology, gpu, nic).worst();
        Self {
            within: Within::of(label),
            rate: Reverse(rate(topology, gpu, nic)),
            label,
        }
    }

    /// The ranks of a GPU's nearest NICs. The others cannot be its best, so their paths are not
    /// worked out.
    fn of_the_nearest(topology: &Topology, gpu: &Device, nics: &[&Device]) -> Vec<Option<Self>> {
        let within = |nic: &&Device| Within::of(classify::pcie_label(topology, gpu, nic).worst());
        let all = Vec::from_iter(nics.iter().map(within));
        let nearest = all.iter().min();
        let rank = |(nic, own): (&&Device, _)| {
            (Some(own) == nearest).then(|| Self::of(topology, gpu, nic))
        };
        nics.iter().zip(&all).map(rank).collect()
    }

    /// The rank as NCCL sees it. It takes PIX before PXB, and does not tell PHB from NODE.
    fn tier(self) -> Self {
        let label = self.label.min(Label::Phb);
        Self { label, ..self }
    }
}

/// Room for one GPU at a NIC.
struct Seat {
    nic: usize,
    /// What it costs any GPU.
    cost: i64,
}

/// Gives each GPU its best NIC among `nics`, spreading GPUs over those that are as near and as
/// fast. That is an assignment of least cost, where a NIC has a seat for each GPU that could take
/// it, each dearer than the last.
pub fn assign<'a>(
    topology: &Topology,
    gpus: &[&Device],
    nics: &[&'a Device],
) -> Vec<Option<&'a Device>> {
    if nics.len() < 2 || gpus.is_empty() {
        return vec![nics.first().copied(); gpus.len()];
    }
    let row = |gpu: &&Device| Rank::of_the_nearest(topology, gpu, nics);
    let ranks = Vec::from_iter(gpus.iter().map(row));
    let best_of = |row: &Vec<Option<Rank>>| row.iter().flatten().map(|rank| rank.tier()).min();
    let best = Vec::from_iter(ranks.iter().map(best_of));
    let is_best = |gpu: usize, nic: usize| ranks[gpu][nic].map(Rank::tier) == best[gpu];
    let card = |nic: usize| nics[nic].address.map(|address| address.card());
    let mut seats = Vec::new();
    for nic in 0..nics.len() {
        let on_its_card = (0..nic).filter(|other| card(nic).is_some() && card(*other) == card(nic));
        let first = on_its_card.count().min(MOST_FUNCTIONS) as i64 * LATER_FUNCTION;
        let takers = (0..gpus.len()).filter(|gpu| is_best(*gpu, nic)).count() as i64;
        let costs = (0..takers).map(|others| first + others * SHARED);
        seats.extend(costs.map(|cost| Seat { nic, cost }));
    }
    let cost = |gpu: usize, Seat { nic, cost }: &Seat| {
        if !is_best(gpu, *nic) {
            return NOT_BEST;
        }
        let is_farther = ranks[gpu][*nic].is_some_and(|rank| rank.label == Label::Node);
        // All else being equal, GPUs and NICs pair up in the order of their numbers.
        let out_of_order = (gpu * nics.len() / gpus.len()).abs_diff(*nic).pow(2);
        cost + i64::from(is_farther) * OTHER_HOST_BRIDGE + out_of_order as i64
    };
    let weights = Matrix::from_fn(gpus.len(), seats.len(), |(gpu, seat)| {
        -cost(gpu, &seats[seat])
    });
    let (_, taken) = kuhn_munkres(&weights);
    Vec::from_iter(taken.into_iter().map(|seat| Some(nics[seats[seat].nic])))
}

/// Shares out `nics`. Each GPU has the one that [`assign`] gives it, and then those left over that
/// suit it as well, each going to the GPU that has fewest.
pub fn share<'a>(
    topology: &Topology,
    gpus: &[&Device],
    nics: &[&'a Device],
) -> Vec<Vec<&'a Device>> {
    let firsts = assign(topology, gpus, nics);
    let rank = |gpu: usize, nic| Rank::of(topology, gpus[gpu], nic);
    let tier_of = |(gpu, first): (usize, &Option<&'a Device>)| Some(rank(gpu, (*first)?).tier());
    let tiers = Vec::from_iter(firsts.iter().enumerate().map(tier_of));
    let mut shares = Vec::from_iter(firsts.iter().map(|first| Vec::from_iter(*first)));
    let is_left = |nic: &&&Device| firsts.iter().flatten().all(|first| first.id != nic.id);
    let card = |nic: &Device| nic.address.map(|address| address.card());
    for nic in nics.iter().filter(is_left) {
        let takers = (0..gpus.len()).filter(|gpu| Some(rank(*gpu, nic).tier()) == tiers[*gpu]);
        // Among equals, the ports of one card stay together.
        let claim = |gpu: &usize| {
            let has_its_card = shares[*gpu].iter().any(|own| card(own) == card(nic));
            (shares[*gpu].len(), !has_its_card, rank(*gpu, nic).label)
        };
        if let Some(gpu) = takers.min_by_key(claim) {
            shares[gpu].push(nic);
        }
    }
    shares
}

/// Every GPU with its best NIC.
pub fn nearest(topology: &Topology) -> Vec<(&Device, &Device)> {
    let gpus: Vec<_> = topology.gpus().collect();
    let chosen = assign(topology, &gpus, &usable(topology));
    gpus.into_iter()
        .zip(chosen)
        .filter_map(|(gpu, nic)| Some((gpu, nic?)))
        .collect()
}
