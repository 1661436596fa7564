//! `topo place`: each GPU's share of the NICs, and each library's settings for them.

use crate::common::dump::{A100, ICE_LAKE, dump, gpu, nic, switch};
use crate::common::sysfs::{NIC, Tree};
use crate::common::{command, items, piped, run, topo};
use serde_json::{Value, json};

/// Two GPUs, each beside this many cards of two ports, and a slow NIC on the CPU.
fn host(cards: u32) -> String {
    let rail = |at: u32| {
        let first_ports = (0..cards).map(|card| 2 * (at * cards + card));
        let nics = first_ports.map(|port| nic(&[port, port + 1], 100));
        switch(at, &Vec::from_iter(nics.chain([gpu(at, A100)])))
    };
    dump(ICE_LAKE, &[rail(0) + &rail(1) + &nic(&[99], 25)])
}

fn place(host: &str, flags: &str) -> Value {
    let words = ["place", "-", "--json"].into_iter();
    piped(&Vec::from_iter(words.chain(flags.split_whitespace())), host).json()
}

/// The variables that are not about GPUs.
fn settings(mut report: Value) -> Value {
    let variables = report["environment"].as_object_mut().unwrap();
    variables.retain(|name, _| !name.starts_with("CUDA_"));
    report["environment"].take()
}

#[test]
fn a_gpu_gets_every_port_beside_it() {
    let report = place(&host(1), "");
    let names = |gpu: &Value| {
        Value::from_iter(items(&gpu["nics"]).iter().map(|nic| nic["os_name"].clone()))
    };
    let shares = Value::from_iter(items(&report["gpus"]).iter().map(names));
    assert_eq!(shares, json!([["mlx5_0", "mlx5_1"], ["mlx5_2", "mlx5_3"]]));
    assert_eq!(report["gpus"][1]["nic"], report["gpus"][1]["nics"][0]);
    assert_eq!(
        settings(report),
        json!({"NCCL_IB_HCA": "=mlx5_0,mlx5_1,mlx5_2,mlx5_3"})
    );
}

#[test]
fn jobs_side_by_side_get_different_nics() {
    // Two GPUs and two NICs share each switch.
    let list = |gpu| {
        let report = topo(&["place", "example:dgx-a100", "--json", "--gpus", gpu]).json();
        report["environment"]["NCCL_IB_HCA"].clone()
    };
    assert_eq!([list("0"), list("1")], ["=mlx5_0:1", "=mlx5_1:1"]);
}

#[test]
fn each_library_gets_its_own_settings() {
    let asked = |cards, flags| settings(place(&host(cards), flags));
    assert_eq!(
        asked(1, "--gpus 1 --for ucx --for nvshmem --for ucx"),
        json!({"UCX_NET_DEVICES": "mlx5_2:1,mlx5_3:1", "NVSHMEM_HCA_LIST": "mlx5_2,mlx5_3"})
    );
    assert_eq!(asked(2, "--for ucx")["UCX_MAX_RNDV_RAILS"], "4");
    let renamed = place(&host(1).replace("mlx5_", "ibp"), "--gpus 0 --for nvshmem");
    assert_eq!(settings(renamed)["NVSHMEM_HCA_PREFIX"], "ibp");
}

#[test]
fn nccl_gets_no_list_that_would_not_help() {
    let whole = topo(&["place", "example:dgx-h100", "--json"]).json();
    assert_eq!(settings(whole), json!({}));
    let efa = host(1).replace(r#"0x15b3" device="0x101b"#, r#"0x1d0f" device="0xefa1"#);
    let report = place(&efa, "--for nccl,nvshmem");
    assert_eq!(items(&report["gpus"][0]["nics"]).len(), 2);
    assert!(report["reasons"].to_string().contains("libfabric"));
    assert_eq!(settings(report), json!({}));
    // NCCL would read only the first 32 of 36.
    let crowded = place(&host(9), "");
    assert!(crowded["warnings"].to_string().contains("more ports than"));
    assert_eq!(settings(crowded), json!({}));
}

#[test]
fn a_rank_gets_only_its_own_nic_and_the_users_choice_stands() {
    let tree = Tree::server();
    // The probe tries /dev/infiniband, which the tests lack, only for a function's sole device.
    tree.attribute(NIC, "infiniband/mlx5_1/ports/1/state", "1: DOWN");
    std::fs::remove_file(tree.path("sys/class/infiniband/mlx5_0")).unwrap();
    let rank = |more: &[&str]| {
        let words = [
            "place",
            "--root",
            tree.root(),
            "--rank",
            "--for",
            "nccl,ucx,nvshmem",
        ];
        let mut rank = command(&[&words[..], more].concat());
        rank.env("LOCAL_RANK", "0");
        rank
    };
    let expected = json!({
        "UCX_NET_DEVICES": "mlx5_0:1",
        "NVSHMEM_HCA_LIST": "mlx5_0:1",
        "NVSHMEM_ENABLE_NIC_PE_MAPPING": "1",
    });
    assert_eq!(settings(run(&mut rank(&["--json"])).json()), expected);
    let mut job = rank(&["--", "sh", "-c", "echo $UCX_NET_DEVICES/$NVSHMEM_HCA_LIST"]);
    assert_eq!(run(&mut job).stdout, "mlx5_0:1/mlx5_0:1\n");
    job.env("UCX_NET_DEVICES", "all")
        .env("NVSHMEM_HCA_PE_MAPPING", "mlx5_1:1:8");
    assert_eq!(run(&mut job).stdout, "all/\n");
}
