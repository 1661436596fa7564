//! Each rule where it fires, and on the sound fabrics that look most like its fault.

use super::{each, evidence, json, run, text};
use crate::cabling::Net;
use serde_json::{Value, json};

/// The errors and warnings.
fn alarms(dump: &str) -> Vec<Value> {
    let mut findings = json("check -", dump)["findings"]
        .as_array()
        .unwrap()
        .clone();
    findings.retain(|finding| finding["severity"] != "note");
    findings
}

/// There is one alarm. It is of this `SEVERITY RULE`, and these are among its values.
#[track_caller]
fn only_alarm(dump: &str, kind: &str, values: Value) {
    let alarms = alarms(dump);
    let [alarm] = &alarms[..] else {
        panic!("{alarms:#?}");
    };
    let (severity, rule) = kind.split_once(' ').unwrap();
    assert_eq!([&alarm["severity"], &alarm["rule"]], [severity, rule]);
    for (what, value) in values.as_object().unwrap() {
        assert_eq!(&evidence(alarm)[what], value, "{what}");
    }
}

#[track_caller]
fn no_alarm(dump: &str) {
    assert_eq!(json!(alarms(dump)), json!([]));
}

fn rename(dump: &str, host: &str, names: &[(&str, &str)]) -> String {
    let one = |dump: String, (old, new): &(&str, &str)| {
        dump.replace(&format!("\"{host} {old}\""), &format!("\"{host} {new}\""))
    };
    names.iter().fold(dump.to_owned(), one)
}

#[test]
fn sound_fabrics_raise_no_alarm() {
    no_alarm(&Net::rails(3, 8, 4).dump());
    no_alarm(&Net::planes(3, 8, 4, &["a", "b"]).dump());
}

#[test]
fn every_swap_within_a_host_is_found() {
    for (host, a, b) in [
        (1, 0, 1),
        (8, 0, 3),
        (9, 1, 2),
        (16, 2, 3),
        (5, 1, 3),
        (12, 0, 2),
    ] {
        let mut net = Net::rails(2, 8, 4);
        net.swap(&format!("n{host} mlx5_{a}"), &format!("n{host} mlx5_{b}"));
        let (group, port) = ((host - 1) / 8 + 1, (host - 1) % 8 + 1);
        let values = json!({
            "host": format!("n{host}"),
            "first": format!("mlx5_{a}"),
            "last": format!("mlx5_{b}"),
            "cabled_to": [format!("leaf{group}-{a} port {port}"), format!("leaf{group}-{b}")],
        });
        only_alarm(&net.dump(), "error rail-miswired", values);
    }
}

#[test]
fn a_cable_to_another_group_does_not_merge_the_groups() {
    let mut net = Net::rails(2, 6, 4);
    net.replug("n2 mlx5_1", "leaf", "leaf2-3");
    only_alarm(
        &net.dump(),
        "error rail-miswired",
        json!({"host": "n2", "cabled_to": ["leaf2-3 port 15", "leaf1-1"]}),
    );
    assert_eq!(
        json("show -", &net.dump())["groups"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    net.replug("n2 mlx5_1", "leaf", "leaf2-1");
    only_alarm(
        &net.dump(),
        "warning rail-miswired",
        json!({"host": "n2", "cabled_to": ["leaf2-1 port 15", "leaf1-1"]}),
    );
}

#[test]
fn names_are_compared_only_between_like_hosts() {
    let mut net = Net::rails(1, 8, 4);
    for manager in ["ufm1", "ufm2"] {
        net.plug(&format!("{manager} mlx5_0"), "leaf1-2");
        net.plug(&format!("{manager} mlx5_1"), "leaf1-3");
    }
    let names = [
        ("mlx5_0", "HCA-6"),
        ("mlx5_1", "HCA-5"),
        ("mlx5_2", "HCA-2"),
        ("mlx5_3", "HCA-1"),
    ];
    no_alarm(
        &["n1", "n2", "n3"]
            .iter()
            .fold(net.dump(), |dump, host| rename(&dump, host, &names)),
    );
}

#[test]
fn a_leaf_may_carry_two_rails() {
    let mut net = Net::rails(1, 4, 4);
    for host in 1..=4 {
        net.replug(&format!("n{host} mlx5_1"), "leaf", "leaf1-0");
        net.replug(&format!("n{host} mlx5_3"), "leaf", "leaf1-2");
    }
    no_alarm(&net.dump());
    net.swap("n3 mlx5_1", "n3 mlx5_2");
    only_alarm(
        &net.dump(),
        "error rail-miswired",
        json!({"host": "n3", "first": "mlx5_1", "last": "mlx5_2"}),
    );
}

#[test]
fn two_hosts_that_disagree_are_not_judged() {
    let mut net = Net::rails(1, 2, 4);
    net.swap("n1 mlx5_0", "n1 mlx5_1");
    no_alarm(&net.dump());
    assert_eq!(
        each(&json("check -", &net.dump())["not_checked"], "rule"),
        json!(["rail-miswired"])
    );
}

#[test]
fn a_fabric_without_rails_gets_one_note() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut one_leaf, mut any_order) = (Net::default(), Net::default());
    for host in 0..240 {
        let first = random.usize(..2);
        for nic in 0..2 {
            one_leaf.plug(&format!("n{host} mlx5_{nic}"), &format!("tor{}", host / 6));
            any_order.plug(
                &format!("n{host} mlx5_{nic}"),
                &format!("tor{}", host / 12 * 2 + (nic ^ first)),
            );
        }
    }
    for mut net in [one_leaf, any_order] {
        (0..80).for_each(|uplink| {
            net.plug(
                &format!("tor{}", uplink / 2),
                &format!("spine{}", uplink % 2),
            )
        });
        let rules = each(&json("check -", &net.dump())["findings"], "rule");
        assert_eq!(rules, json!(["rail-layout", "switch-critical"]));
    }
}

#[test]
fn a_missing_adapter_or_leaf_is_one_finding() {
    let mut net = Net::rails(4, 4, 4);
    net.remove("n2 mlx5_1");
    only_alarm(
        &net.dump(),
        "error rail-missing",
        json!({"hosts": ["n2"], "rail": 1, "like_hosts": 15}),
    );
    let mut net = Net::rails(4, 4, 4);
    net.remove("leaf2-3");
    only_alarm(
        &net.dump(),
        "error rail-missing",
        json!({"hosts": ["n5", "n6", "n7", "n8"], "rail": 3, "group": 2}),
    );
}

#[test]
fn a_host_with_few_of_the_rails_is_noted_and_not_judged() {
    let mut net = Net::rails(1, 6, 4);
    (1..4).for_each(|rail| net.remove(&format!("n2 mlx5_{rail}")));
    no_alarm(&net.dump());
    let note = &json("check -", &net.dump())["findings"][0];
    assert_eq!([&note["rule"], &note["devices"][0]], ["rail-missing", "n2"]);
}

#[test]
fn names_that_shift_after_a_lost_card_are_no_miswiring() {
    let mut net = Net::rails(1, 8, 4);
    net.remove("n2 mlx5_1");
    let dump = rename(
        &net.dump(),
        "n2",
        &[("mlx5_2", "mlx5_1"), ("mlx5_3", "mlx5_2")],
    );
    only_alarm(
        &dump,
        "error rail-missing",
        json!({"hosts": ["n2"], "rail": 1}),
    );
}

#[test]
fn an_adapter_with_its_factory_name_is_not_missing() {
    let dump = Net::rails(1, 8, 4)
        .dump()
        .replace("n2 mlx5_1", "MT4123 ConnectX6 Mellanox Technologies");
    no_alarm(&dump);
    assert_eq!(
        each(&json("check -", &dump)["not_checked"], "rule"),
        json!(["rail-miswired", "rail-missing"])
    );
}

#[test]
fn hosts_that_share_a_name_are_not_one_host() {
    let dump = Net::rails(2, 4, 4)
        .dump()
        .replace("\"n1 ", "\"localhost ")
        .replace("\"n6 ", "\"localhost ");
    no_alarm(&dump);
    let counts = &json("show -", &dump)["counts"];
    assert_eq!([&counts["hosts"], &counts["unnamed_adapters"]], [6, 8]);
}

#[test]
fn dual_uplink_faults_are_found() {
    let sound = Net::planes(2, 6, 2, &["a", "b"]);
    let mut net = sound.clone();
    net.unplug("n3 mlx5_1", "leaf1-1b");
    only_alarm(
        &net.dump(),
        "warning rail-missing",
        json!({"hosts": ["n3"], "rail": 1}),
    );
    let mut net = sound.clone();
    net.replug("n3 mlx5_1", "leaf1-1b", "leaf1-1a");
    only_alarm(
        &net.dump(),
        "error nic-one-leaf",
        json!({"adapters": ["n3:mlx5_1"], "leaf": "leaf1-1a", "other_leaf": "leaf1-1b"}),
    );

    let mut net = sound;
    net.replug("leaf2-0a", "spine1a", "spine1b");
    only_alarm(
        &net.dump(),
        "error plane-crossed",
        json!({"from": "leaf2-0a port 9", "to": "spine1b port 9"}),
    );
    assert_eq!(json("show -", &net.dump())["planes"], 2);
}

#[test]
fn peer_links_and_a_shared_core_are_no_crossing() {
    let mut peers = Net::planes(2, 6, 2, &["a", "b"]);
    let mut core = peers.clone();
    for leaf in ["leaf1-0", "leaf1-1", "leaf2-0", "leaf2-1"] {
        peers.plug(&format!("{leaf}a"), &format!("{leaf}b"));
    }
    (0..8).for_each(|spine| {
        core.plug(
            &format!("spine{}{}", spine / 2, ["a", "b"][spine % 2]),
            "core",
        )
    });
    no_alarm(&peers.dump());
    no_alarm(&core.dump());
}

#[test]
fn a_link_slower_or_narrower_than_its_like_is_found() {
    let mut net = Net::rails(2, 6, 4);
    net.slow("leaf1-2", "spine3", "2xHDR");
    only_alarm(
        &net.dump(),
        "warning link-slow",
        json!({
            "speed": ["2xHDR (100 Gb/s)", "4xHDR (200 Gb/s)"],
            "cables": ["leaf1-2 port 13 to spine3 port 5"],
        }),
    );
    assert_eq!(
        json("check -", &net.dump())["findings"][0]["cost_gbytes_per_s"],
        12.5
    );
    let mut net = Net::rails(2, 6, 4);
    net.slow("n7 mlx5_0", "leaf", "4xEDR");
    only_alarm(
        &net.dump(),
        "warning link-slow",
        json!({"cables": ["n7:mlx5_0 to leaf2-0 port 1"]}),
    );
}

#[test]
fn older_hardware_split_ports_and_the_single_lanes_of_xdr_are_no_fault() {
    let mut net = Net::rails(3, 6, 2);
    for (host, nic) in (1..=6).flat_map(|host| [(host, 0), (host, 1)]) {
        net.slow(&format!("n{host} mlx5_{nic}"), "leaf", "4xEDR");
    }
    net.plug("store HCA-1", "leaf2-0");
    net.slow("store HCA-1", "leaf", "4xFDR");
    no_alarm(&net.dump());
    for speed in ["1xXDR", "2xNDR", "4xQDR"] {
        let report = json(
            "check -",
            &Net::rails(2, 4, 2).dump().replace("4xHDR", speed),
        );
        assert!(
            report["passed"]
                .as_array()
                .unwrap()
                .contains(&json!("link-slow"))
        );
    }
}

#[test]
fn links_on_one_lane_are_a_fault_however_many_there_are() {
    let mut net = Net::rails(2, 4, 2);
    for (host, nic) in (1..=3).flat_map(|host| [(host, 0), (host, 1)]) {
        net.slow(&format!("n{host} mlx5_{nic}"), "leaf", "1xHDR");
    }
    let values = json!({"link_count": 6, "speed": ["1xHDR (50 Gb/s)", "4xHDR (200 Gb/s)"]});
    only_alarm(&net.dump(), "warning link-slow", values);
    let all = alarms(&net.dump().replace("4xHDR", "1xHDR"));
    let counts = all
        .iter()
        .map(|alarm| evidence(alarm)["link_count"].clone());
    assert_eq!(Value::from_iter(counts), json!([32, 16]));
}

#[test]
fn a_lost_uplink_warns_only_when_it_costs_bandwidth() {
    let [full, half_empty] = [8, 4].map(|hosts| {
        let mut net = Net::rails(2, hosts, 2);
        net.unplug("leaf1-1", "spine0");
        net.dump()
    });
    only_alarm(
        &full,
        "warning uplinks-short",
        json!({"uplinks": [7, 8], "switches": [{"switch": "leaf1-1", "uplinks": 7}]}),
    );
    no_alarm(&half_empty);
    assert_eq!(
        json("check -", &half_empty)["findings"][0]["rule"],
        "uplinks-short"
    );
}

#[test]
fn a_leaf_that_hangs_from_one_spine_makes_it_critical() {
    let mut net = Net::rails(2, 4, 2);
    (2..8).for_each(|uplink| net.replug("leaf2-1", &format!("spine{}", uplink / 2), "spine0"));
    only_alarm(
        &net.dump(),
        "warning switch-critical",
        json!({"switches": [{"switch": "spine0", "nics": 4}]}),
    );
}

#[test]
fn empty_leaves_and_hosts_on_spines_keep_their_tiers() {
    let mut net = Net::rails(2, 6, 2);
    (0..8).for_each(|uplink| net.plug("empty", &format!("spine{}", uplink / 2)));
    net.plug("ufm HCA-1", "spine0");
    assert_eq!(
        each(&json("show -", &net.dump())["tiers"], "switches"),
        json!([5, 4])
    );
    no_alarm(&net.dump());
}

#[test]
fn flags_decide_the_exit_status() {
    let mut net = Net::rails(2, 8, 4);
    net.unplug("leaf1-1", "spine0");
    let status = |flags: &str, net: &Net| run(&format!("check -{flags}"), net.dump()).status;
    assert_eq!(
        [status("", &net), status(" --fail-on warning", &net)],
        [0, 1]
    );
    net.swap("n3 mlx5_0", "n3 mlx5_2");
    assert_eq!(
        [
            status("", &net),
            status(" --ignore rail-miswired", &net),
            status(" --ignore typo", &net)
        ],
        [1, 0, 2]
    );
    insta::assert_snapshot!("check", text("check - --verbose", &net.dump()));
    assert_eq!(run("show -", net.dump()).status, 0);
}

#[test]
fn a_fabric_is_reported_to_monitors_as_a_host_is() {
    let mut net = Net::rails(1, 5, 2);
    net.swap("n1 mlx5_0", "n1 mlx5_1");
    let nagios = run("check - --format nagios", net.dump());
    assert_eq!(nagios.status, 2);
    assert!(nagios.stdout.starts_with("TOPO CRITICAL - 1 error"));
    let gauges = run("check - --format prometheus", net.dump()).stdout;
    assert!(gauges.contains("topo_findings{rule=\"rail-miswired\",severity=\"error\"} 1\n"));
    assert_eq!(run("check - --format nagios", "no fabric").status, 3);
}

#[test]
fn an_empty_leaf_is_judged_only_while_it_is_plainly_a_leaf() {
    let with_empty = |uplinks: usize| {
        let mut net = Net::rails(2, 6, 2);
        (0..uplinks).for_each(|uplink| net.plug("empty", &format!("spine{}", uplink % 4)));
        json("check -", &net.dump())
    };
    assert_eq!(with_empty(7)["findings"][0]["devices"], json!(["empty"]));
    let doubtful = with_empty(4);
    assert_eq!(
        each(&doubtful["findings"], "rule"),
        json!(["switch-critical"])
    );
    assert_eq!(
        each(&doubtful["not_checked"], "rule"),
        json!(["uplinks-short"])
    );
}

#[test]
fn empty_leaves_do_not_hide_a_spines_lost_uplink() {
    let mut net = Net::default();
    for (pod, spine) in (0..4).flat_map(|pod| (0..2).map(move |spine| (pod, spine))) {
        let name = format!("spine{pod}-{spine}");
        for leaf in 0..if pod == 0 { 4 } else { 2 } {
            net.plug(&format!("leaf{pod}-{leaf}"), &name);
        }
        net.plug(
            &format!("n{pod}{spine} mlx5_0"),
            &format!("leaf{pod}-{spine}"),
        );
        (0..4).for_each(|core| net.plug(&name, &format!("core{core}")));
    }
    net.unplug("spine0-1", "core3");
    let finding = &json("check -", &net.dump())["findings"][0];
    assert_eq!(finding["rule"], "uplinks-short");
    assert_eq!(finding["devices"], json!(["spine0-1"]));
}
