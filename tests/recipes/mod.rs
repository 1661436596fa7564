//! The manual's recipe for NHC and the files in packaging/, run on a made-up node. tests/slurm has Slurm's.

mod packaging;

use crate::common::node::{Fault, Node};
use crate::common::{Run, run};
use std::process::Command;

fn shell(line: &str) -> Run {
    run(Command::new("/bin/sh").args(["-c", line]).env_clear())
}

#[test]
fn the_nhc_line_fails_on_each_fault() {
    for fault in Fault::ALL {
        let node = Node::new(fault);
        let line = node.recipe("check_cmd_status");
        let (_, command) = line.split_once(" -r 0 ").unwrap();
        let done = shell(command);
        assert_eq!(
            done.status,
            i32::from(fault != Fault::None),
            "{fault:?}: {}{}",
            done.stdout,
            done.stderr
        );
    }
}

#[test]
fn the_prolog_passes_a_warning_only_if_the_links_were_judged() {
    let node = Node::new(Fault::None);
    let prolog = node.recipe("scontrol update");
    let test = prolog
        .lines()
        .find(|line| line.starts_with("case "))
        .unwrap();
    // Each has a warning. The second is a paste, which shows no PCIe link.
    for (source, status) in [("example:desktop", 0), ("docs/samples/issue.txt", 1)] {
        let check = format!(
            "{} check --format nagios {source}",
            env!("CARGO_BIN_EXE_topo")
        );
        assert!(shell(&check).stdout.starts_with("TOPO WARNING"), "{source}");
        let done = shell(&format!("report=$({check})\n{test}\nexit 1"));
        assert_eq!(done.status, status, "{source}");
    }
}
