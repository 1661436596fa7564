//! `-o`, and the commands that read what it stores.

use super::host::{Host, finding};
use crate::common::{items, piped, problems, topo, unwrapped};
use serde_json::{Value, json};

/// Measures a host into a file of its tree.
fn stored(host: &Host) -> (Value, String) {
    let file = host.file("measured.json");
    (host.measure(&["--json", "-o", &file]).json(), file)
}

#[test]
fn check_and_bandwidth_find_in_the_file_what_measure_did() {
    let host = Host::new("CUDA_DROP=0>1 CUDA_REFUSE=1>2 CUDA_SLOW=h>3 CUDA_PERCENT=8");
    let (live, file) = stored(&host);
    assert_eq!(
        problems(&live),
        ["data-corrupt", "p2p-broken", "measured-low"]
    );
    let text = std::fs::read_to_string(&file).unwrap();
    let schema = jsonschema::validator_for(&topo(&["schema", "capture"]).json()).unwrap();
    assert!(schema.is_valid(&serde_json::from_str(&text).unwrap()));
    let anonymous = topo(&["capture", "--anonymize", &file]).ok();
    assert!(text.contains("5ec4e7") && !anonymous.contains("5ec4e7"));
    for report in [
        topo(&["check", "--json", &file]).json(),
        topo(&["check", "--json", &file, &file]).json(),
        topo(&["bandwidth", "--json", &file]).json(),
        piped(&["check", "--json", "-"], anonymous).json(),
    ] {
        for rule in problems(&live) {
            let [now, then] = [&report, &live].map(|own| &finding(own, rule)["message"]);
            assert_eq!(now, then);
        }
    }
    let tests = |report: &Value| items(&report["measured"]["tests"]).len();
    assert_eq!(
        tests(&topo(&["bandwidth", "--json", &file]).json()),
        tests(&live)
    );
}

#[test]
fn check_says_what_was_skipped_and_can_require_it() {
    let host = Host::new("STANDIN_PIDS=2:4242");
    let (_, file) = stored(&host);
    assert!(unwrapped(&topo(&["check", &file]).ok()).contains("GPU2 was not measured (busy)"));
    assert_eq!(
        topo(&["check", &file, "--require", "data-corrupt"]).status,
        1
    );
}

#[test]
fn diff_tells_a_slow_or_failing_gpu_and_not_noise() {
    let good = Host::new("");
    let (_, golden) = stored(&good);
    for (settings, expected) in [
        ("CUDA_SLOW=h>*,*>* CUDA_PERCENT=85", json!([])),
        (
            "CUDA_SLOW=h>2 CUDA_PERCENT=50",
            json!([["measured", ["GPU2"]]]),
        ),
        ("CUDA_DROP=0>1", json!([["measured", ["GPU0", "GPU1"]]])),
    ] {
        let host = Host::new(settings);
        let report = topo(&["diff", "--json", &golden, &stored(&host).1]).json();
        let changes = items(&report["changes"]).iter();
        let changes = changes.map(|change| json!([change["kind"], change["devices"]]));
        assert_eq!(Value::from_iter(changes), expected, "{settings}");
    }
}

#[test]
fn a_fleet_is_measured_into_a_folder_and_judged_together() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}.json", folder.path().display());
    for (name, settings) in [("a", ""), ("b", "CUDA_DROP=0>1"), ("c", "")] {
        let mut capture = Host::new(settings).measure(&["-o", "-"]).json();
        for part in capture["parts"].as_array_mut().unwrap() {
            part["host"]["name"] = json!(name);
        }
        std::fs::write(path(name), capture.to_string()).unwrap();
    }
    let fleet = folder.path().to_str().unwrap();
    let checked = topo(&["check", fleet]);
    let text = unwrapped(&checked.stdout);
    assert!(
        text.contains("error data-corrupt") && text.contains(" on b "),
        "{text}"
    );
    assert_eq!((checked.status, topo(&["diff", fleet]).status), (1, 1));

    let host = Host::new("");
    host.measure(&["-o", &host.file("new/")]).ok();
    assert_eq!(std::fs::read_dir(host.file("new")).unwrap().count(), 1);
}
