//! `topo fabric`, through the real binary.

mod designs;
mod diff;
mod exports;
mod hosts;
mod inputs;
mod jobs;
mod paths;
mod rules;
mod simulator;

use crate::common;
use crate::common::Run;
use serde_json::Value;

/// Runs `topo fabric` in the package's root, with `input` on standard input.
pub fn run(args: &str, input: impl AsRef<[u8]>) -> Run {
    let mut command = common::command(&["fabric"]);
    command
        .args(args.split(' '))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("COLUMNS", "80");
    let run = common::feed(&mut command, input);
    assert!(run.status >= 0, "{args}: ended by a signal");
    run
}

/// What a command prints, if it could run.
pub fn text(args: &str, input: &str) -> String {
    let run = run(args, input);
    assert!(run.status < 2, "{args}: {}", run.stderr);
    run.stdout
}

/// The same with `--json`.
pub fn json(args: &str, input: &str) -> Value {
    serde_json::from_str(&text(&format!("{args} --json"), input)).unwrap()
}

/// Asserts that a command is refused, with this in its message.
#[track_caller]
pub fn refused(args: &str, input: impl AsRef<[u8]>, cause: &str) {
    let message = run(args, input).refused();
    assert!(message.contains(cause), "{message}");
}

/// The text of a file in fixtures/fabric.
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

/// What a finding observed, by name. A value that was held against another is a pair, and of a
/// name that comes twice the last is kept.
pub fn evidence(finding: &Value) -> Value {
    let entry = |value: &Value| {
        let data = match &value["expected"] {
            Value::Null => value["observed"].clone(),
            expected => Value::from([value["observed"].clone(), expected.clone()]),
        };
        (value["what"].as_str().unwrap().to_owned(), data)
    };
    common::items(&finding["evidence"])
        .iter()
        .map(entry)
        .collect()
}
