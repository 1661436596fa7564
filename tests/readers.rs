//! The outputs that bug reports hold beside a matrix. Every sample is reconstructed.

use crate::common::{checked, items, piped, problems, shown, unwrapped};
use serde_json::{Value, json};

const QUERY: &str = include_str!("inputs/smi-q.txt");
const CSV: &str = include_str!("inputs/smi-query.csv");
const TABLE: &str = include_str!("inputs/smi-table.txt");
const IBSTAT: &str = include_str!("inputs/ibstat.txt");
const HOST: &str = include_str!("inputs/host.txt");
const LSPCI: &str = include_str!("inputs/lspci-vv.txt");
const TREE: &str = include_str!("inputs/lspci-tv.txt");
const MATRIX: &str = include_str!("inputs/topo-m.txt");

fn capture(text: &str) -> Value {
    piped(&["capture", "-"], text).json()
}

/// The sample matrix, with as many NVLinks on one bridge as on the other.
fn even() -> String {
    MATRIX.replace("NV12", "NV4")
}

/// The lines of a text that hold any of these words.
fn grep(text: &str, words: &[&str]) -> String {
    let lines = text.split_inclusive('\n');
    lines
        .filter(|line| words.iter().any(|word| line.contains(word)))
        .collect()
}

/// A matrix of GPUs of one model.
fn matrix(model: &str, count: usize, label: impl Fn(usize, usize) -> &'static str) -> String {
    let mut text: String = (0..count)
        .map(|gpu| format!("GPU {gpu}: {model}\n"))
        .collect();
    text.extend((0..count).map(|gpu| format!("\tGPU{gpu}")));
    for a in 0..count {
        text += &format!("\nGPU{a}");
        text.extend((0..count).map(|b| format!("\t{}", if a == b { "X" } else { label(a, b) })));
    }
    text + "\n"
}

#[test]
fn every_form_of_nvidia_smi_shows_the_narrow_link() {
    let (heading, rows) = CSV.split_once('\n').unwrap();
    let columns = heading.replace(" [%]", "").replace(' ', "");
    for text in [
        QUERY.to_owned(),
        unwrapped_lines(QUERY),
        grep(QUERY, &["Link Width", "x\n"]),
        grep(QUERY, &["Bus Id", "x\n"]),
        include_str!("inputs/smi-q.xml").to_owned(),
        CSV.to_owned(),
        format!("$ nvidia-smi --query-gpu={columns} --format=csv,noheader\n{rows}"),
        // As `-l` repeats it, and as spreadsheets save it.
        format!(
            "{CSV}{}",
            rows.replace("4, 4, 16, 16, 97", "1, 4, 16, 16, 0")
        ),
        format!("\u{feff}{}", CSV.replace(", ", ";").replace('\n', "\r\n")),
        CSV.replace(", ", "\t"),
        CSV.to_uppercase()
            .replace(", 4,", ", 4.0,")
            .replace('\n', ",\n"),
        CSV.lines()
            .map(|line| format!("\"{}\"\n", line.replace(", ", "\",\" ")))
            .collect(),
    ] {
        let report = checked(&text);
        assert_eq!(problems(&report), ["pcie-width"], "{text}");
        let finding = &report["findings"][0];
        assert_eq!(finding["devices"], json!(["GPU1"]), "{text}");
        let lanes = json!({"what": "lanes", "observed": 4, "expected": 16});
        assert!(items(&finding["evidence"]).contains(&lanes), "{text}");
        // The driver cannot tell a narrow slot from a fault.
        assert_eq!(finding["severity"], "warning");
    }
}

/// A text that has lost its indentation and its columns, as in a web page.
fn unwrapped_lines(text: &str) -> String {
    text.lines().map(|line| unwrapped(line) + "\n").collect()
}

#[test]
fn a_query_gives_each_fact_under_its_own_heading() {
    let expected = json!({
        "index": 1, "address": "0000:81:00.0", "name": "NVIDIA A40", "device": "2235",
        "uuid": "GPU-5ec2e700-0000-4000-8000-000000000002", "serial": "1320000000002",
        "memory_bytes": 46068_u64 << 20, "performance_state": 0, "utilization_percent": 97,
        "link": {"generation": 4, "lanes": 4}, "link_max": {"generation": 4, "lanes": 16},
        "own_max_generation": 4, "pcie_replays": 3, "fabric": {"state": 0}
    });
    assert_eq!(capture(QUERY)["gpus"][1], expected);
    let waiting = QUERY.replacen(
        "State                             : N/A",
        "State : In Progress",
        1,
    );
    assert!(problems(&checked(&waiting)).contains(&"fabric-not-ready"));
}

#[test]
fn an_idle_link_is_no_fault_and_a_busy_slow_one_is() {
    let slow = CSV.replace("4, 4, 4, 16", "1, 4, 16, 16");
    assert_eq!(problems(&checked(&slow)), ["pcie-speed"]);
    assert_eq!(problems(&checked(&slow.replace("97 %", "0 %"))), [""; 0]);
}

#[test]
fn the_table_gives_addresses_and_load() {
    let expected = json!({
        "index": 1, "address": "0000:81:00.0", "name": "NVIDIA A40", "mig": false,
        "memory_bytes": 46068_u64 << 20, "performance_state": 8, "utilization_percent": 0,
        "health": {"uncorrectable_errors": 0}
    });
    let read = capture(TABLE);
    assert_eq!(read["gpus"][1], expected);
    assert_eq!(
        read["driver"],
        json!({"version": "550.90.07", "gpu_count": 2})
    );
}

#[test]
fn a_gpu_that_nvidia_smi_has_lost_is_named() {
    let lost = "Unable to determine the device handle for GPU0000:81:00.0: Unknown Error\n";
    let report = checked(lost);
    assert_eq!(problems(&report), ["device-missing"]);
    assert_eq!(report["findings"][0]["subjects"][0]["pci"], "0000:81:00.0");
    // Of four on the bus, three are no container's share, and two may be.
    let on_bus = ["03", "41", "81", "c1"].map(|bus| {
        format!("{bus}:00.0 3D controller: NVIDIA Corporation GA102GL [A40] (rev a1)\n")
    });
    let third = "|   2  NVIDIA A40   On  |   00000000:C1:00.0 Off |   0 |\n| Processes:";
    let report = checked(&(on_bus.concat() + &TABLE.replace("| Processes:", third)));
    assert_eq!(problems(&report), ["device-missing"]);
    assert_eq!(report["findings"][0]["subjects"][0]["pci"], "0000:41:00.0");
    assert_eq!(problems(&checked(&(on_bus.concat() + TABLE))), [""; 0]);
    let dead = on_bus.concat().replacen("(rev a1)", "(rev ff)", 1);
    assert_eq!(problems(&checked(&dead)), ["device-missing"]);
}

#[test]
fn every_rdma_tool_shows_the_port_that_is_down() {
    for text in [
        IBSTAT,
        include_str!("inputs/ibstatus.txt"),
        include_str!("inputs/ibv_devinfo.txt"),
    ] {
        let report = checked(text);
        assert_eq!(problems(&report), ["nic-degraded"], "{text}");
        let finding = &report["findings"][0];
        assert_eq!(finding["subjects"][0]["os_name"], "mlx5_2");
        assert_eq!(finding["cost_gbytes_per_s"], 25.0);
    }
}

#[test]
fn an_interface_that_is_down_is_no_port_that_is_down() {
    let text = include_str!("inputs/ibdev2netdev.txt");
    let report = shown(text);
    let nics = Vec::from_iter(
        items(&report["devices"])
            .iter()
            .map(|nic| (&nic["pci"], &nic["active"])),
    );
    assert_eq!(
        json!(nics),
        json!([["0000:04:00.0", true], [null, true], [null, null]])
    );
    assert_eq!(problems(&checked(text)), [""; 0]);
}

#[test]
fn slower_nics_beside_a_full_set_of_rails_are_no_warning() {
    let ports = |rates: &[u32]| {
        let port = |(n, rate)| {
            format!(
                "Infiniband device 'mlx5_{n}' port 1 status:\n\
                 \tstate: 4: ACTIVE\n\trate: {rate} Gb/sec\n"
            )
        };
        checked(&String::from_iter(rates.iter().enumerate().map(port)))
    };
    assert_eq!(problems(&ports(&[400, 400, 400, 400, 100])), [""; 0]);
    assert_eq!(problems(&ports(&[400, 400, 400, 100])), ["nic-degraded"]);
}

#[test]
fn an_rdma_device_is_listed_once_beside_lspci_or_a_matrix() {
    let first = &IBSTAT[..IBSTAT.find("CA 'mlx5_1'").unwrap()];
    let nic = &shown(&format!("{LSPCI}{first}"))["devices"][2];
    assert_eq!([&nic["os_name"], &nic["pci"]], ["mlx5_0", "0000:04:00.0"]);
    let report = shown(&format!("{MATRIX}{IBSTAT}"));
    let names = Vec::from_iter(
        items(&report["devices"])[4..]
            .iter()
            .map(|nic| &nic["os_name"]),
    );
    assert_eq!(names, ["mlx5_1", "mlx5_10", "mlx5_0", "mlx5_2"]);
    assert_eq!(report["devices"][4]["active"], true);
}

#[test]
fn lscpu_and_numactl_give_the_nodes() {
    let machine = &shown(HOST)["machine"];
    let node = json!({"id": 1, "cpus": "4-7", "memory_bytes": 2048_u64 << 20});
    assert_eq!(
        (&machine["numa_nodes"][1], &machine["is_guest"]),
        (&node, &json!(true))
    );
    let read = capture(HOST);
    assert_eq!(read["parts"][0]["host"]["cpu"]["vendor"], "GenuineIntel");
    assert_eq!(
        read["parts"][1]["numa"][0]["distances"],
        json!({"0": 10, "1": 21})
    );
    // One node of a list that was cut is not the host's only one.
    let cut = &HOST[..HOST.find("NUMA node1").unwrap()];
    let report = shown(&format!("{cut}{TREE}"));
    assert_eq!(report["matrix"]["GPU0"]["GPU3"]["label"], Value::Null);
}

#[test]
fn a_setting_counts_where_it_is_set_and_not_where_it_is_talked_of() {
    let value = |line: &str| {
        let read = capture(&format!("{MATRIX}\n{line}\n"));
        read["parts"][1]["context"]["environment"]["NCCL_P2P_DISABLE"].clone()
    };
    for line in [
        "NCCL_P2P_DISABLE=1",
        "  export NCCL_P2P_DISABLE='1'  # for now",
        "declare -x NCCL_P2P_DISABLE=\"1\"",
        "me@box:~$ A=b NCCL_P2P_DISABLE=1 python train.py",
        "mpirun -np 8 -x NCCL_P2P_DISABLE=1 all_reduce",
        "os.environ[\"NCCL_P2P_DISABLE\"] = \"1\"",
    ] {
        assert_eq!(value(line), "1", "{line}");
    }
    for line in [
        "# export NCCL_P2P_DISABLE=1",
        "It works with NCCL_P2P_DISABLE=1",
        "`NCCL_P2P_DISABLE=1` makes no difference",
        "NCCL_P2P_DISABLE=$OFF",
        "NCCL_P2P_DISABLE=1\nNCCL_P2P_DISABLE=0",
    ] {
        assert_eq!(value(line), Value::Null, "{line}");
    }
}

#[test]
fn a_pasted_hca_list_is_held_against_the_nics_that_are_known() {
    let setting = |value| format!("NCCL_IB_HCA={value}\n");
    assert_eq!(
        problems(&checked(&(setting("mlx5_1") + &even()))),
        ["nccl-hca"]
    );
    assert_eq!(problems(&checked(&(setting("=mlx5_1") + &even()))), [""; 0]);
    // `ibstat` may have been asked about some devices only.
    let first = &IBSTAT[..IBSTAT.find("CA 'mlx5_1'").unwrap()];
    assert_eq!(problems(&checked(&(setting("mlx5_7") + first))), [""; 0]);
}

#[test]
fn grepped_lspci_is_judged_as_far_as_it_goes() {
    let text = include_str!("inputs/lspci-grep.txt");
    let report = checked(text);
    let messages = unwrapped(&report["findings"].to_string());
    assert!(messages.contains("x4 of x16 at 0000:81:00.0") && messages.contains("at 1 of 3 ports"));
    assert_eq!(problems(&report), ["pcie-width"]);
    // nvidia-smi says whose address that is, and that the GPUs use PCIe.
    let report = checked(&format!("{TABLE}{text}"));
    assert_eq!(problems(&report), ["pcie-width", "acs-redirect"]);
    assert_eq!(report["findings"][0]["devices"], json!(["GPU1"]));
    // Of all devices, some are narrow by design.
    assert_eq!(problems(&checked(&text.replace("-s 81:00.0", ""))), [""; 0]);
}

#[test]
fn a_tree_with_no_names_places_the_gpus_of_nvidia_smi() {
    let bare = TREE.lines().map(|line| {
        line.rsplit_once(".0  ")
            .map_or(line.to_owned(), |(place, _)| place.to_owned() + ".0")
            + "\n"
    });
    let bare = String::from_iter(bare).replace(
        "  NVIDIA Corporation GA102 High Definition Audio Controller",
        "",
    );
    let report = shown(&(bare.clone() + &TABLE.replace(":81:", ":04:")));
    assert_eq!(report["matrix"]["GPU0"]["GPU1"]["label"], "PIX");
    assert_eq!(problems(&checked(&bare)), [""; 0]);
}

#[test]
fn what_a_cut_hides_is_unknown() {
    // The GPU and the NIC are PIX, under an upstream port that has scrolled away.
    let lower = format!(
        "{}80:00.0 Host bridge: Intel Corporation Device 09a2\n\tNUMA node: 1\n",
        &LSPCI[LSPCI.find("02:00.0 PCI").unwrap()..]
    );
    assert_eq!(
        shown(&lower)["matrix"]["GPU0"]["NIC0"]["label"],
        Value::Null
    );
    let links = String::from_iter((0..9).map(|link| format!("\t Link {link}: 25 GB/s\n")));
    let report = checked(&format!(
        "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-0)\n{links}"
    ));
    assert_eq!(
        (problems(&report), &report["verdict"]),
        (vec![], &json!("unchecked"))
    );
    // The tree's other GPUs were cut off, and the matrix has them.
    let head = String::from_iter(TREE.split_inclusive('\n').take(4));
    assert_eq!(problems(&checked(&(head + &even()))), [""; 0]);
}

#[test]
fn link_counts_are_held_against_the_model() {
    let is_faulty = |text: String| problems(&checked(&text)) == ["nvlink-uneven"];
    let bridged = |label| move |a: usize, b: usize| if a / 2 == b / 2 { label } else { "SYS" };
    let (a100, h100) = ("NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3");
    assert!(is_faulty(matrix(
        "NVIDIA GeForce RTX 3090",
        2,
        |_, _| "NV3"
    )));
    assert!(is_faulty(matrix(h100, 2, |_, _| "NV12")));
    assert!(is_faulty(matrix(a100, 4, |_, _| "NV2")));
    assert!(is_faulty(matrix(h100, 8, bridged("NV18"))));
    assert!(is_faulty(matrix("Tesla V100-SXM2-32GB", 8, bridged("NV2"))));
    for healthy in [
        matrix("NVIDIA GeForce RTX 3090", 4, bridged("NV4")),
        matrix("NVIDIA H200 NVL", 2, |_, _| "NV6"),
        matrix(a100, 2, |_, _| "NV4"),
        matrix(h100, 4, |_, _| "NV6"),
        matrix(h100, 2, |_, _| "NV18"),
        matrix("Tesla V100-SXM2-32GB", 4, bridged("NV3")),
    ] {
        assert_eq!(problems(&checked(&healthy)), [""; 0], "{healthy}");
    }
}

#[test]
fn a_bare_matrix_gets_a_short_answer_and_one_command() {
    let pcie = matrix("", 4, |_, _| "PHB");
    let said = piped(&["check", "-"], &pcie).ok();
    assert!(said.lines().count() <= 10, "{said}");
    assert!(said.contains("Next: `sudo lspci -vvv` would show"));
    assert!(!said.contains("Not checked") && !said.contains("no problems found"));
    assert!(
        piped(&["check", "-", "-v"], &pcie)
            .ok()
            .contains("Not checked")
    );
}

#[test]
fn an_anonymized_copy_has_no_secret_and_the_same_findings() {
    let uuid = "GPU-5ec2e700-0000-4000-8000-000000000002";
    let nics = IBSTAT.replace("mlx5_", "ibx5ec2e7030000000");
    let text = format!(
        "{QUERY}GPU 0: NVIDIA A40 (UUID: {uuid})\n{nics}{HOST}\n\
         NCCL_TOPO_FILE=/home/sec2et/topo.xml\n\
         NCCL_COMM_ID=sec2et-head:29500\nNCCL_SOCKET_IFNAME=enx5ec2e7030000\n\
         GPU0 GPU1\nGPU0 X sec2et\n"
    );
    let text = text
        .replace("=0,1", &format!("={uuid}"))
        .replace("\"mlx5_1\"", "ibx5ec2e70300000002");
    let tagged = String::from_iter(text.lines().map(|line| format!("sec2et-01.corp: {line}\n")));
    let copy = piped(&["capture", "-", "--anonymize"], &tagged).ok();
    for secret in ["sec2et", "5ec2", "132000000", "corp"] {
        assert!(!copy.contains(secret), "{secret} in {copy}");
    }
    let findings = |text: &str| {
        let report = checked(text);
        let each = |found: &Value| json!([found["rule"], found["severity"], found["devices"]]);
        (
            Vec::from_iter(items(&report["findings"]).iter().map(each)),
            report["parts"].clone(),
        )
    };
    assert_eq!(findings(&copy), findings(&tagged));
    let mixed = tagged
        .replacen("Link layer: InfiniBand", "Link layer: Ethernet", 1)
        .replace("=ibx5ec2e70300000002", "=ibx5ec2e7");
    assert!(problems(&checked(&mixed)).contains(&"nccl-hca"));
    assert_eq!(
        findings(&piped(&["capture", "-", "--anonymize"], &mixed).ok()),
        findings(&mixed)
    );
}

#[test]
fn grep_and_clipping_raise_no_alarm() {
    let idle = QUERY
        .replace(" 4x", " 16x")
        .replace("Current                   : 4", "Current : 1")
        .replace("97 %", "0 %");
    let links =
        |gpu, lines: &str| format!("GPU {gpu}: NVIDIA A100-SXM4-80GB\n\t Link 0: 25 GB/s\n{lines}");
    let healthy = LSPCI.replace("x8", "x16").replace("Redir+", "Redir-");
    for (text, gpus) in [
        (grep(&idle, &["PCIe Gen", "Width", "Current"]), 2),
        (grep(&idle, &["Width", "Max"]), 2),
        (
            "pcie.link.gen.current, pcie.link.gen.max\n1, 4\n".to_owned(),
            1,
        ),
        (idle[..idle.rfind("6x").unwrap()].to_owned(), 2),
        (links(0, "--\n") + &links(1, ""), 2),
        (links(0, "\t Link 1:\n") + &links(1, "\t Link 1:\n"), 2),
        (
            healthy.replacen(
                "LnkSta:\tSpeed 16GT/s, Width x16",
                "LnkSta:\tSpeed 16GT/s, Width x1",
                2,
            ),
            2,
        ),
    ] {
        assert_eq!(problems(&checked(&text)), [""; 0], "{text}");
        let found = items(&shown(&text)["devices"])
            .iter()
            .filter(|device| device["kind"] == "gpu")
            .count();
        assert_eq!(found, gpus, "{text}");
    }
}

#[test]
fn a_fragment_names_its_gpu_as_far_as_it_can() {
    let text =
        "$ nvidia-smi -q -i 3 | grep -A2 'Link Width'\nLink Width\n Max : 16x\n Current : 4x\n";
    assert_eq!(checked(text)["findings"][0]["devices"], json!(["GPU3"]));
    let text = "81:00.0 3D controller: NVIDIA Corporation GA102GL [A40]\n\
                \t\tLnkSta:\tSpeed 16GT/s, Width x4 (downgraded)\n";
    assert_eq!(problems(&checked(text)), ["pcie-width"]);
}

#[test]
fn a_matrix_that_lacks_a_nic_does_not_hide_its_fault() {
    let text = even().replace("mlx5_", "mlx4_") + IBSTAT;
    assert_eq!(problems(&checked(&text)), ["nic-degraded"]);
}
