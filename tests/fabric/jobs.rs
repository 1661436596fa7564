//! `topo fabric place` and `topo fabric check --nodes`.

use super::hosts::{cable, captures, lose_gpu, narrow_nic, with};
use super::{each, evidence, fixture, json, refused, run, text};
use crate::cabling::Net;
use crate::common;
use serde_json::{Value, json};
use tempfile::TempDir;

/// 64 DGX H100s on NDR, in four groups of 16.
///
/// | Group | Hosts | Faults | Healthy |
/// |---|---|---|---|
/// | 1 | n1-16 | n3 lost a GPU, n5 has an x8 NIC, n7 has two cables swapped | 13 |
/// | 2 | n17-32 | leaf2-3 lost two of eight uplinks | 16 |
/// | 3 | n33-48 | n33 has a slow cable, n40's capture is cut off | 14 |
/// | 4 | n49-64 | n50 lacks a rail | 15 |
struct Cluster {
    dump: String,
    folder: TempDir,
}

impl Cluster {
    fn new() -> Self {
        let mut net = Net::rails(4, 16, 8);
        net.swap("n7 mlx5_1", "n7 mlx5_4");
        net.unplug("leaf2-3", "spine0");
        net.unplug("leaf2-3", "spine1");
        net.slow("n33 mlx5_6", "leaf", "2xNDR");
        net.unplug("n50 mlx5_2", "leaf");
        let folder = captures("dgx-h100", 64, |host, capture| {
            cable(&net, host, capture);
            match host {
                3 => lose_gpu(capture, 2),
                5 => narrow_nic(capture, 4, 8),
                _ => {}
            }
        });
        std::fs::write(folder.path().join("host40.json"), "{").unwrap();
        let dump = net.dump().replace("4xHDR", "4xNDR");
        Self { dump, folder }
    }

    /// With the captures of only these hosts, which is quicker.
    fn of(kept: &[usize]) -> Self {
        let cluster = Self::new();
        for host in (1..=64).filter(|host| !kept.contains(host)) {
            std::fs::remove_file(cluster.folder.path().join(format!("host{host}.json"))).unwrap();
        }
        cluster
    }

    fn run(&self, args: &str) -> common::Run {
        run(&with(&self.folder, args), &self.dump)
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{args} --json")).stdout).unwrap()
    }

    fn hostlist(&self, args: &str) -> String {
        self.run(&format!("place - --hostlist {args}"))
            .ok()
            .trim_end()
            .to_owned()
    }
}

/// Each error and warning, as its rule and devices.
fn faults(report: &Value) -> Vec<String> {
    let problems = common::items(&report["findings"]).iter();
    let name = |value: &Value| value.as_str().unwrap().to_owned();
    (problems.filter(|finding| finding["severity"] != "note"))
        .map(|finding| {
            format!(
                "{} {}",
                name(&finding["rule"]),
                name(&finding["devices"][0])
            )
        })
        .collect()
}

#[test]
fn a_job_takes_the_fewest_groups_and_leaves_them_by_whole_leaves() {
    let cluster = Cluster::new();
    for (count, hosts) in [
        // The tightest fit, and then the only ones. Within a group, uplinks play no part.
        (13, "n[1-2,4,6,8-16]"),
        (15, "n[49,51-64]"),
        (16, "n[17-32]"),
        (29, "n[34-39,41-49,51-64]"),
        (42, "n[1-2,4,6,8-16,34-39,41-49,51-64]"),
    ] {
        assert_eq!(cluster.hostlist(&format!("--count {count}")), hosts);
    }
    // Two groups would do for 30, but only with the weakened one.
    let report = cluster.json("place - --count 30");
    assert_eq!(report["groups"], json!([1, 3, 4]));
    assert_eq!(report["findings"], json!([]));
    assert_eq!(common::items(&report["hosts"]).len(), 30);
    assert_eq!(
        cluster.json("place - --count 31 --ignore uplinks-short")["groups"],
        json!([2, 4])
    );
}

#[test]
fn it_says_what_bounds_the_set_and_why_hosts_were_passed_over() {
    let cluster = Cluster::new();
    let report = cluster.json("place - --count 16");
    assert_eq!(
        each(&report["passed_over"], "host"),
        json!(["n3", "n5", "n7", "n33", "n40", "n50"])
    );
    assert_eq!(
        each(&report["passed_over"], "rule"),
        json!([
            "device-missing",
            "pcie-width",
            "rail-miswired",
            "link-slow",
            null,
            "rail-missing"
        ])
    );
    assert_eq!([&report["healthy"], &report["candidates"]], [58, 64]);
    assert_eq!(report["uses_uplinks"], false);
    insta::assert_snapshot!(cluster.run("place - --count 29").ok());
}

#[test]
fn a_weakened_leaf_is_the_last_resort_and_too_few_hosts_are_refused() {
    let cluster = Cluster::new();
    let last = cluster.run("place - --count 58 --hostlist");
    assert!(last.stderr.contains("uplinks-short") && last.stderr.contains("leaf2-3 (6)"));
    assert_eq!(last.ok(), "n[1-2,4,6,8-32,34-39,41-49,51-64]\n");
    let message = cluster.run("place - --count 59").refused();
    assert!(
        message.contains("59 hosts are wanted, with 58 healthy of 64"),
        "{message}"
    );
    assert!(
        message.contains("passed over n3 (device-missing)"),
        "{message}"
    );
    // n33's slow cable is the only fault that is a mere warning.
    assert!(
        cluster
            .hostlist("--count 59 --allow-warnings")
            .contains("8-39")
    );
}

#[test]
fn only_listed_hosts_are_candidates() {
    let cluster = Cluster::of(&[1, 2, 3, 4, 5, 60, 61, 62, 63]);
    assert_eq!(
        cluster.hostlist("--count 4 --nodes N[1-5,60-63]"),
        "N[60-63]"
    );
    let report = cluster.json("place - --count 5 --nodes n[1-5,60-61,99]");
    assert_eq!(report["hostlist"], "n[1-2,4,60-61]");
    assert_eq!(
        report["passed_over"][2]["reason"],
        "not seen on this fabric"
    );
    refused(
        "place - --count 1 --nodes gpu[1-4]",
        &cluster.dump,
        "names here are like n1",
    );
    refused(
        "place - --count 1 --nodes n[1-",
        &cluster.dump,
        "closing bracket",
    );
    refused("place - --count 0", &cluster.dump, "--count");
}

#[test]
fn a_job_keeps_to_nvlink_domains() {
    let net = Net::rails(1, 12, 4);
    // Three racks, with every third tray in the same one. The first rack has lost a GPU.
    let folder = captures("gb200", 12, |host, capture| {
        cable(&net, host, capture);
        for gpu in capture["gpus"].as_array_mut().unwrap() {
            gpu["fabric"]["clique"] = json!((host - 1) % 3 + 1);
        }
        if host == 1 {
            lose_gpu(capture, 0);
        }
    });
    let place = |count| {
        json(
            &with(&folder, &format!("place - --count {count}")),
            &net.dump(),
        )
    };
    assert_eq!(place(3)["hostlist"], "n[4,7,10]");
    assert_eq!(place(4)["hostlist"], "n[2,5,8,11]");
    assert_eq!(place(8)["hostlist"], "n[2-3,5-6,8-9,11-12]");
    assert_eq!(place(8)["nvlink_domains"], 2);
}

#[test]
fn a_job_keeps_to_one_pod_and_one_network_and_leaves_spares() {
    let plan = fixture("small-plan.toml");
    let spared = plan.replace("spare_hosts_per_group = 0", "spare_hosts_per_group = 1");
    let report = json("place - --count 8 --nodes node[0005-0016]", &plan);
    assert_eq!(report["hostlist"], "node[0009-0016]");
    assert_eq!(
        json("place - --count 4", &spared)["passed_over"][0]["host"],
        "node0005"
    );
    assert_eq!(
        text("place - --count 1 --nodes node0005 --hostlist", &spared),
        "node0005\n"
    );

    let mut net = Net::default();
    (0..4).for_each(|host| net.plug(&format!("n{host} mlx5_0"), &format!("s{}", host / 2)));
    refused(
        "place - --count 3",
        net.dump(),
        "at most 2 have paths between them",
    );
}

#[test]
fn a_job_is_told_only_of_the_faults_that_touch_it() {
    let cluster = Cluster::of(&[3, 4, 5, 6, 7, 16, 17, 18, 33, 39, 40, 50]);
    for (nodes, expected, status) in [
        ("n[4,6,16]", &[][..], 0),
        ("n[17-18]", &[], 0),
        ("n[4,39]", &[], 0),
        ("n[16-18]", &["uplinks-short leaf2-3"], 0),
        ("n[3-4]", &["device-missing n3"], 1),
        ("n[5-7]", &["rail-miswired n7", "pcie-width n5"], 1),
        ("n[33,50]", &["rail-missing n50", "link-slow n33"], 1),
        ("n[4,99]", &["rail-missing n99"], 2),
        ("n[39-40]", &[], 2),
    ] {
        let run = cluster.run(&format!("check - --nodes {nodes} --json"));
        let report = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(faults(&report), expected, "{nodes}");
        assert_eq!(run.status, status, "{nodes}");
    }
    let blind = cluster.json("check - --nodes n[39-40]");
    assert_eq!(
        blind["not_checked"][0]["reason"],
        "no capture shows every GPU's links on n40"
    );
    insta::assert_snapshot!(cluster.run("check - --nodes n[4-6,17-18]").stdout);
}

#[test]
fn the_slowest_rail_is_named_with_its_cause() {
    let cluster = Cluster::of(&[4, 5, 6]);
    let slowest = |nodes: &str| {
        let job = &cluster.json(&format!("check - --nodes {nodes}"))["job"];
        let rail = &job["rails"][job["slowest_rail"].as_u64()? as usize];
        let rates = ["ceiling", "shared_ceiling"].map(|key| &rail[key]["gbytes_per_s"]);
        Some(json!([rail["rail"], rates, rail["limit"], rail["at"]]))
    };
    assert_eq!(
        slowest("n[8-32]"),
        Some(json!([3, [50.0, 33.33], "cable", "n8:mlx5_3"]))
    );
    assert_eq!(slowest("n[17-32]"), None);
    assert_eq!(
        slowest("n[4-6]"),
        Some(json!([4, [31.51, null], "pcie", "n5:mlx5_4"]))
    );
    assert_eq!(
        slowest("n[33-36]"),
        Some(json!([6, [25.0, null], "cable", "n33:mlx5_6"]))
    );
    assert_eq!(
        slowest("n[49-52]"),
        Some(json!([2, [0.0, null], "missing", "n50"]))
    );
}

#[test]
fn a_switch_names_the_hosts_behind_it() {
    let mut net = Net::rails(3, 8, 2);
    net.unplug("leaf2-1", "spine0");
    net.slow("leaf3-0", "spine2", "1xHDR");
    let behind = |args: &str| {
        let report = json(&format!("check -{args}"), &net.dump());
        let findings = common::items(&report["findings"]).iter().map(evidence);
        Value::from_iter(findings.filter_map(|values| values.get("hosts_behind").cloned()))
    };
    let hosts = |first, last| Value::from_iter((first..=last).map(|host| format!("n{host}")));
    assert_eq!(behind(""), json!([hosts(17, 24), hosts(9, 16)]));
    assert_eq!(behind(" --nodes n[1,9-10]"), json!([hosts(9, 10)]));
    assert_eq!(behind(" --nodes n[17-24]"), json!([]));
    // A slow uplink weakens a leaf as a lost one does, and here by less.
    assert_eq!(
        json("place - --count 16", &net.dump())["hostlist"],
        "n[1-8,17-24]"
    );
}

#[test]
fn a_spines_uplinks_concern_only_a_job_that_leaves_the_pod() {
    let mut net = Net::default();
    for leaf in 0..4 {
        (0..2).for_each(|host| {
            net.plug(
                &format!("n{} mlx5_0", leaf * 2 + host),
                &format!("leaf{leaf}"),
            )
        });
        for spine in ["a", "b"] {
            net.plug(&format!("leaf{leaf}"), &format!("spine{}{spine}", leaf / 2));
        }
    }
    for spine in ["spine0a", "spine0b", "spine1a", "spine1b"] {
        (0..2).for_each(|core| net.plug(spine, &format!("core{core}")));
    }
    net.slow("spine0a", "core1", "1xHDR");
    let found = |nodes| faults(&json(&format!("check - --nodes {nodes}"), &net.dump()));
    assert_eq!(found("n[0-3]"), [""; 0]);
    assert_eq!(found("n[3-4]"), ["link-slow core1"]);
}

#[test]
fn a_rail_of_two_planes_is_the_sum_of_what_is_left() {
    let mut net = Net::planes(2, 4, 2, &["a", "b"]);
    net.unplug("n2 mlx5_1", "leaf1-1b");
    net.unplug("leaf1-1a", "spine0a");
    let report = json("check - --nodes n[1-4]", &net.dump());
    assert_eq!(faults(&report), ["rail-missing n2"]);
    let ceilings = each(&report["job"]["rails"], "ceiling");
    assert_eq!(each(&ceilings, "gbytes_per_s"), json!([50.0, 25.0]));
    assert_eq!(report["job"]["uses_uplinks"], false);
}

/// Three groups of four hosts, on four rails.
fn small(plant: impl FnOnce(&mut Net)) -> String {
    let mut net = Net::rails(3, 4, 4);
    plant(&mut net);
    net.dump()
}

fn of_job(dump: &str, nodes: &str) -> Value {
    json(&format!("check - --nodes {nodes}"), dump)
}

#[test]
fn a_leaf_with_no_uplinks_fails_only_a_job_that_must_leave_it() {
    let dump = small(|net| (0..8).for_each(|_| net.unplug("leaf2-2", "spine")));
    for nodes in ["n[1-8]", "n[1,5-8]"] {
        let report = of_job(&dump, nodes);
        assert_eq!(
            faults(&report),
            ["rail-missing n5", "uplinks-short leaf2-2"]
        );
        assert_eq!(report["verdict"], "failed");
    }
    let said = common::unwrapped(&text("check - --nodes n[1-8]", &dump));
    assert!(said.contains("2 (mlx5_2): no path from n5"), "{said}");
    for nodes in ["n[5-8]", "n[1-4,9-12]"] {
        assert_eq!(faults(&of_job(&dump, nodes)), [""; 0]);
    }
}

#[test]
fn a_leaf_with_no_uplinks_in_one_of_two_planes_is_a_warning() {
    let mut net = Net::planes(3, 4, 2, &["a", "b"]);
    (0..8).for_each(|_| net.unplug("leaf2-1a", "spine"));
    let report = of_job(&net.dump(), "n[1-8]");
    assert!(
        faults(&report).contains(&"uplinks-short leaf2-1a".to_owned()),
        "{report}"
    );
    assert_ne!(report["verdict"], "failed");
}

#[test]
fn a_host_that_may_be_of_another_kind_still_holds_a_job_back() {
    let slow =
        small(|net| (0..4).for_each(|rail| net.slow(&format!("n3 mlx5_{rail}"), "leaf", "4xEDR")));
    let few = small(|net| (0..3).for_each(|rail| net.remove(&format!("n3 mlx5_{rail}"))));
    for (dump, fault) in [(slow, "link-slow n3"), (few, "rail-missing n3")] {
        assert_eq!(faults(&json("check -", &dump)), [""; 0]);
        assert_eq!(faults(&of_job(&dump, "n[1-4]")), [fault]);
        assert_eq!(text("place - --count 4 --hostlist", &dump), "n[5-8]\n");
    }
}

#[test]
fn hosts_that_split_evenly_on_their_cabling_are_not_well_cabled() {
    let dump = small(|net| {
        net.swap("n1 mlx5_0", "n1 mlx5_1");
        net.swap("n2 mlx5_0", "n2 mlx5_1");
    });
    assert_eq!(faults(&json("check -", &dump)), ["rail-miswired n1"]);
    assert_eq!(text("place - --count 4 --hostlist", &dump), "n[5-8]\n");
}
