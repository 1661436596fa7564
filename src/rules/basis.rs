//! What a host's pass rests on: that every GPU's links were judged. A job's log has a
//! basis of its own.
//!
//! The rules say what is wrong. That none has a finding proves nothing, since a rule finds nothing
//! where it sees nothing, so this asks of each link whether a fault in it would have been found.

use super::job::measured::report::{Figure, Medium};
use super::job::measured_low;
use super::nvlink::{link_states, nvlink_down, nvlink_uneven, xgmi_down};
use super::pcie::training::{self, Trained};
use super::pcie::{pcie_width, wires};
use super::shared::named::{Devices, ids};
use super::shared::{HostRule, in_mig_mode};
use crate::capture::measurement::Traffic;
use crate::capture::{Cause, Gap, Topic};
use crate::findings::{Basis, Verdicts};
use crate::hardware::{Form, Vendor};
use crate::host::{Device, DeviceId, Gpu, Link, Reading, Topology};
use crate::units::counting::by_key;
use crate::words::{names, terms};

/// How one GPU's links of one kind stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Standing {
    /// A fault in them would have been found.
    Judged,
    /// They were seen, but what they should be is not known, or their rule was not run.
    Undecided,
    /// Nothing shows them.
    Unseen,
}

/// What else is worth calling sound once its rule has passed. None of it earns a pass.
const ALSO_SOUND: [(&str, &str); 2] = [
    ("nic-degraded", "the RDMA ports"),
    ("nccl-transport", "the job's transports"),
];

/// The basis of a host's verdict, once its rules have run.
pub fn of_host(host: &Topology, verdicts: &Verdicts) -> Basis {
    let (mut basis, judge) = (Basis::default(), Judge::new(host, verdicts));
    let each = host.gpus().flat_map(|gpu| {
        let both = [judge.to_the_host(gpu), judge.to_its_peers(gpu)];
        both.into_iter().flatten().map(move |links| (links, gpu))
    });
    // First the GPUs of each kind of link, then the kinds with the same GPUs. That gives
    // "the PCIe links and NVLinks of GPU0-3".
    let by_kind = by_key(each).into_iter();
    let by_gpus = by_kind.map(|((kind, standing), gpus)| ((standing, ids(gpus)), kind.to_owned()));
    for ((standing, gpus), kinds) in by_key(by_gpus) {
        let kinds = names::joined(&kinds);
        let links = match gpus.len() == host.gpus().count() {
            true => format!("the GPUs' {kinds}"),
            false => format!("the {kinds} of {}", Devices::new(host, &gpus)),
        };
        match standing {
            Standing::Judged => basis.judged.push(links),
            Standing::Undecided => basis.not_judged.push(links + " could not be judged"),
            Standing::Unseen => basis.not_judged.push(links + " were not seen"),
        }
    }
    if basis == Basis::default() {
        basis.not_judged.push("no GPU was seen".to_owned());
    } else {
        basis.not_judged.extend(gpus_left_out(host));
    }
    basis.not_judged.extend(unread_input(host));
    with_what_else_is_sound(basis, verdicts)
}

/// The GPUs that a cut or filtered text leaves out, going by its own count and by their numbers.
fn gpus_left_out(host: &Topology) -> Option<String> {
    let by_numbers = host.gpus().map(|gpu| gpu.number().saturating_add(1)).max();
    let all = by_numbers.max(host.facts.driver.attached_gpus)? as usize;
    let unseen = all.saturating_sub(host.gpus().count());
    let were = names::agree(unseen, "was", "were");
    (unseen > 0).then(|| format!("{} {were} not seen", names::count(unseen, "other GPU")))
}

/// An output that was garbled, or past a limit, may be the one that shows the fault.
fn unread_input(host: &Topology) -> Option<String> {
    let mut gaps = host.facts.gaps.iter();
    let is_unread = |gap: &Gap| {
        (gap.topic, gap.cause) == (Topic::Input, Cause::Damaged) && gap.devices.is_empty()
    };
    gaps.any(is_unread)
        .then(|| "some of the input could not be read".to_owned())
}

/// The basis of a verdict on a job's log, which shows whether the job began and not the links.
pub fn of_log(host: &Topology, verdicts: &Verdicts) -> Basis {
    let mut basis = Basis::default();
    match host.facts.job.iter().any(|job| job.has_started) {
        true => basis.judged.push("the ranks' start-ups".to_owned()),
        false => basis.not_judged.push(NOT_STARTED.to_owned()),
    }
    basis.not_judged.extend(unread_input(host));
    with_what_else_is_sound(basis, verdicts)
}

const NOT_STARTED: &str = "the log does not show that its ranks finished starting (Init COMPLETE)";

fn with_what_else_is_sound(mut basis: Basis, verdicts: &Verdicts) -> Basis {
    let sound = ALSO_SOUND
        .iter()
        .filter(|(rule, _)| verdicts.passed.contains(rule));
    basis.judged.extend(sound.map(|(_, what)| what.to_string()));
    basis
}

fn was_run(verdicts: &Verdicts, rule: &HostRule) -> bool {
    !verdicts.ignored.contains(&rule.page.rule)
}

/// Says of each GPU's links how they stand, and what users call them.
struct Judge<'a> {
    host: &'a Topology,
    verdicts: &'a Verdicts,
    wires: Vec<wires::Wire<'a>>,
    /// The GPUs whose NVLinks are held to what they should have, by their states.
    with_states: Vec<DeviceId>,
    /// The figures of benchmarks that would have shown a fault, or did.
    telling: Vec<Figure>,
}

impl<'a> Judge<'a> {
    fn new(host: &'a Topology, verdicts: &'a Verdicts) -> Self {
        let states = link_states::of(host)
            .into_iter()
            .flat_map(|states| states.seen);
        let tests = was_run(verdicts, &measured_low::RULE).then(|| measured_low::tests(host));
        let figures = tests.into_iter().flatten().flat_map(|test| test.figures);
        Self {
            host,
            verdicts,
            wires: wires::all(host),
            with_states: ids(states.map(|seen| seen.device)),
            telling: figures.filter(|figure| figure.judges.is_some()).collect(),
        }
    }

    /// A measurement judges links whatever is known of their state.
    fn or_measured(&self, by_state: Standing, gpu: &Device, medium: Medium) -> Standing {
        // A copy between GPUs may have gone over NVLink that was not seen, and then says nothing of PCIe.
        let may_have_bypassed_pcie = medium == Medium::Pcie
            && !self.host.nvlink_observed()
            && gpu.gpu().is_some_and(Gpu::may_have_nvlink);
        let is_of_them = |figure: &Figure| {
            let is_between_gpus =
                figure.devices.len() > 1 && figure.traffic != Traffic::PeerThroughHost;
            figure.judges == Some(medium)
                && figure.devices.contains(&gpu.name)
                && !(is_between_gpus && may_have_bypassed_pcie)
        };
        match self.telling.iter().any(is_of_them) {
            true => Standing::Judged,
            false => by_state,
        }
    }

    /// For links that were seen: judged if their rule was run, and knew what they should be.
    fn judged_if(&self, is_decided: bool, rule: &HostRule) -> Standing {
        match is_decided && was_run(self.verdicts, rule) {
            true => Standing::Judged,
            false => Standing::Undecided,
        }
    }

    fn has_doubts(&self, rule: &HostRule) -> bool {
        self.verdicts
            .doubts()
            .any(|doubt| doubt.rule == rule.page.rule)
    }

    /// The way to the CPU. None for a GPU that has no link there.
    fn to_the_host(&self, gpu: &Device) -> Option<(&'static str, Standing)> {
        let bypass = gpu.gpu()?.host_link.map(|link| self.host.link(link));
        let (kind, by_state) = match bypass {
            None => ("PCIe links", self.by_its_width(gpu)),
            // An AMD GPU that bypasses PCIe is an APU, in one package with its CPU.
            Some(_) if gpu.gpu()?.vendor == Vendor::Amd => return None,
            Some(Link::C2c { links: None, .. }) => ("C2C links", Standing::Unseen),
            Some(Link::C2c { .. }) => ("C2C links", self.judged_if(true, &nvlink_down::RULE)),
            // A POWER host's. A matrix leaves these out, so it takes the state of each link.
            Some(_) => {
                let has_states = self.with_states.contains(&gpu.id);
                (
                    "NVLinks to the CPU",
                    self.judged_if(has_states, &nvlink_down::RULE),
                )
            }
        };
        // A copy to the host counts as PCIe's, whichever of these carries it.
        Some((kind, self.or_measured(by_state, gpu, Medium::Pcie)))
    }

    /// A link's speed is not needed, since an idle GPU lowers that.
    fn by_its_width(&self, gpu: &Device) -> Standing {
        let mut links = self.host.pcie_links(gpu);
        let own = links.find(|(_, link)| link.reading != Reading::InsidePackage);
        let Some(wire) = own.and_then(|(id, _)| self.wires.iter().find(|wire| wire.id == id))
        else {
            return Standing::Unseen;
        };
        // A module that claims fewer lanes than its model has cannot be held to its claim.
        let module = gpu.spec().filter(|spec| spec.form == Form::Board);
        let lanes = wire
            .link
            .lower_max
            .lanes
            .zip(module.and_then(|spec| spec.pcie().lanes));
        let claims_too_few = lanes.is_some_and(|(claimed, built)| claimed < built);
        let is_decided = !matches!(training::width(&self.wires, wire), Trained::Undecided);
        self.judged_if(is_decided && !claims_too_few, &pcie_width::RULE)
    }

    /// The way to other GPUs. None for one that is known to have no NVLink or xGMI, or that MIG
    /// mode keeps from using it.
    fn to_its_peers(&self, device: &Device) -> Option<(&'static str, Standing)> {
        let gpu = device.gpu()?;
        let by_state = match gpu.vendor {
            _ if !gpu.may_have_nvlink() || in_mig_mode(self.host, device) => return None,
            Vendor::Nvidia => self.by_its_nvlinks(device),
            Vendor::Amd if xgmi_down::sees(self.host, device) => {
                self.judged_if(!self.has_doubts(&xgmi_down::RULE), &xgmi_down::RULE)
            }
            Vendor::Amd | Vendor::Intel => Standing::Unseen,
        };
        Some((
            terms(gpu.vendor).many_links,
            self.or_measured(by_state, device, Medium::Nvlink),
        ))
    }

    fn by_its_nvlinks(&self, device: &Device) -> Standing {
        let has_ports = device.gpu().is_some_and(|gpu| gpu.ports.is_some());
        if self.with_states.contains(&device.id) {
            // With no model, the labels are all that can tell a list of links that is too short.
            let may_be_short = device.spec().is_none() && self.has_doubts(&nvlink_uneven::RULE);
            self.judged_if(!may_be_short, &nvlink_down::RULE)
        } else if has_ports || self.host.facts.has_matrix() {
            self.judged_if(
                nvlink_uneven::vouches_for(self.host, device),
                &nvlink_uneven::RULE,
            )
        } else {
            Standing::Unseen
        }
    }
}
