//! The one command that a report asks for, and lines that must not contradict each other.

use crate::common::{checked, items, piped, topo, unwrapped};
use serde_json::{Value, json};

const MATRIX: &str = include_str!("inputs/topo-m.txt");

fn commands(report: &Value) -> Vec<&str> {
    let steps = items(&report["next"]).iter();
    steps
        .map(|next| next["command"].as_str().unwrap())
        .collect()
}

/// The `Next:` lines of a command's text.
fn steps(command: &str, text: &str) -> Vec<String> {
    let printed = piped(&[command, "-"], text).stdout;
    let steps = printed.lines().filter(|line| line.starts_with("Next: "));
    steps.map(str::to_owned).collect()
}

/// The start of a job with one rank on each of three hosts.
fn job(network: &str) -> String {
    let rank = |rank: usize| {
        let info = format!("n{rank}:100:100 [0] NCCL INFO");
        format!(
            "{info} Using network {network}\n{info} comm 0x55 rank {rank} nranks 3 cudaDev 0 \
             nvmlDev 0 busId 18000 commId 0xabc - Init COMPLETE\n"
        )
    };
    (0..3).map(rank).collect()
}

/// What `all_reduce_perf` prints on one host.
fn all_reduce(model: &str, gpus: usize, gbytes: u32) -> String {
    let rank = |gpu| {
        format!(
            "#  Rank {gpu} Group 0 Pid 9 on n1 device {gpu} [0x{}0] {model}\n",
            gpu + 1
        )
    };
    let figures = format!("5000 {gbytes}.0 {gbytes}.0 0");
    format!(
        "# Collective test starting: all_reduce_perf\n\
         # nThread 1 nGpus {gpus} minBytes 1073741824 maxBytes 1073741824\n{}\
         # size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
         1073741824 268435456 float sum -1 {figures} {figures}\n\
         # Avg bus bandwidth : {gbytes}.0\n",
        String::from_iter((0..gpus).map(rank))
    )
}

#[test]
fn one_paste_is_offered_for_all_that_several_tools_would_show() {
    let report = checked(MATRIX);
    let (paste, tools) = items(&report["next"]).split_last().unwrap();
    assert_eq!(paste["command"], "sudo topo capture --paste");
    assert!(tools.len() > 1);
    for rule in tools.iter().flat_map(|next| items(&next["rules"])) {
        assert!(items(&paste["rules"]).contains(rule), "{rule}");
    }
    let whole = topo(&["check", "example:dgx-h100", "--json"]).json();
    assert!(!commands(&whole).contains(&"sudo topo capture --paste"));
}

#[test]
fn a_healthy_jobs_hosts_are_asked_for_nothing() {
    for text in [job("IB"), job("IB") + "\tGPU0\nGPU0\t X \n"] {
        assert_eq!(steps("check", &text), [""; 0], "{text}");
    }
}

#[test]
fn a_failed_job_has_one_step_which_follows_its_failure() {
    let log = job("IB") + "srun: error: n1: task 1: Killed\n";
    for command in ["check", "nccl"] {
        let step = "Next: `sudo dmesg` would tell more of the cause";
        assert_eq!(steps(command, &log), [step], "{command}");
    }
    assert_eq!(checked(&log)["findings"][0]["hosts"], json!(["n1"]));
}

#[test]
fn a_job_on_tcp_is_asked_for_its_ports() {
    let step = "Next: `ibstat` would tell more of the cause";
    assert_eq!(steps("check", &job("Socket")), [step]);
}

#[test]
fn a_lost_gpu_leads_to_the_kernels_log_unless_that_is_given() {
    let lost = "Unable to determine the device handle for GPU 0000:53:00.0: Unknown Error\n";
    assert_eq!(commands(&checked(lost))[0], "sudo dmesg");
    let xid = "NVRM: Xid (PCI:0000:53:00): 79, pid=4100, GPU has fallen off the bus.\n";
    assert!(!commands(&checked(&[lost, xid].concat())).contains(&"sudo dmesg"));
}

#[test]
fn a_low_figure_is_not_followed_by_an_all_clear() {
    let printed = |gbytes| {
        let run = all_reduce("NVIDIA H100 80GB HBM3", 8, gbytes);
        unwrapped(&piped(&["bandwidth", "-"], run).ok())
    };
    let (slow, fast, all_clear) = (printed(20), printed(370), "No figure is far below");
    assert!(
        slow.contains("measured-low") && !slow.contains(all_clear),
        "{slow}"
    );
    assert!(fast.contains(all_clear), "{fast}");
}

#[test]
fn a_figure_that_nvlink_may_have_carried_says_nothing_of_pcie() {
    for (model, gpus, gbytes) in [("NVIDIA GH200 120GB", 4, 340), ("NVIDIA RTX A6000", 2, 45)] {
        let report = checked(&all_reduce(model, gpus, gbytes));
        assert_eq!(report["judged"], json!([]), "{model}");
    }
}

#[test]
fn a_list_of_hosts_is_never_broken_across_lines() {
    let names = Vec::from_iter((0..3).map(|rank| format!("{}{rank}x", "rack-".repeat(9))));
    let log = (0..3).fold(job("IB"), |log, rank| {
        log.replace(&format!("n{rank}:"), &format!("{}:", names[rank]))
    });
    let printed = piped(&["nccl", "-"], log).ok();
    assert!(printed.contains(&names.join(",")), "{printed}");
}
