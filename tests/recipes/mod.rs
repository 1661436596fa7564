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
