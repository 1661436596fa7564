//! One verdict, one ticket and one report for all of it.

use super::{Delivery, faults};
use crate::cabling::Net;
use serde_json::json;

const ALL: &str = "captures runs --expect captures/n1.json --fabric fabric.txt --plan ordered.txt";

/// Six hosts: n2 has a narrow GPU, n3 and n4 a swapped cable, n5 is slow, and an uplink is gone.
fn faulty() -> Delivery {
    let mut net = Net::rails(1, 6, 8);
    let ordered = net.dump();
    net.swap("n3 mlx5_1", "n4 mlx5_1");
    net.unplug("leaf1-7", "spine1");
    let delivery = Delivery::on(&net, 6, |host, capture| {
        if host == 2 {
            let address = capture["gpus"][3]["address"].clone();
            capture["gpus"][3]["link"]["lanes"] = json!(8);
            let functions = capture["pci"].as_array_mut().unwrap();
            let gpu = functions
                .iter()
                .find(|own| own["address"] == address)
                .unwrap()
                .clone();
            let is_an_end = |own: &&mut serde_json::Value| {
                [&address, &gpu["parent"]].contains(&&own["address"])
            };
            functions
                .iter_mut()
                .filter(is_an_end)
                .for_each(|own| own["link"]["lanes"] = json!(8));
        }
    });
    delivery.write("ordered.txt", ordered);
    for host in 1..=6 {
        let figure = if host == 5 {
            260.0
        } else {
            365.0 + host as f64
        };
        delivery.add_run(&[host], &[0, 1, 2, 3, 4, 5, 6, 7], figure);
    }
    delivery
}

#[test]
fn every_fault_is_listed_once_under_its_host() {
    let delivery = faulty();
    let found = faults(&delivery.check(ALL));
    let of_hosts = Vec::from_iter(found.iter().filter(|line| line.starts_with('n')));
    assert_eq!(
        of_hosts,
        ["n2 pcie-width GPU3", "n3,n4 plan n3,n4", "n5 measured-low"]
    );
    assert!(found.contains(&"plan leaf1-7".to_owned()), "{found:?}");
    let ticket = delivery.topo(&format!("check {ALL} --format csv"));
    let rows = ticket
        .stdout
        .lines()
        .skip(1)
        .map(|row| Vec::from_iter(row.splitn(3, ',').take(2)).join(" "));
    assert_eq!(
        Vec::from_iter(rows)[..5],
        [
            "n2 pcie-width",
            "n3 plan",
            "n4 plan",
            "n5 measured-low",
            " plan"
        ]
    );
    assert_eq!(ticket.status, 1);
}

#[test]
fn one_file_of_waivers_serves_hosts_runs_and_cables() {
    let delivery = faulty();
    let waiver = |rule| format!("[[waiver]]\nrule = \"{rule}\"\nreason = \"RMA | <b>4411</b>\"\n");
    let rules = ["pcie-width", "plan", "measured-low", "uplinks-short"];
    delivery.write("waivers.toml", rules.map(waiver).concat());
    assert_eq!(
        delivery.check(&format!("{ALL} --waivers waivers.toml"))["verdict"],
        "passed"
    );
    delivery
        .topo("fabric check fabric.txt --plan ordered.txt --waivers waivers.toml")
        .ok();
    delivery.write("waivers.toml", waiver("measured-low"));
    let report = delivery.topo(&format!(
        "check {ALL} --waivers waivers.toml --format markdown"
    ));
    let is_timeless = |line: &&str| !line.starts_with("| When |");
    insta::assert_snapshot!(Vec::from_iter(report.stdout.lines().filter(is_timeless)).join("\n"));
}

#[test]
fn a_host_that_is_not_on_the_fabric_does_not_pass() {
    let delivery = Delivery::on(&Net::rails(1, 3, 8), 3, |_, _| {});
    assert_eq!(
        delivery.check("captures --fabric fabric.txt")["verdict"],
        "passed"
    );
    let mut stranger = crate::common::capture("dgx-h100");
    stranger["host"]["name"] = json!("n9");
    delivery.write("captures/n9.json", stranger.to_string());
    let report = delivery.check("captures --fabric fabric.txt");
    assert_eq!(
        report["hosts"][3]["not_judged"],
        json!(["none of its adapters is in fabric.txt"])
    );
}
