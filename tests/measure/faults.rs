//! Hosts with something wrong, and whom the findings blame.

use super::host::{Host, body, evidence, finding, rates, skipped};
use crate::common::sysfs::GPUS;
use crate::common::{items, problems};
use crate::sweeps;
use serde_json::json;

#[test]
fn dropped_writes_are_wrong_data_of_that_pair() {
    let host = Host::new("CUDA_DROP=0>2");
    let run = host.measure(&["--json"]);
    assert_eq!(run.status, 1);
    let report = run.json();
    assert_eq!(problems(&report), ["data-corrupt"]);
    let found = finding(&report, "data-corrupt");
    assert_eq!(found["devices"], json!(["GPU0", "GPU2"]));
    let tests = json!(["peer-on", "kernel-stores", "kernel-loads"]);
    assert_eq!(evidence(found, "tests"), &tests);
    // 64 bytes from the middle of each of 16 copies of 256.
    let values = ["wrong_bytes", "unwritten_bytes", "first_offset"];
    assert_eq!(values.map(|what| evidence(found, what)), [1024, 1024, 128]);
    let direct = rates(&report, "peer-on");
    assert!(direct.len() == 11 && !direct.contains_key("GPU0-GPU2"));
    assert!(!items(&report["passed"]).contains(&json!("p2p-broken")));
}

#[test]
fn one_loss_in_any_one_copy_is_caught() {
    // With P2P on, a direction has 3 movers, each with 32 small copies and 4 larger ones.
    for nth in sweeps::sample([1, 16, 17, 32, 33, 34, 35, 36, 37, 71, 108]) {
        let report = Host::flat(2, &format!("CUDA_DROP=1>0 CUDA_ONCE={nth}")).report();
        let found = finding(&report, "data-corrupt");
        assert_eq!(evidence(found, "wrong_bytes"), 64, "copy {nth}");
    }
    let report = Host::flat(2, "CUDA_DROP=1>0 CUDA_ONCE=109").report();
    assert_eq!(report["verdict"], "passed");
}

#[test]
fn a_loss_only_in_large_copies_or_only_by_a_kernel_is_caught() {
    let report = Host::flat(2, "CUDA_DROP=0>1 CUDA_DROP_FROM=1000000").report();
    assert_eq!(evidence(finding(&report, "data-corrupt"), "bytes"), 1 << 20);
    let report = Host::flat(2, "CUDA_DROP=0>1 CUDA_BY_KERNEL=1").report();
    let tests = evidence(finding(&report, "data-corrupt"), "tests");
    assert_eq!(tests, &json!(["kernel-stores", "kernel-loads"]));
}

#[test]
fn a_gpu_that_corrupts_host_copies_takes_no_peer_with_it() {
    // Its 60th copy to the host is made with all GPUs at once, and its 88th reads a peer's back.
    for path in ["h>1", "1>h", "1>h CUDA_ONCE=60", "1>h CUDA_ONCE=88"] {
        let report = Host::new(&format!("CUDA_DROP={path}")).report();
        assert_eq!(problems(&report), ["data-corrupt"]);
        assert_eq!(finding(&report, "data-corrupt")["devices"], json!(["GPU1"]));
        assert_eq!(skipped(&report), json!([null, "failed", null, null]));
        assert_eq!(rates(&report, "peer-on").len(), 6);
    }
}

#[test]
fn the_wiring_names_the_cause_only_on_the_pairs_path() {
    for (settings, rule, is_blamed) in [
        ("CUDA_DROP=0>1", "data-corrupt", true),
        ("CUDA_REFUSE=0>1", "p2p-broken", true),
        ("CUDA_SLOW=0>1", "measured-low", true),
        ("CUDA_DROP=2>3", "data-corrupt", false),
    ] {
        let host = Host::new(settings);
        host.tree.write("sys/kernel/iommu_groups/7/type", "DMA");
        let group = format!("sys/bus/pci/devices/{}/iommu_group", GPUS[0]);
        let depth = "../".repeat(6);
        host.tree
            .link(&group, &format!("{depth}kernel/iommu_groups/7"));
        let report = host.report();
        let found = finding(&report, rule);
        let cause = "the likely cause is the IOMMU";
        assert_eq!(
            found["message"].to_string().contains(cause),
            is_blamed,
            "{found:#}"
        );
        let fix = found["fix"].as_str().unwrap();
        assert_eq!(fix.starts_with("boot with iommu=pt"), is_blamed);
    }
}

#[test]
fn a_refused_peer_is_broken_and_a_small_bar_is_named() {
    let host = Host::new("CUDA_REFUSE=2>1 STANDIN_BAR1=2:256");
    let report = host.report();
    assert_eq!(problems(&report), ["p2p-broken", "bar-size"]);
    let found = finding(&report, "p2p-broken");
    assert_eq!(evidence(found, "pairs"), &json!([["GPU1", "GPU2"]]));
    assert_eq!(evidence(found, "cuda_error"), 205);
    assert!(found["fix"].to_string().contains("Resizable BAR"));
    assert_eq!(rates(&report, "peer-on").len(), 10);
    assert_eq!(rates(&report, "peer-off").len(), 12);
}

#[test]
fn a_failure_or_a_crash_costs_only_its_pair_and_a_new_process() {
    for settings in [
        "CUDA_FAIL=1>0",
        "CUDA_CRASH=1>0",
        "CUDA_REFUSE=1>0 CUDA_CODE=999",
    ] {
        let host = Host::new(settings);
        let report = host.report();
        assert_eq!(problems(&report), ["p2p-broken"], "{settings}");
        assert_eq!(
            finding(&report, "p2p-broken")["devices"],
            json!(["GPU0", "GPU1"])
        );
        assert_eq!(rates(&report, "kernel-loads").len(), 10);
        assert_eq!(host.logged("init").len(), 2);
    }
}

#[test]
fn a_failure_is_filed_under_its_cause() {
    for settings in [
        "CUDA_FAIL=1>0 CUDA_CODE=214",
        "CUDA_FAIL=h>1",
        "CUDA_FAIL=s1>0 CUDA_NO_P2P=1",
    ] {
        assert_eq!(
            problems(&Host::new(settings).report()),
            ["gpu-fault"],
            "{settings}"
        );
    }
}

#[test]
fn one_slow_gpu_is_one_finding_that_names_only_it() {
    for host in [
        Host::new("CUDA_SLOW=h>2,2>h,2>*,*>2,s2>*,s*>2"),
        Host::flat(4, "STANDIN_NVLINK=switch CUDA_SLOW=2>*,*>2 CUDA_PERCENT=65"),
    ] {
        let report = host.report();
        assert_eq!(report["verdict"], "warned");
        assert_eq!(finding(&report, "measured-low")["devices"], json!(["GPU2"]));
        assert_eq!(host.measure(&["--fail-on", "warning"]).status, 1);
    }
}

#[test]
fn p2p_that_crawls_is_slow_and_gets_small_copies() {
    let host = Host::flat(2, "CUDA_SLOW=*>* CUDA_PERCENT=1");
    let report = host.report();
    assert!(problems(&report).iter().all(|rule| *rule == "measured-low"));
    assert_eq!(report["verdict"], "warned");
    assert_eq!(rates(&report, "peer-on")["GPU0-GPU1"], 0.26);
    let by_kernel = host
        .copies()
        .into_iter()
        .filter(|copy| copy.mover == "loads");
    assert!(by_kernel.map(|copy| copy.bytes).max().unwrap() < 40_000);
}

#[test]
fn a_link_that_stays_slow_under_load_is_an_error() {
    let report =
        Host::new("CUDA_ASLEEP=3 CUDA_SLOW=h>3,3>h,3>*,*>3,s3>*,s*>3 CUDA_PERCENT=12").report();
    assert_eq!(problems(&report), ["pcie-speed"]);
    assert_eq!(finding(&report, "pcie-speed")["devices"], json!(["GPU3"]));
    let generation = |gpu: usize| &report["gpus"][gpu]["link_under_load"]["generation"];
    assert_eq!([generation(2), generation(3)], [4, 1]);
}

#[test]
fn errors_count_if_they_came_during_the_copies() {
    for (before, expected) in [(0, vec!["link-errors"]), (35, vec![]), (40, vec![])] {
        let mut host = Host::new("");
        let file = "sys/bus/pci/devices/0000:11:00.0/aer_dev_correctable";
        host.tree.write(file, format!("BadTLP {before}\n"));
        host.set("CUDA_AER", &host.file(file));
        let report = host.report();
        assert_eq!(problems(&report), expected);
        if let Some(rule) = expected.first() {
            let found = finding(&report, rule);
            assert_eq!(found["devices"], json!(["GPU0", "GPU1"]));
            assert_eq!(evidence(found, "aer_correctable"), 40);
        }
    }
}

#[test]
fn a_failed_start_goes_through_the_table_of_failures() {
    for (code, rule) in [(802, "fabric-not-ready"), (100, "device-missing")] {
        let run = Host::new(&format!("CUDA_INIT={code}")).measure(&["--json"]);
        assert_eq!(run.status, 1);
        assert_eq!(problems(&run.json()), [rule]);
    }
    let report = Host::new("CUDA_INIT=12345").report();
    assert_eq!(problems(&report), ["failure-unexplained"]);
    assert!(!items(&report["passed"]).contains(&json!("data-corrupt")));
}

#[test]
fn three_faults_at_once_are_each_told() {
    let run =
        Host::new("CUDA_DROP=0>1 CUDA_REFUSE=1>2 CUDA_SLOW=h>3,3>h CUDA_PERCENT=8").measure(&[]);
    insta::assert_snapshot!(body(&run));
    assert_eq!(run.status, 1);
}
