//! Which devices talk to each other directly over PCIe.

use super::{Pair, form};
use crate::hardware::Form;
use crate::host::{Device, Topology, classify, p2p};

/// Whether the two surely meet in a PCIe switch, where NCCL uses GPUDirect RDMA by default.
pub fn share_a_switch(topology: &Topology, a: &Device, b: &Device) -> bool {
    classify::pcie_label(topology, a, b).worst().is_switched()
}

/// Each GPU with each RDMA NIC on its switch.
pub fn gpus_beside_nics(topology: &Topology) -> Vec<Pair<'_>> {
    let ids = topology.neighbours.get_or_init(|| {
        let with_each_nic = |gpu| topology.data_nics().map(move |nic| (gpu, nic));
        let all = topology.gpus().flat_map(with_each_nic);
        let near = all.filter(|(gpu, nic)| share_a_switch(topology, gpu, nic));
        near.map(|(gpu, nic)| (gpu.id, nic.id)).collect()
    });
    Vec::from_iter(
        ids.iter()
            .map(|&(gpu, nic)| (&topology[gpu], &topology[nic])),
    )
}

/// Some pairs of a GPU and a NIC, without those whose GPU is sold without GPUDirect RDMA.
pub fn with_gpudirect<'a>(topology: &Topology, mut pairs: Vec<Pair<'a>>) -> Vec<Pair<'a>> {
    pairs.retain(|(gpu, _)| !gpu.is_geforce() || p2p::has_gpudirect(topology, gpu) == Some(true));
    pairs
}

/// The GPU pairs that may copy peer to peer over PCIe.
pub fn pcie_peers(topology: &Topology) -> Vec<Pair<'_>> {
    // Where NVLink was not seen, a baseboard's GPUs are not taken to be without it.
    let wired_unseen = |gpu: &Device| {
        matches!(form(gpu), Some(Form::Board | Form::Superchip))
            && gpu.gpu().is_some_and(|gpu| gpu.ports.is_none())
    };
    let over_pcie = |(a, b): &Pair| {
        let is_denied = p2p::denial(topology, a, b).is_some();
        !(is_denied || classify::have_nvlink(topology, a, b) || wired_unseen(a) && wired_unseen(b))
    };
    topology.gpu_pairs().filter(over_pcie).collect()
}
