//! Builds the host graph: a tree from the machine down to each PCI function, plus NVLink and C2C.

use super::inventory::{self, Locator};
use super::tree::Builder;
use super::{Device, Kind, NodeId, NvPeer, Topology, nvlink, xgmi};
use crate::capture::{GpuPair, GpuRecord, PciFunction};
use crate::host::facts::Facts;
use foldhash::HashMap;

/// NVML's codes for a GPU that is passed through to a guest, and for a vGPU in one.
const GUEST_MODES: [Option<u32>; 2] = [Some(1), Some(2)];

impl Topology {
    /// The host that some facts describe. What they were made from must have been validated.
    pub fn new(facts: impl Into<Facts>) -> Self {
        let facts = facts.into();
        let locator = Locator::new(&facts);
        let mut devices = inventory::devices(&facts, &locator);
        nvlink::resolve(&facts, &mut devices);
        xgmi::resolve(&facts, &mut devices);

        let has_hypervisor = has_hypervisor(&facts);
        let mut builder = Builder::new(&facts, &locator, &devices, has_hypervisor);
        builder.add_tree();
        let nodes = Vec::from_iter(devices.iter().map(|device| builder.place(device)));
        let host_links = builder.add_gpu_links(&nodes);
        let looks_virtual = facts.host.hypervisor.is_none()
            && devices.iter().any(|device| builder.looks_virtual(device));
        let Builder {
            graph,
            up,
            function_nodes,
            numa_nodes,
            ..
        } = builder;
        for ((device, node), host_link) in devices.iter_mut().zip(nodes).zip(host_links) {
            device.node = node;
            if let Kind::Gpu(gpu) = &mut device.kind {
                gpu.host_link = host_link;
            }
        }

        let addresses = facts.pci.iter().map(|function| function.address);
        let functions: HashMap<_, _> = addresses.zip(0..).collect();
        let parent = |function: &PciFunction| functions.get(&function.parent?).copied();
        let data_direct = |nic| as_data_direct(&facts, nic, &function_nodes);
        let gpus = devices.iter().map_while(Device::gpu);
        Self {
            switch_links: gpus.map(|gpu| gpu.links_to(NvPeer::Switch)).collect(),
            climbs: vec![Default::default(); up.len()],
            lineages: vec![Default::default(); facts.pci.len()],
            neighbours: Default::default(),
            has_xgmi_pairs: facts.has_xgmi_pairs(),
            parents: facts.pci.iter().map(parent).collect(),
            pairs: pair_positions(&facts.gpu_pairs),
            data_direct: devices.iter().filter_map(data_direct).collect(),
            is_guest: has_hypervisor || looks_virtual,
            facts,
            devices,
            graph,
            up,
            function_nodes,
            numa_nodes,
            functions,
        }
    }
}

/// Whether the CPU, the GPU driver or Hyper-V's bus says that this is a guest.
fn has_hypervisor(facts: &Facts) -> bool {
    let is_a_guests = |gpu: &GpuRecord| GUEST_MODES.contains(&gpu.virtualization);
    facts.host.hypervisor == Some(true)
        || facts.gpus.iter().any(is_a_guests)
        || facts.pci.iter().any(|function| function.vmbus)
}

/// A NIC that has a Data Direct function, as if it were that function.
fn as_data_direct(facts: &Facts, nic: &Device, function_nodes: &[NodeId]) -> Option<Device> {
    let address = facts.pci[nic.function?].dma_function?;
    let position = facts.pci.iter().position(|dma| dma.address == address)?;
    Some(Device {
        function: Some(position),
        node: function_nodes[position],
        ..nic.clone()
    })
}

/// Where each pair is in the list, by its GPUs' indexes. Of one that comes twice, the first stands.
fn pair_positions(pairs: &[GpuPair]) -> HashMap<(u32, u32), usize> {
    let last_first = pairs.iter().enumerate().rev();
    HashMap::from_iter(last_first.map(|(position, pair)| ((pair.from, pair.to), position)))
}
