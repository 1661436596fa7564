//! The PCIe links that carry a GPU's or an RDMA NIC's traffic.

use crate::capture::{Aspect, PciFunction};
use crate::findings::Outcome;
use crate::hardware;
use crate::host::{Device, DeviceId, LinkId, PcieLink, Topology};
use crate::rules::shared::named::{Devices, ids};
use crate::units::Rate;
use crate::words::names;
use indexmap::IndexMap;

/// One real PCIe link whose state was read.
pub struct Wire<'a> {
    pub id: LinkId,
    pub link: &'a PcieLink,
    /// The GPUs and RDMA NICs that reach the host through it. Never empty.
    pub behind: Vec<&'a Device>,
    /// Whether it is a switch's, and not a device's own.
    pub is_uplink: bool,
    /// The function at its lower end.
    lower: Option<&'a PciFunction>,
}

impl<'a> Wire<'a> {
    /// The GPU whose own link this is.
    pub fn gpu(&self) -> Option<&'a Device> {
        Some(self.behind[0]).filter(|device| !self.is_uplink && device.is_gpu())
    }

    /// Whether it is the link of a GPU that was not seen under load, and may be saving power.
    pub fn is_resting(&self) -> bool {
        let gpu = self.gpu().and_then(Device::gpu);
        gpu.is_some_and(|gpu| gpu.busy != Some(true))
    }

    /// What it would carry if it had trained fully, so that bad training is not blamed twice.
    pub fn capacity(&self) -> Option<Rate> {
        hardware::pcie_rate(self.link.both_max.or(self.link.counted))
    }

    /// Whether it is another link of the same kind of part, in the same kind of place.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        let part = |wire: &Self| {
            let ids = wire.lower.map(|lower| (lower.vendor, lower.device));
            let model = wire.gpu().map(|gpu| &gpu.model);
            (wire.is_uplink, ids, model, wire.link.lower_max)
        };
        self.id != other.id && part(self) == part(other)
    }

    /// Where it is, for a fault to keep.
    pub fn site(&self) -> Site {
        Site {
            link: self.id,
            behind: ids(self.behind.iter().copied()),
        }
    }
}

/// Where a fault in a link is.
#[derive(Debug, Clone, PartialEq)]
pub struct Site {
    pub link: LinkId,
    /// The GPUs and RDMA NICs that suffer from it.
    pub behind: Vec<DeviceId>,
}

impl Site {
    /// The link's state, and its two ends.
    pub fn pcie<'a>(&self, host: &'a Topology) -> &'a PcieLink {
        host.link(self.link).pcie().expect("a wire is a PCIe link")
    }

    /// `GPU3's link`, `the switch uplink above GPU0-1`.
    pub fn name(&self, host: &Topology) -> String {
        let devices = Devices::new(host, &self.behind);
        match devices.all[..] {
            _ if host.is_uplink(self.link) => format!("the switch uplink above {devices}"),
            [gpu] if gpu.is_gpu() => format!("{devices}'s link"),
            _ => format!("the link of {devices}"),
        }
    }

    /// Its name, with both addresses and the slot.
    pub fn title(&self, host: &Topology) -> String {
        let link = self.pcie(host);
        let ends = link.lower.map(|lower| match link.upper {
            Some(port) => format!("{lower} to port {port}"),
            None => lower.to_string(),
        });
        let slot = link.slot.as_deref().map(names::slot);
        let place = Vec::from_iter(ends.into_iter().chain(slot));
        match place.is_empty() {
            true => self.name(host),
            false => format!("{} ({})", self.name(host), place.join(", ")),
        }
    }
}

/// Every wire of a host, each once.
pub fn all(host: &Topology) -> Vec<Wire<'_>> {
    let (room, hasher) = (
        2 * host.devices.len(),
        foldhash::fast::RandomState::default(),
    );
    let mut wires = IndexMap::with_capacity_and_hasher(room, hasher);
    for device in host.gpus_and_nics() {
        for (id, link) in host.pcie_links(device).filter(|(_, link)| link.has_state()) {
            let wire = wires.entry(id).or_insert_with(|| Wire {
                id,
                link,
                behind: Vec::new(),
                is_uplink: host.is_uplink(id),
                lower: link.lower.and_then(|lower| host.function_at(lower)),
            });
            wire.behind.push(device);
        }
    }
    wires.into_values().collect()
}

/// Calls `judge` with the wires, unless it is known that there are none.
pub fn judged<F>(host: &Topology, judge: impl FnOnce(&[Wire]) -> Outcome<F>) -> Outcome<F> {
    if host.gpus_and_nics().next().is_none() && host.sees(Aspect::Gpus) {
        return Outcome::not_applicable("there is no GPU or RDMA NIC");
    }
    let wires = all(host);
    if wires.is_empty() && host.sees(Aspect::LinkStates) {
        return Outcome::not_applicable("no physical PCIe link here carries GPU traffic");
    }
    judge(&wires)
}

/// The doubt about links that run below their device's best under a port that cannot be seen.
pub fn hidden_ports(host: &Topology, wires: &[&Wire]) -> Option<String> {
    let behind = ids(wires.iter().flat_map(|wire| wire.behind.iter().copied()));
    let devices = Devices::if_any(host, &behind)?;
    Some(format!("the port above {devices} is not visible"))
}
