//! `show`, `tree` and `examples` on the built-in machines.

use crate::common;
use crate::common::{EXAMPLES, capture, command, piped, run, topo};
use serde_json::{Value, json};

fn show(example: &str) -> Value {
    topo(&["show", "--json", &format!("example:{example}")]).json()
}

#[test]
fn every_example_has_snapshots() {
    let listed = topo(&["examples", "--json"]).json();
    let names: Vec<_> = listed["examples"]
        .as_array()
        .unwrap()
        .iter()
        .map(|example| &example["name"])
        .collect();
    assert_eq!(names, EXAMPLES);
    for name in EXAMPLES {
        for view in ["show", "tree"] {
            let text = topo(&[view, &format!("example:{name}")]).ok();
            assert!(text.contains("reconstructed, not recorded"));
            insta::assert_snapshot!(format!("{name}_{view}"), text);
        }
    }
}

#[test]
fn other_views_have_snapshots() {
    insta::assert_snapshot!(
        "all",
        topo(&["show", "--all", "--pcie", "example:desktop"]).ok()
    );
    insta::assert_snapshot!("p2p", topo(&["show", "--p2p", "example:power8-p100"]).ok());
    insta::assert_snapshot!("examples", topo(&["examples"]).ok());
}

#[test]
fn arrangements_are_named() {
    for (example, arrangement) in [
        ("dgx1-p100", "hybrid-cube-mesh"),
        ("dgx1-v100", "hybrid-cube-mesh"),
        ("power8-p100", "cpu-attached"),
        ("dgx2", "nvswitch"),
        ("b300", "nvswitch"),
        ("desktop", "bridged-pairs"),
        ("rtx-pro-5000", "none"),
    ] {
        assert_eq!(
            show(example)["machine"]["nvlink_arrangement"],
            arrangement,
            "{example}"
        );
    }
    let mut quad = capture("dgx1-p100");
    for gpu in quad["gpus"].as_array_mut().unwrap() {
        // The last link of each GPU is the one to the other quad.
        gpu["nvlinks"][3]["state"] = json!(0);
    }
    assert_eq!(
        piped(&["--json", "-"], quad.to_string()).json()["machine"]["nvlink_arrangement"],
        "full-mesh"
    );
}

#[test]
fn the_v100_cube_mesh_has_the_published_rows() {
    let show = show("dgx1-v100");
    let row = |gpu: &str| {
        (0..8)
            .map(|other| {
                show["matrix"][gpu][format!("GPU{other}")]["label"]
                    .as_str()
                    .unwrap_or("X")
            })
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(row("GPU0"), "X NV1 NV1 NV2 NV2 SYS SYS SYS");
    assert_eq!(row("GPU6"), "SYS SYS NV1 SYS NV1 NV2 X NV2");
}

#[test]
fn eight_root_buses_on_two_sockets_are_node_within_and_sys_between() {
    for (example, has_nvlink) in [("h20", true), ("b300", true), ("rtx-pro-5000", false)] {
        let show = show(example);
        for (a, b) in (0..8)
            .flat_map(|a| (0..8).map(move |b| (a, b)))
            .filter(|(a, b)| a != b)
        {
            let cell = &show["matrix"][format!("GPU{a}")][format!("GPU{b}")];
            let pcie = if a / 4 == b / 4 { "NODE" } else { "SYS" };
            assert_eq!(
                [&cell["label"], &cell["pcie_label"]],
                [if has_nvlink { "NV18" } else { pcie }, pcie]
            );
        }
    }
}

#[test]
fn the_smi_layout_is_nvidia_smis() {
    let text = topo(&["show", "--format", "smi", "example:gb200"]).ok();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(
        lines[0],
        "\tGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tNIC1\tNIC2\tNIC3\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID"
    );
    assert_eq!(
        lines[2],
        "GPU1\tNV18\t X \tNV18\tNV18\tNODE\tNODE\tSYS\tSYS\t0-71\t0\t\t10"
    );
    assert_eq!(
        lines[5],
        "NIC0\tNODE\tNODE\tSYS\tSYS\t X \tNODE\tSYS\tSYS\t\t\t\t"
    );
    assert!(text.ends_with(
        "NIC Legend:\n\n  NIC0: mlx5_0\n  NIC1: mlx5_1\n  NIC2: mlx5_2\n  NIC3: mlx5_3\n"
    ));
}

/// A DGX-2 whose eight NICs have five RDMA devices each.
fn crowded() -> String {
    let mut machine = capture("dgx2");
    let nics = machine["pci"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|function| function["rdma"].is_array());
    for (card, function) in nics.enumerate() {
        function["rdma"] = (0..5)
            .map(|port| json!({"name": format!("mlx5_{}", card * 5 + port)}))
            .collect();
    }
    machine.to_string()
}

#[test]
fn sixteen_gpus_and_forty_nics_fit_the_terminal() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, crowded()).unwrap();
    for width in [80, 120] {
        for view in ["show", "tree", "bandwidth", "check"] {
            let text = run(command(&[view])
                .arg(file.path())
                .env("COLUMNS", width.to_string()))
            .ok();
            assert!(
                text.lines().all(|line| line.chars().count() <= width),
                "{text}"
            );
            if (view, width) == ("show", 80) {
                insta::assert_snapshot!("crowded", text);
            }
        }
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let done = run(command(&["show", "--json", "example:dgx2"]).stdout(writer));
    assert_eq!((done.status, done.stderr.as_str()), (0, ""));
}

#[test]
fn names_from_a_file_cannot_drive_a_terminal() {
    let mut machine = capture("dgx1-v100");
    let hostile = "a\u{1b}[2J\u{9b}31m\nb\u{202e}";
    machine["host"]["name"] = json!(hostile);
    machine["gpus"][0]["name"] = json!(hostile);
    for function in machine["pci"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|function| function["rdma"].is_array())
    {
        function["rdma"][0]["name"] = json!(hostile);
    }
    for args in [
        "show",
        "show --json",
        "show --format smi",
        "tree",
        "check",
        "bandwidth",
        "path GPU0 NIC0",
        "place",
        "capture",
    ] {
        let text = piped(
            &args.split(' ').chain(["-"]).collect::<Vec<_>>(),
            machine.to_string(),
        )
        .ok();
        assert!(
            !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !text.contains("\nb"),
            "{args}: {text}"
        );
    }
}

#[test]
#[ignore = "needs script, from util-linux"]
fn colour_is_only_for_a_terminal_that_wants_it() {
    let on_terminal = |no_color: &str| {
        let line = format!(
            "NO_COLOR={no_color} TERM=xterm '{}' example:desktop",
            env!("CARGO_BIN_EXE_topo")
        );
        run(std::process::Command::new("script").args(["-qec", &line, "/dev/null"])).ok()
    };
    assert!(on_terminal("").contains('\u{1b}'));
    assert!(!on_terminal("1").contains('\u{1b}'));
}

#[test]
fn a_flag_that_has_no_effect_says_so() {
    for flags in [
        &["--gpu-model", "A100"][..],
        &["--no-nvml"],
        &["--timeout", "3"],
    ] {
        let run = common::topo(&[&["show", "example:h20"], flags].concat());
        assert!(
            run.stderr.contains(&format!("{} has no effect", flags[0])),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn nothing_is_said_of_nvlink_on_a_model_that_has_none() {
    let text = |model| {
        common::piped(
            &["show", "-"],
            format!("GPU 0: NVIDIA {model} (UUID: GPU-0)\nGPU 1: NVIDIA {model} (UUID: GPU-1)\n"),
        )
        .ok()
    };
    assert!(!text("L20").contains("not observed"), "{}", text("L20"));
    assert!(text("A40").contains("not observed"));
}

#[test]
fn eight_gpus_fit_forty_lines() {
    for example in ["dgx-h100", "dgx-a100", "mi300x", "h800-bonded"] {
        let text = topo(&["show", &format!("example:{example}")]).ok();
        assert!(text.lines().count() <= 40, "{text}");
    }
}

#[test]
fn separate_meshes_are_counted() {
    let row = |a: usize| {
        let cell = |b: usize| match (a == b, a / 4 == b / 4) {
            (true, _) => " X",
            (_, true) => " NV6",
            _ => " SYS",
        };
        format!("GPU{a}{}\n", String::from_iter((0..8).map(cell)))
    };
    let header = String::from_iter((0..8).map(|gpu| format!(" GPU{gpu}")));
    let matrix = format!("{header}\n{}", String::from_iter((0..8).map(row)));
    let text = common::piped(&["show", "-"], matrix).ok();
    assert!(text.contains("2 x full mesh of 4 GPUs"), "{text}");
}
