//! Bonds, Broadcom switches, NVL72 trays and Data Direct. Every machine here is reconstructed.

use crate::common::sysfs::{GPUS, NIC, Tree};
use crate::common::{capture, checked, items, piped, problems, shown, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;

/// The report of `topo check` on a capture.
fn check(host: &Value) -> Value {
    checked(&host.to_string())
}

/// The report of `topo path` on a capture.
fn path(host: &Value, ends: [&str; 2]) -> Value {
    piped(&["path", ends[0], ends[1], "-", "--json"], host.to_string()).json()
}

/// The capture of a sysfs tree.
fn recorded(tree: &Tree) -> Value {
    topo(&["capture", "--root", tree.root(), "--no-nvml"]).json()
}

/// The items of a JSON list, to be changed.
fn each(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().unwrap().iter_mut()
}

/// The network interface of this name.
fn interface<'a>(host: &'a mut Value, name: &str) -> &'a mut Value {
    &mut each(&mut host["pci"])
        .find(|function| function["net"][0]["name"] == name)
        .unwrap()["net"][0]
}

/// The port rate of each NIC, in GB/s.
fn nic_rates(host: &Value) -> Vec<Value> {
    let show = shown(&host.to_string());
    let nics = items(&show["devices"])
        .iter()
        .filter(|device| device["kind"] == "nic");
    nics.map(|nic| nic["port_gbytes_per_s"].clone()).collect()
}

#[test]
fn a_bonded_host_has_what_the_hpn_design_gives_each_gpu() {
    let design: toml::Table = include_str!("../fixtures/fabric/designs/hpn-8k.toml")
        .parse()
        .unwrap();
    let of = |key: &str| design[key].as_integer().unwrap() as f64;
    let host = capture("h800-bonded");
    assert_eq!(
        nic_rates(&host),
        vec![json!(of("planes") * of("port_gbits_per_s") / 8.0); of("gpus_per_host") as usize]
    );
    let rate = |ends| {
        path(&host, ends)["ceiling"]["gbytes_per_s"]
            .as_f64()
            .unwrap()
            .round()
    };
    assert_eq!(
        [rate(["GPU2", "eth5"]), rate(["GPU0", "GPU7"])],
        [of("pcie_gbytes_per_s"), of("nvlink_gbytes_per_s")]
    );
    assert_eq!(problems(&check(&host)), [""; 0]);
}

#[test]
fn a_dead_or_slow_member_is_told_with_its_cost() {
    for (name, change, rate, cost) in [
        ("eth5", json!({"name": "eth5", "up": false}), 25.0, 25.0),
        ("eth4", json!({"name": "eth4", "up": false}), 25.0, 25.0),
        (
            "eth5",
            json!({"name": "eth5", "up": true, "mbits_per_s": 100_000}),
            37.5,
            12.5,
        ),
    ] {
        let mut host = capture("h800-bonded");
        let own = interface(&mut host, name);
        *own = json!({"master": "bond2", "bond_mode": "802.3ad"});
        own.as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        let report = check(&host);
        assert_eq!(
            (problems(&report), &nic_rates(&host)[2]),
            (vec!["nic-degraded"], &json!(rate))
        );
        let found = &report["findings"][0];
        assert_eq!(
            json!([
                found["devices"],
                found["evidence"][0]["observed"],
                found["cost_gbytes_per_s"]
            ]),
            json!([["NIC2"], name, cost])
        );
    }
}

#[test]
fn a_plane_that_is_down_shows_on_every_bond() {
    let mut host = capture("h800-bonded");
    (0..8)
        .for_each(|nic| interface(&mut host, &format!("eth{}", 2 * nic + 1))["up"] = json!(false));
    assert_eq!(problems(&check(&host)), ["nic-degraded"; 8]);
    interface(&mut host, "eth0")["up"] = json!(false);
    let messages = check(&host)["findings"].to_string();
    assert!(
        messages.contains("NIC0 (mlx5_bond_0) is down"),
        "{messages}"
    );
}

#[test]
fn a_bonds_rate_is_not_guessed() {
    let text = capture("h800-bonded").to_string();
    let rate = |text: String| nic_rates(&text.parse().unwrap())[0].clone();
    assert_eq!(rate(text.replace("802.3ad", "active-backup")), 25.0);
    // As a release stored it.
    assert_eq!(
        rate(
            text.replace("\"master\"", "\"a\"")
                .replace("\"bond_mode\"", "\"b\"")
        ),
        50.0
    );
    // One member's rate would be a ceiling that copies exceed: deepseek-ai/DeepEP#671.
    let ibstat =
        "CA 'mlx5_bond_0'\n\tPort 1:\n\t\tState: Active\n\t\tRate: 200\n\t\tLink layer: Ethernet\n";
    assert_eq!(
        shown(ibstat)["devices"][0]["port_gbytes_per_s"],
        Value::Null
    );
}

#[test]
fn a_port_that_outruns_one_link_by_design_is_no_fault() {
    const OTHER_HALF: &str = "pci0000:a0/0000:a0:01.0/0000:a1:00.0";
    let narrow = |own_lanes| {
        let tree = Tree::server();
        for (address, most) in [(NIC, own_lanes), ("0000:12:02.0", "8")] {
            tree.attribute(address, "current_link_width", "8");
            tree.attribute(address, "max_link_width", most);
        }
        tree
    };
    let is_degraded = |tree: &Tree| problems(&check(&recorded(tree))).contains(&"nic-degraded");
    assert!(
        !is_degraded(&narrow("8")),
        "one host's share of a multi-host card"
    );
    let tree = narrow("16");
    assert!(is_degraded(&tree));
    tree.function(OTHER_HALF, "0x020700", "0x15b3", 1);
    tree.link(
        "sys/class/infiniband/mlx5_1",
        &format!("../../devices/{OTHER_HALF}/infiniband/mlx5_1"),
    );
    tree.write(
        &format!("sys/devices/{OTHER_HALF}/infiniband/mlx5_1/ports/1/state"),
        "4: ACTIVE",
    );
    tree.write("sys/class/infiniband/mlx5_1/ports/1/rate", "200 Gb/sec");
    for name in ["mlx5_0", "mlx5_1"] {
        tree.write(
            &format!("sys/class/infiniband/{name}/sys_image_guid"),
            "0c42:a103:0000:0001",
        );
    }
    assert!(!is_degraded(&tree), "Socket Direct");
}

/// Upper and lower subsystem ids, and whether NCCL's `getBcmGen` takes them for one chip.
const LAYERS: [(&str, [&str; 2], bool); 5] = [
    ("c010", ["1000:a096", "1000:a096"], true),
    ("c010", ["1000:a096", "10de:13b8"], false),
    ("c010", ["10de:13b8", "1000:a096"], false),
    ("c030", ["1000:0072", "1000:100b"], true),
    ("c030", ["1000:0072", "1000:0072"], false),
];
/// A root port, then the upstream and downstream ports of two layers of a switch.
const BRIDGES: [&str; 5] = [
    "0000:10:01.0",
    "0000:11:00.0",
    "0000:12:00.0",
    "0000:13:00.0",
    "0000:14:00.0",
];

/// Whether GPU0's ceiling to the host counts the four lanes of Gen4 between the layers where they
/// are two chips, and only there.
fn is_read_rightly(host: &Value, is_one_chip: bool) -> bool {
    let ceiling = &path(host, ["GPU0", "HOST"])["ceiling"];
    let rate = ceiling["gbytes_per_s"].as_f64().unwrap().round();
    let expected = if is_one_chip {
        (32.0, false)
    } else {
        (8.0, true)
    };
    (rate, ceiling["complete"] == true) == expected
}

#[test]
fn two_broadcom_chips_are_told_from_one_in_sysfs() {
    for (device, subsystems, is_one_chip) in LAYERS {
        let tree = Tree::with_nodes(&[0]);
        tree.gpu(&format!("pci0000:10/{}/0000:15:00.0", BRIDGES.join("/")), 0);
        for (level, address) in BRIDGES[1..].iter().enumerate() {
            let (vendor, own) = subsystems[level / 2].split_once(':').unwrap();
            for (name, id) in [
                ("vendor", "1000"),
                ("device", device),
                ("subsystem_vendor", vendor),
                ("subsystem_device", own),
            ] {
                tree.attribute(address, name, format!("0x{id}\n"));
            }
        }
        BRIDGES[2..4]
            .iter()
            .for_each(|address| tree.attribute(address, "current_link_width", "4"));
        let host = recorded(&tree);
        assert!(is_read_rightly(&host, is_one_chip), "{subsystems:?}");
        assert_eq!(
            problems(&check(&host)).contains(&"pcie-width"),
            !is_one_chip
        );
    }
}

#[test]
fn every_source_with_subsystem_ids_tells_them() {
    for (device, [upper, lower], is_one_chip) in LAYERS {
        let switch = |at: &str, ids: &str, lanes| {
            let (vendor, own) = ids.split_once(':').unwrap();
            format!(
                r#"<pci busid="{at}" class="0x060400" vendor="0x1000" device="0x{device}"
                    subsystem_vendor="0x{vendor}" subsystem_device="0x{own}"
                    link_speed="16 GT/s" link_width="{lanes}">"#
            )
        };
        let nccl = format!(
            r#"<system version="1"><cpu numaid="0">{}{}
                <pci busid="0000:15:00.0" class="0x030200" vendor="0x10de" device="0x20b2"
                    link_speed="16 GT/s" link_width="16"/>
            </pci></pci></cpu></system>"#,
            switch(BRIDGES[1], upper, 16),
            switch(BRIDGES[3], lower, 4)
        );
        assert!(
            is_read_rightly(&piped(&["capture", "-"], nccl).json(), is_one_chip),
            "{upper} {lower}"
        );
        let stored = |text: String| {
            let host = piped(&["capture", "-"], text).json();
            items(&host["pci"])
                .iter()
                .find_map(|function| function.get("subsystem"))
                .cloned()
        };
        let ids = Some(json!(lower.split(':').collect::<Vec<_>>()));
        let lspci = format!(
            "13:00.0 PCI bridge [0604]: Broadcom / LSI Device [1000:{device}]\n\
             \tCapabilities: [a4] Subsystem: Some Board [{lower}]\n\
             15:00.0 3D controller [0302]: NVIDIA Corporation Device [10de:20b2]\n"
        );
        assert_eq!(stored(lspci), ids);
        let hwloc = format!(
            r#"<topology version="2.0"><object type="Machine">
                <object type="Bridge" bridge_type="0-1" bridge_pci="0000:[13-15]">
                    <object type="Bridge" bridge_type="1-1" pci_busid="0000:13:00.0"
                        pci_type="0604 [1000:{device}] [{lower}] b0">
                        <object type="PCIDev" pci_busid="0000:15:00.0"
                            pci_type="0302 [10de:20b2] [10de:1463] a1"/>
            </object></object></object></topology>"#
        );
        assert_eq!(stored(hwloc), ids);
    }
}

/// A GB200 tray, with a change to each GPU by its number.
fn tray(change: impl Fn(usize, &mut Value)) -> Value {
    let mut host = capture("gb200");
    each(&mut host["gpus"])
        .enumerate()
        .for_each(|(number, gpu)| change(number, gpu));
    host
}

/// The rule and severity of the one problem, whose fix must suit a tray.
fn only_problem(host: &Value) -> String {
    let report = check(host);
    let found = &report["findings"][0];
    assert!(
        problems(&report).len() == 1 && !found["fix"].to_string().contains("fabric manager"),
        "{}",
        report["findings"]
    );
    format!("{} {}", found["severity"], found["rule"]).replace('"', "")
}

#[test]
fn a_trays_health_mask_is_read_as_nvml_h_gives_it() {
    let with = |key: &'static str, value: u32| {
        tray(move |number, gpu| gpu["fabric"][key] = json!(if number == 1 { value } else { 0 }))
    };
    for healthy in [
        with("health_mask", 0xaa),
        with("health_mask", 0x1aa),
        with("health_summary", 1),
    ] {
        assert_eq!(problems(&check(&healthy)), [""; 0]);
    }
    for (key, value, severity) in [
        ("health_mask", 0xa9, "warning"),
        ("health_mask", 0x9a, "error"),
        ("health_mask", 0x4aa, "error"),
        ("health_summary", 2, "error"),
    ] {
        assert_eq!(
            only_problem(&with(key, value)),
            format!("{severity} fabric-not-ready")
        );
    }
    let query = "GPU 00000008:01:00.0
    Product Name : NVIDIA GB200
    Fabric
        State : Completed
        Status : Success
        Health
            Bandwidth : Full
            Route Unhealthy : True
";
    assert_eq!(problems(&checked(query)), ["fabric-not-ready"]);
    assert_eq!(problems(&checked(&query.replace("True", "False"))), [""; 0]);
}

#[test]
fn a_tray_outside_its_fabric_fails_with_a_fix_that_suits_it() {
    let unlinked = tray(|_, gpu| {
        gpu["fabric"] = json!({"state": 0});
        each(&mut gpu["nvlinks"])
            .for_each(|link| *link = json!({"index": link["index"], "state": 0}));
    });
    assert_eq!(only_problem(&unlinked), "error nvlink-down");
    assert_eq!(
        only_problem(&tray(|_, gpu| gpu["nvlinks"] = json!([]))),
        "error nvlink-down"
    );
    assert_eq!(
        only_problem(&tray(|_, gpu| gpu["fabric"]["state"] = json!(2))),
        "error fabric-not-ready"
    );
}

#[test]
fn gpus_of_different_cliques_have_no_nvlink() {
    let host = tray(|number, gpu| gpu["fabric"]["clique"] = json!(number / 3));
    assert_eq!(only_problem(&host), "error fabric-not-ready");
    assert_eq!(
        [["GPU0", "GPU2"], ["GPU0", "GPU3"]].map(|ends| path(&host, ends)["label"].clone()),
        ["NV18", "SYS"]
    );
}

#[test]
fn c2c_counts_only_with_a_link_and_the_table_fills_its_rate() {
    let to_host = |c2c: Value| {
        path(&tray(|_, gpu| gpu["c2c"] = c2c.clone()), ["GPU0", "HOST"])["ceiling"].clone()
    };
    assert_eq!(
        to_host(json!({"active_links": 5})),
        json!({"gbytes_per_s": 225.0, "complete": true})
    );
    assert_eq!(
        to_host(Value::Null),
        json!({"gbytes_per_s": 225.0, "complete": false})
    );
    let mut host = capture("dgx-h100");
    host["gpus"][3]["c2c"] = json!({"active_links": 0});
    each(&mut host["pci"])
        .find(|function| function["address"] == "0000:53:00.0")
        .unwrap()["link"]["lanes"] = json!(4);
    assert_eq!(problems(&check(&host)), ["pcie-width"]);
}

#[test]
fn a_connectx_8_is_reached_through_its_data_direct_function() {
    let mut host = capture("gb300");
    // The cards of the first Grace, the other way round.
    let dma = Vec::from_iter(
        items(&host["pci"])
            .iter()
            .filter_map(|function| function.get("dma_function").cloned()),
    );
    each(&mut host["pci"])
        .filter(|function| function.get("dma_function").is_some())
        .zip([1, 0])
        .for_each(|(nic, other)| nic["dma_function"] = dma[other].clone());
    let near = path(&host, ["GPU0", "mlx5_1"]);
    // Gen6 x16 carries the whole 800 Gb/s port.
    assert_eq!(
        json!([
            near["label"],
            near["ceiling"]["gbytes_per_s"],
            near["port_gbytes_per_s"]
        ]),
        json!(["PIX", 121.0, 100.0])
    );
    assert_eq!(path(&host, ["GPU0", "mlx5_0"])["label"], "NODE");
    assert!(
        piped(
            &["place", "-", "--gpus", "0", "--format", "env"],
            host.to_string()
        )
        .ok()
        .contains("=mlx5_1")
    );
    assert_eq!(problems(&check(&host)), [""; 0]);

    let unread: Value = host
        .to_string()
        .replace("dma_function", "unread")
        .parse()
        .unwrap();
    assert_eq!(problems(&check(&unread)), [""; 0]);
    for args in [&["show", "-"][..], &["path", "GPU0", "mlx5_0", "-"]] {
        assert!(
            unwrapped(&piped(args, unread.to_string()).ok()).contains("may be better than shown")
        );
    }
}

#[test]
fn lspci_as_root_pairs_the_functions_too() {
    let entry = |head: &str, id: &str| {
        format!(
            "{head}\n\tCapabilities: [48] Vital Product Data\n\t\t\t[V3] Vendor specific: {id}\n"
        )
    };
    let text = entry(
        "0000:03:00.0 Infiniband controller: Mellanox Technologies CX8 Family [ConnectX-8]",
        "aa",
    ) + &entry(
        "0008:03:00.0 DMA controller: Mellanox Technologies Device 2100",
        "bb",
    ) + &entry(
        "0009:03:00.0 DMA controller: Mellanox Technologies Device 2100",
        "aa",
    );
    assert_eq!(
        piped(&["capture", "-"], text).json()["pci"][0]["dma_function"],
        "0009:03:00.0"
    );
}

#[test]
fn a_function_that_cannot_be_read_is_unknown_and_not_missing() {
    for file in ["vendor", "class"] {
        let tree = Tree::with_nodes(&[0]);
        for gpu in 1..=8 {
            tree.gpu(
                &format!("pci0000:{gpu}0/0000:{gpu}0:01.0/0000:{gpu}1:00.0"),
                0,
            );
            tree.attribute(&format!("0000:{gpu}1:00.0"), "device", "0x2330");
        }
        fs::remove_file(tree.path(&format!("sys/bus/pci/devices/{}/{file}", GPUS[2]))).unwrap();
        let report = check(&recorded(&tree));
        assert_eq!(problems(&report), [""; 0], "{file}");
        assert!(
            recorded(&tree)["gaps"]
                .to_string()
                .contains(&format!("{file} is unreadable"))
        );
        // It cannot be two GPUs.
        fs::remove_file(tree.path("sys/bus/pci/devices/0000:31:00.0")).unwrap();
        assert_eq!(
            problems(&check(&recorded(&tree))),
            ["device-missing"],
            "{file}"
        );
    }
}
