//! Schemas, help, completions and man pages, against the real binary.

use crate::common::{EXAMPLES, topo};
use crate::sweeps;
use std::collections::BTreeSet;
use std::fs;

#[test]
fn real_output_matches_every_schema() {
    let folder = tempfile::tempdir().unwrap();
    let fleet = folder.path().to_str().unwrap();
    let measured = tempfile::NamedTempFile::new().unwrap();
    fs::write(&measured, "SUM host_to_device_memcpy_ce 30\n").unwrap();
    let mut cases = vec![
        ("examples", "examples".to_owned()),
        ("explain", "check --explain".to_owned()),
    ];
    for source in sweeps::sample(EXAMPLES)
        .map(|name| format!("example:{name}"))
        .chain(["tests/released/captures/v1-probe.json".to_owned()])
    {
        topo(&["capture", &source, "-o", fleet]).ok();
        cases.extend(
            ["capture", "show", "tree", "check", "place", "nccl"]
                .map(|name| (name, format!("{name} {source}"))),
        );
        cases.push(("path", format!("path GPU0 GPU2 {source}")));
        cases.push((
            "bandwidth",
            format!(
                "bandwidth {source} --pattern ring --gpus {} --measured {}",
                // No route is known where xGMI forwards.
                if source.ends_with("mi250x") {
                    "0-1"
                } else {
                    "0-2"
                },
                measured.path().display()
            ),
        ));
        cases.push(("diff", format!("diff example:h20 {source}")));
    }
    cases.extend([
        ("fleet-diff", format!("diff {fleet}")),
        ("fleet-check", format!("check {fleet}")),
    ]);
    let names = topo(&["schema"]).ok();
    // The schemas of the fabric and of `measure` are tested beside their other output.
    let host_names: BTreeSet<_> = names
        .lines()
        .filter(|name| !name.starts_with("fabric-") && *name != "measure")
        .collect();
    assert_eq!(
        host_names,
        cases.iter().map(|(schema, _)| *schema).collect()
    );
    for name in host_names {
        let validator = jsonschema::validator_for(&topo(&["schema", name]).json()).unwrap();
        assert!(
            !validator.is_valid(&serde_json::json!({"schema": "topo"})),
            "{name} accepts anything"
        );
        for (_, line) in cases.iter().filter(|(schema, _)| *schema == name) {
            let document = topo(&line.split(' ').chain(["--json"]).collect::<Vec<_>>()).json();
            assert!(
                validator.is_valid(&document),
                "{line}: {:?}",
                validator.iter_errors(&document).next()
            );
        }
    }
}

#[test]
fn every_command_has_examples_completion_and_a_man_page_with_its_flags() {
    let folder = tempfile::tempdir().unwrap();
    topo(&["man", folder.path().to_str().unwrap()]).ok();
    let script = topo(&["completions", "bash"]).ok();
    for name in [
        "show",
        "tree",
        "path",
        "bandwidth",
        "check",
        "measure",
        "place",
        "capture",
        "diff",
        "export",
    ] {
        let help = topo(&[name, "--help"]).ok();
        assert!(help.contains("Examples:"), "{name}");
        assert!(script.contains(&format!("topo,{name}")), "{name}");
        let page = fs::read_to_string(folder.path().join(format!("topo-{name}.1"))).unwrap();
        let page = page.replace(r"\-", "-");
        for flag in help.split([' ', '\n']).filter(|word| {
            word.len() > 2
                && word.starts_with("--")
                && word.chars().all(|c| c == '-' || c.is_ascii_alphanumeric())
        }) {
            assert!(page.contains(flag), "the man page of {name} lacks {flag}");
        }
    }
}

#[test]
fn flags_may_come_before_the_command_and_a_typo_is_no_file() {
    assert_eq!(
        topo(&["--timeout", "1", "--json", "tree", "example:h20"]).json()["schema"],
        "topo.tree/1"
    );
    assert!(
        topo(&["shwo"])
            .refused()
            .contains("no such command or file")
    );
}

#[test]
fn a_usage_error_is_unknown_to_nagios() {
    let done = topo(&["check", "--format", "nagios", "--no-such-flag"]);
    assert_eq!(
        (done.status, done.stdout.starts_with("TOPO UNKNOWN")),
        (3, true)
    );
}
