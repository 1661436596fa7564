//! Imports run one way, and only the edges touch the outside world.

use std::{fs, path::Path};

const MAY_USE: [(&str, &[&str]); 9] = [
    ("units", &[]),
    ("capture", &["units"]),
    ("probe", &["units", "capture"]),
    ("import", &["units", "capture"]),
    ("model", &["units", "capture"]),
    ("report", &["units", "capture"]),
    ("analysis", &["units", "capture", "model", "report"]),
    ("render", &["units", "capture", "report"]),
    (
        "cli",
        &[
            "units", "capture", "probe", "import", "model", "report", "analysis", "render",
        ],
    ),
];

/// Each file's path and its code, without the tests.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| match path.file_stem().unwrap().to_str().unwrap() {
        stem if stem.ends_with("tests") || stem == "fuzz" => Vec::new(),
        _ if path.is_dir() => sources(&path),
        _ => {
            let text = fs::read_to_string(&path).unwrap();
            vec![(
                path.display().to_string(),
                text.split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .to_owned(),
            )]
        }
    };
    entries.flat_map(read).collect()
}

#[test]
fn layers_use_only_those_below_them() {
    for (layer, allowed) in MAY_USE {
        let files = sources(&Path::new("src").join(layer));
        assert!(!files.is_empty());
        for (path, code) in files {
            for (other, _) in MAY_USE
                .iter()
                .filter(|other| other.0 != layer && !allowed.contains(&other.0))
            {
                assert!(
                    !code.contains(&format!("crate::{other}")),
                    "{path} uses {other}"
                );
            }
            if layer != "cli" {
                assert!(
                    !code.contains("crate::{"),
                    "{path} hides its layers in a group"
                );
            }
            for outside in ["std::fs", "std::env", "std::process", "std::io", "println!"] {
                assert!(
                    matches!(layer, "cli" | "probe") || !code.contains(outside),
                    "{path} uses {outside}"
                );
            }
        }
    }
}
