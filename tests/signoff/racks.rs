//! NVLink racks, and reboots.

use super::{Delivery, faults};
use crate::cabling::Net;
use serde_json::{Value, json};

/// Trays whose cluster and clique come from their numbers.
fn trays(hosts: usize, place: fn(usize) -> (usize, usize)) -> Delivery {
    Delivery::of("gb200", hosts, |host, capture| {
        put(capture, host, place(host))
    })
}

fn put(capture: &mut Value, tray: usize, (cluster, clique): (usize, usize)) {
    for gpu in capture["gpus"].as_array_mut().unwrap() {
        gpu["fabric"]["cluster_uuid"] = json!(format!("c0ffee00-0000-4000-8000-{cluster:012}"));
        gpu["fabric"]["clique"] = json!(clique);
        (gpu["tray_index"], gpu["rack_slot"]) = (json!(tray), json!(tray + 9));
    }
}

#[test]
fn a_tray_in_another_clique_is_named_with_its_place() {
    assert_eq!(trays(6, |_| (1, 7)).check("captures")["verdict"], "passed");
    let delivery = trays(6, |host| (1, if host == 4 { 8 } else { 7 }));
    assert_eq!(
        faults(&delivery.check("captures")),
        ["n4 domain-split tray"]
    );
    let ticket = delivery.topo("check captures --format csv").stdout;
    assert!(
        ticket.contains("n4,domain-split,error,tray,,\"tray 4, slot 13\",,8,7,"),
        "{ticket}"
    );
}

#[test]
fn a_short_rack_a_lone_tray_and_an_even_split_are_errors() {
    let found = |hosts, place| faults(&trays(hosts, place).check("captures"));
    assert_eq!(found(7, |host| (host.div_ceil(4), 7)), ["domain-split"]);
    // The tray has left its rack short, which is the same fault.
    let alone = |host: usize| (if host == 6 { 9 } else { host.div_ceil(4) }, 7);
    assert_eq!(found(8, alone), ["n6 domain-split tray"]);
    let halves = ["n1,n2 domain-split tray", "n3,n4 domain-split tray"];
    assert_eq!(found(4, |host| (1, host.div_ceil(2))), halves);
    // Boards that each have a cluster of their own are no racks.
    assert!(found(3, |host| (host, 7)).is_empty());
}

#[test]
fn the_baselines_rack_sets_the_size() {
    let delivery = trays(7, |host| (host.div_ceil(4), 7));
    assert!(faults(&delivery.check("captures --expect captures/n7.json")).is_empty());
}

#[test]
fn a_job_stays_in_one_domain_though_that_spans_two_groups() {
    let net = Net::rails(2, 4, 4);
    // Each group has two trays of each rack.
    let delivery = Delivery::of("gb200", 8, |host, capture| {
        put(capture, host, (1 + host % 2, 7));
        for function in capture["pci"].as_array_mut().unwrap() {
            if let Some(device) = function.pointer_mut("/rdma/0") {
                let guid = net.guid(&format!("n{host} {}", device["name"].as_str().unwrap()));
                device["node_guid"] = json!(format!("{guid:016x}"));
            }
        }
    });
    delivery.write("fabric.txt", net.dump());
    let placed = delivery
        .topo("fabric place fabric.txt --hosts captures --count 4 --json")
        .json();
    assert!(["n[1,3,5,7]", "n[2,4,6,8]"].contains(&placed["hostlist"].as_str().unwrap()));
}

#[test]
fn a_reboot_in_the_burn_in_is_found_beside_a_split() {
    let delivery = Delivery::of("gb200", 3, |host, capture| {
        put(capture, host, (1, 7));
        capture["host"]["boot_id"] = json!("first");
    });
    let folder = delivery.0.path();
    std::fs::rename(folder.join("captures"), folder.join("before")).unwrap();
    for host in 1..=3 {
        let text = std::fs::read_to_string(folder.join(format!("before/n{host}.json"))).unwrap();
        let text = match host {
            2 => text.replace("\"first\"", "\"second\""),
            3 => text.replace("\"clique\":7", "\"clique\":8"),
            _ => text,
        };
        delivery.write(&format!("captures/n{host}.json"), text);
    }
    let report = delivery.check("captures --since before --ignore link-errors");
    assert_eq!(
        faults(&report),
        ["n2 host-rebooted", "n3 domain-split tray"]
    );
}
