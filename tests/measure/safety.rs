//! Hangs, interrupts, and the GPUs that must be left alone.

use super::host::{Host, evidence, finding, rates, skipped};
use crate::common::driver::CUDA;
use crate::common::sysfs::GPUS;
use crate::common::{problems, topo, unwrapped};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::process::Stdio;
use std::time::{Duration, Instant};

/// A sound step takes milliseconds, so this leaves room for a very busy machine.
const HASTY: [&str; 3] = ["--json", "--timeout", "4"];

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a process has ended, though nobody may have collected it yet.
fn has_ended(pid: &str) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
    status.map_or(true, |status| status.contains("State:\tZ"))
}

#[test]
fn a_hang_is_its_pairs_and_the_others_are_still_measured() {
    let host = Host::new("CUDA_HANG=0>1");
    let report = host.measure(&HASTY).json();
    assert_eq!(problems(&report), ["p2p-broken"]);
    let found = finding(&report, "p2p-broken");
    assert_eq!(found["devices"], json!(["GPU0", "GPU1"]));
    assert_eq!(evidence(found, "timeout_s"), 4.0);
    assert_eq!(rates(&report, "kernel-loads").len(), 10);
    let hung = host.logged("hang");
    assert_eq!(hung.len(), 1, "the pair is not tried again");
    wait_until(|| has_ended(&hung[0]));
}

#[test]
fn a_gpu_that_a_failure_leaves_stuck_is_not_blamed_on_its_other_peers() {
    let mut host = Host::new("CUDA_FAIL=0>1");
    host.set("CUDA_WEDGE", &host.file("wedged"));
    let report = host.report();
    assert_eq!(problems(&report), ["p2p-broken"]);
    assert_eq!(
        finding(&report, "p2p-broken")["devices"],
        json!(["GPU0", "GPU1"])
    );
    assert_eq!(skipped(&report), json!(["stuck", null, null, null]));
    assert_eq!(rates(&report, "peer-on").len(), 6);
}

#[test]
fn a_gpu_that_is_lost_during_the_copies_is_missing_and_the_results_stand() {
    let shifted = format!("STANDIN_GPUS={}", GPUS[1..].join(","));
    for later in ["STANDIN_LOST=0", &shifted] {
        let mut host = Host::new("CUDA_FAIL=0>1");
        host.set("CUDA_WEDGE", &host.file("wedged"));
        host.set("CUDA_LATER", later);
        host.set("LD_PRELOAD", CUDA.join("libcuda.so.1").to_str().unwrap());
        let report = host.report();
        for rule in ["device-missing", "p2p-broken"] {
            assert!(problems(&report).contains(&rule), "{later}: {rule}");
        }
        assert_eq!(rates(&report, "peer-off").len(), 12);
    }
}

#[test]
fn cuda_that_never_starts_is_an_error() {
    let run = Host::new("CUDA_HANG=init").measure(&["--json", "--timeout", "0.1"]);
    assert_eq!(run.status, 1);
    assert_eq!(problems(&run.json()), ["incomplete"]);
}

#[test]
fn no_child_outlives_an_interrupt_or_a_kill() {
    // A background job inherits an ignored SIGINT, so SIGTERM stands in for it.
    for signal in [Signal::TERM, Signal::KILL] {
        let host = Host::flat(2, "CUDA_HANG=0>1");
        let mut parent = host.measuring(&[]).stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| !host.logged("hang").is_empty());
        kill_process(Pid::from_child(&parent), signal).unwrap();
        assert!(!parent.wait().unwrap().success());
        wait_until(|| has_ended(&host.logged("hang")[0]));
    }
}

#[test]
fn a_gpu_that_must_be_left_alone_is_named_and_not_judged() {
    for (settings, why, words) in [
        ("STANDIN_PIDS=2:4242", "busy", "busy"),
        ("STANDIN_MIG=2", "mig", "in MIG mode"),
        ("CUDA_TAKEN=2", "busy", "busy"),
        ("CUDA_HELD=2 SLURM_JOB_ID=1", "busy", "busy"),
        ("CUDA_PROHIBITED=2", "prohibited", "the compute mode"),
        ("CUDA_FULL=2", "short-of-memory", "short of memory"),
        // CUDA's order is the reverse of the bus's.
        (
            "CUDA_VISIBLE_DEVICES=3,0,2",
            "hidden",
            "left out by CUDA_VIS",
        ),
    ] {
        let host = Host::new(&format!("{settings} CUDA_DROP=2>*,*>2,2>h"));
        let report = host.report();
        assert_eq!(
            skipped(&report),
            json!([null, null, why, null]),
            "{settings}"
        );
        assert_eq!(report["verdict"], "unchecked", "{settings}");
        let told = format!("GPU2 was not measured ({words}");
        assert!(
            report["not_judged"].to_string().contains(&told),
            "{settings}"
        );
        assert_eq!(rates(&report, "peer-on").len(), 6);
        assert!(host.copies().iter().all(|own| own.from != 2 && own.to != 2));
    }
}

#[test]
fn gpus_under_load_get_no_context() {
    let host = Host::new("STANDIN_BUSY=90");
    let text = unwrapped(&host.measure(&[]).ok());
    assert!(text.contains("unchecked") && text.contains("GPU0-3 were not measured (busy)"));
    assert_eq!(host.logged("context"), [""; 0]);
}

#[test]
fn only_the_chosen_gpus_are_touched_under_their_own_numbers() {
    let host = Host::new("CUDA_DROP=3>1");
    let report = host.measure(&["--json", "--gpus", "3,1"]).json();
    assert_eq!(host.logged("context"), ["1", "3"]);
    assert_eq!(
        report["failed_copies"][0]["devices"],
        json!(["GPU3", "GPU1"])
    );
    assert!(host.measure(&["--gpus", "7"]).refused().contains("GPU7"));
}

#[test]
fn without_nvml_the_gpus_are_matched_by_address() {
    let report = Host::new("STANDIN_INIT=4 CUDA_DROP=0>3 CUDA_HELD=1").report();
    assert_eq!(
        finding(&report, "data-corrupt")["devices"],
        json!(["GPU0", "GPU3"])
    );
    assert_eq!(skipped(&report), json!([null, "busy", null, null]));
}

#[test]
fn no_library_and_bad_flags_are_trouble() {
    let host = Host::new("");
    let measure =
        |flags: &[&str]| topo(&[&["measure", "--root", host.tree.root()], flags].concat());
    // The loader's other place for the library may hold a real one.
    if !std::path::Path::new("/usr/lib/wsl/lib").exists() {
        assert!(measure(&[]).refused().contains("cannot load libcuda.so.1"));
    }
    for flag in ["--size", "--rounds", "--timeout"] {
        assert!(measure(&[flag, "0"]).refused().contains(flag));
    }
}
