//! Cables against the order.

use super::{Delivery, faults};
use crate::cabling::Net;
use crate::common::items;
use serde_json::{Value, json};

fn ordered() -> Net {
    Net::rails(2, 4, 2)
}

/// A folder with the fabric as it was ordered and as it was built, and the plan of the first.
fn built(change: impl Fn(&mut Net)) -> (Delivery, String) {
    let (delivery, mut net) = (Delivery::of("desktop", 0, |_, _| {}), ordered());
    delivery.write("ordered.txt", net.dump());
    change(&mut net);
    delivery.write("built.txt", net.dump());
    let plan = delivery.topo("fabric export plan ordered.txt").ok();
    delivery.write("plan.csv", &plan);
    (delivery, plan)
}

/// Each finding of the rule, as its cause and its devices.
fn off_plan(delivery: &Delivery, plan: &str) -> Value {
    let report = delivery
        .topo(&format!("fabric check built.txt --plan {plan} --json"))
        .json();
    let own = items(&report["findings"])
        .iter()
        .filter(|own| own["rule"] == "plan");
    own.map(|own| json!([own["evidence"][0]["observed"], own["devices"]]))
        .collect()
}

fn swap_two_hosts(net: &mut Net) {
    net.swap("n1 mlx5_0", "n2 mlx5_0");
    net.swap("n1 mlx5_1", "n2 mlx5_1");
}

#[test]
fn two_hosts_on_each_others_ports_are_one_finding() {
    let (delivery, plan) = built(swap_two_hosts);
    assert!(plan.starts_with("from,from_port,to,to_port\nn1,mlx5_0,leaf1-0,1\n"));
    assert_eq!(
        delivery.topo("fabric check built.txt --json").json()["verdict"],
        "passed"
    );
    for plan in ["plan.csv", "ordered.txt"] {
        assert_eq!(
            off_plan(&delivery, plan),
            json!([["swapped", ["n1", "n2"]]])
        );
    }
    let text = delivery
        .topo("fabric check built.txt --plan plan.csv")
        .stdout;
    let both_ends = "n1 port mlx5_0 goes to leaf1-0 port 2, and not leaf1-0 port 1 (line 2)";
    assert!(
        crate::common::unwrapped(&text).contains(both_ends),
        "{text}"
    );
}

#[test]
fn missing_extra_and_misplaced_cables_are_found_together() {
    let (delivery, _) = built(|net| {
        swap_two_hosts(net);
        net.remove("n3 mlx5_1");
        net.replug("n5 mlx5_0", "leaf2-0", "leaf1-0");
        net.plug("leaf2-1", "spine1");
    });
    let expected = json!([
        ["swapped", ["n1", "n2"]],
        ["misplaced", ["n5"]],
        ["missing", ["n3"]],
        ["extra", ["leaf2-1"]]
    ]);
    assert_eq!(off_plan(&delivery, "plan.csv"), expected);
    // The rules that infer the same from the other hosts do not say it again.
    let report = delivery
        .topo("fabric check built.txt --plan plan.csv --json")
        .json();
    assert!(!report["findings"].to_string().contains("\"rail-mis"));
}

#[test]
fn a_plan_reads_the_same_however_a_spreadsheet_saved_it() {
    let (delivery, plan) = built(swap_two_hosts);
    let rows = || {
        plan.lines()
            .skip(1)
            .map(|line| Vec::from_iter(line.split(',')))
    };
    let turned = rows().map(|row| {
        format!(
            "3m;\"{}\";{}.0;{}.example.org;{}\r\n",
            row[2], row[3], row[0], row[1]
        )
    });
    let turned = String::from_iter(turned)
        .replace("-0.example.org", "-0")
        .replace("-1.example.org", "-1");
    let from_both_ends = rows().map(|row| [row[2], row[3], row[0], row[1]].join(",") + "\n");
    let wide = "\u{feff}".to_owned() + &plan.replace(',', "\t");
    for sheet in [
        format!(
            "\u{feff}Order 4411;;;;\r\n;;;;\r\nLength;From;From Port;To;To Port\r\n{turned};;;;\r\n"
        )
        .into_bytes(),
        format!("```csv\n{plan}```\n").into_bytes(),
        plan.to_uppercase().replace(',', " , ").into_bytes(),
        (plan.clone() + "\n# spares\n" + &String::from_iter(from_both_ends)).into_bytes(),
        wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        delivery.write("sheet.csv", &sheet);
        let found = off_plan(&delivery, "sheet.csv").to_string().to_lowercase();
        let expected = json!([["swapped", ["n1", "n2"]]]).to_string();
        assert_eq!(
            found.replace(".example.org", ""),
            expected,
            "{}",
            String::from_utf8_lossy(&sheet)
        );
    }
}

#[test]
fn a_bad_row_is_refused_with_its_line() {
    let (delivery, _) = built(|_| {});
    for (rows, cause) in [
        (
            "n1,mlx5_0,leaf1-0,1\n\nn2,mlx5_0,leaf1-0\n",
            "line 4: \"to_port\" is empty",
        ),
        (
            "n1,mlx5_0,leaf1-0,1\nn2,mlx5_0,leaf1-0,01\n",
            "line 3: leaf1-0 port 01 already has",
        ),
        (
            "n1,mlx5_0,leaf1-0,1-Jan\n",
            "line 2: \"1-Jan\" is no port of leaf1-0",
        ),
        (
            "n1,1,leaf1-0,1\n",
            "line 2: a host's port is named by its adapter",
        ),
        ("a,1,b,1\n", "names no switch or host of this fabric"),
        ("", "no cables"),
    ] {
        delivery.write("bad.csv", format!("from,from_port,to,to_port\n{rows}"));
        let message = delivery
            .topo("fabric check built.txt --plan bad.csv")
            .refused();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_design_is_its_own_plan() {
    let (delivery, _) = built(|_| {});
    let dump = delivery
        .topo("fabric export ibnetdiscover example:superpod")
        .ok();
    delivery.write("built.txt", dump);
    delivery.write(
        "plan.csv",
        delivery.topo("fabric export plan example:superpod").ok(),
    );
    for plan in ["plan.csv", "example:superpod"] {
        assert_eq!(off_plan(&delivery, plan), json!([]));
    }
}

#[test]
fn captures_do_not_hide_a_host_whose_planes_are_swapped() {
    // Four GPUs with two NICs each. The even NICs go to one plane and the odd to the other.
    let mut net = Net::default();
    for (host, nic) in (1..=4).flat_map(|host| (0..8).map(move |nic| (host, nic))) {
        net.plug(&format!("n{host} mlx5_{nic}"), &format!("leaf{nic}"));
    }
    for (leaf, spine) in (0..8).flat_map(|leaf| (0..4).map(move |spine| (leaf, spine))) {
        net.plug(
            &format!("leaf{leaf}"),
            &format!("spine{}-{spine}", leaf % 2),
        );
    }
    for gpu in 0..4 {
        net.swap(
            &format!("n3 mlx5_{}", 2 * gpu),
            &format!("n3 mlx5_{}", 2 * gpu + 1),
        );
    }
    let delivery = Delivery::of("gb200", 4, |host, capture| {
        let functions = capture["pci"].as_array_mut().unwrap();
        let nics = Vec::from_iter(functions.extract_if(.., |own| own["rdma"].is_array()));
        for (number, nic) in nics.iter().flat_map(|nic| [nic, nic]).enumerate() {
            let (mut nic, name) = (nic.clone(), format!("mlx5_{number}"));
            let address = nic["address"]
                .as_str()
                .unwrap()
                .replace(".0", &format!(".{}", number % 2));
            let guid = net.guid(&format!("n{host} {name}"));
            (nic["address"], nic["rdma"][0]["name"]) = (json!(address), json!(name));
            nic["rdma"][0]["node_guid"] = json!(format!("{guid:016x}"));
            functions.push(nic);
        }
    });
    delivery.write("fabric.txt", net.dump());
    for line in ["", " --hosts captures"] {
        let report = delivery
            .topo(&format!("fabric check fabric.txt --json{line}"))
            .json();
        assert_eq!(report["verdict"], "failed", "{line}");
        assert_eq!(report["findings"][0]["devices"][0], "n3");
    }
    assert_eq!(
        faults(&delivery.check("captures --fabric fabric.txt")),
        ["n3 plane-crossed n3"]
    );
}
