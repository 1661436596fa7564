//! Captures: written safely, and opened by every later release.

use crate::common;
use crate::common::{EXAMPLES, capture, piped, topo};
use serde_json::json;
use std::fs;

#[test]
fn a_capture_of_an_example_reads_as_the_example() {
    for name in EXAMPLES {
        assert_eq!(
            piped(&["--json", "-"], capture(name).to_string()).ok(),
            topo(&["--json", &format!("example:{name}")]).ok()
        );
    }
}

#[test]
fn a_newer_version_says_to_upgrade_whatever_else_changed() {
    let mut same_shape = capture("desktop");
    same_shape["schema"] = json!("topo.capture/2");
    for newer in [
        same_shape,
        json!({"schema": "topo.capture/2", "pci": "elsewhere"}),
    ] {
        assert!(
            piped(&["show", "-"], newer.to_string())
                .refused()
                .contains("upgrade topo")
        );
    }
}

#[test]
fn a_damaged_capture_is_refused_with_the_place() {
    let mut wrong = capture("desktop");
    wrong["pci"][2]["address"] = json!("nowhere");
    let message = piped(&["show", "-"], wrong.to_string()).refused();
    assert!(
        message.contains("standard input: line 1")
            && message.contains("pci[2].address")
            && message.contains("\"nowhere\" is not"),
        "{message}"
    );
    let mut looped = capture("desktop");
    looped["pci"][0]["parent"] = looped["pci"][0]["address"].clone();
    assert!(
        piped(&["show", "-"], looped.to_string())
            .refused()
            .contains("loop")
    );
}

#[test]
fn a_folder_gets_a_file_named_after_the_host_and_inside_it() {
    let folder = tempfile::tempdir().unwrap();
    let fleet = format!("{}/fleet/", folder.path().display());
    topo(&["capture", "example:h20", "-o", &fleet]).ok();
    let mut hostile = capture("h20");
    hostile["host"]["name"] = json!("../up");
    piped(&["capture", "-", "-o", &fleet], hostile.to_string()).ok();
    let mut names: Vec<_> = fs::read_dir(&fleet)
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(names, ["_._up.json", "h20.json"]);
    assert!(
        topo(&["capture", "example:h20", "--anonymize", "-o", &fleet])
            .refused()
            .contains("no host name")
    );
}

#[test]
fn a_failed_write_leaves_the_old_file_whole() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("golden.json");
    fs::write(&file, "old").unwrap();
    // A limit on file size stands in for a full disk.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" capture example:dgx2 -o \"$1\"";
    let done = common::run(
        std::process::Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_topo")])
            .arg(&file),
    );
    assert!(done.refused().contains("golden.json"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
