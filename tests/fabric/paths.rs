//! `topo fabric path`.

use super::{json, refused, text};
use crate::cabling::Net;
use serde_json::{Value, json};

/// Each route's kind, switch hops, paths and ceiling.
pub fn routes(args: &str, input: &str) -> Value {
    let report = json(&format!("path {args}"), input);
    let brief = |route: &Value| {
        json!([
            route["via"],
            route["switch_hops"],
            route["equal_cost_paths"],
            route["ceiling"]["gbytes_per_s"]
        ])
    };
    report["routes"]
        .as_array()
        .unwrap()
        .iter()
        .map(brief)
        .collect()
}

#[test]
fn paths_multiply_with_each_tier() {
    for (to, expected) in [
        (
            "node0001:GPU1",
            json!([["nvlink", 0, 1, 450.0], ["fabric", 3, 64, 50.0]]),
        ),
        ("node0064:GPU0", json!([["fabric", 1, 1, 50.0]])),
        (
            "node0064:gpu3",
            json!([["fabric", 3, 64, 50.0], ["nvlink-first", 1, 1, 50.0]]),
        ),
        ("node0065:GPU0", json!([["fabric", 3, 64, 50.0]])),
        ("node0513:GPU0", json!([["fabric", 5, 64 * 64 * 64, 50.0]])),
    ] {
        assert_eq!(
            routes(&format!("node0001:GPU0 {to} example:fat-tree"), ""),
            expected,
            "{to}"
        );
    }
}

#[test]
fn an_hpn_flow_has_sixty_paths_from_each_port() {
    let args = "node0001:GPU0 node2040:GPU0 example:hpn-15k";
    assert_eq!(routes(args, ""), json!([["fabric", 3, 120, 50.0]]));
    assert_eq!(
        routes(&format!("{args} --without leaf-g1-r0a"), ""),
        json!([["fabric", 3, 60, 25.0]])
    );
}

#[test]
fn hosts_and_switches_are_ends_too() {
    let mut net = Net::rails(2, 4, 4);
    assert_eq!(
        routes("n1 n2 -", &net.dump()),
        json!([["fabric", 1, 4, 100.0]])
    );
    net.slow("leaf1-0", "spine0", "1xHDR");
    // Seven uplinks of 25 GB/s, and one of a quarter of that.
    assert_eq!(
        routes("leaf1-0 leaf2-0 -", &net.dump()),
        json!([["fabric", 3, 16, 181.25]])
    );
}

#[test]
fn nvlink_that_was_not_seen_is_only_assumed() {
    let route = &json("path n1:mlx5_0 n2:mlx5_1 -", &Net::rails(1, 4, 2).dump())["routes"][1];
    assert_eq!(
        [&route["assumes_nvlink"], &route["ceiling"]["complete"]],
        [true, false]
    );
}

#[test]
fn a_gpu_that_loses_its_leaf_goes_through_a_neighbour() {
    let args = "node0001:GPU0 node0040:GPU0 example:superpod --without";
    assert_eq!(
        routes(&format!("{args} leaf-g2-r0"), ""),
        json!([["nvlink-last", 3, 64, 50.0]])
    );
    insta::assert_snapshot!("path", text(&format!("path {args} leaf-g1-r0"), ""));
}

#[test]
fn an_unknown_rate_gives_no_ceiling() {
    let dump = Net::rails(1, 2, 1).dump().replace("4xHDR", "4xZDR");
    assert_eq!(routes("n1 n2 -", &dump), json!([["fabric", 1, 1, null]]));
}

#[test]
fn a_wrong_name_is_refused_with_a_hint() {
    let dump = Net::rails(1, 2, 2).dump();
    refused(
        "path n1 n9 -",
        &dump,
        "no switch or host is named n9; names here are like n1",
    );
    refused("path n1:GPU0 n2 -", &dump, "naming a GPU needs --hosts");
    refused("path n1 n1:mlx5_0 -", &dump, "two different ends");
    refused("show - --without leaf1-0:63", &dump, "no cable on port 63");
}
