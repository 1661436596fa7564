//! Hosts with nothing wrong. The expected rates are those at the head of the stand-in.

use super::host::{Host, body, rates};
use crate::common::{items, problems, run, topo, unwrapped};
use serde_json::{Value, json};
use std::collections::BTreeSet;

#[track_caller]
fn assert_rates(report: &Value, test: &str, paths: usize, expected: f64) {
    let rates = rates(report, test);
    let is_near = |rate: &f64| (rate / expected - 1.0).abs() < 0.01;
    let is_right = rates.len() == paths && rates.values().all(is_near);
    assert!(is_right, "{test}: {rates:?}");
}

#[test]
fn every_path_is_measured_in_every_way_and_passes() {
    let report = Host::new("").report();
    assert_eq!(report["schema"], "topo.measure/1");
    assert_eq!(
        (&report["verdict"], problems(&report)),
        (&json!("passed"), vec![])
    );
    for (test, paths, rate) in [
        ("host-to-gpu", 4, 25.0),
        ("gpu-to-host", 4, 25.0),
        ("host-to-all-gpus", 4, 25.0),
        ("all-gpus-to-host", 4, 25.0),
        ("peer-off", 12, 16.0),
        ("peer-on", 12, 26.0),
        ("kernel-stores", 12, 24.0),
        ("kernel-loads", 12, 24.0),
    ] {
        assert_rates(&report, test, paths, rate);
    }
    for rule in ["data-corrupt", "p2p-broken", "measured-low", "pcie-speed"] {
        assert!(items(&report["passed"]).contains(&json!(rule)), "{rule}");
    }
    // 0.1 µs to start, and 256 bytes at 26 GB/s.
    let latencies = items(&report["latencies"]).iter();
    let latencies = Vec::from_iter(latencies.map(|own| own["microseconds"].as_f64()));
    assert_eq!(latencies, [Some(0.11); 12]);
    let schema = jsonschema::validator_for(&topo(&["schema", "measure"]).json()).unwrap();
    assert!(schema.is_valid(&report) && !schema.is_valid(&json!({"schema": "topo"})));
}

#[test]
fn each_pair_is_copied_both_ways_by_each_mover_at_three_sizes() {
    let host = Host::flat(2, "");
    host.measure(&["--rounds", "5"]).ok();
    let copies = host.copies();
    for mover in ["staged", "engine", "stores", "loads"] {
        for ends in [(0, 1), (1, 0)] {
            let own = copies.iter().filter(|copy| (copy.from, copy.to) == ends);
            let own = own.filter(|copy| copy.mover == mover);
            let sizes = Vec::from_iter(own.map(|copy| copy.bytes));
            assert_eq!(BTreeSet::from_iter(&sizes).len(), 3, "{mover}");
            let large = sizes.iter().filter(|bytes| **bytes == 1 << 20);
            assert_eq!(large.count(), 1 + 5, "a warm-up and five rounds");
        }
    }
}

#[test]
fn eight_gpus_on_nvswitch_fit_one_screen() {
    let run = Host::flat(8, "STANDIN_NVLINK=switch").measure(&[]);
    insta::assert_snapshot!(body(&run));
    assert!(run.stdout.lines().count() <= 30);
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
}

#[test]
fn more_than_eight_peers_are_taken_in_turn() {
    let report = Host::flat(10, "")
        .measure(&["--json", "--rounds", "1"])
        .json();
    assert_rates(&report, "peer-on", 90, 26.0);
}

#[test]
fn cards_without_p2p_are_not_broken() {
    let host = Host::new("CUDA_NO_P2P=1 STANDIN_P2P=2");
    let report = host.report();
    assert_eq!(
        (&report["verdict"], problems(&report)),
        (&json!("passed"), vec![])
    );
    assert_rates(&report, "peer-off", 12, 16.0);
    assert!(rates(&report, "peer-on").is_empty());
    assert_eq!(items(&report["latencies"]).len(), 12);
    insta::assert_snapshot!(body(&host.measure(&[])));
}

#[test]
fn without_a_jit_the_copy_engines_stand_and_the_kernel_is_untested() {
    let host = Host::new("CUDA_JIT=221");
    let report = host.measure(&["--json", "--fail-on", "warning"]).json();
    assert_eq!(report["verdict"], "passed");
    assert_rates(&report, "peer-on", 12, 26.0);
    assert!(rates(&report, "kernel-loads").is_empty());
    let untested = report["untested"][0].as_str().unwrap();
    assert!(untested.contains("GPU0-3") && untested.contains("JIT_COMPILER_NOT_FOUND"));
    assert_eq!(host.logged("init").len(), 1, "it needs no new process");
}

#[test]
fn a_shared_uplink_shows_when_all_copy_at_once_and_is_no_fault() {
    let host = Host::new("CUDA_SHARED=0,1");
    let report = host.report();
    let together = Vec::from_iter(rates(&report, "host-to-all-gpus").into_values());
    assert_eq!(
        Vec::from_iter(together.iter().map(|rate| rate.ceil())),
        [13.0, 13.0, 25.0, 25.0]
    );
    assert_eq!(report["verdict"], "passed");
    assert!(host.measure(&[]).ok().contains("Shared: GPU0-1 slow down"));
}

#[test]
fn memory_comes_from_the_near_node_and_then_the_far_one() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = Vec::from_iter((0..1024).filter(|cpu| allowed.is_set(*cpu)));
    let [first, .., last] = cpus[..] else {
        return eprintln!("skipped: two NUMA nodes need two CPUs");
    };
    let host = Host::on_nodes(&[0, 1], &format!("CUDA_NODE1={last}"));
    host.give_cpus(0, &first.to_string());
    host.give_cpus(1, &last.to_string());
    // That rule goes by the nodes that this machine really has.
    let flags = ["--json", "--ignore", "cpuset-remote"];
    let report = host.measure(&flags).json();
    assert_rates(&report, "host-to-gpu", 4, 25.0);
    assert_rates(&report, "gpu-to-host", 4, 25.0);
    assert_rates(&report, "far-host-to-gpu", 4, 18.0);
    assert_rates(&report, "gpu-to-far-host", 4, 18.0);
    assert_eq!(report["verdict"], "passed");

    // A job that may not use GPU3's node gets far memory for it, which is no slow GPU.
    host.tree
        .write("proc/self/status", "Mems_allowed_list:\t0\n");
    // The kernel would keep memory on node 0. The stand-in goes by the CPU, so that is held there.
    let mut on_node_0 = rustix::thread::CpuSet::new();
    on_node_0.set(first);
    rustix::thread::sched_setaffinity(None, &on_node_0).unwrap();
    let report = host.measure(&flags).json();
    rustix::thread::sched_setaffinity(None, &allowed).unwrap();
    assert!(rates(&report, "host-to-gpu")["GPU3-HOST"] < 18.0);
    assert_eq!(problems(&report), [""; 0]);
    assert!(report["untested"][0].as_str().unwrap().contains("GPU3"));
}

/// The sizes are a 128th of the default's, and scale with it.
#[test]
fn eight_gpus_on_a_slow_link_take_under_a_minute_by_arithmetic() {
    const GEN3_X4: f64 = 3e9;
    const NVLINK: f64 = 380e9;
    const COMPARING: f64 = 5e9;
    /// For CUDA and two probes to start, and for the GPUs' local copies.
    const OTHER_S: f64 = 12.0;
    let help = topo(&["measure", "--help"]).ok();
    assert!(help.contains("[default: 128]"));
    for (settings, direct) in [
        ("CUDA_SLOW=h>*,*>h,s*>*,*>*", GEN3_X4),
        ("CUDA_SLOW=h>*,*>h,s*>* STANDIN_NVLINK=switch", NVLINK),
    ] {
        let host = Host::flat(8, &format!("CUDA_PERCENT=12 {settings}"));
        host.measure(&[]);
        let seconds = host.copies().into_iter().map(|copy| {
            let per_byte = match (copy.from, copy.to, copy.mover.as_str()) {
                (_, -1, _) => 1.0 / GEN3_X4 + 1.0 / COMPARING,
                (-1, ..) => 1.0 / GEN3_X4,
                (.., "staged") => 2.0 / GEN3_X4,
                _ => 1.0 / direct,
            };
            copy.bytes as f64 * 128.0 * per_byte
        });
        let total = OTHER_S + seconds.sum::<f64>();
        eprintln!("{settings}: {total:.0} s");
        assert!(total > OTHER_S + 1.0 && total < 60.0, "{total}");
    }
}

#[test]
fn other_commands_give_no_gpu_work_and_ask_for_it() {
    let host = Host::new("");
    for command in ["show", "capture", "bandwidth"] {
        run(&mut host.command(&[command])).ok();
    }
    let report = run(&mut host.command(&["check", "--json"])).json();
    assert_eq!(host.logged(""), [""; 0]);
    let rules = ["data-corrupt", "p2p-broken", "pcie-speed"];
    let next = json!({"command": "topo measure", "rules": rules});
    assert!(items(&report["next"]).contains(&next), "{}", report["next"]);
    assert!(!host.report()["next"].to_string().contains("topo measure"));
    let text = run(&mut host.command(&["check", "--verbose"])).ok();
    assert!(unwrapped(&text).contains("topo measure data-corrupt"));
}
