//! The PCI tree in sysfs. Links are read only where GPU traffic can pass, which keeps the probe
//! quick.

use super::files::{Files, Folder, why};
use super::parallel::{Gaps, each};
use super::{function, vpd};
use crate::capture::{Capture, Cause, PciFunction, Topic, limits, pair_data_direct};
use crate::units::{NumaId, PciAddress, PciClass, PciId};
use foldhash::HashMap;
use std::collections::BTreeSet;

/// The folder with a link to every function, by its address.
pub const DEVICES: &str = "sys/bus/pci/devices";

/// Lists every function, and reads the details of GPUs, NICs, drives and the bridges above them.
pub fn read(files: &dyn Files, capture: &mut Capture) {
    let addresses = match addresses(files) {
        Ok(addresses) => addresses,
        Err(why) => {
            let reason = format!("/{DEVICES} {why}");
            return capture.add_gap(Topic::Pci, Cause::Unreadable, None, reason);
        }
    };
    let buses = addresses.chunk_by(|one, next| one.on_bus() == next.on_bus());
    let lineages = each(buses, capture, |addresses, gaps| {
        read_bus(files, addresses, gaps)
    });
    let mut functions: HashMap<PciAddress, PciFunction> = HashMap::default();
    let mut wanted = BTreeSet::new();
    for mut lineage in lineages.into_iter().flatten() {
        if lineage.last().is_some_and(PciFunction::is_of_interest) {
            wanted.extend(lineage.iter().map(|function| function.address));
        }
        functions.extend(lineage.pop().map(|own| (own.address, own)));
        // A trimmed recording can lack a bridge that a path still names.
        for bridge in lineage {
            functions.entry(bridge.address).or_insert(bridge);
        }
    }
    let mut functions: Vec<_> = functions.into_values().collect();
    functions.sort_by_key(|function| function.address);
    let slots = slots(files);
    let groups = files.list("sys/kernel/iommu_groups");
    let has_iommu = groups.ok().map(|groups| !groups.is_empty());
    let (wanted, others): (Vec<_>, Vec<_>) = functions
        .iter_mut()
        .partition(|function| wanted.contains(&function.address));
    each(wanted, capture, |function, gaps| {
        function.slot = slots.get(&function.address.card()).cloned();
        let folder = Folder::new(files, format!("{DEVICES}/{}", function.address));
        function::read(&folder, has_iommu, function, gaps);
    });
    // One function is enough to place a root bus that holds nothing of interest.
    let mut placed = BTreeSet::new();
    for function in others {
        if function.root_bus.is_some_and(|bus| placed.insert(bus)) {
            function.numa_node = numa_node(files, function.address);
        }
    }
    if functions.iter().any(PciFunction::is_data_direct) {
        read_data_direct(files, &mut functions);
    }
    capture.pci = functions;
}

/// The address of every function, or what is wrong with the folder that lists them.
fn addresses(files: &dyn Files) -> Result<Vec<PciAddress>, String> {
    let names = files.list(DEVICES).map_err(|error| why(&error))?;
    if names.is_empty() {
        return Err("is empty".to_owned());
    }
    // Paths are later made from the address, so it must be spelled as the kernel spells it.
    let addresses = names.iter().filter_map(|name| {
        name.parse::<PciAddress>()
            .ok()
            .filter(|address| address.to_string() == *name)
    });
    // One past the limit is kept, so that the capture is refused.
    Ok(addresses.take(limits::PCI_FUNCTIONS + 1).collect())
}

/// Ties each ConnectX-8 to its Data Direct function, by the card's id in their product data.
fn read_data_direct(files: &dyn Files, functions: &mut [PciFunction]) {
    let own = functions.iter_mut().filter(|function| {
        function.vendor == Some(PciId::MELLANOX)
            && function.is_of_interest()
            && function.physical_function.is_none()
    });
    pair_data_direct(own.filter_map(|function| {
        let path = format!("{DEVICES}/{}/vpd", function.address);
        let data = files.read(&path, vpd::MOST_BYTES).ok()?;
        Some((function, vpd::field(&data, "V3")?))
    }));
}

/// The lineage of each function of one bus, with the function identified.
///
/// The kernel keeps them all in one folder, so one link places them all. That spares most of
/// a server's functions a call, and each of their files a long path.
fn read_bus(files: &dyn Files, addresses: &[PciAddress], gaps: &mut Gaps) -> Vec<Vec<PciFunction>> {
    let by_its_link = |address: PciAddress, gaps: &mut Gaps| {
        let target = files.link(&format!("{DEVICES}/{address}"));
        let mut lineage = lineage(&target.unwrap_or_default(), address);
        if let Some(own) = lineage.last_mut() {
            let folder = format!("{DEVICES}/{address}");
            own.class = files.value(&format!("{folder}/class"));
            identify(files, &folder, own, gaps);
        }
        lineage
    };
    let first = by_its_link(addresses[0], gaps);
    let is_placed = first[0].root_bus.is_some();
    let shared = (is_placed && addresses.len() > 1)
        .then(|| files.folder(&format!("{DEVICES}/{}/..", addresses[0])))
        .flatten();
    let beside_the_first = |address: PciAddress, gaps: &mut Gaps| {
        let (bus, name): (&dyn Files, _) = (shared.as_ref()?, address.to_string());
        let (sibling, above) = first.split_last()?;
        let mut own = PciFunction {
            class: Some(bus.value(&[&name, "/class"].concat())?),
            parent: sibling.parent,
            root_bus: sibling.root_bus,
            vmbus: sibling.vmbus,
            ..PciFunction::new(address)
        };
        identify(bus, &name, &mut own, gaps);
        Some(above.iter().cloned().chain([own]).collect())
    };
    let mut lineages = vec![first.clone()];
    for &address in &addresses[1..] {
        lineages
            .push(beside_the_first(address, gaps).unwrap_or_else(|| by_its_link(address, gaps)));
    }
    lineages
}

/// The bridges above a function, from the top down, and then the function. The target of its link
/// names them.
fn lineage(target: &str, address: PciAddress) -> Vec<PciFunction> {
    let mut lineage: Vec<PciFunction> = Vec::new();
    let mut root_bus = None;
    let vmbus = target.contains("VMBUS") || target.contains("MSFT1000");
    for part in target.split('/').filter(|part| part.contains(':')) {
        if let Ok(address) = part.parse() {
            let parent = lineage.last().map(|parent| parent.address);
            lineage.push(PciFunction {
                parent,
                root_bus: root_bus.take().filter(|_| parent.is_none()),
                vmbus,
                ..PciFunction::new(address)
            });
        } else if let Some(bus) = part.strip_prefix("pci").and_then(|bus| bus.parse().ok()) {
            // Intel VMD starts a root bus under another device.
            lineage.clear();
            root_bus = Some(bus);
        }
    }
    if lineage.last().is_some_and(|last| last.address == address) {
        lineage
    } else {
        vec![PciFunction::new(address)]
    }
}

/// Reads the ids of a function whose class has been read. They decide whether more of it is.
fn identify(files: &dyn Files, folder: &str, function: &mut PciFunction, gaps: &mut Gaps) {
    let path = |name| format!("{folder}/{name}");
    // Most of a server's functions are the CPU's own registers and counters.
    if !function.class.is_some_and(PciClass::is_part_of_cpu) {
        (function.vendor, function.device) =
            (files.value(&path("vendor")), files.value(&path("device")));
    }
    // Only the vendor tells a GPU or an NVSwitch from others of its class.
    let lacks_vendor = function.vendor.is_none()
        && function
            .class
            .is_some_and(|class| class.is_accelerator() || class == PciClass::OTHER_BRIDGE);
    if function.class.is_none() || lacks_vendor {
        let what = if lacks_vendor { "vendor" } else { "class" };
        gaps.add(
            Topic::Pci,
            Cause::Unreadable,
            Some(function.address.to_string()),
            format!("the device's {what} is unreadable"),
        );
    }
}

fn numa_node(files: &dyn Files, address: PciAddress) -> Option<NumaId> {
    files
        .value(&format!("{DEVICES}/{address}/numa_node"))
        .map(NumaId)
}

/// The firmware's name for each slot, by the address of function 0 of the card in it.
fn slots(files: &dyn Files) -> HashMap<PciAddress, String> {
    let address = |slot: &str| {
        format!(
            "{}.0",
            files.text(&format!("sys/bus/pci/slots/{slot}/address"))?
        )
        .parse()
        .ok()
    };
    files
        .names("sys/bus/pci/slots")
        .into_iter()
        .filter_map(|slot| Some((address(&slot)?, slot)))
        .collect()
}
