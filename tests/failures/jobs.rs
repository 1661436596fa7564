//! The host at fault in a job, and the rank that the others wait for.

use super::{evidence, timeout, unanswered, xid};
use crate::common::{capture, checked, items, tools};
use serde_json::{Value, json};

const SHM: &str = "shm.cc:1 NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9637892 bytes";

/// How rank `rank` of `size`, alone on host `n{rank}` at 10.0.0.`rank + 1`, starts.
fn start(rank: u32, size: u32, finishes: bool) -> String {
    let info = format!("n{rank}:100:100 [0] NCCL INFO");
    let comm =
        format!("{info} comm 0x55 rank {rank} nranks {size} nvmlDev 0 busId 18000 commId 0xabc");
    let end = if finishes {
        format!("{comm} - Init COMPLETE\n")
    } else {
        String::new()
    };
    format!(
        "{info} Bootstrap : Using eth0:10.0.0.{}<0>\n{comm} - Init START\n{end}",
        rank + 1
    )
}

fn job(size: u32) -> String {
    String::from_iter((0..size).map(|rank| start(rank, size, true)))
}

/// Each problem of a job as `hosts: rule`.
fn blamed(log: &str) -> Vec<String> {
    let report = checked(log);
    let grave = items(&report["findings"])
        .iter()
        .filter(|finding| finding["severity"] != "note");
    let line = |finding: &Value| format!("{}: {}", finding["hosts"], finding["rule"]);
    grave
        .map(|finding| line(finding).replace(['"', '[', ']'], ""))
        .collect()
}

#[test]
fn the_host_at_fault_is_blamed_and_its_victims_are_listed() {
    let accusers = unanswered(0, "10.0.0.3") + &unanswered(1, "10.0.0.3") + &timeout(3);
    let port =
        "n2:100:131 [0] net_ib.cc:1 NCCL WARN NET/IB : mlx5_1:1 Got async event : port error\n";
    let report = checked(&(job(4) + &accusers + port));
    let (found, count) = (&report["findings"][0], items(&report["findings"]).len());
    assert_eq!(json!([found["hosts"], count]), json!([["n2"], 1]));
    assert_eq!(evidence(found, "victims"), &json!(["n0", "n1", "n3"]));
    // A host that is dead logs nothing, and the others point to it.
    assert_eq!(blamed(&(job(4) + &accusers)), ["n2: nccl-failed"]);
    // If it is not in the text, the finding is the job's.
    let elsewhere = unanswered(0, "10.9.9.9") + &unanswered(1, "10.9.9.9");
    assert_eq!(blamed(&(job(4) + &elsewhere)), [": nccl-failed"]);
    // Two that point to each other show no culprit.
    let mutual = unanswered(0, "10.0.0.2") + &unanswered(1, "10.0.0.1");
    assert_eq!(blamed(&(job(2) + &mutual)), ["n0,n1: nccl-failed"]);
}

#[test]
fn two_hosts_with_faults_of_their_own_are_both_blamed() {
    let lost = xid("PCI:0000:18:00", 79);
    let faults = format!("n1:100:100 [0] {SHM}\nMar 04 14:11:02 n3 kernel: {lost}");
    let mut found = blamed(&(job(4) + &faults + &timeout(0) + &timeout(2)));
    found.sort();
    assert_eq!(found, ["n1: nccl-failed", "n3: device-missing"]);
}

#[test]
fn the_rank_that_the_others_wait_for_is_named() {
    let ranks = |log: &str| evidence(&checked(log)["findings"][0], "ranks").clone();
    let started = [0, 1, 2, 3, 4, 6, 7].map(|rank| start(rank, 8, false));
    assert_eq!(ranks(&started.concat()), json!([5]));
    let waiting = [0, 1, 3].map(timeout).concat();
    assert_eq!(blamed(&(job(4) + &waiting)), ["n2: job-stalled"]);
    assert_eq!(ranks(&waiting), json!([2]));
    let progress = |(rank, launched)| {
        format!(
            "[rank{rank}]:[E ProcessGroupNCCL.cpp:1] [PG 0 Rank {rank}] Timeout at NCCL work: 70, \
             last enqueued NCCL work: {launched}, last completed NCCL work: 69.\n"
        )
    };
    let behind = [(0, 72), (1, 70), (2, 72), (3, 72)].map(progress).concat();
    assert_eq!(blamed(&(job(4) + &behind)), ["n1: job-stalled"]);
    // When all time out alike, no host is to blame.
    assert_eq!(
        blamed(&(job(4) + &[0, 1, 2, 3].map(timeout).concat())),
        [": job-stalled"]
    );
}

#[test]
fn a_log_that_is_cut_or_of_some_ranks_proves_no_stall() {
    // Every process prints before any begins to start.
    let whole = job(8);
    let mut lines = Vec::from_iter(whole.lines());
    lines.sort_by_key(|line| (!line.contains("Bootstrap"), line.contains("COMPLETE")));
    for kept in 1..=lines.len() {
        assert_eq!(blamed(&lines[..kept].join("\n")), [""; 0], "{kept} lines");
    }
    assert_eq!(
        blamed(&[0, 1, 2, 3].map(|rank| start(rank, 8, false)).concat()),
        [""; 0]
    );
}

#[test]
fn the_host_with_the_smaller_mtu_is_blamed() {
    let devinfo = |host: &str, mtu: &str| {
        let text = format!(
            "hca_id:\tmlx5_0\n\ttransport:\tInfiniBand (0)\n\t\tport:\t1\n\t\t\tstate:\tPORT_ACTIVE (4)\n\
             \t\t\tmax_mtu:\t4096 (5)\n\t\t\tactive_mtu:\t{mtu}\n\t\t\tlink_layer:\tEthernet\n"
        );
        String::from_iter(text.lines().map(|line| format!("{host}: {line}\n")))
    };
    let (large, small) = ("4096 (5)", "1024 (3)");
    assert_eq!(
        blamed(&(devinfo("n1", large) + &devinfo("n2", small))),
        ["n2: rdma-config"]
    );
    assert_eq!(
        blamed(&(devinfo("n1", small) + &devinfo("n2", small))),
        [""; 0]
    );
}

#[test]
fn pods_that_share_process_ids_stay_apart() {
    let chatter = "pod-0:7:7 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM\n".repeat(30);
    assert_eq!(
        blamed(&format!("{chatter}pod-1:7:7 [0] {SHM}\n")),
        ["pod-1: nccl-failed"]
    );
}

#[test]
fn a_host_whose_nvidia_smi_failed_is_a_host_of_the_paste() {
    let good = tools::matrix(&capture("dgx-h100"));
    let good = String::from_iter(good.lines().map(|line| format!("gpu1: {line}\n")));
    let bad = "gpu2: Failed to initialize NVML: Driver/library version mismatch\n";
    assert_eq!(blamed(&(good + bad)), ["gpu2: device-missing"]);
}

#[test]
fn an_unknown_failure_is_not_taken_to_follow_from_another_hosts() {
    let faults = format!("n1:100:100 [0] {SHM}\nn3:100:100 [0] NCCL WARN The widget is upset\n");
    let blamed = blamed(&(job(4) + &faults));
    assert!(blamed.contains(&"n3: failure-unexplained".to_owned()));
}
