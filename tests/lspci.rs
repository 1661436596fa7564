//! lspci output. Every sample is reconstructed.

use crate::common;
use crate::common::{piped, unwrapped};
use serde_json::{Value, json};

const TREE: &str = include_str!("inputs/lspci-tv.txt");
const VERBOSE: &str = include_str!("inputs/lspci-vv.txt");

fn show(text: &str) -> Value {
    piped(&["show", "-", "--json"], text).json()
}

/// The PCI functions that are read from a text.
fn functions(text: &str) -> Value {
    piped(&["capture", "-"], text).json()["pci"].take()
}

/// The one of them at an address.
fn function(text: &str, address: &str) -> Value {
    let all = functions(text);
    all.as_array()
        .unwrap()
        .iter()
        .find(|function| function["address"] == address)
        .unwrap()
        .clone()
}

/// GPU0's label, or its candidates, with each other device.
fn first_row(text: &str) -> String {
    let report = show(text);
    let cells = report["matrix"]["GPU0"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, pair)| {
            let label = if pair["label"].is_null() {
                &pair["candidates"]
            } else {
                &pair["label"]
            };
            format!("{name}={label}").replace('"', "")
        });
    cells.collect::<Vec<_>>().join(" ")
}

/// The lines of a text that a `grep` would keep.
fn only(text: &str, keep: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n')
        .filter(|line| keep(line))
        .collect()
}

/// These words must be among what `topo show` says was not seen.
#[track_caller]
fn assert_unseen(text: &str, words: &str) {
    let unseen = show(text)["not_seen"].to_string();
    assert!(unseen.contains(words), "{unseen}");
}

/// The [`first_row`] of [`TREE`].
const TREE_ROW: &str = "GPU1=PIX GPU2=PHB GPU3=[NODE,SYS] NIC0=PIX NVME0=PHB";

#[test]
fn a_tree_gives_labels_and_leaves_numa_open() {
    assert_eq!(first_row(TREE), TREE_ROW);
    let report = show(TREE);
    assert_eq!(
        [
            &report["devices"][0]["model"],
            &report["devices"][1]["model"]
        ],
        ["NVIDIA A40"; 2]
    );
    assert_eq!(report["machine"]["nvswitches"], 1);
    assert_eq!(
        function(TREE, "0000:06:00.0")["physical_function"],
        "0000:05:00.0"
    );
    assert_eq!(function(TREE, "0000:80:02.0")["root_bus"], "0000:80");
}

#[test]
fn a_damaged_tree_is_the_same_tree() {
    let each = |change: fn(&str) -> String| {
        TREE.lines()
            .map(|line| change(line) + "\n")
            .collect::<String>()
    };
    for text in [
        each(unwrapped),
        each(|line| line.trim_start().to_owned()),
        each(|line| format!(">     {line}\r")),
        each(|line| format!("10:15:00 node7 {line}")),
        TREE.replace(' ', "\u{a0}"),
        TREE.replace('\\', ""),
        format!("Here is `lspci -tv`:\n```\n{TREE}```\nAnd again:\n{TREE}"),
    ] {
        assert_eq!(functions(&text), functions(TREE), "{text}");
    }
}

#[test]
fn a_tree_may_have_ids_beside_names_or_alone() {
    for (gpu, nic) in [
        (
            "NVIDIA Corporation GH100 [H100 PCIe] [10de:2331]",
            "Mellanox Technologies Device [15b3:1021]",
        ),
        ("10de:2331", "15b3:1021"),
        ("Device 10de:2331", "Device 15b3:1021"),
    ] {
        let text = format!(
            "-[0000:00]-+-01.0-[0000:01]----00.0  {gpu}\n           \\-02.0-[02]----00.0  {nic}\n"
        );
        assert_eq!(first_row(&text), "NIC0=PHB");
        assert_eq!(show(&text)["devices"][0]["model"], "NVIDIA H100 PCIe");
    }
}

#[test]
fn a_line_whose_branch_was_filtered_out_hangs_from_nothing() {
    let text = only(TREE, |line| line.contains("Device"));
    assert_eq!(function(&text, "0000:04:00.0")["parent"], Value::Null);
    assert_eq!(function(&text, "0000:82:00.0")["parent"], Value::Null);
    assert_unseen(&text, "the tree lacks lines");

    // The third line is in the first root bus's column, but may be another's.
    let text = r" +-[0000:40]-+-01.0-[41]----00.0  10de:2235
 |           +-02.0-[42]----00.0  10de:2235
 |           +-03.0-[61]----00.0  10de:2235
             \-01.0-[81]----00.0  10de:2235";
    assert!(first_row(text).starts_with("GPU1=PHB GPU2=[PIX,PXB,PHB,NODE,SYS]"));
}

#[test]
fn a_second_machine_is_not_merged() {
    let text = format!("{TREE}{}", TREE.replace("[81]", "[91]"));
    assert_eq!(first_row(&text), TREE_ROW);
    assert_unseen(&text, "at line 12 is not joined");
}

#[test]
fn of_two_readings_of_one_link_the_narrower_stands() {
    let narrower = VERBOSE.replace("x8", "x4");
    let findings = |text: &str| common::checked(text)["findings"].take();
    assert_eq!(
        findings(&format!("{VERBOSE}{narrower}")),
        findings(&narrower)
    );
    assert_ne!(findings(VERBOSE), findings(&narrower));
}

#[test]
fn a_verbose_listing_gives_links_and_settings() {
    assert_eq!(first_row(VERBOSE), "GPU1=SYS NIC0=PIX");
    let gpu = json!({
        "address": "0000:03:00.0", "parent": "0000:02:00.0", "class": "0302", "vendor": "10de",
        "description": "GA102GL [A40]", "driver": "nvidia", "slot": "3", "numa_node": 0,
        "link": { "generation": 4, "lanes": 8 }, "link_max": { "generation": 4, "lanes": 16 },
        "max_payload_bytes": 256, "acs_control": 0, "iommu_group": 17, "bar1_bytes": 64u64 << 30,
    });
    assert_eq!(function(VERBOSE, "0000:03:00.0"), gpu);
    let port = function(VERBOSE, "0000:02:00.0");
    assert_eq!(
        (&port["role"], &port["acs_control"]),
        (&json!("downstream"), &json!(0x1d))
    );
    assert!(
        !piped(&["capture", "-"], VERBOSE).ok().contains("11-22-33"),
        "a serial number was kept"
    );
}

#[test]
fn a_listing_may_have_domains_ids_or_no_tabs() {
    let numbered = |replace: [&str; 3]| {
        VERBOSE
            .replace(
                "3D controller: NVIDIA Corporation GA102GL [A40]",
                replace[0],
            )
            .replace(
                "Infiniband controller: Mellanox Technologies MT28908 Family [ConnectX-6]",
                replace[1],
            )
            .replace("Host bridge: Intel Corporation Device 09a2", replace[2])
    };
    for text in [
        numbered(["0302: 10de:2235", "0207: 15b3:101b", "0600: 8086:09a2"]),
        numbered([
            "3D controller [0302]: NVIDIA Corporation GA102GL [A40] [10de:2235]",
            "Infiniband controller [0207]: Mellanox Technologies Device [15b3:101b]",
            "Host bridge [0600]: Intel Corporation Device [8086:09a2]",
        ]),
        format!("0000:{}", VERBOSE.replace("\n\n", "\n\n0000:")),
        VERBOSE
            .lines()
            .map(|line| format!("> {}\n", unwrapped(line)))
            .collect(),
    ] {
        assert_eq!(show(&text)["matrix"], show(VERBOSE)["matrix"], "{text}");
        assert_eq!(show(&text)["devices"][1]["model"], "NVIDIA A40");
    }
}

#[test]
fn without_root_the_tree_is_known_and_the_links_are_not() {
    let text = only(VERBOSE, |line| {
        !line.starts_with("\t\t") && !line.contains("Capabilities")
    });
    let text = text.replace("\n\n", "\n\tCapabilities: <access denied>\n\n");
    assert_eq!(first_row(&text), "GPU1=SYS NIC0=PIX");
    assert_eq!(function(&text, "0000:02:00.0")["acs_control"], Value::Null);
    assert_unseen(&text, "only to root");
}

#[test]
fn a_listing_of_some_devices_invents_no_tree() {
    let text: String = VERBOSE
        .split_inclusive("\n\n")
        .filter(|entry| !entry.contains(" bridge: "))
        .collect();
    assert_eq!(first_row(&text), "GPU1=SYS NIC0=[PIX,PXB,PHB,NODE]");
    assert_unseen(&text, "only part of lspci's output");
}

#[test]
fn output_that_cannot_tell_says_which_command_can() {
    let plain = only(VERBOSE, |line| !line.starts_with('\t'));
    assert!(first_row(&plain).starts_with("GPU1=[PIX,PXB,PHB,NODE,SYS]"));
    assert_unseen(&plain, "lspci -vv");
    assert_unseen("-[0000:00]---01.0-[01]----00.0\n", "names no devices");
}
