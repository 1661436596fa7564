//! The promises to released programs: every JSON key stays, and every stored capture opens whole.

use crate::common;
use crate::common::{piped, topo};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;

const CAPTURES: [&str; 2] = [
    "tests/released/captures/v1-probe.json",
    "tests/released/captures/v1-paste.json",
];

/// Every file of one kind that any release has left.
fn frozen(kind: &str) -> Vec<String> {
    let releases = ["tests/released", "tests/released/3ada2fa"];
    let folders = releases.map(|release| fs::read_dir(format!("{release}/{kind}")).unwrap());
    let files = folders.into_iter().flatten();
    Vec::from_iter(files.map(|file| file.unwrap().path().display().to_string()))
}

/// A frozen file, as JSON.
fn stored(path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// What a schema lets a reader rely on, such as `.findings[].severity = "error"`. The names of
/// its definitions are no part of that.
fn promises(root: &Value, node: &Value, at: &str, open: &[&str], found: &mut BTreeSet<String>) {
    let list = |key: &str| match &node[key] {
        Value::Array(items) => items.iter().collect(),
        Value::Null => Vec::new(),
        one => vec![one],
    };
    if let Some(name) = node["$ref"].as_str().filter(|name| !open.contains(name)) {
        let target = root.pointer(&name[1..]).unwrap();
        promises(root, target, at, &[open, &[name]].concat(), found);
    }
    for (key, verb) in [
        ("type", "is"),
        ("enum", "="),
        ("const", "="),
        ("required", "always has"),
    ] {
        found.extend(list(key).iter().map(|value| format!("{at} {verb} {value}")));
    }
    for (key, step) in [
        ("anyOf", ""),
        ("oneOf", ""),
        ("allOf", ""),
        ("items", "[]"),
        ("prefixItems", "[]"),
        ("additionalProperties", ".*"),
    ] {
        for inner in list(key) {
            promises(root, inner, &format!("{at}{step}"), open, found);
        }
    }
    for key in ["properties", "patternProperties"] {
        for (name, inner) in node[key].as_object().into_iter().flatten() {
            promises(root, inner, &format!("{at}.{name}"), open, found);
        }
    }
}

/// The promises of a released schema that the present one does not make.
fn broken(released: &Value, now: &Value) -> Vec<String> {
    let [released, now] = [released, now].map(|schema| {
        let mut found = BTreeSet::new();
        promises(schema, schema, "", &[], &mut found);
        found
    });
    released.difference(&now).cloned().collect()
}

#[test]
fn every_released_key_keeps_its_name_and_type() {
    let files = frozen("schemas");
    assert_eq!(files.len(), 16 + 18);
    for path in files.iter().map(std::path::Path::new) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let lost = broken(&stored(path), &topo(&["schema", name]).json());
        assert!(lost.is_empty(), "{name}: {lost:#?}");
    }
}

#[test]
fn a_renamed_key_is_a_break_and_a_renamed_type_is_none() {
    let released = stored("tests/released/schemas/check.json");
    let renamed = |from, to| serde_json::from_str(&released.to_string().replace(from, to)).unwrap();
    assert_eq!(
        broken(&released, &renamed("\"fix\"", "\"remedy\"")),
        [
            ".findings[] always has \"fix\"",
            ".findings[].fix is \"string\""
        ]
    );
    assert!(broken(&released, &renamed("Finding", "Fault")).is_empty());
}

/// Whether `now` has every value of `was`. It may have more keys.
fn holds(now: &Value, was: &Value) -> bool {
    match (now, was) {
        (_, Value::Object(was)) => was.iter().all(|(key, was)| holds(&now[key], was)),
        (Value::Array(now), Value::Array(was)) => {
            now.len() == was.len() && now.iter().zip(was).all(|(now, was)| holds(now, was))
        }
        _ => now == was,
    }
}

#[test]
fn released_captures_open_whole() {
    let files = frozen("captures");
    assert_eq!(files.len(), 2 + 15);
    for path in files {
        let mut was = stored(&path);
        if was["parts"].is_array() {
            // The other keys only summed the parts up.
            was = json!({"schema": was["schema"], "parts": was["parts"]});
        }
        assert!(holds(&topo(&["capture", &path]).json(), &was), "{path}");
    }
    let labels = CAPTURES
        .map(|path| topo(&["--json", path]).json()["matrix"]["GPU0"]["GPU1"]["label"].clone());
    assert_eq!(labels, ["NV18", "NV2"]);
}

#[test]
fn a_joined_capture_still_shows_the_faults_of_each_part() {
    let faults = |name: &str| {
        let path = format!("tests/released/3ada2fa/captures/joined-{name}.json");
        let report = topo(&["check", "--json", &path]).json();
        BTreeSet::from_iter(common::problems(&report).into_iter().map(str::to_owned))
    };
    for (name, rules) in [
        ("job", ["pcie-width", "nic-degraded"]),
        ("anonymized", ["pcie-width", "acs-redirect"]),
        ("one-text", ["p2p-unavailable", "nvlink-down"]),
        ("unmatched", ["pcie-width", "nvlink-uneven"]),
    ] {
        let found = faults(name);
        assert!(rules.iter().all(|rule| found.contains(*rule)), "{name}");
    }
}

#[test]
fn a_gap_is_judged_by_its_cause_and_a_released_one_by_its_sentence() {
    let worst = |gap: Value| {
        let mut host = common::capture("dgx-h100");
        host["origin"]["source"] = json!("probe");
        (host["gpus"], host["gpu_pairs"]) = (json!([]), json!([]));
        (host["driver"], host["gaps"]) = (json!({}), json!([gap]));
        let report = piped(&["check", "--json", "-"], host.to_string()).json();
        report["findings"][0]["rule"].clone()
    };
    let mismatch = "the library and the kernel module have different versions";
    assert_eq!(
        worst(json!({"topic": "driver", "reason": mismatch})),
        "device-missing"
    );
    assert_eq!(
        worst(json!({"topic": "driver", "reason": "any words", "cause": {"nvml": 18}})),
        "device-missing"
    );
    assert_eq!(
        worst(json!({"topic": "driver", "reason": mismatch, "cause": "no-library"})),
        "incomplete"
    );
}
