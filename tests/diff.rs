//! `topo diff` of two machines. The faults are planted in reconstructed examples.

use crate::common;
use crate::common::sysfs::{GPUS, Tree};
use crate::common::{Run, capture, command, piped, run, topo};
use serde_json::{Value, json};
use std::fs;

/// Compares an example with a capture, at 80 columns.
fn diff(example: &str, machine: &Value, flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("now.json"), machine.to_string()).unwrap();
    let mut command = command(&["diff", &format!("example:{example}"), "now.json"]);
    run(command
        .args(flags)
        .current_dir(&folder)
        .env("COLUMNS", "80"))
}

/// The PCI function that has `value` at the JSON pointer `key`.
fn function<'a>(machine: &'a mut Value, key: &str, value: &Value) -> &'a mut Value {
    let mut functions = machine["pci"].as_array_mut().unwrap().iter_mut();
    functions
        .find(|function| function.pointer(key) == Some(value))
        .unwrap()
}

/// A DGX H100 with a narrow link, ACS on, a port and an NVLink down, a GPU replaced and another
/// driver.
fn ailing() -> Value {
    let mut machine = capture("dgx-h100");
    let address = machine["gpus"][3]["address"].clone();
    let gpu = function(&mut machine, "/address", &address);
    gpu["link"]["lanes"] = json!(8);
    let port = gpu["parent"].clone();
    function(&mut machine, "/address", &port)["acs_control"] = json!(0x1d);
    function(&mut machine, "/rdma/0/name", &json!("mlx5_6"))["rdma"][0]["ports"][0]["state"] =
        json!(1);
    machine["gpus"][5]["nvlinks"][2]["state"] = json!(0);
    machine["gpus"][1]["uuid"] = json!("GPU-0000beef-0000-0000-0000-000000000000");
    machine["driver"]["version"] = json!("580.65.06");
    machine
}

#[test]
fn changes_cells_cards_and_software_are_told_apart() {
    let done = diff("dgx-h100", &ailing(), &[]);
    assert_eq!(done.status, 1);
    insta::assert_snapshot!(done.stdout);
}

#[test]
fn json_has_each_change_and_each_cell() {
    let report = diff("dgx-h100", &ailing(), &["--json"]).json();
    assert_eq!(report["schema"], "topo.diff/1");
    assert_eq!(
        report["changes"][0],
        json!({
            "kind": "pcie-width", "devices": ["GPU3"], "devices_before": ["GPU3"],
            "message": "GPU3 trained at x8, was x16: host ceiling 31.5 GB/s, was 63.0",
            "before": "x16", "after": "x8",
        })
    );
    assert_eq!(report["cells"].as_array().unwrap().len(), 7);
    assert_eq!(
        report["cells"][0]["after"],
        json!({"labels": ["NV17"], "ceiling": {"gbytes_per_s": 425.0, "complete": true}})
    );
}

#[test]
fn names_that_changed_cards_are_one_change() {
    let mut machine = capture("dgx-h100");
    for (old, new) in [
        ("mlx5_3", "spare"),
        ("mlx5_4", "mlx5_3"),
        ("spare", "mlx5_4"),
    ] {
        function(&mut machine, "/rdma/0/name", &json!(old))["rdma"][0]["name"] = json!(new);
    }
    insta::assert_snapshot!(diff("dgx-h100", &machine, &[]).stdout);
}

#[test]
fn software_and_unknown_facts_do_not_set_the_status() {
    let mut machine = capture("dgx-h100");
    machine["driver"] = json!({"version": "580.65.06"});
    (machine["gpus"], machine["gpu_pairs"]) = (json!([]), json!([]));
    insta::assert_snapshot!(diff("dgx-h100", &machine, &[]).ok());
}

#[test]
fn quite_different_machines_get_a_summary_unless_all_is_asked_for() {
    let other = capture("dgx-a100");
    insta::assert_snapshot!(diff("dgx-h100", &other, &[]).stdout);
    let full = diff("dgx-h100", &other, &["--all", "--json"]).json();
    assert_eq!(full["summarized"], false);
    assert!(
        full["changes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|change| change["kind"] == "model")
    );
}

#[test]
fn one_source_is_compared_with_this_host() {
    let tree = Tree::server();
    let host = ["--root", tree.root(), "--no-nvml"];
    let golden = topo(&[&["capture"], &host[..]].concat()).ok();
    let compare = || piped(&[&["diff", "-", "--json"], &host[..]].concat(), &golden);
    assert_eq!(
        (compare().status, &compare().json()["changes"]),
        (0, &json!([]))
    );
    fs::remove_file(tree.path(&format!("sys/bus/pci/devices/{}", GPUS[2]))).unwrap();
    let changes = compare().json()["changes"].take();
    assert_eq!(
        (compare().status, changes.as_array().unwrap().len()),
        (1, 1)
    );
    assert_eq!(
        (&changes[0]["kind"], &changes[0]["devices"]),
        (&json!("device-missing"), &json!(["GPU2"]))
    );
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let mut machine = capture("dgx-h100");
    machine["host"]["name"] = json!("a\u{1b}[2Jb");
    machine["driver"]["version"] = json!("1\u{1b}]0;title\u{7}");
    function(&mut machine, "/rdma/0/name", &json!("mlx5_3"))["rdma"][0]["name"] =
        json!("x\u{9b}31m");
    let text = diff("dgx-h100", &machine, &[]).stdout;
    assert!(
        text.contains(r"x\u{9b}31m") && !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text}"
    );
}

#[test]
fn bad_sources_are_refused_by_name() {
    for (args, cause) in [
        (&["example:h20", "no-such.json"][..], "no-such.json"),
        (&["-", "-"], "standard input can be only one"),
        (
            &["example:h20", "example:h20", "--root", "/"],
            "--root is for probing",
        ),
        (&[], "<SOURCE>"),
    ] {
        let said = topo(&[&["diff"], args].concat()).refused();
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn the_nics_tell_which_gpu_a_paste_lacks() {
    let mut machine = common::capture("dgx-h100");
    let gone = machine["gpus"].as_array_mut().unwrap().remove(1)["address"].take();
    machine["pci"]
        .as_array_mut()
        .unwrap()
        .retain(|function| function["address"] != gone);
    for (index, gpu) in machine["gpus"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .enumerate()
    {
        gpu["index"] = index.into();
    }
    let paste = common::piped(&["show", "-", "--format", "smi"], machine.to_string()).ok();
    let diff = common::piped(&["diff", "example:dgx-h100", "-", "--json"], paste).json();
    assert_eq!(diff["changes"].as_array().unwrap().len(), 1, "{diff}");
    assert_eq!(diff["changes"][0]["devices"][0], "GPU1");
}
