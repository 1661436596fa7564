//! `device-missing`: a GPU, an NVSwitch or a NIC that is gone, or that the driver does not have.

use super::board::{self, Shortage};
use crate::capture::{Aspect, DriverError, Gap, Topic};
use crate::findings::{Explanation, Finding, Outcome, READ_THE_KERNELS_LOG, Severity, Value};
use crate::host::{Device, DeviceId, Topology};
use crate::rules::shared::named::{Devices, ids};
use crate::rules::shared::{HostRule, has_the_whole_bus, peers, product};
use crate::units::PciAddress;
use crate::units::counting::{by_key, grouped};
use crate::words::names::{self, clause};
use crate::words::terms;

pub const RULE: HostRule = HostRule {
    page: Explanation {
        rule: "device-missing",
        summary: "A GPU or an NVSwitch is gone, or the driver does not have it",
        finds: "An error for a live host or a capture with no GPU at all, for a GPU that is on the \
            bus but unknown to the driver or reported lost, for a driver that will not start while \
            GPUs are on the bus, and for a baseboard, a DGX or an NVL72 tray that shows fewer GPUs \
            or NVSwitches than it carries. A pasted list with no GPU, a DGX with none of its RDMA \
            NICs, and a GPU or RDMA NIC that no longer answers on PCIe, get a warning.",
        matters: "Jobs see fewer GPUs than the host has, and the rest are renumbered.",
        spares: "GPUs bound to vfio-pci for a VM, GPUs that a container or a job hides, and BMC \
            or integrated graphics. Any other device that has left the bus leaves no trace: hold \
            the host to a capture of a good one, with `--expect`.",
        needs: "The PCI bus and the driver's list of GPUs: a live host, or a capture of one.",
        fix: "Read the kernel log (`dmesg | grep -iE 'nvrm|xid'`). A GPU that has fallen off the \
            bus needs a power cycle, and service if it happens again.",
    },
    needs: &[Aspect::DriverList, Aspect::PciTree],
    check: |host| find(host).worded(|fault| words(host, fault)),
};

/// What is gone.
#[derive(Debug, Clone, PartialEq)]
pub enum Missing {
    /// The evidence lists the GPUs, and there are none.
    NoGpu,
    Gpus(Shortage),
    Nvswitches(Shortage),
    /// Every RDMA NIC of the product of this name. With some left, nic-distant names the GPUs.
    Nics {
        product: &'static str,
    },
    /// The NICs of the Data Direct functions beside these GPUs, which outlive them.
    DataDirectNics {
        gpus: Vec<DeviceId>,
    },
    /// Devices that are on the bus, and cannot be used.
    Unusable {
        devices: Vec<DeviceId>,
        why: Unusable,
    },
}

/// Why a device on the bus cannot be used.
#[derive(Debug, Clone, PartialEq)]
pub enum Unusable {
    /// Their registers read as all ones, as those of a card that is powered off do too.
    Unresponsive,
    /// The driver does not start.
    NoDriver(Gap),
    /// The driver lists them with this error.
    Error(DriverError),
    /// nvidia-smi gives this error and their addresses, and nothing gives their numbers.
    ErrorAtAddress(DriverError),
    /// A pasted list has only this many GPUs.
    NotInPaste { listed: usize },
    /// The driver's own list lacks them. They are bound to this kernel driver.
    NotListed { kernel_driver: Option<String> },
}

/// How many addresses a sentence spells out.
const PLACES_NAMED: usize = 2;

/// Holds the bus to what the machine is built with, and the driver's list to the bus.
pub fn find(host: &Topology) -> Outcome<Missing> {
    let unidentified = Vec::from_iter(board::unidentified(host).iter().map(PciAddress::to_string));
    let doubt = (!unidentified.is_empty()).then(|| {
        let functions = names::some_of(&unidentified, PLACES_NAMED + 1);
        format!("the class or vendor of {functions} is unreadable, so it may be a GPU")
    });
    if host.gpus().next().is_none() && !host.facts.driver.cut_short {
        let fault = || board::short_of_gpus(host).map_or(Missing::NoGpu, Missing::Gpus);
        return Outcome::doubting(host.sees(Aspect::Gpus).then(fault), doubt);
    }
    let mut faults = off_the_bus(host);
    faults.extend(unresponsive(host));
    if let Some(gap) = host.driver_failure().filter(|_| host.driver_is_broken()) {
        let wanted = host
            .gpus_of(host.vendor())
            .filter(|gpu| !host.is_reserved(gpu));
        faults.extend(unusable(wanted, Unusable::NoDriver(gap.clone())));
        return Outcome::of(faults);
    }
    let mut hidden = Vec::new();
    faults.extend(failed(host, &mut hidden));
    faults.extend(unlisted(host, &mut hidden));
    let hidden = Devices::if_any(host, &ids(hidden));
    let hidden = hidden.map(|gpus| {
        format!(
            "{} hidden from this container or job",
            gpus.with_verb("is", "are")
        )
    });
    let few = board::may_be_short_of_gpus(host).map(|count| {
        format!(
            "the bus has {}, fewer than their baseboard carries, which is a fault unless this is a \
             VM or the board is not full",
            names::count(count, "GPU")
        )
    });
    Outcome::doubting(faults, hidden.into_iter().chain(doubt).chain(few))
}

fn unusable<'a>(devices: impl IntoIterator<Item = &'a Device>, why: Unusable) -> Option<Missing> {
    let devices = ids(devices);
    (!devices.is_empty()).then_some(Missing::Unusable { devices, why })
}

/// What the machine is built with, and the bus lacks.
fn off_the_bus(host: &Topology) -> Vec<Missing> {
    let product = product(host)
        .filter(|_| !host.facts.is_confined() && peers::gpus_beside_nics(host).is_empty());
    let gpus = ids(host.beside_unpaired_data_direct());
    let are_others_paired = host
        .facts
        .pci
        .iter()
        .any(|function| function.dma_function.is_some());
    let lack_nics = are_others_paired && !gpus.is_empty() && has_the_whole_bus(host);
    let faults = [
        board::short_of_gpus(host).map(Missing::Gpus),
        board::short_of_nvswitches(host).map(Missing::Nvswitches),
        product.map(|product| Missing::Nics {
            product: product.name,
        }),
        lack_nics.then_some(Missing::DataDirectNics { gpus }),
    ];
    faults.into_iter().flatten().collect()
}

fn is_silent(host: &Topology, device: &Device) -> bool {
    host.function(device)
        .is_some_and(|function| function.unresponsive)
}

/// Where the driver has a word on a GPU, that stands instead.
fn unresponsive(host: &Topology) -> Option<Missing> {
    let is_the_drivers = |device: &Device| device.is_gpu() && host.facts.driver.gpu_count.is_some();
    let silent = host.gpus_and_nics().filter(|device| {
        is_silent(host, device) && !is_the_drivers(device) && !host.is_reserved(device)
    });
    unusable(silent, Unusable::Unresponsive)
}

/// GPUs that the driver lists with an error. Those that the caller is only kept from go to
/// `hidden`.
fn failed<'a>(host: &'a Topology, hidden: &mut Vec<&'a Device>) -> Vec<Missing> {
    let mut faults = Vec::new();
    for (error, gpus) in by_key(
        host.gpus()
            .filter_map(|gpu| Some((host.record(gpu)?.error?, gpu))),
    ) {
        match error {
            DriverError::NO_PERMISSION | DriverError::BLOCKED => hidden.extend(gpus),
            _ => {
                let (unnumbered, numbered): (Vec<_>, Vec<_>) =
                    gpus.into_iter().partition(|gpu| has_no_number(host, gpu));
                faults.extend(unusable(numbered, Unusable::Error(error)));
                faults.extend(unusable(unnumbered, Unusable::ErrorAtAddress(error)));
            }
        }
    }
    faults
}

/// Whether a lost GPU's name is only its turn among those that the text shows, which may be the
/// number of another.
fn has_no_number(host: &Topology, gpu: &Device) -> bool {
    let is_unindexed = host
        .record(gpu)
        .is_some_and(|record| record.index.is_none());
    is_unindexed && gpu.address.is_some() && !host.sees(Aspect::Nics)
}

/// GPUs of the bus that the driver does not list. Those that a container explains go to `hidden`.
fn unlisted<'a>(host: &'a Topology, hidden: &mut Vec<&'a Device>) -> Vec<Missing> {
    let mut gpus = host.unlisted();
    gpus.retain(|gpu| !host.is_reserved(gpu));
    if !host.facts.lists(Aspect::Bus) {
        // A text does not say whether nvidia-smi ran in a container. Those get one, two or four.
        let listed = host.gpus().count() - gpus.len();
        if listed.is_power_of_two() && !gpus.iter().any(|gpu| is_silent(host, gpu)) {
            hidden.append(&mut gpus);
        }
        return Vec::from_iter(unusable(gpus, Unusable::NotInPaste { listed }));
    }
    // A GPU that the driver lists but will not open has no address to match on the bus.
    let may_be_hidden = host.facts.is_confined() || !hidden.is_empty();
    hidden.extend(gpus.extract_if(.., |gpu| may_be_hidden && host.is_claimed(gpu)));
    let by_driver = grouped(gpus, |gpu| host.bound_to(gpu).map(str::to_owned));
    let fault = |(kernel_driver, gpus)| unusable(gpus, Unusable::NotListed { kernel_driver });
    by_driver.into_iter().filter_map(fault).collect()
}

fn read_the_log(host: &Topology) -> String {
    format!(
        "read the kernel log ({}), then power cycle",
        terms(host.vendor()).log_command
    )
}

fn words(host: &Topology, fault: Missing) -> Finding {
    // A probe reads the kernel's log itself, or says that it could not.
    let is_in_the_log = !host.sees(Aspect::Bus) && !matches!(fault, Missing::NoGpu);
    fault_words(host, fault).followed_by(is_in_the_log.then_some(READ_THE_KERNELS_LOG))
}

fn fault_words(host: &Topology, fault: Missing) -> Finding {
    let short = |what, noun, Shortage { count, full }, fix: &str| {
        let count = Value::count(count, noun);
        let message = format!(
            "the PCI bus has {}, but its baseboard carries {full}",
            count.words
        );
        Finding::new(Severity::Error, message, fix).against(what, count, full)
    };
    let of_nics = "read the kernel log (dmesg | grep -i mlx5), then power cycle";
    match fault {
        Missing::NoGpu => no_gpu_words(host),
        Missing::Unusable { devices, why } => unusable_words(host, &devices, why),
        Missing::Gpus(shortage) => {
            let fix =
                read_the_log(host) + "; `--expect` with a good host's capture names the place";
            short("gpu_count", "GPU", shortage, &fix)
        }
        Missing::Nvswitches(shortage) => {
            let fix = "read the kernel log (dmesg | grep -iE 'nvswitch|sxid') and the fabric \
                       manager's, then power cycle";
            short("nvswitch_count", "NVSwitch", shortage, fix)
        }
        Missing::Nics { product } => {
            let message = format!(
                "no GPU has an RDMA NIC on its PCIe switch, where every GPU of a {product} does"
            );
            Finding::new(Severity::Warning, message, of_nics).with("product", product)
        }
        Missing::DataDirectNics { gpus } => {
            let gpus = Devices::new(host, &gpus);
            let message =
                format!("the Data Direct function beside {gpus} has no NIC, where the others do");
            Finding::new(Severity::Warning, message, of_nics).about(gpus.subjects())
        }
    }
}

fn no_gpu_words(host: &Topology) -> Finding {
    let mut gaps = host.facts.gaps.iter();
    let no_bus = gaps.find(|gap| gap.topic == Topic::Pci && gap.devices.is_empty());
    let cause = clause(no_bus, |gap| format!(" ({})", gap.reason));
    let message = format!("no GPU was found{cause}, so nothing about GPUs was checked");
    let fix = "if the host should have GPUs, check their power and seating, and that they are \
               passed to this VM or container";
    // A gate on the host itself must fail. A pasted text may have been cut, or filtered.
    let severity = match host.facts.lists(Aspect::Bus) {
        true => Severity::Error,
        false => Severity::Warning,
    };
    Finding::new(severity, message, fix)
        .with("gpu_count", 0)
        .with_known("cause", no_bus.map(|gap| gap.cause))
}

fn unusable_words(host: &Topology, devices: &[DeviceId], why: Unusable) -> Finding {
    let (devices, terms) = (Devices::new(host, devices), terms(host.vendor()));
    let addresses = Vec::from_iter(devices.all.iter().filter_map(|device| device.address));
    let places = Vec::from_iter(devices.all.iter().filter_map(|device| {
        let slot = clause(host.slot(device), |slot| {
            format!(" in {}", names::slot(&slot))
        });
        Some(format!("{}{slot}", device.address?))
    }));
    let places = (!places.is_empty()).then(|| names::some_of(&places, PLACES_NAMED));
    let mut subjects = devices.subjects();
    let who = match (&why, places) {
        (Unusable::ErrorAtAddress(_), Some(places)) => {
            for (subject, address) in subjects.iter_mut().zip(&addresses) {
                subject.name = address.to_string();
            }
            format!("the {} at {places}", devices.agree("GPU", "GPUs"))
        }
        (_, Some(places)) => format!("{devices} ({places})"),
        (_, None) => devices.to_string(),
    };
    let finding = |severity, what: &str, fix: &str| {
        Finding::new(severity, format!("{who} {what}"), fix)
            .about(subjects.clone())
            .at_known("addresses", (!addresses.is_empty()).then_some(&addresses))
    };
    let (are, driver, log) = (devices.agree("is", "are"), terms.driver, read_the_log(host));
    match why {
        Unusable::Unresponsive => {
            let what = "may be gone or powered off: the link's registers read as all ones";
            let fix =
                "read the kernel log (dmesg | grep -i pci), then power cycle and reseat the card";
            finding(Severity::Warning, what, fix).with("unresponsive", true)
        }
        Unusable::NoDriver(gap) => {
            let mut owners = devices.all.iter().filter(|gpu| !host.is_claimed(gpu));
            let owner = owners.find_map(|gpu| host.bound_to(gpu));
            let what = format!(
                "cannot be used, because the {driver} does not start: {}{}",
                gap.reason,
                clause(owner, |owner| format!("; {owner} has the device"))
            );
            let fix = format!(
                "install or load the {driver}, or reboot if it was just upgraded; the kernel log \
                 says why it failed ({})",
                terms.log_command
            );
            finding(Severity::Error, &what, &fix)
                .with("cause", gap.cause)
                .with_known("kernel_driver", owner)
        }
        Unusable::Error(error) | Unusable::ErrorAtAddress(error) => {
            let what = format!("cannot be used: {}", error.describe());
            finding(Severity::Error, &what, &log).with("nvml_error", error)
        }
        Unusable::NotInPaste { listed } => {
            let (tool, total) = (terms.tool, host.gpus().count());
            let what =
                format!("{are} on the bus, but {tool} lists only {listed} of the {total} GPUs");
            let fix = format!("if {tool} did not run in a container, {log}");
            finding(Severity::Warning, &what, &fix).against("gpu_count", listed, total)
        }
        Unusable::NotListed { kernel_driver } => {
            let owner = kernel_driver.as_deref().unwrap_or("no driver");
            let what =
                format!("{are} on the bus, bound to {owner}, but missing from the {driver}'s list");
            finding(Severity::Error, &what, &log).with("kernel_driver", kernel_driver)
        }
    }
}
