//! The readers: the same fabric in every form, and bad input.

use super::{each, fixture, json, refused, run};
use crate::cabling::Net;
use serde_json::{Value, json};
use std::fs;

const FORMS: [&str; 4] = ["ibnetdiscover", "ports", "iblinkinfo", "iblinkinfo-lines"];

fn dump(form: &str) -> String {
    fixture(&format!("two-rails.{form}.txt"))
}

#[test]
fn every_infiniband_form_gives_the_same_fabric() {
    for form in FORMS {
        let report = json("show -", &dump(form));
        let counts = ["switches", "adapters", "links", "hosts", "sharp_nodes"]
            .map(|key| &report["counts"][key]);
        assert_eq!(counts, [4, 9, 18, 5, 1], "{form}");
        assert_eq!(
            report["groups"][0]["rails"],
            json!([["leaf-0"], ["leaf-1"]]),
            "{form}"
        );
        assert_eq!(
            each(&report["speeds"], "gbytes_per_s"),
            json!([25.0, 12.5]),
            "{form}"
        );
        let diff = json(
            "diff fixtures/fabric/two-rails.ibnetdiscover.txt -",
            &dump(form),
        );
        assert_eq!(diff["changes"], json!([]), "{form}");
    }
}

#[test]
fn a_terminal_log_or_another_encoding_changes_nothing() {
    for form in FORMS {
        let clean = dump(form);
        let log = format!(
            "login: admin\n$ sudo query &\n[1] 4242\n{}$ exit\n",
            clean.replace('\t', "")
        );
        let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [log.into_bytes(), windows.into_bytes(), utf16] {
            assert_eq!(
                run("show - --json", bytes).stdout,
                run("show - --json", &clean).stdout,
                "{form}"
            );
        }
    }
}

#[test]
fn the_order_of_records_changes_nothing() {
    let mut net = Net::planes(3, 5, 2, &["a", "b"]);
    net.swap("n1 mlx5_0", "n1 mlx5_1");
    net.slow("leaf2-0a", "spine1", "1xHDR");
    net.slow("leaf3-1b", "spine2", "1xHDR");
    let dump = net.dump();
    let mut records: Vec<_> = dump.split_inclusive("\n\n").collect();
    fastrand::Rng::with_seed(3).shuffle(&mut records);
    for args in ["show - --ecmp", "path n1:mlx5_0 n9:mlx5_1 -"] {
        assert_eq!(json(args, &records.concat()), json(args, &dump));
    }
}

#[test]
fn dumps_of_two_subnets_join_into_two_planes() {
    let planes = ["a", "b"].map(|plane| Net::planes(2, 3, 2, &[plane]).dump());
    let other = planes[1]
        .replace("-000", "-b00")
        .replace("](", "](b")
        .replace("mlx5_", "mlx5_1");
    let report = json("show -", &(planes[0].clone() + &other));
    assert_eq!([&report["planes"], &report["counts"]["hosts"]], [2, 6]);
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() {
    let whole = dump("ibnetdiscover");
    refused("show no-such-file", "", "no-such-file: No such file");
    refused("show -", " \n", "standard input: the input is empty");
    refused("show -", "GPU0 X NV12\n", "not a fabric");
    refused(
        "show -",
        r#"{"schema": "topo.capture/1"}"#,
        "no \"lldp\" key",
    );
    refused(
        "show -",
        &fixture("lldp/tor-a.json")[..200],
        "the JSON is cut off",
    );
    refused(
        "show -",
        format!("{{\"lldp\":{}", "[".repeat(100_000)),
        "recursion limit",
    );
    refused(
        "show -",
        r#"{"lldp": {"interface": {"eth1": {}}}}"#,
        "lldp.interface[0]: the neighbour has no chassis",
    );
    refused(
        "show -",
        whole.repeat(2),
        "keep one run of ibnetdiscover a file",
    );
    refused(
        "show -",
        whole.replace("amber1", &"x".repeat(300)),
        "limit of 256 bytes in a name",
    );
    refused("show /dev/zero", "", "larger than the limit of 256 MiB");
    let table = fixture("lldp/tor-a.json");
    assert_eq!(
        json("show -", &format!("$ lldpctl\n{table}$ ")),
        json("show -", &table)
    );
    let mut crowded = Net::default();
    (0..17).for_each(|_| crowded.plug("n1 mlx5_0", "leaf"));
    refused("show -", crowded.dump(), "limit of 16 ports on an adapter");
    refused("diff - -", &whole, "only one");
    for form in FORMS {
        let text = dump(form);
        let half: Vec<_> = text.lines().take(text.lines().count() / 2).collect();
        refused(
            "show -",
            half.join("\n"),
            ": the other end of this cable is not listed",
        );
    }
}

#[test]
fn both_forms_of_lldp_json_make_one_fabric() {
    let report = json("show fixtures/fabric/lldp", "");
    let counts = ["switches", "hosts", "adapters", "links", "management_links"]
        .map(|key| &report["counts"][key]);
    assert_eq!(counts, [3, 1, 2, 3, 1]);
    assert_eq!(report["uplinks"], "dual-port");
    assert_eq!(report["tiers"][0]["members"], json!(["tor-a", "tor-b"]));
    assert_eq!(report["groups"][0]["gbytes_per_s"], 25.0);
}

#[test]
fn one_hosts_lldp_says_nothing_of_what_is_above_its_leaves() {
    let report = json("show fixtures/fabric/lldp/amber1.json", "");
    assert!(
        [
            &report["planes"],
            &report["pods"],
            &report["tiers"][0]["up_links"]
        ]
        .iter()
        .all(|value| value.is_null())
    );
}

/// Writes each machine's `json0` for cables given as `machine:port`.
pub fn lldp_folder(cables: &[[String; 2]]) -> tempfile::TempDir {
    let mut tables = std::collections::BTreeMap::<_, Vec<Value>>::new();
    for [a, b] in cables {
        for (near, far) in [(a, b), (b, a)] {
            let ((machine, port), (peer, peer_port)) =
                (near.split_once(':').unwrap(), far.split_once(':').unwrap());
            tables.entry(machine).or_default().push(json!({
                "name": port,
                "chassis": [{"name": [{"value": peer}]}],
                "port": [{"id": [{"type": "ifname", "value": peer_port}]}],
            }));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    for (machine, interfaces) in tables {
        let table = json!({"lldp": [{"interface": interfaces}]});
        fs::write(
            folder.path().join(format!("{machine}.json")),
            table.to_string(),
        )
        .unwrap();
    }
    folder
}

#[test]
fn an_lldp_folder_shows_planes_past_the_management_network() {
    let mut cables = Vec::new();
    for (rail, plane) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let leaf = format!("leaf{rail}{plane}");
        for host in 1..=5 {
            let nic = if host == 3 && plane == 0 {
                1 - rail
            } else {
                rail
            };
            cables.push([
                format!("n{host}:ens{nic}f{plane}np{plane}"),
                format!("{leaf}:swp{host}"),
            ]);
        }
        cables.extend([0, 1].map(|spine| {
            [
                format!("{leaf}:swp3{spine}"),
                format!("spine{spine}{plane}:swp{rail}"),
            ]
        }));
        cables.push([format!("{leaf}:eth0"), format!("oob:swp{rail}{plane}")]);
    }
    cables.extend((1..=5).map(|host| [format!("n{host}:eno1"), format!("oob:swp4{host}")]));
    let folder = lldp_folder(&cables);
    let args = format!("show {}", folder.path().display());
    let report = json(&args, "");
    assert_eq!(
        [
            &report["rails"],
            &report["planes"],
            &report["counts"]["links"]
        ],
        [2, 2, 37]
    );
    assert_eq!(each(&report["findings"], "rule"), json!(["rail-miswired"]));
    assert_eq!(report["findings"][0]["devices"][0], "n3");
    // Without their own files or this leaf's, the hosts only seem to lack it.
    for machine in ["n1", "n2", "leaf11"] {
        fs::remove_file(folder.path().join(format!("{machine}.json"))).unwrap();
    }
    assert_eq!(
        each(&json(&args, "")["findings"], "rule"),
        json!(["rail-miswired"])
    );
    fs::write(folder.path().join("notes.txt"), "ask about rack 4").unwrap();
    refused(&args, "", "notes.txt: not JSON");
}
