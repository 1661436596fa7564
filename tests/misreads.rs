//! Boards and pastes that are easy to misread. Every sample is reconstructed.

use crate::common::{capture, checked, items, piped, problems, shown, topo};
use serde_json::{Value, json};

const MATRIX: &str = "        GPU0    GPU1    CPU Affinity    NUMA Affinity
GPU0     X      NV12    0-31            0
GPU1    NV12     X      0-31            0
";
const XGMI_DOWN: &str = include_str!("inputs/amd-smi-xgmi-down.txt");

/// The first finding of a rule.
fn finding<'a>(report: &'a Value, rule: &str) -> &'a Value {
    let mut all = items(&report["findings"]).iter();
    all.find(|finding| finding["rule"] == rule).expect(rule)
}

fn of_kind<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = items(&report["devices"]).iter();
    all.filter(|device| device["kind"] == kind).collect()
}

/// `ibstat` for ConnectX-7s with these rates, all on one card.
fn ibstat(rates: &[&str]) -> String {
    let device = |(number, rate)| {
        format!(
            "CA 'mlx5_{number}'\n\tCA type: MT4129\n\tPort 1:\n\t\tState: Active\n{rate}\
             \t\tLink layer: InfiniBand\n"
        )
    };
    rates.iter().enumerate().map(device).collect()
}

const RATE: &str = "\t\tRate: 400\n";

/// A GB300 with these controls on the ports of its DMA functions and of its GPUs.
fn gb300(of_dma: u16, of_gpu: u16, are_groups_apart: bool) -> String {
    let mut host = capture("gb300");
    let all = items(&host["pci"]).to_vec();
    for (number, function) in (100..).zip(host["pci"].as_array_mut().unwrap()) {
        let is_above = |class: &str| {
            let is_it = |own: &Value| own["class"].as_str().is_some_and(|own| own.contains(class));
            all.iter()
                .any(|own| own["parent"] == function["address"] && is_it(own))
        };
        match (is_above("0801"), is_above("0302")) {
            (true, _) => function["acs_control"] = json!(of_dma),
            (_, true) => function["acs_control"] = json!(of_gpu),
            _ if are_groups_apart => function["iommu_group"] = json!(number),
            _ => {}
        }
    }
    host.to_string()
}

/// The controls are those that rdma-core's `rdma_topo` sets.
#[test]
fn data_direct_needs_its_own_acs_and_one_iommu_group() {
    let right = gb300(0x19, 0x15, false);
    assert_eq!(checked(&right)["verdict"], "passed");
    let path = |host: &str| piped(&["path", "GPU0", "NIC0", "-"], host).ok();
    assert!(!path(&right).contains("ACS"));
    assert!(path(&gb300(0x1d, 0x1d, false)).contains("ACS"));
    for (host, cause) in [
        (gb300(0, 0, true), "different IOMMU groups"),
        (gb300(0x1d, 0x1d, false), "up to the CPU"),
    ] {
        let report = checked(&host);
        let found = finding(&report, "acs-redirect");
        assert!(found["message"].as_str().unwrap().contains(cause));
        assert!(found["fix"].as_str().unwrap().contains("rdma_topo"));
    }
}

#[test]
fn ports_that_manage_nvswitches_are_told_without_product_data() {
    let mut host = capture("dgx-h100");
    let functions = host["pci"].as_array_mut().unwrap();
    let rail = functions.iter().find(|own| own["rdma"].is_array());
    let rail = rail.unwrap().clone();
    for number in 0..4 {
        let mut port = rail.clone();
        let card = rail["address"].as_str().unwrap().replace(":00.0", ":01");
        port["address"] = json!(format!("{card}.{number}"));
        port["rdma"][0]["name"] = json!(format!("mlx5_2{number}"));
        functions.push(port);
    }
    let plan = piped(&["place", "-", "--json"], host.to_string()).ok();
    assert!(!plan.contains("mlx5_20") && !plan.contains("mlx5_23"));
    let tree = piped(&["tree", "-"], host.to_string()).ok();
    assert_eq!(tree.matches("manages NVSwitches").count(), 4, "{tree}");
}

#[test]
fn a_gpu_outside_the_fabric_of_its_tray_is_an_error() {
    for fabric in [json!({"state": 0}), json!({"state": 3, "status": 3})] {
        let mut host = capture("gb200");
        host["gpus"][2]["fabric"] = fabric;
        let report = checked(&host.to_string());
        let found = finding(&report, "fabric-not-ready");
        assert_eq!(found["devices"], json!(["GPU2"]));
        assert_eq!(found["severity"], "error");
    }
}

#[test]
fn blackwells_own_link_errors_count() {
    for (errors, is_serious) in [
        (json!({"integrity": 1}), true),
        (json!({"symbol": 500}), true),
        (json!({"received": 500}), true),
        (json!({"effective": 500}), false),
    ] {
        let mut host = capture("gb200");
        host["gpus"][1]["nvlinks"][3]["errors"] = errors;
        let report = checked(&host.to_string());
        assert_eq!(problems(&report) == ["nvlink-errors"], is_serious);
    }
}

#[test]
fn a_cluster_of_zeros_is_no_domain_even_when_anonymized() {
    let mut host = capture("gb200");
    for gpu in host["gpus"].as_array_mut().unwrap() {
        gpu["fabric"]["cluster_uuid"] = json!("00000000-0000-0000-0000-000000000000");
    }
    let text = format!("{host:#}\nNCCL_P2P_LEVEL=NVL\n");
    let anonymous = piped(&["capture", "-", "--anonymize"], &text).ok();
    for text in [text, anonymous] {
        assert_eq!(shown(&text)["machine"]["nvlink_domains"], json!([]));
    }
}

#[test]
fn the_version_of_driver_610_is_read() {
    let table = include_str!("inputs/smi-table.txt").replace("Driver Version", "KMD Version");
    let query = "Driver Version : 610.43.02 [Deprecated]\nKMD Version : 610.43.02\n\
                 GPU 00000000:13:00.0\nProduct Name : NVIDIA L40S\n";
    let version = |text: &str| shown(text)["machine"]["driver_version"].clone();
    assert!(table.contains(version(&table).as_str().unwrap()));
    assert_eq!(version(query), "610.43.02");
}

#[test]
fn an_xgmi_link_that_is_down_is_one_error_from_any_of_its_tables() {
    let ports = XGMI_DOWN.find("GPU LINK PORT").unwrap();
    let peers = XGMI_DOWN.find("XGMI LINK STATUS").unwrap();
    let (by_ports, by_peers) = (&XGMI_DOWN[ports..peers], &XGMI_DOWN[peers..]);
    for text in [XGMI_DOWN, by_ports, by_peers] {
        let report = checked(text);
        assert_eq!(problems(&report), ["xgmi-down"]);
        let devices = &finding(&report, "xgmi-down")["devices"];
        assert_eq!(devices, &json!(["GPU2", "GPU5"]));
    }
    assert!(problems(&checked(&XGMI_DOWN.replace(" D ", " U "))).is_empty());
}

#[test]
fn cards_without_xgmi_are_no_cut_table() {
    let row = |gpu| {
        format!("GPU{gpu}  0000:0{gpu}:00.0  65535 Gb/s4294967295 Gb/sN/A\n Read  N/A  N/A\n")
    };
    let head = "LINK METRIC TABLE:\n  bdf  bit_rate  max_bandwidth  link_type  GPU0  GPU1\n";
    let report = shown(&format!("{head}{}{}", row(0), row(1)));
    assert_eq!(of_kind(&report, "gpu").len(), 2);
}

#[test]
fn amds_gres_lines_have_their_flag_and_no_links() {
    let file = topo(&["export", "gres", "example:mi300x"]).ok();
    assert_eq!(file.matches(" Flags=amd_gpu_env\n").count(), 8);
    assert!(!file.contains("Links="));
}

#[test]
fn a_matrix_of_xgmi_labels_reads_back() {
    for example in ["example:mi300x", "example:mi250x"] {
        let before = topo(&["show", example, "--json"]).json();
        let after = shown(&topo(&["show", example, "--format", "smi"]).ok());
        for peer in 1..8 {
            let label =
                |report: &Value| report["matrix"]["GPU0"][format!("GPU{peer}")]["label"].clone();
            assert_eq!(label(&after), label(&before), "{example} GPU{peer}");
        }
    }
}

#[test]
fn a_bug_report_names_the_peers_of_its_nvlinks() {
    let gpus = "index, name, pci.bus_id\n0, NVIDIA RTX A6000, 00000000:2E:00.0\n\
                1, NVIDIA RTX A6000, 00000000:41:00.0\n";
    let listing = |tails: [&str; 2]| {
        let gpu = |(gpu, tail)| {
            let links = String::from_iter((0..4).map(|link| format!("\t Link {link}: {tail}\n")));
            format!("GPU {gpu}: NVIDIA RTX A6000\n{links}")
        };
        String::from_iter(tails.into_iter().enumerate().map(gpu))
    };
    let remote = listing([
        "Remote Device 00000000:41:00.0: Link 0",
        "Remote Device 00000000:2E:00.0: Link 0",
    ]);
    let report = shown(&format!(
        "{gpus}\n{remote}\n{}",
        listing(["14.062 GB/s"; 2])
    ));
    assert_eq!(report["matrix"]["GPU0"]["GPU1"]["label"], "NV4");
}

#[test]
fn a_filtered_lspci_counts_no_numa_nodes() {
    let text = "1a:00.0 3D controller: NVIDIA Corporation Device 2330\n\tNUMA node: 0\n";
    let report = shown(text);
    assert_eq!(report["machine"]["numa_nodes"], json!([]));
    assert_eq!(report["devices"][0]["numa"], json!([0]));
}

#[test]
fn a_cards_speed_is_in_lnkcap2() {
    let report = checked(include_str!("inputs/lspci-lnkcap2.txt"));
    let link = &finding(&report, "slot-limited")["evidence"][0];
    assert_eq!(link["expected"], json!({"generation": 4, "lanes": 16}));
}

#[test]
fn a_bare_tree_and_grepped_links_show_which_gpu_has_the_narrow_port() {
    let text = include_str!("inputs/lspci-t-grepped.txt");
    let report = checked(text);
    assert_eq!(finding(&report, "slot-limited")["devices"], json!(["GPU1"]));
    assert!(problems(&report).is_empty(), "{report}");
    // With the narrow port first, taking the first GPU would be wrong.
    let swapped = text
        .replace("-s 01:00.0", "-s A")
        .replace("-s 04:00.0", "-s 01:00.0");
    let swapped = swapped
        .replace("-s A", "-s 04:00.0")
        .replace("-s 00:1c.4", "-s 00:01.0");
    let plan = piped(&["place", "-", "--count", "1", "--json"], swapped).json();
    assert_eq!(plan["gpus"][0]["name"], "GPU1");
}

#[test]
fn a_matrix_without_its_legend_takes_the_names_of_ibstat() {
    let matrix =
        "\tGPU0\tNIC0\tNIC1\nGPU0\t X \tPIX\tSYS\nNIC0\tPIX\t X \tSYS\nNIC1\tSYS\tSYS\t X \n";
    let report = shown(&format!("{matrix}\n{}", ibstat(&[RATE; 2])));
    let names = Vec::from_iter(of_kind(&report, "nic").iter().map(|nic| &nic["os_name"]));
    assert_eq!(names, ["mlx5_0", "mlx5_1"]);
}

#[test]
fn lscpu_is_read_in_any_language() {
    for [architecture, vendor, node] in [
        ["架构：", "超管理器厂商：", "NUMA 节点0 CPU："],
        [
            "Architektur:",
            "Hypervisor-Anbieter:",
            "NUMA-Knoten0 CPU(s):",
        ],
        [
            "Architecture :",
            "Constructeur d'hyperviseur :",
            "Nœud NUMA 0 de processeur(s) :",
        ],
        [
            "Arquitectura:",
            "Fabricante del hipervisor:",
            "CPU(s) del nodo NUMA 0:",
        ],
    ] {
        let text = format!("{architecture} x86_64\n{vendor} KVM\n{node} 0-31\n");
        let part = piped(&["capture", "-"], &text).json();
        assert_eq!(part["host"]["hypervisor"], true, "{text}");
        assert_eq!(part["numa"][0]["cpus"], "0-31", "{text}");
    }
}

#[test]
fn many_samples_are_one_host_and_a_fault_in_any_stands() {
    let sample = |load: u32| {
        let errors = if load == 37 { 2 } else { 0 };
        format!(
            "| NVIDIA-SMI 550.90.07  Driver Version: 550.90.07  CUDA Version: 12.4 |\n\
             |   0  NVIDIA A40   On  |   00000000:03:00.0 Off |   {errors} |\n\
             |  0%  61C  P0  280W / 300W |  40112MiB / 46068MiB |  {load}%  Default |\n"
        )
    };
    let report = checked(&String::from_iter((0..100).map(sample)));
    assert_eq!(problems(&report), ["gpu-fault"]);
}

#[test]
fn a_notebook_reads_as_its_output() {
    let output = MATRIX.to_owned() + &ibstat(&[RATE, "\t\tRate: 100\n", RATE]);
    let lines = Vec::from_iter(output.split_inclusive('\n'));
    let notebook = json!({"cells": [{"cell_type": "code", "outputs": [{"text": lines}]}]});
    assert_eq!(
        shown(&format!("{notebook:#}"))["devices"],
        shown(&output)["devices"]
    );
}

/// Some texts side by side, in panes of 70 columns.
fn in_panes(texts: &[&str], border: &str) -> String {
    let height = texts.iter().map(|text| text.lines().count()).max().unwrap();
    let row = |at: usize| {
        let cell = |text: &&str| format!("{:70}", text.lines().nth(at).unwrap_or_default());
        Vec::from_iter(texts.iter().map(cell)).join(border) + "\n"
    };
    (0..height).map(row).collect()
}

#[test]
fn a_terminals_panes_are_read_one_by_one() {
    let (settings, other) = (
        "NCCL_P2P_DISABLE=1\n",
        "gpu01: ok\nload average: 0.5\nroot 12 top\n",
    );
    let both = format!("{MATRIX}{settings}");
    for screen in [
        in_panes(&[&both, ""], "│"),
        in_panes(&[&both, ""], "|"),
        in_panes(&[&both, other], "│"),
        in_panes(&[other, &both], "│"),
        in_panes(&["", &both, ""], "│"),
        in_panes(&[MATRIX, other, settings], "│"),
    ] {
        assert_eq!(problems(&checked(&screen)), ["nccl-env"], "{screen}");
    }
}

#[test]
fn a_line_that_is_missing_is_no_fault() {
    let links =
        |count| String::from_iter((0..count).map(|at| format!(" Link {at}: 14.062 GB/s\n")));
    let gpu = |number, count| format!("GPU {number}: NVIDIA GeForce RTX 3090\n{}", links(count));
    let head = "00:00.0 Host bridge: Intel Corporation Device 09a2\n\tControl: I/O- Mem+\n";
    for text in [
        ibstat(&["", RATE, RATE, RATE]),
        gpu(0, 1) + &gpu(1, 4),
        head.to_owned(),
    ] {
        assert_eq!(checked(&text)["verdict"], "unchecked", "{text}");
    }
}
