//! The laws of the join, over parts from different tools, days and machines. Each is tried on a
//! seeded choice of outputs, made from the examples with faults planted in them.

use crate::common;
use crate::common::tools::{self, count_fatal_errors, narrow, remove_nic, take_down, unplug};
use crate::common::{capture, checked, items, piped, problems, topo};
use crate::sweeps;
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

const MACHINES: [&str; 6] = [
    "dgx-h100",
    "dgx-a100",
    "dgx1-v100",
    "h20",
    "rtx-pro-5000",
    "gb200",
];
/// How many sets of parts each law is tried on.
const CASES: usize = 36;

/// Prints a host as some tool would.
type Tool = fn(&Value) -> String;

/// What one tool said of one machine on one day, and what `check` says of that alone.
struct Part {
    machine: &'static str,
    label: String,
    text: String,
    alone: Value,
}

/// An example with no name, so that nothing but its contents keeps it from joining another.
fn nameless(machine: &str) -> Value {
    let mut host = capture(machine);
    host["host"].as_object_mut().unwrap().remove("name");
    host
}

/// A machine is healthy on day 0, and has other faults on each later day.
fn on_day(machine: &str, day: usize) -> Value {
    let mut host = nameless(machine);
    count_fatal_errors(&mut host, 1, if day == 1 { 40 } else { 0 });
    match day {
        1 => take_down(&mut host, 2, 2),
        2 => {
            narrow(&mut host, 3, 4);
            unplug(&mut host, 1);
        }
        3 => remove_nic(&mut host, 2),
        _ => {}
    }
    host
}

static PARTS: LazyLock<Vec<Part>> = LazyLock::new(|| {
    let all: [(&str, Tool); 7] = [
        ("capture", |host| format!("{host:#}")),
        ("bus", tools::bus),
        ("lspci", tools::lspci),
        ("matrix", tools::matrix),
        ("nvlink", tools::links),
        ("ibstat", tools::ibstat),
        ("nccl-xml", tools::nccl_xml),
    ];
    let mut parts = Vec::<Part>::new();
    for (machine, day) in MACHINES
        .into_iter()
        .flat_map(|machine| [0, 1, 2, 3].map(|day| (machine, day)))
    {
        let host = on_day(machine, day);
        for (tool, print) in all {
            let text = print(&host);
            if !text.is_empty() && parts.iter().all(|known| known.text != text) {
                let (label, alone) = (format!("{machine}.{tool}.day{day}"), checked(&text));
                parts.push(Part {
                    machine,
                    label,
                    text,
                    alone,
                });
            }
        }
    }
    parts
});

/// Parts as files, so that a report names each alike in whatever order they are given.
struct Desk(tempfile::TempDir);

impl Desk {
    fn run(&self, command: &[&str], parts: &[&Part]) -> common::Run {
        let mut args = command.to_vec();
        for part in parts {
            fs::write(self.0.path().join(&part.label), &part.text).unwrap();
            args.push(&part.label);
        }
        common::run(common::command(&args).current_dir(&self.0))
    }

    fn check(&self, parts: &[&Part]) -> Value {
        self.run(&["check", "--json"], parts).json()
    }
}

/// Tries a law on sets of two to four parts. Every third set may mix machines.
fn for_any_parts(seed: u64, law: impl Fn(&Desk, &[&Part]) -> Result<(), String>) {
    let (mut random, desk) = (Rng::with_seed(seed), Desk(tempfile::tempdir().unwrap()));
    let cases = std::env::var("TOPO_FUZZ_CASES")
        .map_or(sweeps::cases(CASES), |cases| cases.parse().unwrap());
    let mut failures = Vec::new();
    for case in 0..cases {
        let machine = random.choice(MACHINES).unwrap();
        let mut parts = Vec::from_iter(
            PARTS
                .iter()
                .filter(|part| case % 3 == 2 || part.machine == machine),
        );
        random.shuffle(&mut parts);
        parts.truncate(random.usize(2..=4));
        if let Err(failure) = law(&desk, &parts) {
            let labels = Vec::from_iter(parts.iter().map(|part| &*part.label));
            failures.push(format!("{}: {failure}", labels.join(" ")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The keys in which two reports differ, if any.
fn same(a: &Value, b: &Value) -> Result<(), String> {
    let keys = a.as_object().unwrap().keys();
    let differing = Vec::from_iter(keys.filter(|key| a[key] != b[key]));
    differing
        .is_empty()
        .then_some(())
        .ok_or(format!("{differing:?} differ"))
}

fn rank(value: &Value, order: &[&str]) -> usize {
    order.iter().position(|name| value == name).unwrap()
}

fn verdict(report: &Value) -> usize {
    rank(
        &report["verdict"],
        &["passed", "unchecked", "warned", "failed"],
    )
}

fn is_joined(report: &Value) -> bool {
    items(&report["parts"])
        .iter()
        .all(|part| part["joined"] == true)
}

#[test]
fn joining_a_part_with_itself_changes_nothing() {
    for_any_parts(1, |desk, parts| {
        same(
            &desk.check(parts),
            &desk.check(&[parts, &parts[..1]].concat()),
        )
    });
}

#[test]
fn order_does_not_matter() {
    for_any_parts(2, |desk, parts| {
        let reversed = Vec::from_iter(parts.iter().rev().copied());
        let show = |parts| desk.run(&["show", "--json"], parts).json();
        same(&desk.check(parts), &desk.check(&reversed)).and(same(&show(parts), &show(&reversed)))
    });
}

#[test]
fn a_stored_join_answers_as_its_files_did() {
    for_any_parts(3, |desk, parts| {
        let stored = desk.run(&["capture"], parts).ok();
        // A capture does not keep the names of the files.
        let forget =
            |report: String, part: &&Part| report.replace(&format!(" in {}", part.label), "");
        let report = parts.iter().fold(desk.check(parts).to_string(), forget);
        same(&serde_json::from_str(&report).unwrap(), &checked(&stored))
    });
}

#[test]
fn no_part_hides_a_fault_that_another_shows() {
    // The states of the links say better what a matrix shows.
    let subject = |finding: &Value| {
        finding["rule"]
            .as_str()
            .unwrap()
            .replace("nvlink-uneven", "nvlink-down")
    };
    let severity = |finding: &Value| rank(&finding["severity"], &["note", "warning", "error"]);
    for_any_parts(4, |desk, parts| {
        let joined = desk.check(parts);
        let alone = parts.iter().flat_map(|part| items(&part.alone["findings"]));
        for fault in alone.filter(|finding| finding["severity"] != "note") {
            let shows_it =
                |own: &Value| subject(own) == subject(fault) && severity(own) >= severity(fault);
            if !items(&joined["findings"]).iter().any(shows_it) {
                return Err(format!("lost {}", fault["message"]));
            }
        }
        Ok(())
    });
}

#[test]
fn more_evidence_never_checks_less() {
    for_any_parts(5, |desk, parts| {
        let (less, more) = (desk.check(&parts[1..]), desk.check(parts));
        if less["verdict"] == "passed" && more["verdict"] == "unchecked" {
            return Err("it no longer passes".to_owned());
        }
        let rules = |list: &Value| {
            BTreeSet::from_iter(
                items(list)
                    .iter()
                    .map(|own| own.get("rule").unwrap_or(own).to_string()),
            )
        };
        let lost = &rules(&less["passed"]) & &rules(&more["not_checked"]);
        // A new device, a fault, or a part that stands apart may give a rule new doubts.
        let has_grown = items(&more["devices"]).len() > items(&less["devices"]).len();
        match lost.is_empty() || has_grown || !is_joined(&more) || !problems(&more).is_empty() {
            true => Ok(()),
            false => Err(format!("{lost:?} no longer look")),
        }
    });
}

#[test]
fn states_and_counts_of_other_days_are_no_disagreement() {
    for_any_parts(6, |desk, parts| {
        // A label or a list of devices has no graver value to choose, so those may disagree.
        let differs_in_state = |part: &&Part| {
            let has_labels = ["matrix", "nccl-xml"]
                .iter()
                .any(|tool| part.label.contains(tool));
            part.machine == parts[0].machine && !has_labels && !part.label.ends_with("day3")
        };
        let alike = Vec::from_iter(parts.iter().copied().filter(differs_in_state));
        match alike.is_empty() || is_joined(&desk.check(&alike)) {
            true => Ok(()),
            false => Err("they were not joined".to_owned()),
        }
    });
}

#[test]
fn two_machines_are_never_taken_for_one() {
    // Ports and labels can be the same on two machines. These tools name the GPUs' model.
    let names_the_gpus = |part: &&Part| {
        ["capture", "bus", "lspci", "nvlink"]
            .iter()
            .any(|tool| part.label.contains(tool))
    };
    let (mut random, desk) = (Rng::with_seed(7), Desk(tempfile::tempdir().unwrap()));
    let parts = Vec::from_iter(PARTS.iter().filter(names_the_gpus));
    for _ in 0..sweeps::cases(CASES) {
        let [a, b] = [(); 2].map(|()| *random.choice(&parts).unwrap());
        assert!(
            a.machine == b.machine || !is_joined(&desk.check(&[a, b])),
            "{} {}",
            a.label,
            b.label
        );
    }
}

#[test]
fn a_worse_fault_never_gets_a_milder_verdict() {
    let mut random = Rng::with_seed(8);
    let printers: [Tool; 4] = [tools::bus, tools::lspci, tools::matrix, tools::links];
    for machine in sweeps::sample(["dgx-h100", "dgx-a100", "h20"].repeat(3)) {
        let (mut host, gpu) = (nameless(machine), random.usize(..8));
        let chosen = random.choose_multiple(printers, 2);
        let verdicts = [(16, 0), (8, 1), (4, 6), (1, 18)].map(|(lanes, down)| {
            narrow(&mut host, gpu, lanes);
            take_down(&mut host, gpu, down);
            let texts = Vec::from_iter(chosen.iter().map(|print| print(&host)));
            verdict(&checked(&texts.join("\n")))
        });
        assert!(
            verdicts.is_sorted() && verdicts[0] < verdicts[1],
            "{machine}: {verdicts:?}"
        );
    }
}

#[test]
fn mondays_clean_capture_does_not_hide_tuesdays_errors() {
    let dated = |day: usize, time: u64| {
        let mut host = on_day("dgx-h100", day);
        host["origin"]["unix_time_s"] = json!(time);
        format!("{host:#}\n")
    };
    assert_eq!(
        problems(&checked(&(dated(0, 100) + &dated(1, 200)))),
        ["nvlink-down", "link-errors"]
    );
    // A link that has come back is up, and the errors were still counted.
    assert_eq!(
        problems(&checked(&(dated(1, 100) + &dated(0, 200)))),
        ["link-errors"]
    );
}

#[test]
fn an_older_list_of_nics_does_not_bring_back_a_lost_card() {
    let texts = [
        tools::bus(&on_day("dgx-h100", 3)),
        tools::ibstat(&on_day("dgx-h100", 0)),
    ];
    assert_eq!(
        problems(&checked(&texts.join("\n"))),
        ["sources-disagree", "nic-distant"]
    );
}

#[test]
fn another_server_of_the_same_build_but_for_its_memory_disagrees() {
    let (own, mut other) = (nameless("dgx-h100"), nameless("dgx-h100"));
    other["numa"][0]["memory_bytes"] = json!(own["numa"][0]["memory_bytes"].as_u64().unwrap() / 2);
    assert_eq!(
        problems(&checked(&format!("{own:#}\n{other:#}"))),
        ["sources-disagree"]
    );
}

#[test]
fn one_vendors_gpus_are_not_anothers() {
    let (amd, nvidia) = (nameless("mi300x"), tools::matrix(&nameless("dgx-h100")));
    assert_eq!(
        problems(&checked(&format!("{amd:#}\n{nvidia}"))),
        ["sources-disagree"]
    );
}

#[test]
fn a_part_that_cannot_be_read_costs_only_itself() {
    let desk = Desk(tempfile::tempdir().unwrap());
    let matrix = tools::matrix(&nameless("dgx-h100"));
    let cut = desk.0.path().join("cut.txt");
    fs::write(&cut, &matrix[..matrix.rfind("\nGPU5").unwrap()]).unwrap();
    let cut = cut.to_str().unwrap();
    topo(&["check", cut]).refused();
    let args = ["check", "example:desktop", cut];
    assert!(topo(&args).stdout.contains("cut.txt"));
    assert_eq!(
        problems(&topo(&[&args[..], &["--json"]].concat()).json()),
        ["upstream-bottleneck"]
    );
}

#[test]
fn a_capture_of_several_outputs_stores_no_summary() {
    let host = nameless("h20");
    let stored = piped(
        &["capture", "-"],
        tools::bus(&host) + "\n" + &tools::links(&host),
    )
    .json();
    let keys = BTreeSet::from_iter(stored.as_object().unwrap().keys().map(String::as_str));
    assert_eq!(keys, BTreeSet::from(["origin", "parts", "schema"]));
}

#[test]
fn wiring_that_names_no_host_is_blamed_on_none_and_passes_none() {
    let log = |host: &str| {
        include_str!("inputs/nccl.log")
            .lines()
            .take(5)
            .collect::<Vec<_>>()
            .join("\n")
            .replace("n1:", host)
    };
    let wiring = |label: &str| format!("GPU0 GPU1\nGPU0 X {label}\nGPU1 NV12 X\n");
    let check = |label| checked(&[log("a:"), log("b:"), wiring(label)].join("\n"));
    let (sound, lopsided) = (check("NV12"), check("NV8"));
    assert_eq!(
        (items(&sound["hosts"]).len(), &sound["verdict"]),
        (2, &json!("unchecked"))
    );
    assert_eq!(
        (problems(&lopsided), &lopsided["verdict"]),
        (vec!["nvlink-uneven"], &json!("warned"))
    );
    assert_eq!(lopsided["findings"][0]["hosts"], json!([]));
}
