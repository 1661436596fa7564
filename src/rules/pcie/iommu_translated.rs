//! `iommu-translated`: an IOMMU that translates peer-to-peer DMA on bare metal.

use crate::capture::Aspect;
use crate::findings::{Explanation, Finding, Outcome, Severity};
use crate::host::{Device, DeviceId, Topology, nics};
use crate::rules::shared::named::{Devices, PairId, Pairs, ids, pair_ids};
use crate::rules::shared::{HostRule, bypasses_pcie, peers};

pub const RULE: HostRule = HostRule {
    page: Explanation {
        rule: "iommu-translated",
        summary: "The IOMMU translates peer-to-peer DMA on bare metal",
        finds: "A warning when a device that may use PCIe P2P or GPUDirect RDMA is in an IOMMU \
            group of type DMA or DMA-FQ.",
        matters: "On some boards such copies hang or arrive corrupted, although the driver \
            reports P2P as available.",
        spares: "Identity (passthrough) groups; VMs; one GPU with no RDMA NIC; pairs that use \
            NVLink or have no P2P; and Grace and POWER hosts, which are built to run with \
            translation.",
        needs: "The IOMMU group types in sysfs.",
        fix: "Boot with `iommu=pt`, or turn the IOMMU off. Then run a P2P test that verifies the \
            data it copies.",
    },
    needs: &[Aspect::Gpus, Aspect::Iommu],
    check: |host| find(host).worded(|fault| words(host, fault)),
};

/// Devices that talk directly over PCIe, and whose DMA is translated.
#[derive(Debug, Clone, PartialEq)]
pub struct Translated {
    pub devices: Vec<DeviceId>,
    /// The kernel's name for the type of the first one's group.
    pub group_type: String,
    /// The pairs that have one of them.
    pub pairs: Vec<PairId>,
}

/// Finds the ends of direct paths whose DMA is translated. The kernel calls such a group `DMA`, or
/// `DMA-FQ` if it flushes lazily.
pub fn find(host: &Topology) -> Outcome<Translated> {
    if host.is_guest {
        return Outcome::not_applicable("a VM's DMA is translated by its host");
    } else if host.gpus().any(bypasses_pcie) || host.facts.is_power() {
        return Outcome::not_applicable("this platform is built to run with translation");
    }
    let group = |device: &Device| host.function(device)?.iommu_type.as_deref();
    let is_translated = |device: &Device| matches!(group(device), Some("DMA" | "DMA-FQ"));
    // Choosing each GPU's NIC is slow, and with nothing translated any NIC gives the same answer.
    let to_nics = match host.gpus_and_nics().any(is_translated) {
        true => nics::nearest(host),
        false => Vec::from_iter(host.gpus().zip(nics::usable(host).into_iter().cycle())),
    };
    let to_nics = peers::with_gpudirect(host, to_nics);
    let mut paths = [peers::pcie_peers(host), to_nics].concat();
    if paths.is_empty() {
        return Outcome::not_applicable("no GPU talks directly to another device over PCIe");
    }
    paths.retain(|(a, b)| is_translated(a) || is_translated(b));
    let ends = paths.iter().flat_map(|(a, b)| [*a, *b]);
    let devices = ids(ends.filter(|device| is_translated(device)));
    let group_type = devices.first().and_then(|first| group(&host[*first]));
    Outcome::of(group_type.map(|name| Translated {
        devices,
        group_type: name.to_owned(),
        pairs: pair_ids(paths),
    }))
}

fn words(host: &Topology, fault: Translated) -> Finding {
    let (devices, pairs) = (
        Devices::new(host, &fault.devices),
        Pairs::new(host, &fault.pairs),
    );
    let message = format!(
        "{} translated DMA (group type {}) on bare metal; direct copies ({pairs}) may hang or \
         corrupt data",
        devices.with_verb("uses", "use"),
        fault.group_type
    );
    let fix =
        "boot with iommu=pt or turn the IOMMU off, then verify the copies with `topo measure`";
    Finding::new(Severity::Warning, message, fix)
        .about(devices.subjects())
        .against("iommu_type", fault.group_type, "identity")
        .with("pairs", pairs)
}
