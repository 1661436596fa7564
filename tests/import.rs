//! hwloc and NCCL XML, and files that are no topology. Every sample is reconstructed.

use crate::common;
use crate::common::{piped, topo, unwrapped};
use serde_json::{Value, json};

const HWLOC: &str = include_str!("inputs/hwloc.xml");
const HWLOC_1: &str = include_str!("inputs/hwloc1.xml");
const NCCL: &str = include_str!("inputs/nccl.xml");
const LSPCI: &str = include_str!("inputs/lspci-vv.txt");

fn show(text: impl AsRef<[u8]>) -> Value {
    piped(&["show", "-", "--json"], text).json()
}

/// `topo show` must refuse the input, and say these words.
#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, words: &str) {
    let said = unwrapped(&piped(&["show", "-"], input).refused());
    assert!(
        said.contains("standard input: ") && said.contains(words),
        "{said}"
    );
}

#[test]
fn hwloc_2_gives_the_tree_and_nvlink() {
    let report = show(HWLOC);
    let pair = &report["matrix"]["GPU0"]["GPU1"];
    assert_eq!([&pair["label"], &pair["pcie_label"]], ["NV12", "SYS"]);
    assert_eq!(pair["ceiling"]["gbytes_per_s"], 300.0);
    assert_eq!(report["matrix"]["GPU0"]["NIC0"]["label"], "PHB");
    assert_eq!(
        [
            &report["devices"][1]["cpus"],
            &report["devices"][2]["os_name"]
        ],
        ["4-7", "mlx5_0"]
    );
}

#[test]
fn hwloc_without_its_nvlink_matrix_has_not_seen_nvlink() {
    let report = show(HWLOC.replace("NVLinkBandwidth", "XGMIBandwidth"));
    assert_eq!(report["nvlink_observed"], false);
    assert_eq!(report["matrix"]["GPU0"]["GPU1"]["label"], "SYS");
}

#[test]
fn hwloc_3_has_bits_for_device_types_and_the_host_name_at_the_top() {
    let name = r#"<info name="HostName" value="alder"/>"#;
    let text = HWLOC
        .replace(r#"version="2.0""#, r#"version="3.0""#)
        .replace(r#"osdev_type="1""#, r#"osdev_type="12""#)
        .replace(r#"osdev_type="3""#, r#"osdev_type="48""#)
        .replace(name, "")
        .replace("</topology>", &format!("{name}</topology>"));
    assert_eq!(show(text), show(HWLOC));
}

#[test]
fn hwloc_1_has_nodes_above_sockets_and_a_locale_in_its_speeds() {
    assert_eq!(show(HWLOC_1)["matrix"]["GPU0"]["GPU1"]["label"], "SYS");
    let capture = piped(&["capture", "-"], HWLOC_1).json();
    assert_eq!(capture["numa"][1]["distances"], json!({ "0": 21, "1": 10 }));
    assert_eq!(
        (
            &capture["pci"][1]["link_mbytes_per_s"],
            &capture["pci"][3]["link_mbytes_per_s"]
        ),
        (&json!(15_754), &Value::Null)
    );
}

#[test]
fn nccl_gives_switches_and_nvlink_but_no_root_buses() {
    let report = show(NCCL);
    let row = &report["matrix"]["GPU0"];
    assert_eq!(
        [
            &row["GPU2"]["label"],
            &row["GPU2"]["pcie_label"],
            &row["NIC0"]["label"]
        ],
        ["NV12", "SYS", "PIX"]
    );
    assert_eq!(row["GPU1"]["candidates"], json!(["PHB", "NODE"]));
    // The NIC's link is Gen4 x8.
    assert!((row["NIC0"]["ceiling"]["gbytes_per_s"].as_f64().unwrap() - 15.75).abs() < 0.06);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let capture = common::capture("desktop");
    let stored = capture.to_string();
    assert_eq!(
        show(serde_json::to_string_pretty(&capture).unwrap()),
        show(&stored)
    );
    for clean in [HWLOC, NCCL, LSPCI, &stored] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for saved in [
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            windows.clone().into(),
            format!("```text\n{clean}\n```\n").into(),
            format!("\n\n{clean}\n\n").into(),
        ] {
            assert_eq!(show(saved), show(clean));
        }
    }
}

#[test]
fn a_missing_file_is_named() {
    assert!(
        topo(&["show", "no-such.xml"])
            .refused()
            .contains("no-such.xml: No such file")
    );
}

#[test]
fn empty_and_foreign_files_are_refused() {
    assert_refused("", "empty");
    assert_refused("\u{feff} \r\n", "empty");
    assert_refused("name,count\nbolts,4\n", "not a format that topo knows");
    assert_refused(
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "not a format that topo knows",
    );
    assert_refused(b"BZh9", "compressed");
    assert_refused(
        "<?xml version=\"1.0\"?>\n<svg/>",
        "line 2: <svg> starts no topology file",
    );
    assert_refused("<system/>", "no NCCL topology");
    assert_refused("<topology/>", "no hwloc file");
    assert_refused(r#"{"name": "bolts"}"#, "not a topo capture");
    assert_refused(r#"{"schema": "topo.capture/2"}"#, "upgrade topo");
}

#[test]
fn a_cut_off_file_is_refused() {
    for whole in [HWLOC, NCCL, &common::capture("desktop").to_string()] {
        for fifths in 1..5 {
            assert_refused(&whole[..whole.len() * fifths / 5], "cut off");
        }
    }
}

#[test]
fn a_wrong_value_is_refused_with_its_place() {
    assert_refused(
        HWLOC.replace("0000:11:00.0", "eleven"),
        "line 10: attribute pci_busid",
    );
    assert_refused(HWLOC.replace("\"2.0\"", "\"4.0\""), "version 4");
    assert_refused(
        HWLOC.replace("1000000 300000 ", ""),
        "2 objects has 2 values",
    );
    assert_refused(
        NCCL.replace("0000:41:00.0", "0000:23:00.0"),
        "0000:23:00.0 is listed twice",
    );
    assert_refused(
        NCCL.replace("numaid=\"0\"", "host_hash=\"1\"")
            .replace("numaid=\"1\"", "host_hash=\"2\""),
        "several hosts",
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_refused(vec![b' '; (32 << 20) + 1], "limit of 32 MiB");
    assert_refused(
        format!("<system>{}", "<cpu>".repeat(200)),
        "deeper than the limit",
    );
    assert_refused(
        "<?xml version=\"1.0\"?><!DOCTYPE a [<!ENTITY b \"c\">]><system/>",
        "entities",
    );
    assert_refused(
        NCCL.replace("count=\"12\"", "count=\"4000000000\""),
        "limit of 128 NVLinks",
    );
    let wide = format!(
        r#"<topology><object cpuset="{}">"#,
        ["ffffffff"; 2048].join(",")
    );
    assert_refused(
        format!(
            "{wide}{}</object></topology>",
            r#"<object type="Core"/>"#.repeat(400)
        ),
        "CPU sets add up",
    );
    assert_refused(
        HWLOC.replace(
            "</topology>",
            &format!("{}</topology>", "<distances2/>".repeat(64)),
        ),
        "limit of 64 distance matrices",
    );
    let with_gpus = |gpus: String| {
        format!(r#"{{"schema":"topo.capture/1","origin":{{"source":"probe"}},"gpus":[{gpus}]}}"#)
    };
    assert_refused(
        with_gpus("{},".repeat(500_000) + "{}"),
        "limit of 500000 JSON objects",
    );
    assert_refused(
        with_gpus(json!({ "name": "A".repeat(1025) }).to_string()),
        "limit of 1024 bytes",
    );
    let gpus: String = (0..200)
        .map(|bus| format!("<pci busid=\"0000:{bus:02x}:00.0\"><gpu/></pci>"))
        .collect();
    assert_refused(
        format!("<system><cpu>{gpus}</cpu></system>"),
        "limit of 128 GPUs",
    );
}
