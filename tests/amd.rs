//! AMD's and Intel's GPUs. Every input is reconstructed; the figures are AMD's for each link.

use crate::common;
use crate::common::sysfs::Tree;
use crate::common::{capture, checked, items, piped, problems, shown, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;

const SHOWTOPO: &str = include_str!("inputs/rocm-smi.txt");
const AMD_SMI: &str = include_str!("inputs/amd-smi.txt");
const RCCL: &str = include_str!("inputs/rccl.xml");
const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

/// A pair's label, its ceiling, and whether that is complete.
fn cell(show: &Value, a: u32, b: u32) -> Value {
    let cell = &show["matrix"][format!("GPU{a}")][format!("GPU{b}")];
    json!([
        cell["label"],
        cell["ceiling"]["gbytes_per_s"],
        cell["ceiling"]["complete"]
    ])
}

/// The GPUs in a report of `topo show`.
fn gpus(show: &Value) -> Vec<&Value> {
    items(&show["devices"])
        .iter()
        .filter(|device| device["kind"] == "gpu")
        .collect()
}

/// Adds a PCI function with these ids.
fn card(tree: &Tree, path: &str, [class, vendor, device]: [&str; 3]) {
    tree.function(path, class, vendor, 0);
    tree.attribute(path.rsplit('/').next().unwrap(), "device", device);
}

/// Four MI300X, which KFD lists last first, each in `partitions`.
fn instinct(partitions: u32) -> Tree {
    let tree = Tree::with_nodes(&[0]);
    tree.write(
        &format!("{NODES}/0/properties"),
        "cpu_cores_count 4\nsimd_count 0\n",
    );
    for gpu in 1..=4 {
        let address = format!("0000:{gpu}1:00.0");
        card(
            &tree,
            &format!("pci0000:{gpu}0/0000:{gpu}0:01.0/{address}"),
            ["0x120000", "0x1002", "0x74a1"],
        );
        tree.link(
            &format!("sys/bus/pci/devices/{address}/driver"),
            "../drivers/amdgpu",
        );
    }
    let gpu_of = |node: u32| 4 - (node - 1) / partitions;
    for node in 1..=4 * partitions {
        let (gpu, partition) = (gpu_of(node), (node - 1) % partitions);
        let location = (gpu * 16 + 1) << 8 | partition;
        let text = format!(
            "simd_count 152\nlocation_id {location}\ndomain 0\n\
             drm_render_minor {}\nunique_id {}\n",
            127 + node,
            u64::MAX - u64::from(gpu)
        );
        tree.write(&format!("{NODES}/{node}/properties"), text);
        for other in (1..=4 * partitions).filter(|other| *other != node) {
            let (weight, rate) = match partitions {
                1 => (15, 50_000),
                _ if gpu_of(other) == gpu => (13, 819_200),
                _ => (41, 0),
            };
            let text = format!(
                "type 11\nnode_to {other}\nweight {weight}\n\
                 min_bandwidth {rate}\nmax_bandwidth {rate}\n"
            );
            tree.write(&format!("{NODES}/{node}/io_links/{other}/properties"), text);
        }
    }
    tree
}

/// Runs topo on a sysfs tree.
fn probed(tree: &Tree, args: &[&str]) -> common::Run {
    topo(&[args, &["--root", tree.root()]].concat())
}

#[test]
fn partitions_belong_to_their_gpu_and_rocr_has_its_own_order() {
    for (partitions, numbers) in [(1, "3"), (4, "12,13,14,15")] {
        let tree = instinct(partitions);
        let show = probed(&tree, &["show", "--json"]).json();
        assert_eq!(
            (gpus(&show).len(), cell(&show, 0, 3)),
            (4, json!(["XGMI1", 64.0, true]))
        );
        assert_eq!(problems(&show), [""; 0]);
        let own = gpus(&show)[0];
        assert_eq!(
            json!([own["model"], own["xgmi_links"], own["nvlinks_up"]]),
            json!(["AMD Instinct MI300X", 3, null])
        );
        let place = probed(&tree, &["place", "--gpus", "0", "--json"]).json();
        assert_eq!(
            place["environment"],
            json!({"ROCR_VISIBLE_DEVICES": numbers})
        );
    }
}

#[test]
fn a_gpu_that_a_cgroup_hides_is_unknown_and_one_that_kfd_lacks_is_missing() {
    let tree = instinct(1);
    let properties = tree.path(&format!("{NODES}/2/properties"));
    fs::remove_file(&properties).unwrap();
    let report = probed(&tree, &["check", "--json"]).json();
    assert_eq!(
        (problems(&report), &report["findings"][0]["devices"]),
        (vec!["device-missing"], &json!(["GPU2"]))
    );
    assert!(report["findings"][0]["fix"].to_string().contains("amdgpu"));
    // Root can read any file, and nobody a folder.
    fs::create_dir(&properties).unwrap();
    let report = probed(&tree, &["check", "--json"]).json();
    assert!(
        problems(&report).is_empty()
            && report["not_checked"].to_string().contains("GPU2 is hidden"),
        "{report}"
    );
}

#[test]
fn the_probe_never_opens_the_counter_that_reading_clears() {
    let tree = instinct(1);
    let counter = tree.path("sys/bus/pci/devices/0000:11:00.0/xgmi_error");
    fs::write(&counter, "7").unwrap();
    let watcher = rustix::fs::inotify::init(rustix::fs::inotify::CreateFlags::NONBLOCK).unwrap();
    rustix::fs::inotify::add_watch(&watcher, &counter, rustix::fs::inotify::WatchFlags::OPEN)
        .unwrap();
    let was_opened = || rustix::io::read(&watcher, &mut [0; 256]).is_ok();
    probed(&tree, &["capture"]).ok();
    assert!(!was_opened());
    fs::read(&counter).unwrap();
    assert!(was_opened());
}

#[test]
fn a_card_is_judged_by_the_link_above_its_own_switch() {
    for (vendor, bridges, device) in [
        ("0x1002", ["0x1478", "0x1479"], "0x744c"),
        ("0x8086", ["0x4fa0", "0x4fa4"], "0x56a0"),
    ] {
        let tree = Tree::with_nodes(&[0]);
        for bus in [1, 2] {
            let upstream = format!("pci0000:{bus}0/0000:{bus}0:01.0/0000:{bus}1:00.0");
            card(&tree, &upstream, ["0x060400", vendor, bridges[0]]);
            card(
                &tree,
                &format!("{upstream}/0000:{bus}2:00.0"),
                ["0x060400", vendor, bridges[1]],
            );
            card(
                &tree,
                &format!("{upstream}/0000:{bus}2:00.0/0000:{bus}3:00.0"),
                ["0x030000", vendor, device],
            );
            // Idle, and inside the chip.
            tree.attribute(
                &format!("0000:{bus}1:00.0"),
                "current_link_speed",
                "2.5 GT/s PCIe",
            );
            tree.attribute(&format!("0000:{bus}3:00.0"), "current_link_width", "1");
            tree.attribute(&format!("0000:{bus}3:00.0"), "max_link_width", "1");
        }
        let check = || probed(&tree, &["check", "--json", "--no-nvml"]).json();
        assert_eq!(problems(&check()), [""; 0]);
        tree.attribute("0000:21:00.0", "current_link_width", "4");
        assert_eq!(
            (problems(&check()), &check()["findings"][0]["devices"]),
            (vec!["pcie-width"], &json!(["GPU1"]))
        );
    }
}

#[test]
fn no_nvidia_hosts_numbering_changes() {
    let tree = Tree::server();
    card(
        &tree,
        "pci0000:00/0000:00:02.0",
        ["0x030000", "0x8086", "0xa780"],
    );
    card(
        &tree,
        "pci0000:00/0000:00:08.1/0000:01:00.0",
        ["0x030000", "0x1002", "0x164e"],
    );
    card(
        &tree,
        "pci0000:00/0000:00:1c.0/0000:02:00.0",
        ["0x030000", "0x1a03", "0x2000"],
    );
    card(
        &tree,
        "pci0000:00/0000:00:01.0/0000:03:00.0",
        ["0x030000", "0x1002", "0x744c"],
    );
    let show = probed(&tree, &["show", "--json", "--no-nvml"]).json();
    let addresses = Vec::from_iter(gpus(&show).iter().map(|gpu| gpu["pci"].as_str().unwrap()));
    assert_eq!(
        addresses,
        [&common::sysfs::GPUS[..], &["0000:03:00.0"]].concat()
    );
    let place = probed(&tree, &["place", "--json", "--no-nvml"]).json();
    assert_eq!(place["environment"]["CUDA_VISIBLE_DEVICES"], "0,1,2,3");
}

#[test]
fn only_all_eight_mi300x_reach_the_full_rate() {
    for (list, gbytes) in [("0-1", 64.0), ("0-3", 192.0), ("0-7", 448.0)] {
        let report = topo(&["bandwidth", "example:mi300x", "--gpus", list, "--json"]).json();
        assert_eq!(
            report["collectives"]["ring_all_reduce"]["gbytes_per_s"],
            gbytes
        );
    }
    assert!(
        unwrapped(&topo(&["show", "example:mi300x"]).ok())
            .contains("64.0 for two, 192 for four, 448 for eight")
    );
}

#[test]
fn an_mi250s_pairs_differ_and_tensor_groups_keep_to_its_modules() {
    let show = topo(&["show", "example:mi250x", "--json"]).json();
    let cells = [1, 6, 2, 3].map(|other| cell(&show, 0, other));
    assert_eq!(
        json!(cells),
        json!([
            ["XGMI4", 200.0, true],
            ["XGMI2", 100.0, true],
            ["XGMI1", 50.0, true],
            ["XGMI", 50.0, false]
        ])
    );
    let place = topo(&[
        "place",
        "example:mi250x",
        "--gpus",
        "0,2,1,3",
        "--tp",
        "2",
        "--json",
    ])
    .json();
    assert_eq!(place["groups"], json!([["GPU0", "GPU1"], ["GPU2", "GPU3"]]));
}

#[test]
fn no_output_about_an_amd_host_speaks_of_nvidias_things() {
    for command in [
        "show",
        "tree",
        "bandwidth",
        "check",
        "nccl",
        "place --tp 2",
        "path GPU0 GPU3",
        "export svg",
        "export gres",
    ] {
        for example in ["example:mi300x", "example:mi250x"] {
            let text = topo(&Vec::from_iter(command.split(' ').chain([example]))).ok();
            assert!(
                !["NVLink", "nvidia", "NVIDIA", "CUDA"]
                    .iter()
                    .any(|word| text.contains(word)),
                "{command}: {text}"
            );
        }
    }
    assert!(
        topo(&["export", "gres", "example:mi300x"])
            .ok()
            .contains("File=/dev/dri/renderD130 ")
    );
    assert!(
        probed(&instinct(2), &["export", "gres"])
            .refused()
            .contains("partitioned")
    );
    assert!(
        topo(&["export", "nccl-xml", "example:mi300x"])
            .refused()
            .contains("RCCL")
    );
}

#[test]
fn a_gpu_short_of_links_or_outside_its_hive_is_an_error() {
    let devices = |example, cut: fn(u64, u64) -> bool, change: Value| {
        let mut host = capture(example);
        for pair in host["gpu_pairs"].as_array_mut().unwrap() {
            let (from, to) = (pair["from"].as_u64().unwrap(), pair["to"].as_u64().unwrap());
            if cut(from, to) {
                *pair = change.clone();
                (pair["from"], pair["to"]) = (json!(from), json!(to));
            }
        }
        let report = checked(&host.to_string());
        assert_eq!(
            (problems(&report), &report["verdict"]),
            (vec!["xgmi-down"], &json!("failed")),
            "{}",
            report["findings"]
        );
        items(&report["findings"][0]["devices"]).len()
    };
    let (none, forwarded) = (
        json!({"xgmi": false}),
        json!({"xgmi": true, "xgmi_is_direct": false}),
    );
    assert_eq!(devices("mi300x", |a, b| a == 3 || b == 3, none.clone()), 1);
    assert_eq!(devices("mi300x", |a, b| (a, b) == (2, 5), none.clone()), 2);
    assert_eq!(devices("mi300x", |a, b| a / 4 != b / 4, none.clone()), 8);
    assert_eq!(devices("mi300x", |_, _| true, none), 8);
    assert_eq!(devices("mi250x", |a, b| (a, b) == (1, 5), forwarded), 2);
    assert_eq!(
        devices(
            "mi250x",
            |a, b| (a, b) == (2, 3),
            json!({"xgmi": true, "xgmi_is_direct": true, "xgmi_links": 3})
        ),
        2
    );
}

#[test]
fn rocm_smis_tables_give_hives_and_nodes() {
    let show = shown(SHOWTOPO);
    assert_eq!(
        json!([cell(&show, 0, 1), cell(&show, 1, 2)[0], show["not_seen"]]),
        json!([["XGMI", null, null], "SYS", []])
    );
    let named = shown(&format!(
        "GPU models and configuration: AMD Instinct MI210 (gfx90a:sramecc+:xnack-)\n{SHOWTOPO}"
    ));
    assert_eq!(cell(&named, 2, 3), json!(["XGMI", 150.0, false]));
    assert_eq!(
        json!([checked(SHOWTOPO)["verdict"], checked(SHOWTOPO)["findings"]]),
        json!(["unchecked", []])
    );
    let tagged = String::from_iter(SHOWTOPO.lines().map(|line| format!("[rank0]: {line}\r\n")));
    assert_eq!(shown(&tagged)["matrix"], show["matrix"]);
    let cut = &SHOWTOPO[..SHOWTOPO.rfind("GPU3   PCIE").unwrap()];
    assert!(piped(&["show", "-"], cut).refused().contains("line"));
    assert!(
        piped(&["place", "-", "--format", "env"], SHOWTOPO)
            .refused()
            .contains("PCI order")
    );
}

#[test]
fn amd_smis_tables_join_by_address() {
    let show = piped(&["show", "-", "--json", "--gpu-model", "MI300X"], AMD_SMI).json();
    assert_eq!(
        json!([
            gpus(&show)[1]["pci"],
            cell(&show, 0, 1),
            items(&show["parts"]).len()
        ]),
        json!(["0000:26:00.0", ["XGMI1", 64.0, true], 3])
    );
}

#[test]
fn an_rccl_log_is_set_beside_its_xml() {
    assert_eq!(cell(&shown(RCCL), 0, 1), json!(["XGMI4", 200.0, true]));
    let log = |way: &str| {
        format!(
            "{RCCL}\nRCCL version : 2.20.5-HEAD:abc\n\
             n1:7:8 [0] NCCL INFO Channel 00/0 : 0[31000] -> 1[34000] \
             via {way} comm 0x1 nRanks 02\n"
        )
    };
    let report = piped(&["nccl", "-", "--json"], log("P2P/IPC")).json();
    let (host, pairs) = (&report["hosts"][0], &report["hosts"][0]["pairs"]);
    assert_eq!(
        json!([
            host["nccl_version"],
            pairs[0]["predicted"],
            pairs[0]["observed"]
        ]),
        json!(["2.20.5", "P2P", "P2P"])
    );
    let report = checked(&log("SHM/direct/direct"));
    assert!(
        problems(&report) == ["nccl-transport"]
            && report["findings"][0]["message"]
                .to_string()
                .contains("xGMI"),
        "{report}"
    );
    let over_pcie = piped(&["nccl", "-", "--json"], SHOWTOPO).json();
    assert_eq!(over_pcie["hosts"][0]["pairs"][1]["predicted"], Value::Null);
}

#[test]
fn slow_links_and_half_a_baseboard_are_errors() {
    let mut host = capture("mi300x");
    for (at, gpu) in host["gpus"].as_array_mut().unwrap().iter_mut().enumerate() {
        gpu["xgmi_mbytes_per_s"] = json!(if at == 5 { 32_000 } else { 64_000 });
    }
    let report = checked(&host.to_string());
    assert_eq!(
        (problems(&report), &report["findings"][0]["devices"]),
        (vec!["xgmi-down"], &json!(["GPU5"]))
    );
    let tree = instinct(1);
    tree.write("proc/cpuinfo", "vendor_id : AuthenticAMD\nflags : fpu\n");
    assert_eq!(
        problems(&probed(&tree, &["check", "--json"]).json()),
        ["device-missing"]
    );
}

#[test]
fn another_vendors_model_is_not_taken() {
    let matrix = "GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X\n";
    for (text, model) in [(matrix, "MI300X"), (SHOWTOPO, "H100 SXM")] {
        let run = piped(&["show", "-", "--json", "--gpu-model", model], text);
        assert!(
            run.stderr.contains("--gpu-model has no effect"),
            "{}",
            run.stderr
        );
        assert_eq!(run.json(), shown(text));
    }
}

#[test]
fn amds_hosts_get_amds_words() {
    assert!(topo(&["nccl", "example:mi300x"]).ok().contains("  RCCL  "));
    let smi = topo(&["show", "example:mi300x", "--format", "smi"]).ok();
    assert!(smi.contains("XGMI# = ") && !smi.contains("NV#"), "{smi}");
}

#[test]
fn a_users_own_words_are_never_made_amds() {
    let (name, model) = ("NVLink-lab", "CUDA compatible with 1 NVLink");
    let mut host = capture("mi300x");
    host["host"]["name"] = json!(name);
    for gpu in host["gpus"].as_array_mut().unwrap() {
        gpu["name"] = json!(model);
    }
    for (command, shows_model) in [
        ("show", true),
        ("tree", true),
        ("path GPU0 GPU3", false),
        ("bandwidth", false),
        ("place --count 2", false),
        ("export svg", true),
        ("export dot", true),
        ("export html", true),
        ("export gres", false),
    ] {
        let args = Vec::from_iter(command.split(' ').chain(["-"]));
        let text = unwrapped(&piped(&args, host.to_string()).ok());
        assert!(text.contains(name), "{command}: {text}");
        assert_eq!(text.contains(model), shows_model, "{command}: {text}");
    }
}

#[test]
fn a_waivers_reason_is_printed_as_it_was_written() {
    let reason = "the NVLink host's spare, and nvidia-smi is not installed";
    let mut host = capture("mi300x");
    host["gpus"][4]["xgmi_mbytes_per_s"] = json!(64_000);
    host["gpus"][5]["xgmi_mbytes_per_s"] = json!(32_000);
    let folder = tempfile::tempdir().unwrap();
    let waivers = folder.path().join("waivers.toml");
    let waiver = format!("[[waiver]]\nrule = \"xgmi-down\"\nreason = \"{reason}\"\n");
    fs::write(&waivers, waiver).unwrap();
    let check = ["check", "-", "--waivers", waivers.to_str().unwrap()];
    for format in ["text", "json", "csv", "nagios"] {
        let args = [&check[..], &["--format", format]].concat();
        // Status 0 shows that the waiver took the error.
        let text = unwrapped(&piped(&args, host.to_string()).ok());
        assert!(text.contains(reason), "{format}: {text}");
    }
}

#[test]
fn a_diff_and_a_picture_of_amd_hosts_have_amds_words() {
    let diff = topo(&["diff", "example:mi250x", "example:mi300x"]).stdout;
    assert!(
        diff.contains("xGMI: ") && !diff.contains("NVLink"),
        "{diff}"
    );
    let svg = topo(&["export", "svg", "example:mi250x"]).ok();
    assert!(svg.contains(">XGMI4<") && !svg.contains(">NV4<"), "{svg}");
}

#[test]
fn a_live_host_shows_an_xgmi_link_that_has_gone_down() {
    // The layout of the kernel's gpu_metrics_v1_7: a header, and eight states from byte 264.
    let metrics = |version: u8, states: [u16; 8]| {
        let mut bytes = vec![0; 2208];
        bytes[..4].copy_from_slice(&[0xa0, 0x08, 1, version]);
        bytes.splice(264..280, states.into_iter().flat_map(u16::to_le_bytes));
        bytes
    };
    let found = |version, states| {
        let tree = instinct(1);
        tree.attribute("0000:21:00.0", "gpu_metrics", metrics(version, states));
        let report = probed(&tree, &["check", "--json"]).json();
        let mut findings = common::items(&report["findings"]).iter();
        let down = findings.find(|finding| finding["rule"] == "xgmi-down");
        down.map(|finding| finding["devices"].clone())
    };
    const OFF: u16 = u16::MAX;
    let one_down = [1, OFF, 0, 1, OFF, OFF, OFF, OFF];
    assert_eq!(found(7, one_down), Some(json!(["GPU1"])));
    assert_eq!(found(6, one_down), None);
    // Ports that are not wired, beside a link to every peer.
    assert_eq!(found(8, [1, OFF, 1, 1, 0, 0, 0, 0]), None);
}
