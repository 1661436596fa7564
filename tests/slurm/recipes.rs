//! The Slurm recipes of docs/accept.md.

use super::cluster::Setup;
use crate::common::node::{Fault, Node};
use crate::common::{items, topo};

/// Nodes with eight CPUs and eight stand-in GPUs each.
fn with_eight_gpus(names: &[&str]) -> Setup {
    let setup = names.iter().fold(Setup::new(), |setup, name| {
        setup.node(name, "CPUs=8 Gres=gpu:8")
    });
    let devices = Vec::from_iter((0..8).map(|number| {
        setup
            .file(&format!("nvidia{number}"), "")
            .display()
            .to_string()
    }));
    setup.file(
        "gres.conf",
        &format!("Name=gpu File={}\n", devices.join(",")),
    );
    setup.line("GresTypes=gpu")
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_prolog_drains_a_faulty_node_and_says_why() {
    let reasons = ["none", "incomplete: ", "is down", "is missing"];
    for (fault, reason) in Fault::ALL.into_iter().zip(reasons) {
        let (node, setup) = (Node::new(fault), Setup::new().node("gpu001", "CPUs=1"));
        let prolog = setup.file("prolog.sh", &node.recipe("scontrol update"));
        let cluster = setup.line(&format!("Prolog={}", prolog.display())).start();
        let job = cluster.srun(&["echo", "ran"]);
        assert_eq!(
            job.stdout.contains("ran"),
            fault == Fault::None,
            "{fault:?}: {}",
            job.stderr
        );
        let state = cluster.state("gpu001");
        assert!(
            state.starts_with("drain") == (fault != Fault::None) && state.contains(reason),
            "{fault:?}: {state}"
        );
    }
}

#[test]
#[ignore = "needs Slurm and root"]
fn srun_leaves_a_capture_of_each_node() {
    let cluster = with_eight_gpus(&["gpu001", "gpu002"]).start();
    let recipe = Node::new(Fault::None)
        .recipe("srun --nodelist")
        .replace("064", "002");
    cluster.run("sh", &["-c", &recipe]).ok();
    let folder = cluster.folder().join("before");
    let report = topo(&[
        "check",
        folder.to_str().unwrap(),
        "--nodes",
        "gpu[001-003]",
        "--max-age",
        "1h",
        "--json",
    ])
    .json();
    let is_missing =
        |host: &serde_json::Value| host["findings"].to_string().contains("there is no capture");
    assert_eq!(
        Vec::from_iter(items(&report["hosts"]).iter().map(is_missing)),
        [false, false, true]
    );
}

/// Prints what nccl-tests' first rank would. Any run with gpu003 is slow.
const BENCHMARK: &str = r##"#!/bin/sh
[ "$SLURM_PROCID" = 0 ] || exit 0
rank=0 figure=360
echo "# nThread 1 nGpus 1 minBytes 1073741824 maxBytes 1073741824"
for host in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    [ "$host" = gpu003 ] && figure=250
    for gpu in $(seq 0 $((SLURM_NTASKS / 2 - 1))); do
        echo "#  Rank $rank Group 0 Pid 1 on $host device $gpu [0x1$gpu] NVIDIA H100 80GB HBM3"
        rank=$((rank + 1))
    done
done
echo "# size count type redop root time algbw busbw #wrong"
echo "1073741824 268435456 float sum -1 5000 190 $figure 0"
"##;

#[test]
#[ignore = "needs Slurm and root"]
fn the_rounds_of_pairs_find_the_slow_node() {
    let setup = with_eight_gpus(&["gpu001", "gpu002", "gpu003", "gpu004"]);
    let benchmark = setup.file("benchmark", BENCHMARK);
    let recipe = Node::new(Fault::None).recipe("topo pairs");
    let recipe = recipe
        .replace("064", "004")
        .replace("all_reduce_perf", benchmark.to_str().unwrap());
    let cluster = setup.start();
    cluster.run("sh", &["-ec", &recipe]).ok();
    let runs = cluster.folder().join("runs");
    let report = topo(&["check", runs.to_str().unwrap(), "--json"]).json();
    assert_eq!(report["measurements"][0]["runs"], 6);
    assert_eq!(items(&report["findings"]).len(), 1);
    assert_eq!(
        report["findings"][0]["hosts"],
        serde_json::json!(["gpu003"])
    );
}
