//! `nccl-transport`: a job's log shows a slower transport than NCCL's own rules should give.

use crate::capture::{Aspect, Sign, Transport};
use crate::findings::{Explanation, Finding, Outcome, Severity};
use crate::host::job::Job;
use crate::host::nccl::class::{self, Class, Span};
use crate::host::nccl::scenario::Scenario;
use crate::host::nccl::{self, network, pairs};
use crate::host::p2p::{self, P2p};
use crate::host::{Device, DeviceId, Topology};
use crate::rules::shared::HostRule;
use crate::rules::shared::named::{Devices, PairId, Pairs};
use crate::units::counting::by_key;
use crate::words::{self, names};

pub const RULE: HostRule = HostRule {
    page: Explanation {
        rule: "nccl-transport",
        summary: "A job used a slower transport than the links offer",
        finds: "A warning when an NCCL log shows host RAM or the network between GPUs that can \
            use P2P, TCP between hosts, or RDMA without GPUDirect from a GPU that has a NIC beside \
            it. Where the links are unknown it is a note, except for TCP, and for a job \
            larger than a host whose log says that GPUDirect RDMA is disabled for every NIC.",
        matters: "NCCL falls back without a warning, and every collective then runs at the pace of \
            its slowest connection.",
        spares: "Shared memory where NCCL's rules give it, as on GeForce cards; `Using network \
            Socket` in a job on one host; and what a setting explains, which is nccl-env.",
        needs: "The log of a run with NCCL_DEBUG=INFO, and `nvidia-smi topo -m` or a capture.",
        fix: "Give the job its RDMA devices or network plugin, load nvidia-peermem, and keep the \
            ranks of one host in one container.",
    },
    needs: &[Aspect::Log, Aspect::Transports],
    check: |host| find(host).worded(|fault| words(host, fault)),
};

/// A slower way that a job took.
#[derive(Debug, Clone, PartialEq)]
pub enum Fallback {
    /// These pairs of the host's GPUs did not use P2P.
    WithinTheHost { pairs: Vec<PairId>, missed: Missed },
    /// It reached other hosts over TCP.
    Tcp(TcpCause),
    /// It reached them over RDMA, with a copy in host RAM.
    NoGpudirect(NoGpudirect),
    /// It spans hosts, and NCCL says that the drivers give none of its NICs GPUDirect RDMA.
    GpudirectDisabled {
        /// Whether some GPU would still go without, since its NIC is beyond its switch.
        are_nics_far: bool,
    },
}

/// What a pair of GPUs could have used. But for the last, it went through host RAM instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Missed {
    /// NVLink or xGMI, which is known to join them.
    Nvlink,
    /// P2P over PCIe, which the driver allows.
    PcieP2p,
    /// P2P over PCIe, though nothing shows that the driver allows it. Only NVIDIA's GPUs get this,
    /// since RCCL's choice over PCIe is not predicted.
    PerhapsPcieP2p,
    /// NVLink, though nothing shows that the pair has it.
    PerhapsNvlink,
    /// Even host RAM: the pair went over the network.
    SharedMemory,
}

/// Why a job had no RDMA.
#[derive(Debug, Clone, PartialEq)]
pub enum TcpCause {
    /// This variable turns it off.
    Setting(&'static str),
    /// NCCL could not load libibverbs, through which it drives RDMA devices.
    NoVerbsLibrary,
    /// NCCL says that it found no device. `hca` is NCCL_IB_HCA, which may be what hid them.
    NoRdmaDevice { hca: Option<String> },
    /// The log does not say.
    Unknown { hca: Option<String> },
}

/// GPUs whose RDMA traffic all went through host RAM.
#[derive(Debug, Clone, PartialEq)]
pub struct NoGpudirect {
    pub gpus: Vec<DeviceId>,
    pub nic: NicPlace,
    /// NCCL says that the drivers cannot do it.
    pub lacks_support: bool,
    /// Whether another GPU of the job did have GPUDirect RDMA.
    pub others_had_it: bool,
}

/// Where a GPU's NIC is. By default NCCL uses GPUDirect RDMA only inside a PCIe switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NicPlace {
    OnItsSwitch,
    /// Beyond its switch, so that going without is NCCL's own choice.
    Farther,
    /// The evidence does not show.
    Unknown,
}

/// Few hosts have more GPUs than this, so a job with more ranks is taken to span hosts.
const GPUS_OF_A_HOST: usize = 8;

/// Holds each connection in the log against what NCCL's rules predict for the job as it ran.
pub fn find(host: &Topology) -> Outcome<Fallback> {
    let Some(job) = &host.facts.job else {
        return Outcome::CLEAN;
    };
    let scenario = Scenario::as_run(host);
    let mut faults = within_the_host(&scenario, job);
    faults.extend(tcp(&scenario, job).map(Fallback::Tcp));
    let staged = no_gpudirect(&scenario, job);
    let has_place = |place| staged.iter().any(|fault| fault.nic == place);
    // A GPU with a NIC on its switch has a warning of its own, which names it.
    if is_gpudirect_disabled(&scenario, job) && !has_place(NicPlace::OnItsSwitch) {
        let are_nics_far = has_place(NicPlace::Farther);
        faults.push(Fallback::GpudirectDisabled { are_nics_far });
    } else {
        faults.extend(staged.into_iter().map(Fallback::NoGpudirect));
    }
    Outcome::of(faults)
}

/// One fault for each thing that pairs of the host's GPUs missed.
fn within_the_host(scenario: &Scenario, job: &Job) -> Vec<Fallback> {
    // Most logs show nothing but P2P, which needs no prediction.
    if job.pairs.values().all(|seen| *seen == Transport::P2p) {
        return Vec::new();
    }
    let slower = pairs::predict(scenario).into_iter().filter_map(|due| {
        let [a, b] = due.gpus;
        let seen = job.observed(a.number(), b.number())?;
        Some((missed(scenario.topology, &due, seen)?, [a.id, b.id]))
    });
    let fault = |(missed, pairs)| Fallback::WithinTheHost { pairs, missed };
    by_key(slower).into_iter().map(fault).collect()
}

/// What a pair could have used. None where the transport that was `seen` is the one that the wiring
/// and the settings give.
fn missed(host: &Topology, due: &pairs::Prediction, seen: Transport) -> Option<Missed> {
    let (Span(nearest, farthest), [a, b]) = (due.class, due.gpus);
    match seen {
        Transport::P2p => None,
        Transport::Net if due.slowest == Transport::Net || due.nics_may_win => None,
        Transport::Net => Some(Missed::SharedMemory),
        _ if due.fastest > Transport::P2p => None,
        _ if due.slowest > Transport::P2p => {
            (nearest == Class::Nvl && farthest > Class::Nvl).then_some(Missed::PerhapsNvlink)
        }
        _ if farthest <= Class::Nvb => Some(Missed::Nvlink),
        _ if p2p::between(host, a, b) == P2p::Offered => Some(Missed::PcieP2p),
        _ => Some(Missed::PerhapsPcieP2p),
    }
}

/// Why the job used TCP between hosts, if it did.
fn tcp(scenario: &Scenario, job: &Job) -> Option<TcpCause> {
    // A host that alone has only TCP makes no connection at all.
    let has_only_tcp = job.networks.iter().eq(["Socket"]) && job.spans_hosts() == Some(true);
    let used_tcp = job.network.iter().any(|used| used.network == "Socket");
    let hca = scenario.value("NCCL_IB_HCA").map(str::to_owned);
    (has_only_tcp || used_tcp).then(|| match nccl::turned_off_by(scenario) {
        Some(variable) => TcpCause::Setting(variable),
        None if job.signs.contains(&Sign::NoVerbsLibrary) => TcpCause::NoVerbsLibrary,
        None if job.signs.contains(&Sign::NoRdmaDevice) => TcpCause::NoRdmaDevice { hca },
        None => TcpCause::Unknown { hca },
    })
}

/// Whether NCCL found GPUDirect RDMA unsupported on every RDMA device that it opened.
fn lacks_support(job: &Job) -> bool {
    job.signs.contains(&Sign::GpudirectUnsupported)
        && !job.signs.contains(&Sign::GpudirectSupported)
}

/// Whether a job needs the network, and lacks a GPUDirect RDMA that a driver could give it. The log
/// says so before it shows any connection.
fn is_gpudirect_disabled(scenario: &Scenario, job: &Job) -> bool {
    let host = scenario.topology;
    let most_here = match host.facts.lists(Aspect::Gpus) {
        true => host.gpus().count(),
        false => host.gpus().count().max(GPUS_OF_A_HOST),
    };
    // A few ranks on several hosts are a trial, or cloud machines that seldom have it.
    let spans_hosts = job.spans_hosts() != Some(false) && job.size > most_here;
    // A cloud's own network has it on some instances only, and no module changes that.
    let uses_verbs = job.networks.iter().all(|name| name.starts_with("IB"));
    let had_it = job.network.iter().any(|used| used.gpudirect);
    let cannot_have_it = scenario.gpus.iter().any(|gpu| gpu.is_geforce());
    spans_hosts && uses_verbs && lacks_support(job) && !had_it && !cannot_have_it
}

/// The GPUs that used RDMA and never GPUDirect. One fault for each place that their NICs have,
/// since each has its own fix.
fn no_gpudirect(scenario: &Scenario, job: &Job) -> Vec<NoGpudirect> {
    let went_without = |gpu: &Device| {
        let over_rdma = job.network.iter().filter(|used| used.network != "Socket");
        let mut own = over_rdma
            .filter(|used| used.gpu == Some(gpu.number()))
            .peekable();
        own.peek().is_some() && own.all(|used| !used.gpudirect)
    };
    if !scenario.gpus.iter().any(|gpu| went_without(gpu)) {
        return Vec::new();
    }
    let set = network::predict(scenario);
    let default = network::predict(&scenario.without(&network::GPUDIRECT_SWITCHES));
    let places = scenario.gpus.iter().enumerate().filter_map(|(at, gpu)| {
        // What a setting explains is nccl-env's to report.
        let is_by_setting = default[at].is_near() && !set[at].is_near();
        (went_without(gpu) && !is_by_setting && !gpu.is_geforce()).then(|| {
            (
                nic_place(scenario.topology, gpu, set[at].nics.first().copied()),
                gpu.id,
            )
        })
    });
    let fault = |(nic, gpus)| NoGpudirect {
        gpus,
        nic,
        lacks_support: lacks_support(job),
        others_had_it: job.network.iter().any(|used| used.gpudirect),
    };
    by_key(places).into_iter().map(fault).collect()
}

/// Where the NIC that NCCL would choose for a GPU is.
fn nic_place(host: &Topology, gpu: &Device, nic: Option<&Device>) -> NicPlace {
    let class = nic.map(|nic| class::over_pcie(host, gpu, nic));
    match class.and_then(|class| class.is_within(Span::of(Class::Pxb))) {
        Some(true) => NicPlace::OnItsSwitch,
        Some(false) => NicPlace::Farther,
        None => NicPlace::Unknown,
    }
}

fn words(host: &Topology, fault: Fallback) -> Finding {
    match fault {
        Fallback::WithinTheHost { pairs, missed } => pair_words(host, &pairs, missed),
        Fallback::Tcp(cause) => tcp_words(host, cause),
        Fallback::NoGpudirect(fault) => gpudirect_words(host, fault),
        Fallback::GpudirectDisabled { are_nics_far } => disabled_words(host, are_nics_far),
    }
}

fn pair_words(host: &Topology, pairs: &[PairId], missed: Missed) -> Finding {
    let (pairs, terms) = (Pairs::new(host, pairs), words::terms(host.vendor()));
    let ask_the_driver = format!("`{}` gives the driver's answer", terms.p2p_command);
    let find_what_isolates = format!(
        "look for NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, and check that each rank can see the \
         others' GPUs; {ask_the_driver}"
    );
    let (severity, remark, fix) = match missed {
        Missed::Nvlink => (
            Severity::Warning,
            format!(", although {} joins them", terms.interconnect),
            find_what_isolates,
        ),
        Missed::PcieP2p => (
            Severity::Warning,
            ", although the driver allows P2P".to_owned(),
            find_what_isolates,
        ),
        Missed::PerhapsPcieP2p => (
            Severity::Note,
            "; they are near enough for P2P, if the driver allows it".to_owned(),
            format!("none on GeForce cards; {ask_the_driver}"),
        ),
        Missed::PerhapsNvlink => (
            Severity::Note,
            format!(
                ", and nothing shows whether they have {}",
                terms.interconnect
            ),
            format!("add the output of `{}`", terms.matrix_command),
        ),
        Missed::SharedMemory => {
            let fix = "run the ranks of a host in one container, or share /dev/shm and the host \
                name between them (docker run --ipc=host --uts=host)";
            let remark = ", although they are in one host";
            (Severity::Warning, remark.to_owned(), fix.to_owned())
        }
    };
    let (way, seen, due) = match missed {
        Missed::SharedMemory => ("over the network", Transport::Net, Transport::Shm),
        _ => ("through host RAM (SHM)", Transport::Shm, Transport::P2p),
    };
    let message = format!("the job sent {} {way}{remark}", pairs.in_brief());
    Finding::new(severity, message, fix)
        .about(pairs.members().subjects())
        .with("pairs", &pairs)
        .against("transport", seen, due)
}

fn tcp_words(host: &Topology, cause: TcpCause) -> Finding {
    let finding = |remark: &str, fix: &str| {
        let message = format!("the job uses TCP between hosts{remark}");
        Finding::new(Severity::Warning, message, fix).against("network", "Socket", "IB")
    };
    let plugin = "on EFA or Slingshot, put the NCCL network plugin on its library path";
    let without_a_device = |because: &str, hca: Option<String>| {
        let setting = names::clause(hca.as_ref(), |hca| format!(" (NCCL_IB_HCA={hca})"));
        let fix = format!(
            "check that a port is active (ibstat) and that the job can open /dev/infiniband; \
             {plugin}"
        );
        finding(&format!("{because}{setting}"), &fix)
            .with_known("NCCL_IB_HCA", hca)
            .followed_by((!host.sees(Aspect::RdmaPorts)).then_some("ibstat"))
    };
    match cause {
        TcpCause::Setting(variable) => {
            let because = format!(", because of {variable}");
            finding(&because, &format!("unset {variable}")).with("variable", variable)
        }
        TcpCause::NoVerbsLibrary => finding(
            ", because NCCL could not load libibverbs",
            &format!("install rdma-core where the job runs; {plugin}"),
        ),
        TcpCause::NoRdmaDevice { hca } => {
            without_a_device(", because NCCL found no RDMA device", hca)
        }
        TcpCause::Unknown { hca } => without_a_device("", hca),
    }
}

fn gpudirect_words(host: &Topology, fault: NoGpudirect) -> Finding {
    let gpus = Devices::new(host, &fault.gpus);
    let terms = words::terms(host.vendor());
    let enable = terms.gpudirect_fix;
    let force = "NCCL_NET_GDR_LEVEL=PHB forces it, which is faster on some CPUs and slower on \
        others; measure both";
    let (remark, fix) = match fault.nic {
        NicPlace::Farther => {
            let them = gpus.agree("it", "them");
            let remark = format!("; no NIC shares a PCIe switch with {them}");
            (remark, force.to_owned())
        }
        _ if fault.lacks_support => {
            let remark = "; NCCL found no support for it in the drivers";
            (remark.to_owned(), enable.to_owned())
        }
        NicPlace::OnItsSwitch => {
            let their = gpus.agree("its", "their");
            let remark = format!(", although a NIC is on {their} PCIe switch");
            (remark, enable.to_owned())
        }
        NicPlace::Unknown => {
            let matrix = terms.nic_matrix_command;
            let fix = format!("if `{matrix}` shows a NIC at PIX or PXB, {enable}");
            (String::new(), fix)
        }
    };
    // The GPUs are named only where something sets them apart.
    let who = match fault.nic {
        NicPlace::Unknown if !fault.others_had_it => "the job".to_owned(),
        _ => gpus.to_string(),
    };
    let severity = match fault.nic {
        NicPlace::OnItsSwitch => Severity::Warning,
        _ => Severity::Note,
    };
    let message = format!(
        "{who} used RDMA without GPUDirect, so traffic to other hosts goes through host RAM{remark}"
    );
    Finding::new(severity, message, fix)
        .about(gpus.subjects())
        .against("gpudirect", false, true)
}

fn disabled_words(host: &Topology, are_nics_far: bool) -> Finding {
    let message = "GPUDirect RDMA is disabled for every NIC of the job, so traffic to other hosts \
                   goes through host RAM";
    let mut fix = words::terms(host.vendor()).gpudirect_fix.to_owned();
    if are_nics_far {
        fix += "; a GPU with no NIC on its PCIe switch also needs NCCL_NET_GDR_LEVEL=PHB";
    }
    Finding::new(Severity::Warning, message, fix).against("gpudirect", false, true)
}
