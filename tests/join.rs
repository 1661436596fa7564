//! Several outputs of one host. All are made from the built-in examples, so none is recorded.
//! The laws that hold for any outputs are in `join_laws.rs`.

use crate::common;
use crate::common::tools::{bus, links, matrix, narrow, take_down};
use crate::common::{capture, checked, items, piped, problems, shown, topo, unwrapped};
use serde_json::{Value, json};

const LSPCI: &str = include_str!("inputs/lspci-vv.txt");

fn check(texts: &[&str]) -> Value {
    checked(&texts.join("\n"))
}

fn show(texts: &[&str]) -> Value {
    shown(&texts.join("\n"))
}

#[test]
fn two_faults_are_each_found_once_by_three_tools() {
    let mut host = capture("dgx-h100");
    narrow(&mut host, 2, 8);
    take_down(&mut host, 5, 1);
    let report = check(&[&bus(&host), &matrix(&host), &links(&host)]);
    assert_eq!(problems(&report), ["pcie-width", "nvlink-down"]);
    let names = [0, 1].map(|at| &report["findings"][at]["subjects"][0]["name"]);
    assert_eq!(names, ["GPU2", "GPU5"]);
}

#[test]
fn a_matrix_beside_lspci_hides_no_fault() {
    let matrix = "GPU0 GPU1 NIC0\nGPU0 X SYS PIX\nGPU1 SYS X SYS\nNIC0 PIX SYS X\n\nNIC Legend:\n\n  NIC0: mlx5_0\n";
    let report = check(&[matrix, LSPCI]);
    assert_eq!(problems(&report), problems(&check(&[LSPCI])));
    assert_eq!(report["verdict"], "failed");
    let parts = json!([
        {"format": "lspci", "joined": true},
        {"format": "nvidia-smi-topo", "joined": true}
    ]);
    assert_eq!(report["parts"], parts);
}

#[test]
fn outputs_of_two_machines_disagree_and_both_are_checked() {
    let (mut first, mut second) = (capture("dgx-h100"), capture("dgx-a100"));
    narrow(&mut first, 0, 8);
    take_down(&mut second, 3, 2);
    let report = check(&[&bus(&first), &links(&second)]);
    assert_eq!(
        problems(&report),
        ["pcie-width", "nvlink-down", "sources-disagree"]
    );
    assert!(!report.to_string().contains("hold the state of each NVLink"));
}

#[test]
fn a_container_that_sees_some_gpus_is_no_conflict() {
    let pair = "GPU0 GPU1\nGPU0 X NV18\nGPU1 NV18 X\n";
    let report = check(&[&bus(&capture("dgx-h100")), pair]);
    assert_eq!(problems(&report), [""; 0]);
    assert_eq!(report["parts"][1]["joined"], false);
}

#[test]
fn an_idle_link_and_a_busy_one_are_no_conflict() {
    let busy = capture("dgx-h100");
    let mut idle = busy.clone();
    let address = idle["gpus"][0]["address"].clone();
    idle["gpus"][0]["performance_state"] = json!(8);
    let mut pci = idle["pci"].as_array_mut().unwrap().iter_mut();
    pci.find(|function| function["address"] == address).unwrap()["link"]["generation"] = json!(1);
    let report = check(&[&format!("{busy:#}"), &format!("{idle:#}")]);
    assert_eq!(problems(&report), [""; 0]);
    assert_eq!(report["parts"][1]["joined"], true);
}

#[test]
fn named_hosts_never_join() {
    let both = ["example:dgx-h100", "example:desktop"];
    let refusal = unwrapped(&topo(&["show", both[0], both[1]]).refused());
    assert!(refusal.contains("2 hosts (desktop, dgx-h100); choose one with --host"));
    assert_eq!(
        topo(&["show", both[0], both[1], "--host", "Desktop"]).ok(),
        topo(&["show", both[1]]).ok()
    );
    let refusal = topo(&["tree", both[0], "--host", "x"]).refused();
    assert!(refusal.contains("no host is named x; there is dgx-h100"));
    let fleet = topo(&["check", both[0], both[1], "--json"]).json();
    assert_eq!(items(&fleet["hosts"]).len(), 2);
}

#[test]
fn the_gpu_model_is_a_part_and_may_disagree() {
    let text = matrix(&capture("dgx-h100"));
    let stored = piped(&["capture", "-", "--gpu-model", "H100 SXM"], text).ok();
    let report = show(&[&stored]);
    assert_eq!(report["parts"][1]["format"], "gpu-model");
    assert_eq!(
        report["matrix"]["GPU0"]["GPU1"]["ceiling"]["gbytes_per_s"],
        450.0
    );
    let args = ["check", "example:dgx-h100", "--gpu-model", "T4", "--json"];
    assert_eq!(problems(&topo(&args).json()), ["sources-disagree"]);
}

#[test]
fn a_path_that_the_matrix_keeps_in_a_switch_does_not_cross_the_host() {
    let xml = r#"<system version="1"><cpu numaid="0"><pci busid="0000:03:00.0" class="0x030200" vendor="0x10de" link_speed="16.0 GT/s PCIe" link_width="16"><gpu dev="0" sm="80" rank="0"/></pci></cpu></system>"#;
    let hops = |label: &str| {
        let text = format!("{xml}\nGPU0 NIC0\nGPU0 X {label}\nNIC0 {label} X\n");
        common::piped(&["path", "GPU0", "NIC0", "-"], text).ok()
    };
    assert!(!hops("PIX").contains("host ->"), "{}", hops("PIX"));
    assert!(hops("PIX").contains("PIX, ≤31.5 GB/s"), "{}", hops("PIX"));
    assert!(hops("SYS").contains("host ->"), "{}", hops("SYS"));
}
