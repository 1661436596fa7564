//! The sysfs reader, on trees written here and on one that a real kernel gave.

use crate::common;
use crate::common::sysfs::{GPUS, NIC, Tree};
use crate::common::{items, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;

/// Runs topo on a sysfs tree, without asking the driver.
fn run(tree: &Tree, args: &[&str]) -> common::Run {
    topo(&[args, &["--root", tree.root(), "--no-nvml"]].concat())
}

fn show(tree: &Tree) -> Value {
    run(tree, &["show", "--json"]).json()
}

#[test]
fn labels_follow_the_tree() {
    let tree = Tree::server();
    tree.gpu(
        "pci0000:10/0000:10:01.0/0000:11:00.0/0000:12:03.0/0000:a0:00.0/0000:a1:00.0/0000:a2:00.0",
        0,
    );
    tree.gpu("pci0000:10/0000:10:02.0/0000:b0:00.0", 0);
    let show = show(&tree);
    let row = ["GPU1", "GPU2", "GPU3", "GPU4", "GPU5", "NIC0"]
        .map(|other| show["matrix"]["GPU0"][other]["label"].clone());
    assert_eq!(row, ["PIX", "NODE", "SYS", "PXB", "PHB", "PIX"]);
    assert_eq!(show["devices"][3]["cpus"], "4-7");
    assert_eq!(show["devices"][6]["os_name"], "mlx5_0");
    assert_eq!(show["devices"][6]["port_gbytes_per_s"], 25.0);
    assert_eq!(show["nvlink_observed"], false);
}

#[test]
fn an_unknown_node_is_known_only_on_a_one_node_machine() {
    for (nodes, label, candidates, numa) in [
        (&[0][..], json!("NODE"), Value::Null, json!([0])),
        (&[0, 8], Value::Null, json!(["NODE", "SYS"]), Value::Null),
    ] {
        let tree = Tree::with_nodes(nodes);
        tree.write("sys/devices/system/node/node255/cpulist", "\n");
        for (path, address) in [
            ("pci0000:10/0000:10:01.0", GPUS[0]),
            ("pci0000:20/0000:20:01.0", GPUS[2]),
        ] {
            tree.gpu(&format!("{path}/{address}"), -1);
            tree.attribute(address, "local_cpulist", "0-7");
        }
        let show = show(&tree);
        let cell = &show["matrix"]["GPU0"]["GPU1"];
        assert_eq!(
            (
                &cell["label"],
                &cell["candidates"],
                &show["devices"][0]["numa"]
            ),
            (&label, &candidates, &numa)
        );
    }
}

#[test]
fn hyper_v_node_zero_is_not_believed() {
    let tree = Tree::with_nodes(&[0, 1]);
    tree.gpu("LNXSYSTM:00/VMBUS:01/guid-a/pci0001:00/0001:00:00.0", 0);
    tree.gpu("LNXSYSTM:00/VMBUS:01/guid-b/pci0002:00/0002:00:00.0", 0);
    let show = show(&tree);
    assert_eq!(show["devices"][0]["numa"], Value::Null);
    assert_eq!(show["matrix"]["GPU0"]["GPU1"]["ceiling"]["complete"], false);
}

#[test]
fn a_vmd_domain_is_its_own_root_bus() {
    let tree = Tree::server();
    tree.function(
        "pci0000:10/0000:10:05.5/pci10000:00/10000:00:02.0/10000:01:00.0",
        "0x010802",
        "0x144d",
        0,
    );
    let show = show(&tree);
    assert_eq!(show["devices"][5]["pci"], "10000:01:00.0");
    assert_eq!(show["matrix"]["GPU0"]["NVME0"]["label"], "NODE");
}

#[test]
fn bmc_video_and_plain_virtual_functions_are_no_devices() {
    let tree = Tree::server();
    tree.function(
        "pci0000:00/0000:00:1c.0/0000:02:00.0",
        "0x030000",
        "0x1a03",
        0,
    );
    tree.function(
        "pci0000:10/0000:10:01.0/0000:11:00.0/0000:12:02.0/0000:15:00.2",
        "0x020000",
        "0x15b3",
        0,
    );
    tree.link(
        "sys/bus/pci/devices/0000:15:00.2/physfn",
        &format!("../{NIC}"),
    );
    assert_eq!(show(&tree)["devices"].as_array().unwrap().len(), 5);
    let (usual, all) = (
        run(&tree, &["tree"]).ok(),
        run(&tree, &["tree", "--all"]).ok(),
    );
    assert!(
        usual.contains("0000:02:00.0 display device") && !usual.contains("0000:15:00.2"),
        "{usual}"
    );
    assert!(all.contains("0000:15:00.2"), "{all}");
}

#[test]
fn what_is_no_width_is_unknown_and_costs_only_that_link() {
    for width in ["0", "63", "255", "wide"] {
        let tree = Tree::server();
        tree.attribute(GPUS[2], "current_link_width", width);
        tree.attribute("0000:20:01.0", "current_link_width", width);
        let show = show(&tree);
        assert_eq!(
            show["matrix"]["GPU0"]["GPU1"]["ceiling"],
            json!({"gbytes_per_s": 31.51, "complete": true})
        );
        assert_eq!(
            show["matrix"]["GPU0"]["GPU2"]["ceiling"]["complete"], false,
            "{width}"
        );
    }
}

#[test]
fn acs_is_read_from_full_config_space_and_unknown_from_a_short_one() {
    let tree = Tree::server();
    let mut config = vec![0u8; 4096];
    // A downstream port's Express capability; then AER, which points on to ACS with control 0x001d.
    (config[0x34], config[0x40], config[0x42]) = (0x40, 0x10, 0x62);
    config[0x100..0x104].copy_from_slice(&[0x01, 0x00, 0x81, 0x14]);
    config[0x148..0x150].copy_from_slice(&[0x0d, 0x00, 0x01, 0x00, 0x5f, 0x00, 0x1d, 0x00]);
    tree.attribute("0000:12:00.0", "config", &config);
    tree.attribute("0000:12:01.0", "config", &config[..64]);
    let capture = run(&tree, &["capture"]).json();
    let function = |address| {
        capture["pci"]
            .as_array()
            .unwrap()
            .iter()
            .find(|function| function["address"] == address)
            .unwrap()
    };
    assert_eq!(function("0000:12:00.0")["acs_control"], 0x1d);
    assert_eq!(function("0000:12:00.0")["role"], "downstream");
    assert_eq!(function("0000:12:01.0")["acs_control"], Value::Null);
    assert!(run(&tree, &["show"]).ok().contains("needs root"));
}

#[test]
fn a_sleeping_device_is_not_read() {
    let tree = Tree::server();
    tree.attribute(GPUS[2], "power/runtime_status", "suspended\n");
    assert!(
        unwrapped(&run(&tree, &["show"]).ok()).contains("(0000:21:00.0): the device is asleep")
    );
}

#[test]
fn a_host_without_gpus_still_shows_what_it_has() {
    let tree = Tree::with_nodes(&[0, 1]);
    tree.function("pci0000:00/0000:00:03.0", "0x020000", "0x1af4", 1);
    tree.write(
        "sys/devices/pci0000:00/0000:00:03.0/virtio1/net/eth0/speed",
        "-1\n",
    );
    tree.link(
        "sys/class/net/eth0",
        "../../devices/pci0000:00/0000:00:03.0/virtio1/net/eth0",
    );
    insta::assert_snapshot!(run(&tree, &["show"]).ok());
}

#[test]
fn a_wrong_root_is_refused() {
    let empty = tempfile::tempdir().unwrap();
    assert!(
        topo(&["--root", empty.path().to_str().unwrap()])
            .refused()
            .contains("no sys folder")
    );
    assert!(
        topo(&["--root", "/no/such/root"])
            .refused()
            .contains("/no/such/root: No such file")
    );
}

#[test]
fn this_host_can_be_probed() {
    let show = topo(&["--json", "--no-nvml"]).json();
    assert_eq!(
        (&show["schema"], &show["source"]),
        (&json!("topo.show/1"), &json!("probe"))
    );
}

#[test]
fn a_thousand_virtual_functions_do_not_stop_the_probe() {
    let tree = Tree::server();
    for number in 0..1000 {
        let address = format!(
            "0000:{:02x}:{:02x}.{}",
            0x16 + number / 256,
            number / 8 % 32,
            number % 8
        );
        tree.attribute(&address, "class", "0x020700");
        tree.attribute(
            &address,
            &format!("infiniband/mlx5_{}/node_guid", number + 1),
            "",
        );
        tree.link(
            &format!("sys/bus/pci/devices/{address}/physfn"),
            &format!("../{NIC}"),
        );
    }
    let show = show(&tree);
    assert_eq!(show["devices"].as_array().unwrap().len(), 5);
    assert!(
        show["not_seen"]
            .to_string()
            .contains("1000 RDMA devices of virtual functions")
    );
}

#[test]
fn a_card_that_reads_as_all_ones_is_a_finding_and_a_change() {
    let tree = Tree::server();
    let golden = tree.path("golden.json");
    fs::write(&golden, run(&tree, &["capture"]).ok()).unwrap();
    tree.attribute(NIC, "current_link_width", "63\n");
    let finding = &run(&tree, &["check", "--json"]).json()["findings"][0];
    assert_eq!(
        (&finding["rule"], &finding["devices"]),
        (&json!("device-missing"), &json!(["NIC0"]))
    );
    assert_eq!(run(&tree, &["diff", golden.to_str().unwrap()]).status, 1);
    assert!(
        run(&tree, &["path", "GPU0", "NIC0"])
            .ok()
            .contains("is down")
    );
}

const EMULATED_SERVER: &str = "fixtures/recorded/emulated-server";

/// Unpacks the recording of this name.
fn recorded(name: &str) -> Tree {
    Tree::unpacked(&fs::read_to_string(format!("{name}.txt")).unwrap())
}

#[test]
fn a_recorded_tree_prints_what_is_kept_beside_it() {
    let tree = recorded(EMULATED_SERVER);
    for args in [&["tree", "--all"][..], &["show"]] {
        let path = format!("{EMULATED_SERVER}.{}.txt", args[0]);
        let printed = run(&tree, args).ok();
        let expected = fs::read_to_string(&path).unwrap();
        assert!(printed == expected, "{path} should now be:\n{printed}");
    }
}

/// The expected values are from the description at the top of the recording, not from topo.
#[test]
fn the_emulated_server_is_read_as_it_was_built() {
    let tree = recorded(EMULATED_SERVER);
    let show = show(&tree);
    let devices = items(&show["devices"]);
    assert_eq!(devices.len(), 8 + 4, "NICs and drives, and no GPU");
    let on_bus = |bus: u8| {
        let address = format!("0000:{bus:02x}:00.0");
        let found = devices.iter().find(|device| device["pci"] == *address);
        found.unwrap_or_else(|| panic!("no device at {address}"))
    };
    let (nic, next_nic, drive) = (0x6, 0xa, 0xb);
    for (bridge, node, cpus) in [
        (0x20, 0, "0-1"),
        (0x40, 0, "0-1"),
        (0x80, 1, "2-3"),
        (0xa0, 1, "2-3"),
    ] {
        for (offset, kind) in [(nic, "nic"), (next_nic, "nic"), (drive, "nvme")] {
            let device = on_bus(bridge + offset);
            assert_eq!(device["kind"], kind);
            assert_eq!(device["numa"], json!([node]));
            assert_eq!(device["cpus"], cpus);
        }
    }
    let name = |bus| on_bus(bus)["name"].as_str().unwrap();
    let from_first_nic = &show["matrix"][name(0x20 + nic)];
    for (bus, label) in [
        (0x20 + next_nic, "PXB"),
        (0x20 + drive, "PHB"),
        (0x40 + nic, "NODE"),
        (0x80 + nic, "SYS"),
    ] {
        assert_eq!(from_first_nic[name(bus)]["label"], label, "bus {bus:x}");
    }
}

#[test]
fn config_space_and_error_counts_are_read_from_a_real_kernels_files() {
    let capture = run(&recorded(EMULATED_SERVER), &["capture"]).json();
    let function = |address: &str| {
        let mut functions = items(&capture["pci"]).iter();
        functions.find(|own| own["address"] == address).unwrap()
    };
    let above_a_nic = ["0000:20:00.0", "0000:21:00.0", "0000:22:00.0"].map(function);
    let roles = above_a_nic.map(|bridge| bridge["role"].clone());
    assert_eq!(roles, ["root", "upstream", "downstream"]);
    let root_port = above_a_nic[0];
    assert_eq!(root_port["link"], json!({"generation": 1, "lanes": 1}));
    assert_eq!(root_port["link_max"], json!({"generation": 4, "lanes": 16}));
    assert_eq!(
        function("0000:26:00.0")["aer"],
        json!({"correctable": 0, "nonfatal": 0, "fatal": 0})
    );
}

#[test]
fn bars_are_read_from_the_kernels_table_and_the_registers() {
    const NONE: &str = "0x0 0x0 0x0";
    const NARROW: &str = "0xfb000000 0xfbffffff 0x40200";
    const WIDE: &str = "0x6000000000 0x6000ffffff 0x14220c";
    const BAR1: &str = "0x8000000000 0x87ffffffff 0x14220c";
    // Whether its second register says that there is a BAR there, which is of 64 bits.
    for (regions, is_declared, bar1_gib, is_unassigned) in [
        ([NARROW, BAR1, NONE], true, Some(32_u64), false),
        ([WIDE, NONE, BAR1], false, Some(32), false),
        ([WIDE, NONE, NONE], false, None, false),
        ([NARROW, NONE, NONE], true, None, true),
        (
            [NARROW, "0x0 0x7ffffffff 0x2014220c", NONE],
            false,
            None,
            true,
        ),
        ([NONE, BAR1, NONE], true, Some(32), true),
    ] {
        let tree = Tree::server();
        let mut config = [0; 64];
        config[0x14] = if is_declared { 0x0c } else { 0 };
        tree.attribute(GPUS[0], "resource", regions.join("\n"));
        tree.attribute(GPUS[0], "config", config);
        let capture = run(&tree, &["capture"]).json();
        let mut functions = items(&capture["pci"]).iter();
        let gpu = functions
            .find(|function| function["address"] == GPUS[0])
            .unwrap();
        assert_eq!(
            gpu["bar1_bytes"],
            json!(bar1_gib.map(|gib| gib << 30)),
            "{regions:?}"
        );
        assert_eq!(gpu["bar_unassigned"] == true, is_unassigned, "{regions:?}");
    }
}

#[test]
fn gids_are_read_only_as_far_as_they_are_used_or_chosen() {
    let tree = Tree::server();
    let write = |file: &str, text: &str| {
        tree.write(&format!("sys/class/infiniband/mlx5_0/ports/1/{file}"), text);
    };
    write("link_layer", "Ethernet");
    for index in 1..256 {
        write(
            &format!("gids/{index}"),
            "0000:0000:0000:0000:0000:0000:0000:0000",
        );
    }
    write("gids/5", "0000:0000:0000:0000:0000:ffff:c000:0201");
    write("gid_attrs/types/0", "IB/RoCE v1");
    write("gid_attrs/types/5", "RoCE v2");
    write("gid_attrs/ndevs/0", "ens1");
    tree.write("sys/class/net/ens1/mtu", "4200");
    let capture = run(&tree, &["capture"]).json();
    let mut functions = items(&capture["pci"]).iter();
    let nic = functions
        .find(|function| function["address"] == NIC)
        .unwrap();
    let port = &nic["rdma"][0]["ports"][0];
    assert_eq!(
        [&port["active_mtu"], &port["gids"]["whole_below"]],
        [4096, 14]
    );
    assert_eq!(
        port["gids"]["entries"][1],
        json!({"index": 5, "kind": "ipv4", "roce_version": 2, "address": "::ffff:192.0.2.1"})
    );
    for (index, flaw) in [
        ("0", json!("roce-v1")),
        ("5", Value::Null),
        ("40", json!("absent")),
    ] {
        let mut command = common::command(&["check", "--json", "--root", tree.root()]);
        let report = common::run(command.env("NCCL_IB_GID_INDEX", index)).json();
        let mut findings = items(&report["findings"]).iter();
        let found = findings.find(|found| found["rule"] == "rdma-config");
        assert_eq!(
            found.unwrap_or(&Value::Null)["evidence"][1]["observed"],
            flaw
        );
    }
}

#[test]
fn each_function_of_a_bus_has_its_own_ids_and_place() {
    let tree = Tree::with_nodes(&[0]);
    let port = "pci0000:10/0000:10:01.0";
    tree.gpu(&format!("{port}/0000:11:00.0"), 0);
    tree.function(&format!("{port}/0000:11:00.1"), "0x020700", "0x15b3", 0);
    // No kernel splits a bus, but a tree that was written by hand can.
    tree.gpu("pci0000:10/0000:10:02.0/0000:11:01.0", 0);
    let capture = run(&tree, &["capture"]).json();
    let on_the_bus = |own: &&Value| own["address"].as_str().unwrap().starts_with("0000:11");
    let functions = items(&capture["pci"]).iter().filter(on_the_bus);
    let read = Vec::from_iter(functions.map(|own| [&own["parent"], &own["vendor"]]));
    let expected = [
        ["0000:10:01.0", "10de"],
        ["0000:10:01.0", "15b3"],
        ["0000:10:02.0", "10de"],
    ];
    assert_eq!(json!(read), json!(expected));
}
