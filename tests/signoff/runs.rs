//! The slow host, NIC or leaf among noisy runs.

use super::benchmarks::perftest;
use super::{Delivery, faults, nccl_tests};
use crate::cabling::Net;
use crate::common;
use crate::common::{items, topo};
use crate::sweeps;
use fastrand::Rng;

const ALL: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// The pairs of `topo pairs`, by the hosts' numbers.
fn pairs(hosts: usize) -> Vec<[usize; 2]> {
    let text = topo(&["pairs", &format!("n[1-{hosts}]")]).ok();
    let pair = |line: &str| {
        let (a, b) = line.split_once(' ').unwrap().1.split_once(',').unwrap();
        [a, b].map(|host| host[1..].parse().unwrap())
    };
    text.lines().map(pair).collect()
}

/// A healthy figure, or 70 % of one, give or take 3 %.
fn noisy(rng: &mut Rng, healthy: f64, is_slow: bool) -> f64 {
    healthy * if is_slow { 0.7 } else { 1.0 } * (0.97 + 0.06 * rng.f64())
}

fn healthy(hosts: usize) -> Delivery {
    Delivery::of("dgx-h100", hosts, |_, _| {})
}

#[test]
fn a_run_belongs_to_its_host_and_a_slow_one_is_found() {
    let (delivery, mut rng) = (healthy(8), Rng::with_seed(1));
    for host in 1..=8 {
        delivery.add_run(&[host], &ALL, noisy(&mut rng, 370.0, false));
    }
    let report = delivery.check("captures runs");
    assert_eq!(
        (&report["host_count"], &report["verdict"]),
        (&8.into(), &"passed".into())
    );
    assert_eq!(report["measurements"][0]["runs"], 8);
    delivery.add_run(&[5], &ALL, 0.7 * 370.0);
    assert_eq!(
        faults(&delivery.check("captures runs")),
        ["n5 measured-low"]
    );
    assert_eq!(faults(&delivery.check("runs")), ["n5 measured-low"]);
}

#[test]
fn a_planted_host_nic_or_leaf_is_named_and_no_other() {
    const HOSTS: usize = 12;
    let net = Net::rails(3, 4, 8);
    for seed in sweeps::sample(0..6) {
        let mut rng = Rng::with_seed(seed);
        let (host, rail, group) = (rng.usize(1..=HOSTS), rng.usize(..2), rng.usize(..3));
        let delivery = Delivery::on(&net, HOSTS, |_, _| {});
        for (pair, own) in pairs(HOSTS)
            .into_iter()
            .flat_map(|pair| [(pair, 0), (pair, 1)])
        {
            let crosses = pair.iter().filter(|own| (*own - 1) / 4 == group).count() == 1;
            let is_slow = match seed % 3 {
                0 => pair.contains(&host),
                1 => pair.contains(&host) && own == rail,
                _ => crosses && own == rail,
            };
            delivery.add_run(&pair, &[own], noisy(&mut rng, 46.0, is_slow));
        }
        let expected = match seed % 3 {
            0 => format!("n{host} measured-low"),
            1 => format!("n{host} measured-low NIC{rail}"),
            _ => format!("measured-low leaf{}-{rail}", group + 1),
        };
        let report = delivery.check("captures runs --fabric fabric.txt");
        assert_eq!(faults(&report), [expected], "seed {seed}");
    }
}

#[test]
fn two_slow_hosts_are_both_named_and_their_partners_pass() {
    let (delivery, mut rng) = (healthy(11), Rng::with_seed(2));
    for pair in pairs(11) {
        let is_slow = pair.contains(&2) || pair.contains(&7);
        // One is so slow that it is low against the ceiling too, which its partners print.
        let figure = if pair.contains(&7) {
            40.0
        } else {
            noisy(&mut rng, 360.0, is_slow)
        };
        delivery.add_run(&pair, &ALL, figure);
    }
    let report = delivery.check("captures runs");
    assert_eq!(faults(&report), ["n2 measured-low", "n7 measured-low"]);
    let passed = items(&report["hosts"])
        .iter()
        .filter(|host| host["verdict"] == "passed");
    assert_eq!(passed.count(), 9);
}

#[test]
fn one_round_names_the_suspects_and_the_runs_that_would_tell() {
    let delivery = healthy(6);
    for (pair, figure) in [([1, 2], 360.0), ([3, 4], 250.0), ([5, 6], 355.0)] {
        delivery.add_run(&pair, &ALL, figure);
    }
    let report = delivery.check("captures runs");
    assert_eq!(faults(&report), ["measured-low"]);
    assert!(
        report["findings"][0]["fix"]
            .as_str()
            .unwrap()
            .ends_with("n3 with n1, n4 with n1")
    );
    let verdicts = Vec::from_iter(items(&report["hosts"]).iter().map(|host| &host["verdict"]));
    assert_eq!(
        verdicts[1..5],
        ["passed", "unchecked", "unchecked", "passed"]
    );
}

#[test]
fn runs_that_are_all_slow_are_no_norm() {
    let delivery = healthy(4);
    pairs(4)
        .iter()
        .for_each(|pair| delivery.add_run(pair, &ALL, 12.0));
    let report = delivery.check("captures runs");
    assert_eq!(faults(&report), ["measured-low"]);
    assert!(
        items(&report["hosts"])
            .iter()
            .all(|host| host["verdict"] == "unchecked")
    );
}

#[test]
fn perftest_finds_a_slow_nic_at_either_end() {
    let delivery = healthy(4);
    for (pair, nic) in pairs(4).into_iter().flat_map(|pair| [(pair, 0), (pair, 5)]) {
        let gbits = if nic == 5 && pair.contains(&3) {
            195.0
        } else {
            390.0
        };
        let name = format!("runs/{}-{}-{nic}", pair[0], pair[1]);
        delivery.write(&name, perftest(pair, nic, "Gb/sec", gbits));
    }
    assert_eq!(
        faults(&delivery.check("captures runs")),
        ["n3 measured-low NIC5"]
    );
}

#[test]
fn a_runs_failure_and_a_run_of_other_gpus_are_not_lost() {
    let delivery = healthy(3);
    let run = |host: &str| nccl_tests(&[host.to_owned()], &ALL, 370.0);
    delivery.write("runs/a", run("n1").replace(": 0 OK", ": 12 FAILED"));
    delivery.write("runs/b", run("n2").replace("[0000:13", "[0000:14"));
    delivery.write(
        "runs/c",
        run("n3") + "n3:7:7 [0] NCCL INFO Using network IB\n",
    );
    let report = delivery.check("captures runs");
    assert_eq!(faults(&report), ["n1 data-corrupt"]);
    let verdicts = Vec::from_iter(items(&report["hosts"]).iter().map(|host| &host["verdict"]));
    assert_eq!(verdicts, ["failed", "unchecked", "passed"]);
}

#[test]
fn unnamed_collectives_are_compared_only_in_their_turn() {
    let delivery = healthy(6);
    let two_runs = |pair: [usize; 2], figures: [f64; 2]| {
        let names = pair.map(|host| format!("n{host}"));
        let runs = figures.map(|gbytes| nccl_tests(&names, &ALL, gbytes));
        let text = runs.concat().replace("all_reduce_perf", "");
        delivery.write(&format!("runs/{}.txt", names.join(",")), text);
    };
    for pair in pairs(6) {
        two_runs(pair, [360.0, 200.0]);
    }
    assert_eq!(faults(&delivery.check("captures runs")), [""; 0]);
    for pair in pairs(6).into_iter().filter(|pair| pair.contains(&4)) {
        two_runs(pair, [360.0, 140.0]);
    }
    assert_eq!(
        faults(&delivery.check("captures runs")),
        ["n4 measured-low"]
    );
}

#[test]
fn a_run_that_gave_no_figure_keeps_its_hosts_from_a_pass() {
    let delivery = healthy(3);
    let whole = nccl_tests(&["n1".into(), "n2".into()], &ALL, 360.0);
    delivery.write("runs/hung.txt", whole.split_once("# size").unwrap().0);
    let one_by_one = "captures/n1.json captures/n2.json captures/n3.json runs/hung.txt";
    for sources in ["captures runs", one_by_one] {
        let report = delivery.check(sources);
        let verdicts = Vec::from_iter(items(&report["hosts"]).iter().map(|host| &host["verdict"]));
        assert_eq!(verdicts, ["unchecked", "unchecked", "passed"], "{sources}");
    }
    let alone = nccl_tests(&["n3".into()], &ALL, 360.0);
    delivery.write("alone.txt", alone.split_once("# size").unwrap().0);
    let report = delivery.check("captures/n3.json alone.txt");
    assert_eq!(
        report["not_judged"],
        serde_json::json!(["a run gave no figure"])
    );
}

#[test]
fn the_hosts_of_a_healthy_run_are_not_each_asked_for_lspci() {
    let delivery = healthy(2);
    delivery.write(
        "run.txt",
        nccl_tests(&["n1".into(), "n2".into()], &ALL, 360.0),
    );
    let text = delivery.topo("check run.txt").ok();
    assert!(
        text.contains("2 hosts: unchecked") && !text.contains("lspci"),
        "{text}"
    );
}

#[test]
fn a_list_of_nodes_does_not_hide_a_run_that_cannot_be_read() {
    for (file, has_a_good_run) in [("n1,n2.txt", true), ("n1.txt", true), ("first.txt", false)] {
        let delivery = healthy(2);
        delivery.write(&format!("runs/{file}"), "");
        if has_a_good_run {
            delivery.add_run(&[1, 2], &ALL, 360.0);
        }
        // A bad capture of a host that is not listed is still passed over.
        delivery.write("captures/n9.json", "");
        let done = delivery.topo("check captures runs --nodes n[1-2]");
        assert_eq!(done.status, 2, "{file}");
        assert!(
            done.stdout.starts_with("2 hosts: unchecked"),
            "{}",
            done.stdout
        );
        assert!(
            done.stderr.contains(file) && !done.stderr.contains("n9"),
            "{}",
            done.stderr
        );
        delivery.topo("check captures --nodes n[1-2]").ok();
    }
}

#[test]
fn wrong_values_are_told_once_and_clear_none_of_the_runs_hosts() {
    let delivery = healthy(3);
    let run = nccl_tests(&["n1".into(), "n2".into()], &ALL, 360.0);
    delivery.write("runs/bad.txt", run + "# Out of bounds values : 7 FAILED\n");
    let report = delivery.check("captures runs");
    assert_eq!(common::problems(&report), ["data-corrupt"]);
    let verdicts = Vec::from_iter(items(&report["hosts"]).iter().map(|host| &host["verdict"]));
    assert_eq!(verdicts, ["unchecked", "unchecked", "passed"]);
}

#[test]
fn a_required_rule_fails_a_host_that_was_never_run() {
    let delivery = healthy(3);
    delivery.add_run(&[1, 2], &ALL, 360.0);
    let report = delivery.check("captures runs --require measured-low");
    assert_eq!(faults(&report), ["n3 incomplete"]);
    assert_eq!(report["measurements"][0]["ceiling_gbytes_per_s"], 400.0);
    for rule in [
        "data-corrupt",
        "p2p-broken",
        "nccl-transport",
        "job-placement",
    ] {
        let report = delivery.check(&format!("captures/n1.json --require {rule}"));
        assert_eq!(common::problems(&report), ["incomplete"], "{rule}");
    }
}
