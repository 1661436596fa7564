//! `topo fabric diff`.

use super::{each, json, run, text};
use crate::cabling::Net;
use serde_json::json;
use tempfile::NamedTempFile;

fn saved(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn each_change_is_reported_once() {
    let mut net = Net::rails(2, 4, 2);
    let before = saved(&net.dump());
    let args = format!("diff {} -", before.path().display());
    assert_eq!(run(&args, net.dump()).status, 0);
    net.remove("spine3");
    net.plug("leaf2-1", "spine9");
    net.swap("n1 mlx5_0", "n1 mlx5_1");
    net.remove("n6 mlx5_0");
    net.plug("n9 mlx5_0", "leaf2-0");
    net.slow("leaf1-0", "spine1", "4xEDR");
    let kinds = [
        "switch-lost",
        "switch-added",
        "cable-moved",
        "cable-moved",
        "cable-lost",
        "cable-added",
        "cable-slowed",
    ];
    assert_eq!(
        each(&json(&args, &net.dump())["changes"], "kind"),
        json!(kinds)
    );
    assert_eq!(run(&args, net.dump()).status, 1);
    insta::assert_snapshot!("diff", text(&args, &net.dump()));
}

#[test]
fn a_new_name_is_no_change_and_a_new_guid_is() {
    let net = Net::rails(1, 4, 2);
    let before = saved(&net.dump());
    let kinds = |after: String| {
        each(
            &json(&format!("diff {} -", before.path().display()), &after)["changes"],
            "kind",
        )
    };
    assert_eq!(
        kinds(
            net.dump()
                .replace("spine1", "renamed")
                .replace("n2 mlx5_0", "n2 HCA-1")
        ),
        json!([])
    );
    let guid = format!("{:016x}", net.guid("spine1"));
    assert_eq!(
        kinds(net.dump().replace(&guid, "00000000000abcde")),
        json!(["switch-replaced"])
    );
}
