//! A fault does not become the norm by being common. Each kind of damage strikes one device after
//! another, up to all of them, and the result never gets milder.

use super::*;
use crate::capture::{GpuRecord, PortState, RdmaPort};
use crate::findings::Verdict;
use crate::host::Device;
use crate::rules::fleet::baseline::Baseline;
use crate::testing::sweeps;
use crate::units::{Generation, Lanes, LinkMode};

/// One kind of fault.
#[derive(Clone, Copy)]
struct Damage {
    name: &'static str,
    /// The rule that is there to find it.
    rule: &'static str,
    strikes: fn(&Device) -> bool,
    /// Plants it in the function at an address.
    plant: fn(&mut Capture, PciAddress),
    /// Whether enough of it leaves a host that looks like another design.
    may_be_design: bool,
}

const fn on_gpus(
    name: &'static str,
    rule: &'static str,
    plant: fn(&mut Capture, PciAddress),
) -> Damage {
    Damage {
        name,
        rule,
        strikes: Device::is_gpu,
        plant,
        may_be_design: false,
    }
}

const fn on_nics(
    name: &'static str,
    rule: &'static str,
    plant: fn(&mut Capture, PciAddress),
) -> Damage {
    Damage {
        strikes: Device::is_data_nic,
        ..on_gpus(name, rule, plant)
    }
}

const fn or_a_design(damage: Damage) -> Damage {
    Damage {
        may_be_design: true,
        ..damage
    }
}

fn both_ends(host: &mut Capture, at: PciAddress, change: fn(&mut LinkMode)) {
    let port = testing::function_at(host, at).parent;
    for end in [Some(at), port].into_iter().flatten() {
        change(&mut testing::function_at(host, end).link);
    }
}

fn ports(host: &mut Capture, at: PciAddress, change: fn(&mut RdmaPort)) {
    let devices = testing::function_at(host, at).rdma.iter_mut();
    devices
        .flat_map(|device| &mut device.ports)
        .for_each(change);
}

fn record(host: &mut Capture, at: PciAddress, change: fn(&mut GpuRecord)) {
    let gpus = host.gpus.iter_mut();
    gpus.filter(|gpu| gpu.address == Some(at)).for_each(change);
}

fn links_down(gpu: &mut GpuRecord, count: usize) {
    let links = gpu.nvlinks.iter_mut().flatten();
    links
        .take(count)
        .for_each(|link| link.state = NvLinkState::INACTIVE);
}

fn leave_the_bus(host: &mut Capture, at: PciAddress) {
    host.pci.retain(|function| function.address != at);
    host.gpus.retain(|gpu| gpu.address != Some(at));
}

/// The others count none, as they would on a live host.
fn count_errors(host: &mut Capture, at: PciAddress, correctable: u64, fatal: u64) {
    for function in &mut host.pci {
        function.aer.get_or_insert(capture::Aer {
            correctable: Some(0),
            nonfatal: Some(0),
            fatal: Some(0),
        });
    }
    let counts = testing::function_at(host, at).aer.as_mut().unwrap();
    (counts.correctable, counts.fatal) = (Some(correctable), Some(fatal));
}

const DAMAGE: &[Damage] = &[
    on_gpus("narrow GPU", "pcie-width", |host, at| {
        both_ends(host, at, |link| link.lanes = Lanes::new(2).min(link.lanes))
    }),
    on_nics("narrow NIC", "pcie-width", |host, at| {
        both_ends(host, at, |link| link.lanes = Lanes::new(4))
    }),
    on_nics("slow NIC link", "pcie-speed", |host, at| {
        both_ends(host, at, |link| link.generation = Generation::new(1))
    }),
    on_gpus("one NVLink down", "nvlink-down", |host, at| {
        record(host, at, |gpu| links_down(gpu, 1))
    }),
    on_gpus("all NVLinks down", "nvlink-down", |host, at| {
        record(host, at, |gpu| links_down(gpu, 99))
    }),
    on_gpus("slow NVLinks", "nvlink-down", |host, at| {
        record(host, at, |gpu| {
            gpu.nvlinks
                .iter_mut()
                .flatten()
                .for_each(|link| link.mbytes_per_s = Some(6_000))
        })
    }),
    on_gpus("one C2C link down", "nvlink-down", |host, at| {
        record(host, at, |gpu| {
            gpu.c2c.iter_mut().for_each(|c2c| c2c.active_links -= 1)
        })
    }),
    on_gpus("noisy NVLink", "nvlink-errors", |host, at| {
        record(host, at, |gpu| {
            for link in gpu.nvlinks.iter_mut().flatten() {
                link.errors.get_or_insert_default().crc = Some(5000);
            }
        })
    }),
    on_gpus("lost GPU", "device-missing", |host, at| {
        record(host, at, |gpu| {
            gpu.error = Some(capture::DriverError::GPU_LOST)
        })
    }),
    on_gpus("BAR with no address", "bar-size", |host, at| {
        testing::function_at(host, at).bar_unassigned = true
    }),
    on_gpus("uncorrectable memory errors", "gpu-fault", |host, at| {
        record(host, at, |gpu| gpu.health.uncorrectable_errors = Some(2))
    }),
    on_gpus("hot GPU", "gpu-fault", |host, at| {
        record(host, at, |gpu| gpu.health.thermal_slowdown = Some(true))
    }),
    on_gpus("fatal PCIe errors", "link-errors", |host, at| {
        count_errors(host, at, 0, 40)
    }),
    on_nics("port down", "nic-degraded", |host, at| {
        ports(host, at, |port| port.state = Some(PortState(1)))
    }),
    on_nics("port waiting", "nic-degraded", |host, at| {
        ports(host, at, |port| port.state = Some(PortState(2)))
    }),
    or_a_design(on_gpus(
        "corrected PCIe errors",
        "link-errors",
        |host, at| count_errors(host, at, 9000, 0),
    )),
    or_a_design(on_gpus("slow xGMI", "xgmi-down", |host, at| {
        for gpu in &mut host.gpus {
            gpu.xgmi_mbytes_per_s.get_or_insert(64_000);
        }
        record(host, at, |gpu| gpu.xgmi_mbytes_per_s = Some(20_000))
    })),
    or_a_design(on_nics("port at half rate", "nic-degraded", |host, at| {
        ports(host, at, |port| {
            port.mbits_per_s = port.mbits_per_s.map(|rate| rate / 2)
        })
    })),
    or_a_design(on_nics(
        "NIC without a driver",
        "nic-distant",
        |host, at| testing::function_at(host, at).rdma.clear(),
    )),
    or_a_design(on_nics("small MTU", "rdma-config", |host, at| {
        for at in Vec::from_iter(host.pci.iter().map(|function| function.address)) {
            ports(host, at, |port| _ = port.active_mtu.get_or_insert(4096));
        }
        ports(host, at, |port| port.active_mtu = Some(1024))
    })),
    or_a_design(on_nics("NIC gone", "nic-distant", leave_the_bus)),
    or_a_design(on_gpus("GPU gone", "device-missing", leave_the_bus)),
];

/// The rules about what neither a machine's model nor a baseline fixes.
const NOT_OF_THE_BUILD: [&str; 3] = ["link-errors", "xgmi-down", "rdma-config"];

/// Strikes an example again and again, in a seeded order and each device once, and gives what
/// `check` says after each blow.
fn blows(
    name: &str,
    kinds: &[Damage],
    seed: u64,
    check: impl Fn(&Topology) -> Verdicts,
) -> Vec<Verdicts> {
    let mut host = example(name);
    let mut all = Vec::new();
    for device in &testing::topology(&host).devices {
        let kinds = kinds.iter().filter(|kind| (kind.strikes)(device));
        all.extend(kinds.map(|kind| (kind, device.address.unwrap())));
    }
    fastrand::Rng::with_seed(seed).shuffle(&mut all);
    let mut struck = std::collections::HashSet::new();
    all.retain(|(_, at)| struck.insert(*at));
    let strike = |(kind, at): (&Damage, _)| {
        (kind.plant)(&mut host, at);
        check(&testing::topology(&host))
    };
    all.into_iter().map(strike).collect()
}

fn plain(host: &Topology) -> Verdicts {
    rules::check(host, &[])
}

/// What is wrong with a run of results that each have one more fault of a `rule`'s than the last.
/// With `may_be_design` the rule may fall back to a note or a doubt, but never to a pass.
fn milder(results: &[Verdicts], rule: &str, may_be_design: bool) -> Option<String> {
    let verdicts = Vec::from_iter(results.iter().map(|result| result.verdict));
    let fails = Vec::from_iter(results.iter().map(|result| !result.passed.contains(&rule)));
    if !fails.is_sorted() {
        Some(format!("{rule} passes again: {fails:?}"))
    } else {
        (!may_be_design && !verdicts.is_sorted()).then(|| format!("{verdicts:?}"))
    }
}

#[test]
fn one_more_fault_of_a_kind_is_never_milder() {
    let mut failures = Vec::new();
    for (first, name) in testing::examples().into_iter().enumerate() {
        // Each machine starts at another kind, so that a sample still has them all.
        let kinds = (0..).zip(DAMAGE).cycle().skip(first).take(DAMAGE.len());
        for (seed, kind) in sweeps::sample(kinds) {
            // topo knows what a DGX is built with.
            let is_known = name.starts_with("dgx") && !NOT_OF_THE_BUILD.contains(&kind.rule);
            let may_be_design = match (name, kind.name) {
                // Cards need no bridge, and this B300 has a name that does not give its links.
                ("desktop", "all NVLinks down") | ("b300", "one NVLink down") => true,
                ("b300", "slow NVLinks") => continue,
                // Two old NICs at one rate leave no trace of a higher one. That takes a baseline.
                ("power8-p100", "port at half rate") => continue,
                _ => kind.may_be_design && !is_known,
            };
            let failure = milder(
                &blows(name, &[*kind], seed, plain),
                kind.rule,
                may_be_design,
            );
            failures.extend(failure.map(|failure| format!("{name}, {}: {failure}", kind.name)));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn each_kind_of_damage_is_found_by_its_rule() {
    for kind in DAMAGE {
        let is_found = |name: &&str| {
            let results = blows(name, &[*kind], 0, plain);
            results
                .iter()
                .any(|result| result.findings.iter().any(|found| found.is_of(kind.rule)))
        };
        assert!(
            ["dgx-h100", "gb200", "mi300x"].iter().any(is_found),
            "{}",
            kind.name
        );
    }
}

#[test]
fn one_more_fault_of_any_kind_is_never_milder() {
    for name in ["dgx-h100", "dgx-a100", "dgx1-v100"] {
        for seed in sweeps::sample(0..12) {
            let results = blows(name, DAMAGE, seed, plain);
            assert!(
                results.is_sorted_by_key(Verdicts::worst),
                "{name}, seed {seed}"
            );
        }
    }
}

#[test]
fn with_a_baseline_what_could_be_a_design_is_an_error() {
    let changes_the_build =
        |kind: &&Damage| kind.may_be_design && !NOT_OF_THE_BUILD.contains(&kind.rule);
    for name in ["gb200", "rtx-pro-5000", "h20"] {
        let baseline = Baseline::new(testing::topology(&example(name)));
        let check = |host: &Topology| {
            rules::check_with(host, &[], vec![("baseline", baseline.judge(host))], None)
        };
        for kind in DAMAGE.iter().filter(changes_the_build) {
            for result in blows(name, &[*kind], 1, check) {
                assert_eq!(result.verdict, Verdict::Failed, "{name}: {}", kind.name);
            }
        }
    }
}

/// What `check` says of a paste about eight devices, with one of them damaged, then two, up to all.
fn pasted(text: impl Fn(usize) -> String) -> Vec<Verdicts> {
    let check = |damaged| plain(&Topology::new(testing::read(&text(damaged)).unwrap()));
    (1..=8).map(check).collect()
}

fn verdicts(results: &[Verdicts]) -> Vec<Verdict> {
    results.iter().map(|result| result.verdict).collect()
}

fn ibstat(rates: impl Iterator<Item = u32>) -> String {
    String::from_iter(rates.enumerate().map(|(nic, rate)| {
        format!(
            "CA 'mlx5_{nic}'\n\tCA type: MT4129\n\tNumber of ports: 1\n\tPort 1:\n\
             \t\tState: Active\n\t\tRate: {rate}\n\t\tLink layer: InfiniBand\n"
        )
    }))
}

#[test]
fn slow_ports_in_ibstat_warn_until_they_could_be_a_design() {
    let rates = |slow, all| (0..all).map(move |nic| if nic < slow { 100 } else { 400 });
    let results = pasted(|slow| ibstat(rates(slow, 8)));
    assert_eq!(verdicts(&results[..7]), [Verdict::Warned; 7]);
    assert_eq!(milder(&results, "nic-degraded", true), None);
    // Eight rails, and two faster cards for storage.
    let design = &pasted(|slow| ibstat(rates(slow, 10)))[7];
    assert_eq!(design.verdict, Verdict::Unchecked);
    assert!(design.doubts().any(|doubt| doubt.rule == "nic-degraded"));
}

#[test]
fn links_that_are_down_in_a_paste_are_an_error_however_many() {
    let states = |model: &str, damaged: usize, down: usize| {
        let mut text = String::new();
        for gpu in 0..8 {
            text += &format!("GPU {gpu}: {model} (UUID: GPU-0000000{gpu})\n");
            for link in 0..18 {
                let is_down = gpu < damaged && link < down;
                let state = if is_down { "<inactive>" } else { "26.562 GB/s" };
                text += &format!("\t Link {link}: {state}\n");
            }
        }
        text
    };
    for down in [1, 18] {
        let known = pasted(|damaged| states("NVIDIA H100 80GB HBM3", damaged, down));
        assert_eq!(verdicts(&known), [Verdict::Failed; 8]);
        let unknown = pasted(|damaged| states("NVIDIA X9000", damaged, down));
        assert_eq!(milder(&unknown, "nvlink-down", true), None);
        assert!(unknown[7].basis.judged.is_empty());
    }
}

#[test]
fn a_count_of_links_that_no_model_has_does_not_pass_by_being_even() {
    let matrix = |damaged: usize| {
        let mut text = String::from_iter((0..8).map(|gpu| format!("\tGPU{gpu}")));
        for a in 0..8 {
            let label = |b: usize| match (a == b, a.min(b) < damaged) {
                (true, _) => "\tX",
                (_, true) => "\tNV17",
                _ => "\tNV18",
            };
            text += &format!("\nGPU{a}{}", String::from_iter((0..8).map(label)));
        }
        text + "\n"
    };
    let results = pasted(matrix);
    assert_eq!(verdicts(&results[..6]), [Verdict::Warned; 6]);
    assert_eq!(milder(&results, "nvlink-uneven", true), None);
}

#[test]
fn slow_paths_in_a_benchmark_do_not_pass_by_being_most() {
    let copies = |slow: usize| {
        let gpus = String::from_iter((0..8).map(|gpu| format!("Device {gpu}: NVIDIA L40S\n")));
        let heads = String::from_iter((0..8).map(|gpu| format!("{gpu:>10}")));
        let rates = (0..8).map(|gpu| {
            if gpu < slow {
                "     17.00"
            } else {
                "     27.00"
            }
        });
        format!(
            "nvbandwidth Version: v0.7\n{gpus}\nRunning host_to_device_memcpy_ce.\n\
             memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n  {heads}\n 0{}\n\n\
             SUM host_to_device_memcpy_ce 200.00\n",
            String::from_iter(rates)
        )
    };
    let results = pasted(copies);
    assert_eq!(results[0].verdict, Verdict::Warned);
    // With all eight at 54 % of their ceiling, none is low and none vouches for its link.
    assert_eq!(milder(&results[..7], "measured-low", true), None);
    assert!(
        results
            .iter()
            .all(|result| result.verdict != Verdict::Passed)
    );
}

#[test]
fn any_number_of_nvswitches_gone_is_an_error() {
    for name in ["dgx-h100", "dgx-a100", "dgx2", "h20"] {
        let mut host = example(name);
        while let Some(chip) = host.pci.iter().position(|function| function.is_nvswitch()) {
            host.pci.remove(chip);
            assert_eq!(impact(&host, "device-missing"), ["error"]);
        }
    }
}

#[test]
fn rails_that_are_all_down_are_found_beside_a_storage_nic_that_is_up() {
    let mut host = machine("NVIDIA L40S", "", &["plx(gpu nic)", "plx(gpu nic)", "dual"]);
    ["NIC0", "NIC1"]
        .into_iter()
        .for_each(|nic| port(&mut host, nic).state = Some(capture::PortState(1)));
    assert_eq!(
        alarms(&host),
        ["warning nic-degraded NIC0", "warning nic-degraded NIC1"]
    );
}
