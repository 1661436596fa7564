//! The figures that a GPU's name or id gives. Every paste is reconstructed.
//!
//! Names and ids are from NVIDIA/open-gpu-kernel-modules and pci.ids, and PCIe links from
//! TechPowerUp's GPU database. x16 is 15.75, 31.5 and 63.0 GB/s for Gen3 to Gen5.

use crate::common;
use crate::common::{items, piped, problems, topo, unwrapped};
use serde_json::Value;

/// `nvidia-smi -L` and `nvidia-smi topo -m` of two GPUs.
fn pair([a, b]: [&str; 2], label: &str) -> String {
    format!(
        "GPU 0: {a} (UUID: GPU-1)\nGPU 1: {b} (UUID: GPU-2)\n\
         \tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \t{label}\t0-7\nGPU1\t{label}\t X \t0-7\n"
    )
}

/// A ceiling of a JSON report, as `63.0`, `≤63.0` or `?`.
fn figure(ceiling: &Value) -> String {
    let mark = if ceiling["complete"] == true {
        ""
    } else {
        "≤"
    };
    ceiling["gbytes_per_s"]
        .as_f64()
        .map_or("?".to_owned(), |rate| format!("{mark}{rate:.1}"))
}

/// The ceiling between GPU0 and GPU1, which `show`, `path` and `bandwidth` must agree on both ways.
#[track_caller]
fn ceiling(text: &str) -> String {
    let json = |args: &[&str]| piped(&[args, &["--json"]].concat(), text).json();
    let (show, bandwidth) = (json(&["show", "-"]), json(&["bandwidth", "-"]));
    let expected = figure(&show["matrix"]["GPU0"]["GPU1"]["ceiling"]);
    for [a, b] in [["GPU0", "GPU1"], ["GPU1", "GPU0"]] {
        assert_eq!(figure(&json(&["path", a, b, "-"])["ceiling"]), expected);
        assert_eq!(figure(&bandwidth["matrix"][a][b]), expected, "{bandwidth}");
    }
    expected
}

#[test]
fn a_card_is_bound_by_its_own_generation_and_lanes() {
    for (name, expected) in [
        ("NVIDIA GeForce GT 1030", "≤3.9"),
        ("Tesla P40", "≤15.8"),
        ("NVIDIA TITAN X (Pascal)", "≤15.8"),
        ("NVIDIA GeForce RTX 2080 with Max-Q Design", "?"),
        ("Tesla V100S-PCIE-32GB", "≤15.8"),
        ("NVIDIA A30", "≤31.5"),
        ("NVIDIA A2", "≤15.8"),
        ("NVIDIA RTX A5000", "≤31.5"),
        ("NVIDIA GeForce RTX 4080", "≤31.5"),
        ("NVIDIA GeForce RTX 4060 Ti", "≤15.8"),
        ("NVIDIA RTX 4000 Ada Generation", "≤31.5"),
        ("NVIDIA RTX 2000 Ada Generation", "≤15.8"),
        ("NVIDIA RTX PRO 4000 Blackwell", "≤63.0"),
        ("NVIDIA RTX PRO 4000 Blackwell SFF Edition", "≤31.5"),
        ("NVIDIA GeForce RTX 5060 Ti", "≤31.5"),
        ("NVIDIA RTX PRO 5000 Blackwell Embedded GPU", "?"),
    ] {
        assert_eq!(ceiling(&pair([name; 2], "PHB")), expected, "{name}");
    }
}

/// Half of the two-way figures that are published: 100 and 50 for Turing (Tom's Hardware), 112.5
/// for GA102 (its links print as 14.062), 600 for A100 (NVIDIA).
#[test]
fn a_bridged_pair_has_its_published_rate_and_no_fault() {
    for (name, label, expected) in [
        ("NVIDIA GeForce RTX 2080 Ti", "NV2", 50.0),
        ("Quadro RTX 8000", "NV2", 50.0),
        ("NVIDIA GeForce RTX 2080", "NV1", 25.0),
        ("NVIDIA RTX A5000", "NV4", 56.25),
        ("NVIDIA A100 80GB PCIe", "NV12", 300.0),
    ] {
        let text = pair([name; 2], label);
        assert_eq!(ceiling(&text), format!("{expected:.1}"), "{name}");
        assert_eq!(problems(&common::checked(&text)), [""; 0], "{name}");
    }
}

#[test]
fn a_pair_is_bound_by_its_slower_card_and_by_an_unknown_one() {
    let (fast, slow, unknown) = (
        "NVIDIA GeForce RTX 5090",
        "NVIDIA GeForce RTX 3080",
        "NVIDIA Z900",
    );
    assert_eq!(ceiling(&pair([fast, slow], "PHB")), "≤31.5");
    let text = pair([fast, unknown], "PHB");
    assert_eq!(ceiling(&text), "≤63.0");
    assert!(unwrapped(&piped(&["show", "-"], text).ok()).contains("unknown: the other's"));
    assert_eq!(
        ceiling(&pair(["NVIDIA A100 80GB PCIe", unknown], "NV12")),
        "≤300.0"
    );
}

#[test]
fn a_slower_card_bounds_the_pair_when_only_the_faster_ones_link_was_read() {
    let text = "index, name, pci.bus_id, pcie.link.gen.current, pcie.link.gen.max, \
        pcie.link.width.current\n\
        0, NVIDIA GeForce RTX 5090, 00000000:01:00.0, 5, 5, 16\n\
        1, NVIDIA GeForce RTX 3080, 00000000:02:00.0, [N/A], [N/A], [N/A]\n";
    assert_eq!(ceiling(text), "≤31.5");
    let bandwidth = piped(&["bandwidth", "-", "--json"], text).json();
    assert_eq!(
        figure(&bandwidth["collectives"]["ring_all_reduce"]),
        "≤31.5"
    );
}

#[test]
fn an_id_with_no_row_takes_its_chips() {
    let model = |id: &str| {
        let line = format!(
            "01:00.0 3D controller [0302]: NVIDIA Corporation Device [10de:{id}] (rev a1)\n"
        );
        let show = common::shown(&(line.clone() + &line.replace("01:00", "02:00")));
        items(&show["devices"])[0]["model"].to_string()
    };
    assert!(model("20b7").contains("A30"));
    assert!(model("27b7").contains("AD104"));
}

/// 450 is stas00/ml-engineering's; GB10 has 600 both ways (Hot Chips 2025).
#[test]
fn a_superchips_way_to_memory_is_bound_by_its_c2c_link() {
    for (name, expected) in [("NVIDIA GH200 480GB", "≤450.0"), ("NVIDIA GB10", "≤300.0")] {
        let path = piped(
            &["path", "GPU0", "host", "-", "--json"],
            pair([name; 2], "SYS"),
        )
        .json();
        assert_eq!(figure(&path["ceiling"]), expected);
    }
}

#[test]
fn an_unknown_model_is_refused_with_the_nearest_names() {
    for (name, hint) in [
        ("RTX 6000", "RTX 6000 Ada"),
        ("H100 SMX", "names are H100 SXM"),
        ("Radeon", "nvidia-smi -L"),
    ] {
        let message = topo(&["show", "example:desktop", "--gpu-model", name]).refused();
        assert!(message.contains(hint) && message.len() < 250, "{message}");
    }
}
