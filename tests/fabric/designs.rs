//! The built-in designs against their published figures, and what losses and hashing do to them.

use super::{each, fixture, json, refused, text};
use serde_json::{Value, json};

fn facts(report: &Value, pointers: &str) -> Value {
    pointers
        .split(' ')
        .map(|pointer| report.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn designs_have_their_published_shape() {
    let keys = "/counts/gpus /rails /planes /uplinks /groups/0/gpus /groups/0/gbytes_per_s \
        /tiers/0/oversubscription";
    // 204.8 and 409.6 Tb/s are 25,600 and 51,200 GB/s.
    for (name, expected, switches) in [
        (
            "fat-tree",
            json!([8192, 8, 1, "single", 512, 25600.0, 1.0]),
            json!([128, 128, 64]),
        ),
        (
            "hpn-8k",
            json!([8192, 8, 2, "dual-port", 1024, 51200.0, 1.0]),
            json!([128, 128]),
        ),
        (
            "hpn-15k",
            json!([15360, 8, 2, "dual-port", 1024, 51200.0, 1.133]),
            json!([240, 120]),
        ),
        (
            "superpod",
            json!([1024, 8, 1, "single", 256, 12800.0, 1.0]),
            json!([32, 16]),
        ),
    ] {
        let report = json(&format!("show example:{name}"), "");
        assert_eq!(facts(&report, keys), expected, "{name}");
        assert_eq!(each(&report["tiers"], "switches"), switches, "{name}");
        assert!(
            each(&report["findings"], "severity")
                .as_array()
                .unwrap()
                .iter()
                .all(|severity| severity == "note")
        );
    }
}

#[test]
fn a_large_fabric_fits_one_screen() {
    let screen = text("show example:hpn-15k", "");
    assert!(screen.lines().count() <= 24 && screen.lines().all(|line| line.chars().count() <= 80));
    insta::assert_snapshot!("show", screen);
}

#[test]
fn losing_a_leaf_halves_a_dual_rail_and_cuts_a_single_one() {
    let keys = "/without/gpus_cut_off /without/hosts_cut_off /without/rails";
    let dual = json("show example:hpn-8k --without leaf-g2-r5b", "");
    let halved = json!([
        {"group": 2, "rail": 5, "before_gbytes_per_s": 6400.0, "after_gbytes_per_s": 3200.0},
    ]);
    assert_eq!(facts(&dual, keys), json!([[], [], halved]));
    let single = &json("show example:superpod --without leaf-g1-r5", "")["without"];
    assert_eq!(single["gpus_cut_off"].as_array().unwrap().len(), 32);
    assert_eq!(
        facts(
            single,
            "/gpus_cut_off/0 /hosts_cut_off /rails/0/after_gbytes_per_s"
        ),
        json!(["node0001:GPU5", [], 0.0])
    );
}

#[test]
fn losing_a_spine_oversubscribes_the_leaves() {
    let loss = &json("show example:superpod --without spine-p1-1", "")["without"];
    // 32 cables down and 30 up.
    assert_eq!(
        facts(
            loss,
            "/links_lost /adapters_cut_off /tiers/0/oversubscription"
        ),
        json!([64, [], 1.067])
    );
}

#[test]
fn a_dual_port_nic_is_lost_whole_and_one_of_two_nics_is_half() {
    let two_nics = fixture("small-plan.toml");
    let dual_port = two_nics.replace("two-nics", "dual-port");
    let cut = |part: &str, design: &str| {
        json(&format!("show - --without {part}"), design)["without"]["gpus_cut_off"].clone()
    };
    assert_eq!(cut("node0001:mlx5_0", &dual_port), json!(["node0001:GPU0"]));
    assert_eq!(cut("node0001:mlx5_0:2", &dual_port), json!([]));
    assert_eq!(cut("node0001:mlx5_0", &two_nics), json!([]));
    let path = json(
        "path node0001:GPU0 node0002:GPU0 - --without node0001:mlx5_0",
        &two_nics,
    );
    assert_eq!(
        facts(
            &path,
            "/routes_before/0/ceiling/gbytes_per_s /routes/0/ceiling/gbytes_per_s"
        ),
        json!([25.0, 12.5])
    );
    insta::assert_snapshot!("without", text("show - --without leaf-g1-r0a", &two_nics));
}

#[test]
fn one_plane_loads_a_nics_ports_unevenly_and_two_do_not() {
    let two_planes =
        fixture("designs/hpn-8k.toml").replace("groups_per_pod = 8", "groups_per_pod = 2");
    let one_plane = two_planes.replace("planes = 2", "planes = 1");
    let [two, one] =
        [&two_planes, &one_plane].map(|design| json("show - --ecmp", design)["ecmp"].clone());
    let keys = "/simulated /sending_ports/uneven_nics /switches_choose_port_percent";
    assert_eq!(
        [facts(&two, keys), facts(&one, keys)],
        [json!([true, 0, 0.0]), json!([true, 0, 100.0])]
    );
    assert_eq!(two["receiving_ports"]["busier_port_percent"], 50.0);
    // Of four fair coin tosses, the commoner side has 11/16 on average.
    assert!(
        (one["receiving_ports"]["busier_port_percent"]
            .as_f64()
            .unwrap()
            - 68.75)
            .abs()
            < 1.5
    );
    assert!(one["throughput_percent"].as_f64() < two["throughput_percent"].as_f64());
    assert_eq!(json("show - --ecmp --seed 1", &one_plane)["ecmp"], one);
    assert_ne!(
        json("show - --ecmp --seed 2", &one_plane)["ecmp"]["stages"],
        one["stages"]
    );
}

#[test]
fn a_plan_is_inferred_as_it_was_described() {
    let plan = fixture("small-plan.toml");
    let keys = "/pods /planes /rails /uplinks /tiers/1/oversubscription /tiers/2/switches";
    assert_eq!(
        facts(&json("show -", &plan), keys),
        json!([2, 2, 2, "two-nics", 2.0, 4])
    );
    assert_eq!(
        json("show -", &plan.replace("= true", "= false"))["rail_optimised"],
        false
    );
}

#[test]
fn a_faulty_plan_is_refused_with_its_cause() {
    let plan = fixture("small-plan.toml");
    for (old, new, cause) in [
        ("spines = 2", "spine = 2", "line 20: unknown field `spine`"),
        ("gpus_per_host = 2", "gpus_per_host = 0", "line 5"),
        (
            "port_gbits_per_s = 100",
            "",
            "missing field `port_gbits_per_s`",
        ),
        ("planes = 2", "planes = 3", "planes must be"),
        ("pods = 2", "pods = 65535", "limit of 640000 links"),
        ("design/1", "design/2", "schema must be"),
    ] {
        refused("show -", plan.replace(old, new), cause);
    }
    refused("show example:nothing", "", "there are fat-tree");
}

#[test]
fn the_plan_in_the_manual_loads() {
    let manual = include_str!("../../docs/fabric.md");
    let plan = manual.split_once("```toml\n").unwrap().1;
    let plan = plan.split_once("```").unwrap().0;
    assert_eq!(json("show -", plan)["counts"]["gpus"], 8 * 32 * 4 * 2);
}
