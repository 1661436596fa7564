//! The ends of paths, and the names that users give them.

use super::topology::Topology;
use super::{Device, DeviceId};
use crate::units::{NumaId, PciAddress};

/// One end of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Endpoint {
    Device(DeviceId),
    /// A NUMA node's memory.
    Memory(NumaId),
    /// Whichever memory is nearest the other end.
    LocalMemory,
}

impl Topology {
    /// The device that an endpoint is, unless it is memory.
    pub fn device(&self, endpoint: Endpoint) -> Option<&Device> {
        match endpoint {
            Endpoint::Device(id) => Some(&self[id]),
            _ => None,
        }
    }

    /// `GPU0`, `NUMA1` or `HOST`.
    pub fn name(&self, endpoint: Endpoint) -> String {
        match endpoint {
            Endpoint::Device(id) => self[id].name.clone(),
            Endpoint::Memory(numa) => format!("NUMA{numa}"),
            Endpoint::LocalMemory => "HOST".to_owned(),
        }
    }

    /// The endpoint with a name: `GPU0`, `NIC1`, `mlx5_3`, an address, a UUID, `NUMA0` or `HOST`,
    /// in any case.
    pub fn find(&self, name: &str) -> Option<Endpoint> {
        let name = name.trim();
        let is = |other: &str| other.eq_ignore_ascii_case(name);
        let address = name.parse::<PciAddress>().ok();
        let answers_to = |device: &&Device| {
            let uuid = self
                .record(device)
                .and_then(|record| record.uuid.as_deref());
            let mut netdevs = self.functions(device).flat_map(|function| &function.net);
            device.os_name.as_deref().is_some_and(is)
                || address.is_some() && device.address == address
                || uuid.is_some_and(|uuid| is(uuid) || is(uuid.trim_start_matches("GPU-")))
                || netdevs.any(|netdev| is(&netdev.name))
        };
        let device = self
            .devices
            .iter()
            .find(|device| is(&device.name))
            .or_else(|| self.devices.iter().find(answers_to));
        let memory = || {
            self.memories()
                .chain([Endpoint::LocalMemory])
                .find(|memory| is(&self.name(*memory)))
        };
        device
            .map(|device| Endpoint::Device(device.id))
            .or_else(memory)
    }

    /// The memory of each NUMA node in the graph.
    pub fn memories(&self) -> impl Iterator<Item = Endpoint> {
        self.numa_nodes.keys().map(|numa| Endpoint::Memory(*numa))
    }
}
