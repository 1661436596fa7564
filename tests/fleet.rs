//! `topo diff` of many hosts, which are made from a reconstructed example.

use crate::common::sysfs::Tree;
use crate::common::{Run, capture, command, run, topo};
use serde_json::{Value, json};
use std::{fs, process::Command};
use tempfile::TempDir;

/// gpu001 to gpu012. Hosts 5 and 6 have an NVLink down on GPU3, and host 9 on GPU5. Host 2 has
/// another driver, and host 12 was captured without one.
fn fleet() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let healthy = capture("dgx-h100");
    for number in 1..=12 {
        let mut host = healthy.clone();
        host["host"]["name"] = json!(format!("gpu{number:03}"));
        host["gpus"][0]["uuid"] = json!(format!("GPU-{number}"));
        match number {
            2 => host["driver"]["version"] = json!("580.65.06"),
            5 | 6 => host["gpus"][3]["nvlinks"][number]["state"] = json!(0),
            9 => host["gpus"][5]["nvlinks"][0]["state"] = json!(0),
            12 => {
                (host["gpus"], host["gpu_pairs"], host["driver"]) =
                    (json!([]), json!([]), json!({}))
            }
            _ => {}
        }
        fs::write(
            folder.path().join(format!("{number}.json")),
            host.to_string(),
        )
        .unwrap();
    }
    folder
}

/// Runs topo in a folder, at 80 columns.
fn within(folder: &TempDir, args: &[&str]) -> Run {
    run(command(args).current_dir(folder).env("COLUMNS", "80"))
}

/// The hosts of each group in a report.
fn hosts(report: &Value) -> Value {
    report["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| group["hosts"].clone())
        .collect()
}

#[test]
fn equal_hosts_are_grouped_largest_first() {
    let done = within(&fleet(), &["diff", "."]);
    assert_eq!((done.status, done.stderr.as_str()), (1, ""));
    insta::assert_snapshot!(done.stdout);
}

#[test]
fn three_sources_are_a_fleet() {
    let folder = fleet();
    let report = within(&folder, &["diff", "9.json", "1.json", "2.json", "--json"]).json();
    assert_eq!(hosts(&report), json!([["gpu001", "gpu002"], ["gpu009"]]));
    assert_eq!(report["groups"][0]["changes"], json!([]));
    assert_eq!(
        report["groups"][1]["changes"][0]["devices"],
        json!(["GPU5"])
    );
    let equal = within(&folder, &["diff", "1.json", "2.json", "3.json"]).ok();
    assert!(equal.ends_with("3 hosts, no differences\n"), "{equal}");
}

#[test]
fn a_broken_file_is_named_and_the_rest_are_reported() {
    let folder = fleet();
    fs::write(folder.path().join("13.json"), "{\"schema\":").unwrap();
    let done = within(&folder, &["diff", ".", "--json"]);
    assert!(
        done.status == 2 && done.stderr.contains("13.json: line 1"),
        "{}",
        done.stderr
    );
    let report: Value = serde_json::from_str(&done.stdout).unwrap();
    assert_eq!(
        (&report["host_count"], &report["unreadable"][0]["file"]),
        (&json!(12), &json!("./13.json"))
    );
}

#[test]
fn a_folder_with_no_host_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        within(&folder, &["diff", "."])
            .refused()
            .contains("has no files")
    );
    fs::write(folder.path().join("gpu001"), "").unwrap();
    assert!(
        within(&folder, &["diff", "."])
            .refused()
            .contains("gpu001: the input is empty")
    );
    assert!(
        topo(&["diff", Tree::server().root()])
            .refused()
            .contains("--root DIR")
    );
}

#[test]
fn hosts_with_one_name_or_none_go_by_their_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut host = capture("h20");
    for (file, name) in [
        ("a1.json", json!("localhost")),
        ("a2.json", json!("localhost")),
        ("b.rack1", json!(null)),
        ("c.json", json!("own")),
    ] {
        host["host"]["name"] = name;
        fs::write(folder.path().join(file), host.to_string()).unwrap();
    }
    let report = within(&folder, &["diff", ".", "--json"]).json();
    assert_eq!(hosts(&report), json!([["a1", "a2", "b.rack1", "own"]]));
}

#[test]
#[ignore = "needs clush"]
fn the_clush_recipe_collects_a_fleet() {
    let (folder, tree) = (tempfile::tempdir().unwrap(), Tree::server());
    let capture = format!(
        "'{}' capture --root '{}' --no-nvml",
        env!("CARGO_BIN_EXE_topo"),
        tree.root()
    );
    let mut clush = Command::new("clush");
    clush.args([
        "--worker=exec",
        "-n",
        "-w",
        "gpu[001-004]",
        "--outdir",
        "captures",
        &capture,
    ]);
    run(clush.current_dir(&folder)).ok();
    let report = within(&folder, &["diff", "captures", "--json"]).json();
    assert_eq!(report["groups"][0]["host_ranges"], "gpu[001-004]");
}
