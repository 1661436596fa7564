//! `topo check` on a folder. The faults are planted in a reconstructed example.

use crate::common::{Run, capture, command, run};
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

/// gpu1 to gpu6. GPU3 is narrow on hosts 2 and 3, whose PCI domains differ; a NIC is down on host
/// 5.
fn fleet() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let healthy = capture("dgx-h100");
    for number in 1..=6 {
        let mut host = healthy.clone();
        host["host"]["name"] = json!(format!("gpu{number}"));
        for function in host["pci"].as_array_mut().unwrap() {
            if matches!(number, 2 | 3) && function["address"] == healthy["gpus"][3]["address"] {
                function["link"]["lanes"] = json!(8);
            } else if number == 5 && function["rdma"][0]["name"] == "mlx5_6" {
                function["rdma"][0]["ports"][0]["state"] = json!(1);
            }
        }
        let text = host
            .to_string()
            .replace("\"0000:", &format!("\"000{number}:"));
        fs::write(folder.path().join(format!("{number}.json")), text).unwrap();
    }
    folder
}

fn check(folder: &TempDir, flags: &[&str]) -> Run {
    run(command(&["check", "."])
        .args(flags)
        .current_dir(folder)
        .env("COLUMNS", "80"))
}

#[test]
fn each_finding_is_told_once_with_its_hosts() {
    let done = check(&fleet(), &[]);
    assert_eq!(done.status, 1);
    insta::assert_snapshot!(done.stdout);
}

#[test]
fn hosts_with_the_same_findings_are_one_group() {
    let report = check(&fleet(), &["--json"]).json();
    let groups = report["groups"].as_array().unwrap().iter();
    let ranges: Value = groups.map(|group| group["host_ranges"].clone()).collect();
    assert_eq!(ranges, json!(["gpu[1,4,6]", "gpu[2-3]", "gpu5"]));
    assert_eq!(report["groups"][1]["findings"][0]["rule"], "pcie-width");
}

#[test]
fn the_status_follows_the_flags_and_a_broken_file_outranks_them() {
    let folder = fleet();
    assert_eq!(check(&folder, &["--ignore", "pcie-width"]).status, 0);
    assert_eq!(
        check(&folder, &["--ignore", "pcie-width", "--fail-on", "warning"]).status,
        1
    );
    fs::write(folder.path().join("7.json"), "{").unwrap();
    let done = check(&folder, &[]);
    assert!(done.status == 2 && done.stderr.contains("7.json") && done.stdout.contains("gpu[2-3]"));
}
