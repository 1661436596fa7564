//! `topo fabric export`, and names that try to be more than text.

use super::{fixture, refused, run, text};
use crate::cabling::Net;

fn settings(file: &str) -> Vec<&str> {
    file.lines().filter(|line| !line.starts_with('#')).collect()
}

#[test]
fn slurm_gets_a_tree_or_blocks() {
    let plan = fixture("small-plan.toml");
    let groups = [
        "group1 Nodes=node[0001-0004]",
        "group2 Nodes=node[0005-0008]",
        "group3 Nodes=node[0009-0012]",
        "group4 Nodes=node[0013-0016]",
    ];
    let above = [
        "pod1 Switches=group[1-2]",
        "pod2 Switches=group[3-4]",
        "core1 Switches=pod[1-2]",
    ];
    let tree: Vec<_> = groups
        .iter()
        .chain(&above)
        .map(|line| format!("SwitchName={line}"))
        .collect();
    assert_eq!(settings(&text("export slurm -", &plan)), tree);
    let blocks: Vec<_> = groups
        .iter()
        .map(|line| format!("BlockName={line}"))
        .chain(["BlockSizes=4".into()])
        .collect();
    assert_eq!(
        settings(&text("export slurm - --plugin block", &plan)),
        blocks
    );
    refused(
        "export svg - --plugin block",
        &plan,
        "is for `export slurm`",
    );
}

#[test]
fn slurm_is_told_of_no_path_that_is_not_there() {
    let mut net = Net::default();
    [
        ("a1 mlx5_0", "s1"),
        ("a2 mlx5_0", "s1"),
        ("b1 mlx5_0", "s2"),
    ]
    .iter()
    .for_each(|(nic, leaf)| net.plug(nic, leaf));
    assert_eq!(
        settings(&text("export slurm -", &net.dump())),
        [
            "SwitchName=group1 Nodes=a[1-2]",
            "SwitchName=group2 Nodes=b1"
        ]
    );
}

#[test]
fn dot_has_every_switch_and_bundles_parallel_cables() {
    let dot = text("export dot -", &Net::rails(2, 4, 2).dump());
    // Four leaves, four spines and two groups; each leaf goes to each spine and to its group.
    assert_eq!(
        [dot.matches("[label=").count(), dot.matches(" -- ").count()],
        [10, 20]
    );
    assert_eq!(dot.matches("2 cables, 400 Gb/s").count(), 16);
}

fn svg_texts(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let texts = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap().to_owned()).collect()
}

#[test]
fn the_picture_folds_like_groups_and_shows_an_absent_leaf() {
    let mut net = Net::rails(5, 4, 4);
    net.remove("leaf2-3");
    let texts = svg_texts(&text("export svg -", &net.dump()));
    let times = |wanted: &str| texts.iter().filter(|text| *text == wanted).count();
    assert_eq!(
        ["4 groups, each with", "group 2", "rail 3", "no leaf", "!"].map(times),
        [1, 1, 2, 1, 1]
    );
}

#[test]
fn names_stay_text_in_every_output() {
    let hostile = "<script>&\u{1b}[2J\u{202e}\\\"];Nodes=ALL$(x)";
    let mut net = Net::rails(1, 5, 2);
    net.swap("n1 mlx5_0", "n1 mlx5_1");
    let dump = (net.dump().replace("\"n1 ", &format!("\"{hostile} ")))
        .replace("\"leaf1-0", &format!("\"s{hostile}"));
    let diff = "diff fixtures/fabric/two-rails.ports.txt - -v";
    for args in [
        "show - --json",
        "check -",
        "path n2 n3 -",
        "path s n3 -",
        diff,
        "export svg -",
        "export dot -",
        "export slurm -",
        "export ibnetdiscover -",
    ] {
        let run = run(args, &dump);
        let printed = run.stdout + &run.stderr;
        assert!(
            printed.contains("script") && !printed.contains(['\u{1b}', '\u{202e}']),
            "{args}: {printed}"
        );
    }
    assert!(
        svg_texts(&text("export svg -", &dump))
            .concat()
            .contains("<script>&")
    );
    assert_eq!(
        settings(&text("export slurm -", &dump)),
        ["SwitchName=group1 Nodes=n[2-5]"]
    );
    assert!(text("export dot -", &dump).contains(r#"\\\"];Nodes"#));
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("topology.conf");
    text(
        &format!("export slurm example:superpod -o {}", file.display()),
        "",
    );
    refused(
        &format!("export slurm - -o {}", file.display()),
        "nonsense",
        "not a fabric",
    );
    assert!(
        std::fs::read_to_string(file)
            .unwrap()
            .contains("Nodes=node[0097-0128]")
    );
}

#[test]
fn slurm_keeps_every_listed_host_and_no_other() {
    let mut net = Net::rails(2, 4, 4);
    (0..4).for_each(|rail| net.remove(&format!("n2 mlx5_{rail}")));
    (1..4).for_each(|rail| net.remove(&format!("n5 mlx5_{rail}")));
    let tree = run("export slurm - --nodes n[1-7,20]", net.dump());
    for said in [&tree.stdout, &tree.stderr] {
        assert!(
            said.contains("Place unknown") && said.contains(": n[2,20]"),
            "{said}"
        );
    }
    assert_eq!(
        settings(&tree.ok()),
        [
            "SwitchName=group1 Nodes=n[1,3-4]",
            "SwitchName=group2 Nodes=n[5-7]",
            "SwitchName=pod1 Switches=group[1-2]",
            "SwitchName=unknown1 Nodes=n2",
            "SwitchName=unknown2 Nodes=n20",
            "SwitchName=all Switches=pod1,unknown[1-2]"
        ]
    );
    let blocks = text("export slurm - --plugin block --nodes n[1-7]", &net.dump());
    assert_eq!(
        settings(&blocks)[2..],
        ["BlockName=unknown1 Nodes=n2", "BlockSizes=3"]
    );
    refused(
        "export dot - --nodes n1",
        net.dump(),
        "is for `export slurm`",
    );
}
