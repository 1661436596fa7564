//! What a host lacks of an aspect that a rule needs, in words.

use super::failures::pages::{DATA_CORRUPT, P2P_BROKEN};
use super::job::{job_placement, measured_low};
use super::nccl::nccl_transport;
use super::pcie::pcie_speed;
use super::shared::peers;
use crate::capture::{Aspect, Cause, Topic};
use crate::findings::{Next, RUN_ON_THE_HOST, Verdicts};
use crate::hardware::Vendor;
use crate::host::Topology;
use crate::host::coverage::Coverage;
use crate::import::readers;
use crate::words::{about, names};

/// Why a need is not met.
pub enum Lack {
    /// What the rule is about is known not to be there, for this reason.
    Absent(&'static str),
    /// It may be there, and the evidence does not show it.
    Unseen(Unseen),
}

/// Something that the evidence does not show.
pub struct Unseen {
    pub extent: Extent,
    /// Why not, with the devices where only some were missed.
    pub reason: String,
    /// What would show it.
    pub command: Option<&'static str>,
}

/// How much was not seen, most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// It is not even known whether what the rule is about is there.
    Subject,
    /// It is there, and none of the aspect was seen.
    All,
    /// Only part of the aspect was seen.
    Some,
}

/// What a host lacks of an aspect. Nothing, where the need is met in full.
pub fn lack(topology: &Topology, aspect: Aspect) -> Option<Lack> {
    if let Some(reason) = absence(topology, aspect) {
        return Some(Lack::Absent(reason));
    }
    let is_the_subject = matches!(aspect, Aspect::Gpus | Aspect::RdmaNics);
    let (extent, devices) = match topology.coverage(aspect) {
        Coverage::All => return None,
        Coverage::Some(devices) => (Extent::Some, devices),
        Coverage::None if is_the_subject => (Extent::Subject, Vec::new()),
        Coverage::None => (Extent::All, Vec::new()),
    };
    let mut reason = match topology.gap_behind(aspect) {
        Some(gap) if gap.topic == Topic::Driver => {
            format!("no answer from the driver: {}", gap.reason)
        }
        Some(gap) => gap.reason.clone(),
        None => about::silence(&about::subject(topology), describe(aspect, extent)),
    };
    if !devices.is_empty() {
        let devices = names::devices(devices.iter().map(|id| &topology[*id].name));
        reason += &format!(" ({devices})");
    }
    Some(Lack::Unseen(Unseen {
        extent,
        reason,
        command: command(topology, aspect, extent),
    }))
}

/// Why a rule with this need does not apply, if what it is about is known not to be there.
fn absence(topology: &Topology, aspect: Aspect) -> Option<&'static str> {
    let is_seen = || topology.sees(aspect);
    Some(match aspect {
        // With no GPU known the vendor is NVIDIA, so it is its tools that are asked for.
        Aspect::GpusOf(vendor) if vendor == topology.vendor() => return None,
        Aspect::GpusOf(Vendor::Amd) => "the GPUs are not AMD's",
        Aspect::GpusOf(_) => "the GPUs are not NVIDIA's",
        Aspect::Gpus if topology.gpus().next().is_none() && is_seen() => "no GPU was found",
        Aspect::RdmaNics if topology.data_nics().next().is_none() && is_seen() => {
            "no RDMA NIC was found"
        }
        // Nobody is asked for these, so without one there is nothing to judge.
        Aspect::Log if !is_seen() => "there is no NCCL log",
        Aspect::Failures if !is_seen() && topology.gap_behind(aspect).is_none() => {
            "there is no log"
        }
        Aspect::Measurements if !is_seen() => "there is no benchmark's result",
        _ => return None,
    })
}

/// What was not seen, as it ends "this output does not show ...".
fn describe(aspect: Aspect, extent: Extent) -> &'static str {
    match aspect {
        Aspect::Gpus | Aspect::GpusOf(_) => "a list of GPUs",
        Aspect::Xgmi => "which GPUs xGMI joins",
        Aspect::GpuModels => "the GPUs' names",
        Aspect::DriverList => "the driver's list of GPUs",
        Aspect::GpuHealth => "the GPUs' memory errors and slowdowns",
        Aspect::Bars => "the size of the GPUs' BARs",
        Aspect::Bus => "every device on the PCI bus",
        Aspect::PciTree => "the GPUs' places in the PCI tree",
        Aspect::Switches => "every GPU's PCIe switch",
        Aspect::DriverLabels => "the driver's labels",
        Aspect::LinkStates if extent == Extent::Some => "every PCIe link and its two ends",
        Aspect::LinkStates => "what each end of a PCIe link can do",
        Aspect::Acs => "ACS settings",
        Aspect::Iommu => "IOMMU group types",
        Aspect::Nics | Aspect::RdmaNics => "a list of NICs",
        Aspect::RdmaNames => "the name of every RDMA device",
        Aspect::RdmaPorts if extent == Extent::Some => "the rate of RDMA ports",
        Aspect::RdmaPorts => "the state of RDMA ports",
        Aspect::RdmaSettings => "the MTUs and GIDs of RDMA ports",
        Aspect::GidChoice => "whether NCCL_IB_GID_INDEX is set",
        Aspect::NumaNodes => "a list of all NUMA nodes",
        Aspect::DeviceNodes => "every device's NUMA node",
        Aspect::NvlinkLabels => "NVLink labels",
        Aspect::NvlinkStates => "the state of each NVLink",
        Aspect::NvlinkPeers => "where each NVLink goes",
        Aspect::NvlinkErrors => "NVLink error counts",
        Aspect::LinkErrors => "the error counts of PCIe links and ports",
        Aspect::FabricState => "the GPUs' fabric state",
        Aspect::P2p => "every pair's P2P status",
        Aspect::Modules => "the loaded kernel modules",
        Aspect::Virtualization => "whether the host is a VM",
        Aspect::Environment => "a job's whole environment",
        Aspect::NcclSettings => "all of NCCL's settings",
        Aspect::Failures => "a log",
        Aspect::Log => "an NCCL log",
        Aspect::Transports => "the connections that the job made",
        Aspect::Measurements => "a benchmark's result",
        Aspect::Caller => "a job's CPUs or processes",
    }
}

/// What would show the aspect, unless that has been tried.
fn command(topology: &Topology, aspect: Aspect, extent: Extent) -> Option<&'static str> {
    let cause = topology.gap_behind(aspect).map(|gap| gap.cause);
    // A probe has seen more than any paste would, so only another probe can help.
    if topology.sees(Aspect::Bus) {
        return match cause? {
            Cause::NeedsRoot => Some("sudo topo check"),
            Cause::NotAsked if topology.vendor() != Vendor::Intel => Some("topo check"),
            Cause::TimedOut => Some("topo check --timeout 60"),
            _ => None,
        };
    }
    let was_tried = extent == Extent::Some && cause.is_none() && topology.facts.lists(aspect);
    if was_tried {
        return None;
    }
    let suits_the_gpus =
        |command: &&str| topology.vendor() == Vendor::Nvidia || !command.starts_with("nvidia-smi");
    let command = readers::command_for(aspect).filter(suits_the_gpus);
    Some(command.unwrap_or(RUN_ON_THE_HOST))
}

/// `topo measure`, for the questions that no reading of a host can settle: the speed of an idle
/// link, links whose state is hidden, and whether P2P over PCIe works.
pub fn measurement(host: &Topology, verdicts: &Verdicts) -> Option<Next> {
    let can_run = host.vendor() == Vendor::Nvidia && host.driver_answers() == Some(true);
    if !can_run || !host.sees(Aspect::Bus) || host.copy_runs().next().is_some() {
        return None;
    }
    let has_pcie_peers = !peers::pcie_peers(host).is_empty();
    let questions = [
        (DATA_CORRUPT, has_pcie_peers),
        (P2P_BROKEN, has_pcie_peers),
        (pcie_speed::RULE, pcie_speed::needs_load(host)),
        (measured_low::RULE, !verdicts.basis.earns_a_pass()),
    ];
    let open = questions.into_iter().filter(|(_, is_open)| *is_open);
    let mut rules = Vec::from_iter(open.map(|(rule, _)| rule.page.rule));
    rules.retain(|rule| !verdicts.ignored.contains(rule));
    (!rules.is_empty() && host.gpus().next().is_some()).then_some(Next {
        command: "topo measure",
        rules,
        is_for_a_failure: false,
    })
}

/// Whether a rule judges a run, and there was none. Such a rule does not apply unless it is required.
/// `was_benchmarked` says that a run which another host printed had this one in it.
pub fn lacks_its_run(host: &Topology, rule: &str, was_benchmarked: bool) -> bool {
    let has_copies = host.copy_runs().next().is_some();
    let has_figures = was_benchmarked || has_copies || !host.facts.benchmarks.is_empty();
    let runs = [
        (DATA_CORRUPT, has_copies),
        (P2P_BROKEN, has_copies),
        (measured_low::RULE, has_figures),
        (nccl_transport::RULE, host.sees(Aspect::Log)),
        (job_placement::RULE, host.sees(Aspect::Log)),
    ];
    runs.iter()
        .any(|(own, was_run)| own.page.rule == rule && !was_run)
}
