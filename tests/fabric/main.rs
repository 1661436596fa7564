//! `topo fabric`, through the real binary.

mod cabling;
mod designs;
mod diff;
mod exports;
mod hosts;
mod inputs;
mod paths;
mod rules;
mod simulator;

use serde_json::Value;
use std::io::Write;
use std::process::{Command, Stdio};

pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// Runs `topo fabric` in the package's root, with `input` on standard input.
pub fn run(args: &str, input: impl AsRef<[u8]>) -> Run {
    let mut child = Command::new(env!("CARGO_BIN_EXE_topo"))
        .arg("fabric")
        .args(args.split(' '))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("COLUMNS", "80")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that needs no input may be gone already.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn text(args: &str, input: &str) -> String {
    let run = run(args, input);
    assert!(run.status < 2, "{args}: {}", run.err);
    run.out
}

pub fn json(args: &str, input: &str) -> Value {
    serde_json::from_str(&text(&format!("{args} --json"), input)).unwrap()
}

#[track_caller]
pub fn refused(args: &str, input: impl AsRef<[u8]>, cause: &str) {
    let run = run(args, input);
    assert_eq!((run.status, run.out.as_str()), (2, ""), "{}", run.err);
    assert!(run.err.contains(cause), "{}", run.err);
}

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/fixtures/fabric/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// The values of one key in a list of objects.
pub fn each(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}
