//! `--hosts`: captures joined to the cabling.

use super::inputs::lldp_folder;
use super::paths::routes;
use super::{each, evidence, json, refused, run, text};
use crate::cabling::Net;
use crate::common;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The functions that have an RDMA device, in address order.
pub fn nics(capture: &mut Value) -> Vec<&mut Value> {
    let mut nics: Vec<_> = (capture["pci"].as_array_mut().unwrap().iter_mut())
        .filter(|function| function.get("rdma").is_some())
        .collect();
    nics.sort_by_key(|nic| nic["address"].to_string());
    nics
}

/// Captures of hosts `n1`..., each changed by `edit` and saved as `host1.json`...
pub fn captures(machine: &str, hosts: usize, edit: impl Fn(usize, &mut Value)) -> TempDir {
    let (folder, pattern) = (tempfile::tempdir().unwrap(), common::capture(machine));
    for host in 1..=hosts {
        let mut capture = pattern.clone();
        capture["host"]["name"] = json!(format!("n{host}.example.net"));
        edit(host, &mut capture);
        std::fs::write(
            folder.path().join(format!("host{host}.json")),
            capture.to_string(),
        )
        .unwrap();
    }
    folder
}

/// Gives the NICs their GUIDs in `net`, written as sysfs writes them.
pub fn cable(net: &Net, host: usize, capture: &mut Value) {
    for (index, nic) in nics(capture).into_iter().enumerate() {
        let guid = net.guid(&format!("n{host} mlx5_{index}"));
        nic["rdma"][0]["node_guid"] = json!(format!("0000:0000:0000:{guid:04x}"));
    }
}

/// Adds `--hosts` for this folder to a command line.
pub fn with(folder: &TempDir, args: &str) -> String {
    format!("{args} --hosts {}", folder.path().display())
}

#[test]
fn paths_run_from_gpu_to_gpu() {
    let net = Net::rails(1, 3, 8);
    let folder = captures("dgx-h100", 3, |host, capture| cable(&net, host, capture));
    let expected = json!([["fabric", 3, 16, 25.0], ["nvlink-first", 1, 1, 25.0]]);
    assert_eq!(
        routes(&with(&folder, "n1:GPU0 n2:GPU5 -"), &net.dump()),
        expected
    );
    let legs = &json(&with(&folder, "path n1:GPU0 n2:GPU5 -"), &net.dump())["routes"][1]["legs"];
    assert_eq!(
        each(legs, "to"),
        json!([
            "n1:GPU5",
            "n1:mlx5_5",
            "leaf1-5 port 1",
            "n2:mlx5_5",
            "n2:GPU5"
        ])
    );
    // 18 NVLinks of 25 GB/s.
    assert_eq!(
        legs[0]["ceiling"],
        json!({"gbytes_per_s": 450.0, "complete": true})
    );
    let loss = &json(&with(&folder, "show - --without leaf1-2"), &net.dump())["without"];
    assert_eq!(
        loss["gpus_cut_off"],
        json!(["n1:GPU2", "n2:GPU2", "n3:GPU2"])
    );
}

#[test]
fn captures_name_adapters_and_compare_them_by_slot() {
    let mut net = Net::rails(1, 5, 8);
    net.swap("n2 mlx5_1", "n2 mlx5_6");
    let folder = captures("dgx-h100", 5, |host, capture| cable(&net, host, capture));
    // Two hosts never learned their names, and one of them calls its adapters what no other does.
    let dump = net
        .dump()
        .replace("\"n2 mlx5_", "\"localhost HCA-")
        .replace("\"n4 ", "\"MT4129 ConnectX7 ");
    assert_eq!(json("check -", &dump)["findings"][0]["severity"], "note");
    let report = json(&with(&folder, "check -"), &dump);
    let values = evidence(&report["findings"][0]);
    assert_eq!(
        json!(["host", "first", "last", "like_hosts"].map(|what| &values[what])),
        json!(["n2", "HCA-1", "HCA-6", 4])
    );
    assert_eq!(report["not_checked"], json!([]));
}

#[test]
fn a_clique_is_one_block_and_needs_no_switch() {
    let net = Net::rails(1, 4, 4);
    let folder = captures("gb200", 4, |host, capture| {
        cable(&net, host, capture);
        for gpu in capture["gpus"].as_array_mut().unwrap() {
            gpu["fabric"]["clique"] = json!(host.div_ceil(2));
        }
    });
    let cliques = &json(&with(&folder, "show -"), &net.dump())["cliques"];
    assert_eq!(each(cliques, "hosts"), json!([["n1", "n2"], ["n3", "n4"]]));
    // 18 NVLinks of 50 GB/s.
    assert_eq!(
        routes(&with(&folder, "n1:GPU0 n2:GPU3 -"), &net.dump())[0],
        json!(["nvlink", 0, 1, 900.0])
    );
    assert_eq!(
        routes(&with(&folder, "n1:GPU0 n3:GPU0 -"), &net.dump()),
        json!([["fabric", 1, 1, 25.0]])
    );
    let blocks = text(&with(&folder, "export slurm - --plugin block"), &net.dump());
    assert!(blocks.ends_with(
        "BlockName=clique1 Nodes=n[1-2]\nBlockName=clique2 Nodes=n[3-4]\nBlockSizes=2\n"
    ));
}

#[test]
fn boards_in_no_cluster_are_no_clique() {
    let net = Net::rails(1, 2, 8);
    let folder = captures("dgx-h100", 2, |host, capture| {
        cable(&net, host, capture);
        for gpu in capture["gpus"].as_array_mut().unwrap() {
            gpu["fabric"] = json!({"state": 3, "clique": 0});
        }
    });
    assert_eq!(
        routes(&with(&folder, "n1:GPU0 n2:GPU0 -"), &net.dump()),
        json!([["fabric", 1, 1, 25.0]])
    );
}

#[test]
fn ethernet_joins_by_mac_or_by_name_and_gains_its_rates() {
    let mac = |nic: usize| format!("02:00:00:00:01:0{nic}");
    let folder = captures("dgx-h100", 2, |host, capture| {
        for (index, nic) in nics(capture).into_iter().enumerate() {
            let (name, mac) = if host == 1 {
                ("renamed".to_owned(), json!(mac(index)))
            } else {
                (format!("eth{index}"), json!(null))
            };
            nic["net"] = json!([{"name": name, "mac": mac, "mbits_per_s": 400_000}]);
        }
    });
    let cables: Vec<_> = (0..16)
        .map(|cable| {
            [
                format!("n{}:eth{}", cable / 8 + 1, cable % 8),
                format!("leaf{}:swp{}", cable % 8, cable / 8),
            ]
        })
        .collect();
    let lldp = lldp_folder(&cables);
    for leaf in 0..8 {
        let file = lldp.path().join(format!("leaf{leaf}.json"));
        let mut table: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        table["lldp"][0]["interface"][0]["port"] = json!([{
            "id": [{"type": "mac", "value": mac(leaf)}],
            "descr": [{"value": format!("eth{leaf}")}],
        }]);
        std::fs::write(file, table.to_string()).unwrap();
    }
    let args = with(
        &folder,
        &format!("n1:GPU3 n2:GPU3 {}", lldp.path().display()),
    );
    assert_eq!(routes(&args, ""), json!([["fabric", 1, 1, 50.0]]));
}

#[test]
fn two_nics_beside_one_gpu_are_one_rail() {
    let net = Net::rails(1, 3, 8);
    let folder = captures("dgx-a100", 3, |host, capture| {
        cable(&net, host, capture);
        // Each PCIe switch has two GPUs and two NICs. Taking one GPU away leaves two NICs a GPU.
        let gpus = capture["gpus"].as_array_mut().unwrap();
        let gone: Vec<_> = gpus
            .iter()
            .skip(1)
            .step_by(2)
            .map(|gpu| gpu["address"].clone())
            .collect();
        gpus.clear();
        (capture["driver"], capture["gpu_pairs"]) = (json!({}), json!([]));
        capture["pci"]
            .as_array_mut()
            .unwrap()
            .retain(|function| !gone.contains(&function["address"]));
    });
    let report = json(&with(&folder, "show -"), &net.dump());
    assert_eq!(
        [&report["rails"], &report["uplinks"]],
        [&json!(4), &json!("two-nics")]
    );
}

#[test]
fn captures_that_do_not_fit_are_named() {
    let net = Net::rails(1, 2, 8);
    let folder = captures("dgx-h100", 2, |host, capture| {
        if host == 1 {
            cable(&net, host, capture)
        }
    });
    let gaps = &json(&with(&folder, "show -"), &net.dump())["source"]["gaps"];
    assert_eq!(
        gaps,
        &json!(["Left out 1 capture with no adapter on this fabric: host2.json."])
    );
    refused(
        &with(&folder, "show example:superpod"),
        "",
        "a design describes its own hosts",
    );
    refused(
        &with(&folder, "show fixtures/fabric/two-rails.ports.txt"),
        "",
        "no capture has an adapter",
    );
}

#[test]
fn a_bad_file_is_named_and_the_rest_are_used() {
    let net = Net::rails(1, 4, 8);
    let folder = captures("dgx-h100", 4, |host, capture| cable(&net, host, capture));
    std::fs::write(folder.path().join("host1.json"), "{").unwrap();
    std::fs::write(folder.path().join("host2.json"), "").unwrap();
    for (args, shown) in [
        ("show -", "could not be read: host1.json, host2.json"),
        ("check -", "no problems found"),
        ("path n3:GPU0 n4:GPU0 -", "ceiling 25.0 GB/s"),
        ("export slurm -", "Nodes=n[1-4]"),
    ] {
        let run = run(&with(&folder, args), net.dump());
        assert_eq!(run.status, 2, "{args}");
        assert!(run.stdout.contains(shown), "{args}: {}", run.stdout);
        assert!(run.stderr.contains("host1.json: ") && run.stderr.contains("host2.json: "));
    }
}

/// What NVML leaves of a GPU that has fallen off the bus: its number, and NVML_ERROR_GPU_IS_LOST.
pub fn lose_gpu(capture: &mut Value, index: usize) {
    capture["gpus"][index] = json!({"index": index, "error": 15});
}

/// Trains one NIC's PCIe link to so many lanes.
pub fn narrow_nic(capture: &mut Value, index: usize, lanes: u8) {
    nics(capture)[index]["link"]["lanes"] = json!(lanes);
}

#[test]
fn a_lost_gpu_has_no_route_and_relays_nothing() {
    let net = Net::rails(1, 3, 8);
    let folder = captures("dgx-h100", 3, |host, capture| {
        cable(&net, host, capture);
        if host == 1 {
            lose_gpu(capture, 2);
        }
    });
    for ends in ["n1:GPU2 n2:GPU2", "n2:GPU5 n1:GPU2", "n1:GPU0 n1:GPU2"] {
        let report = json(&with(&folder, &format!("path {ends} -")), &net.dump());
        assert_eq!(report["routes"], json!([]), "{ends}");
        let reason = report["unusable"][0].as_str().unwrap();
        assert!(reason.starts_with("n1: GPU2"), "{reason}");
    }
    for ends in ["n1:GPU0 n2:GPU2", "n1:mlx5_0 n2:mlx5_2"] {
        let report = json(&with(&folder, &format!("path {ends} -")), &net.dump());
        assert_eq!(report["routes"][0]["switch_hops"], 3);
        assert!(
            !report["routes"].to_string().contains("n1:mlx5_2"),
            "{report}"
        );
    }
}

#[test]
fn a_narrow_nic_limits_every_kind_of_end() {
    let net = Net::rails(1, 3, 8);
    let dump = net.dump().replace("4xHDR", "4xNDR");
    let folder = captures("dgx-h100", 3, |host, capture| {
        cable(&net, host, capture);
        if host == 1 {
            narrow_nic(capture, 0, 8);
        }
    });
    // Gen5 x8 is 32 GT/s x 8 x 128/130 / 8 = 31.51 GB/s, and NDR is 50.
    for (ends, all_paths, one_flow) in [
        ("n1:GPU0 n2:GPU0", 31.51, 31.51),
        ("n1:mlx5_0 n2:mlx5_0", 31.51, 31.51),
        ("n2:mlx5_0 n1:mlx5_0", 31.51, 31.51),
        ("n1:mlx5_0 leaf1-0", 31.51, 31.51),
        ("n1 n2", 381.51, 50.0),
        ("n2 n1", 381.51, 50.0),
        ("n1:mlx5_1 n2:mlx5_1", 50.0, 50.0),
    ] {
        let route = &json(&with(&folder, &format!("path {ends} -")), &dump)["routes"][0];
        let found = ["ceiling", "one_flow_ceiling"].map(|key| &route[key]["gbytes_per_s"]);
        assert_eq!(found, [all_paths, one_flow], "{ends}");
    }
}

#[test]
fn a_gpu_that_left_no_trace_renumbers_no_rail() {
    let net = Net::rails(1, 3, 8);
    let folder = captures("dgx-h100", 3, |host, capture| {
        cable(&net, host, capture);
        if host == 1 {
            let gone = capture["gpus"].as_array_mut().unwrap().remove(0);
            (capture["pci"].as_array_mut().unwrap())
                .retain(|function| function["address"] != gone["address"]);
        }
    });
    let report = json(&with(&folder, "path n2:GPU0 n3:GPU3 -"), &net.dump());
    assert_eq!([&report["from_rail"], &report["to_rail"]], [0, 3]);
}

#[test]
fn each_member_of_a_bond_is_followed_to_its_leaf() {
    let cables = (0..32).map(|cable| {
        [
            format!("n{}:eth{}", cable / 16 + 1, cable % 16),
            format!("leaf{}:swp{}", cable % 16, cable / 16),
        ]
    });
    let mut cables = Vec::from_iter(cables);
    let folder = captures("h800-bonded", 2, |_, _| ());
    let routes = |cables: &[_]| {
        let lldp = lldp_folder(cables);
        routes(
            &with(
                &folder,
                &format!("n1:GPU3 n2:GPU3 {}", lldp.path().display()),
            ),
            "",
        )
    };
    // Two leaves, and 200 Gb/s through each, as between two hosts of one group of the design.
    assert_eq!(routes(&cables), json!([["fabric", 1, 2, 50.0]]));
    assert_eq!(
        routes(&cables)[0],
        super::paths::routes("node0001:GPU3 node0002:GPU3 example:hpn-8k", "")[0]
    );
    cables.remove(7);
    assert_eq!(routes(&cables)[0], json!(["fabric", 1, 1, 25.0]));
}
