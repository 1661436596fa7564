//! Pasted nvidia-smi output. Every sample is reconstructed.

use crate::common;
use crate::common::nvidia_examples;
use crate::common::{piped, topo, unwrapped};
use crate::sweeps;
use serde_json::{Value, json};

const MATRIX: &str = include_str!("inputs/topo-m.txt");
const REPORT: &str = include_str!("inputs/report.txt");
const PAIR: &str = "GPU0 GPU1 CPU Affinity\nGPU0 X NV4 0-7\nGPU1 NV4 X 0-7\n";
const P2P: &str = " GPU0 GPU1\n GPU0 X OK\n GPU1 NS X\n";

fn show(text: &str) -> Value {
    piped(&["show", "-", "--json"], text).json()
}

/// What is read from a text, without where it came from.
fn capture(text: impl AsRef<[u8]>) -> Value {
    let mut capture = piped(&["capture", "-"], text).json();
    capture["origin"].take();
    capture
}

/// Why `topo show` refuses a text.
fn refusal(text: &str) -> String {
    unwrapped(&piped(&["show", "-"], text).refused())
}

/// A text with one change to every line.
fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

/// The capture must have a gap that holds these words.
#[track_caller]
fn assert_gap(capture: &Value, words: &str) {
    assert!(
        capture["gaps"].to_string().contains(words),
        "{}",
        capture["gaps"]
    );
}

#[test]
fn a_clean_matrix_gives_labels_names_and_affinity() {
    let report = show(MATRIX);
    let label = |a: &str, b: &str| report["matrix"][a][b]["label"].clone();
    assert_eq!(
        [
            label("GPU0", "GPU1"),
            label("GPU2", "GPU3"),
            label("GPU1", "NIC0"),
            label("NIC1", "NIC0")
        ],
        ["NV12", "NV4", "PXB", "SYS"]
    );
    let devices = &report["devices"];
    assert_eq!(
        (&devices[3]["cpus"], &devices[3]["numa"]),
        (&json!("24-47,72-95"), &json!([1]))
    );
    assert_eq!(devices[5]["os_name"], "mlx5_10");
    assert_eq!(report["not_seen"], json!([]));
}

#[test]
fn damage_changes_nothing() {
    let underlined = |escape: &str| {
        MATRIX
            .replacen("GPU0", &format!("{escape}[4mGPU0"), 1)
            .replacen(" ID", &format!(" ID{escape}[0m"), 1)
    };
    let mut damaged = ["\x1b", "", "\u{fffd}", "^[", "\\x1b", "␛"]
        .map(underlined)
        .to_vec();
    damaged.extend([
        MATRIX.replace('\n', "\r\n"),
        MATRIX.replace('\n', "\n\n"),
        MATRIX.replace('\t', " "),
        MATRIX.replace('\t', "\u{a0} \u{a0}"),
        MATRIX.replace('\t', "&nbsp;").replace('\n', "<br/>"),
        MATRIX
            .replace("\tNODE\t", "NODE")
            .replace("\tNIC1\tCPU", "NIC1CPU")
            .replace("SYS\t0", "SYS0"),
        MATRIX
            .replace("mlx5_", "mlx5\\_")
            .replace("NV12", "**NV12**"),
        MATRIX.replacen("\nGPU2", "\nrank 3 is waiting\nGPU2", 1),
        unwrapped(MATRIX),
        each_line(MATRIX, |line| format!("> > {line}")),
        each_line(MATRIX, |line| {
            format!("(worker pid=71) INFO 03-02 10:15:00.5 {line}")
        }),
        each_line(MATRIX, |line| format!("| {} |", line.replace('\t', " | "))).replacen(
            '\n',
            "\n|---|:-:|\n",
            1,
        ),
        format!("<details>\n\n```text\n{}```\n</details>", MATRIX.trim_end()),
        format!("Does GPU0 X out? It logs GPU0 Xid 79.\n{MATRIX}\n{MATRIX}"),
        json!({ "body": MATRIX }).to_string(),
    ]);
    let clean = capture(MATRIX);
    for text in damaged {
        assert_eq!(capture(&text), clean, "{text}");
    }
    let utf16: Vec<_> = format!("\u{feff}{MATRIX}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(capture(utf16), clean);
}

#[test]
fn a_whole_report_gives_all_that_it_holds() {
    let report = show(REPORT);
    let pair = &report["matrix"]["GPU0"]["GPU1"];
    assert_eq!(
        [&pair["label"], &pair["pcie_label"], &pair["p2p"]],
        ["NV2", "SYS", "OK"]
    );
    assert_eq!(report["matrix"]["GPU1"]["GPU0"]["p2p"], "CNS");
    // Two links of 14.06 GB/s.
    assert!((pair["ceiling"]["gbytes_per_s"].as_f64().unwrap() - 28.1).abs() < 0.1);
    assert_eq!(report["devices"][0]["model"], "NVIDIA GeForce RTX 3090");
    assert_eq!(report["devices"][0]["nvlinks_inactive"], json!([1, 3]));
    assert_eq!(report["machine"]["driver_version"], "550.54.15");
    // An old driver heads a column with the NIC's name, in its own order.
    assert_eq!(report["devices"][2]["os_name"], "mlx5_1");
    assert_eq!(report["matrix"]["GPU1"]["NIC1"]["label"], "PHB");
    assert_eq!(report["not_seen"], json!([]));
}

#[test]
fn a_broken_matrix_is_refused_with_its_row() {
    let up_to = |words: &str| MATRIX[..MATRIX.find(words).unwrap()].to_owned();
    for (text, message) in [
        (
            up_to("DE\tSYS\t0"),
            "line 4: the matrix is cut off or damaged: row GPU2 has 4 of its 6 cells, then \"NO\"",
        ),
        (
            up_to("NIC1\tSYS"),
            "line 6: the matrix is cut off after row NIC0: row NIC1 is missing",
        ),
        (
            up_to("GPU0\t X"),
            "line 1: the matrix is cut off: this header has no row GPU0",
        ),
        (
            MATRIX.replace("\tPHB\tSYS\tPXB", "\tPXB"),
            "row GPU1 has 4 of its 6 cells",
        ),
        (
            MATRIX.replace("PHB\t X \tNV4", " X \tPHB\tNV4"),
            "row GPU2 has no X in its own column",
        ),
        (
            MATRIX.replacen("\tNIC1", "", 1),
            "row GPU0 has more cells than the header's 5",
        ),
        (
            MATRIX.split_once('\n').unwrap().1.to_owned(),
            "line 1: this row of a matrix has no header",
        ),
        (
            PAIR.replacen("NV4", "OK", 1),
            "mixes labels with P2P statuses",
        ),
        (
            PAIR.replace("GPU1", "NIC9999"),
            "past the limit of 768 devices",
        ),
        (PAIR.repeat(1025), "more than the limit of 1024 matrices"),
    ] {
        let said = refusal(&text);
        assert!(
            said.contains("standard input: ") && said.contains(message),
            "{said}"
        );
    }
}

#[test]
fn affinity_is_read_only_where_there_is_one_way() {
    for (fields, cpus, numa, is_unclear) in [
        ("0-15   1N/A", json!("0-15"), json!([1]), false),
        (
            "0-31, 64-95  0  N/A",
            json!("0-31,64-95"),
            json!([0]),
            false,
        ),
        ("0-310-1   N/A", json!("0-31"), json!([0, 1]), false),
        ("16-31   N/A", json!("16-31"), json!(null), false),
        ("           1        N/A", json!(null), json!([1]), false),
        ("                    N/A", json!(null), json!(null), false),
        ("32-631N/A", json!(null), json!(null), true),
        ("0-150    N/A", json!(null), json!(null), true),
        ("1 N/A", json!(null), json!(null), true),
    ] {
        let read = capture(format!(
            "GPU0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X {fields}\n"
        ));
        let gpu = &read["gpus"][0];
        assert_eq!(
            (
                &gpu["cpu_affinity"],
                &gpu["numa_affinity"],
                read["gaps"].is_array()
            ),
            (&cpus, &numa, is_unclear),
            "{fields}"
        );
    }
}

#[test]
fn an_nvlink_count_that_ran_into_the_cpus_is_not_guessed() {
    let read = |end: &str| capture(PAIR.replacen("NV4 0-7", end, 1));
    let one_way = read("NV180-55");
    assert_eq!(
        [
            &one_way["stated"]["labels"]["GPU0"]["GPU1"],
            &one_way["gpus"][0]["cpu_affinity"]
        ],
        ["NV18", "0-55"]
    );
    let two_ways = read("NV120-23");
    assert_eq!(
        (&two_ways["stated"]["labels"]["GPU0"], &two_ways["gpus"][0]),
        (&json!({}), &json!({ "index": 0 }))
    );
    assert_gap(&two_ways, "ran into the digits");
}

#[test]
fn an_asymmetric_matrix_stays_so() {
    let matrix = &show(&PAIR.replacen("NV4", "SYS", 1))["matrix"];
    assert_eq!(
        [
            &matrix["GPU0"]["GPU1"]["label"],
            &matrix["GPU1"]["GPU0"]["label"]
        ],
        ["SYS", "NV4"]
    );
}

#[test]
fn what_is_wrong_with_the_nics_is_said() {
    let garbled = capture(MATRIX.replace("mlx5_1\n", "ity   GPU NUMA ID   "));
    assert_eq!(garbled["stated"]["nics"], json!([null, "mlx5_10"]));
    assert_gap(&garbled, "legend is damaged");
    assert_gap(
        &capture(format!(
            "90 NICs found in the topology, only displaying 2 in the matrix.\n{MATRIX}"
        )),
        "only 2 of the 90",
    );
    let trimmed = each_line(MATRIX, |line| {
        if line.starts_with("NIC") && line.contains('X') {
            ""
        } else {
            line
        }
        .to_owned()
    });
    assert_gap(&capture(&trimmed), "no rows for the NICs");
    assert_eq!(show(&trimmed)["matrix"]["NIC1"]["GPU3"]["label"], "PIX");
}

#[test]
fn matrices_that_differ_are_never_merged() {
    let other = PAIR.replace("NV4", "PHB");
    let report = show(&format!(
        "{PAIR}{other}{P2P}GPU 0: Tesla T4\nGPU 1: Tesla T4\n"
    ));
    assert_eq!(report["matrix"]["GPU0"]["GPU1"]["label"], "NV4");
    // The list may be of either machine.
    assert_eq!(report["devices"][0]["model"], Value::Null);
    let disagreement = &report["findings"][0];
    assert_eq!(disagreement["rule"], "sources-disagree");
    let values = json!({"what": "value", "observed": "PHB", "expected": "NV4"});
    assert!(
        disagreement["evidence"]
            .as_array()
            .unwrap()
            .contains(&values)
    );
    assert_eq!(show(&format!("{MATRIX}{P2P}"))["parts"][1]["joined"], false);
    assert_gap(
        &capture(format!("{PAIR}GPU0 GPU1\nGPU0 X NV4\n")),
        "another output is left out (line 5",
    );

    let mixed: String = (PAIR.lines().zip(other.lines()))
        .map(|(a, b)| format!("n1: {a}\nn2: {b}\n"))
        .collect();
    for (host, label) in [("n1", "NV4"), ("n2", "PHB")] {
        let report = piped(&["show", "-", "--json", "--host", host], &mixed).json();
        assert_eq!(report["matrix"]["GPU1"]["GPU0"]["label"], label);
    }
}

#[test]
fn a_matrix_without_nvlink_says_nothing_of_nvlink() {
    let pcie = PAIR.replace("NV4", "PIX");
    for (text, observed) in [
        (format!("# nvidia-smi topo -mp\n{pcie}"), false),
        (format!("{pcie}Legend:\n PIX = one bridge\n"), false),
        (
            format!("# nvidia-smi topo -m\n{pcie}Legend:\n PIX = one bridge\n"),
            true,
        ),
        (pcie, true),
    ] {
        let report = show(&text);
        assert_eq!(report["nvlink_observed"], observed, "{text}");
        assert_eq!(report["matrix"]["GPU0"]["GPU1"]["pcie_label"], "PIX");
    }
}

#[test]
fn the_command_tells_which_p2p_capability_is_shown() {
    for (command, key) in [
        ("r", "p2p_read"),
        ("w", "p2p_write"),
        ("n", "p2p_nvlink"),
        ("rw", "p2p_unspecified"),
    ] {
        let pairs = json!([{ "from": 0, "to": 1, key: "OK" }, { "from": 1, "to": 0, key: "NS" }]);
        assert_eq!(
            capture(format!("$ nvidia-smi topo -p2p {command}\n{P2P}"))["gpu_pairs"],
            pairs
        );
    }
    let atomics = capture(format!("$ nvidia-smi topo -p2p a\n{P2P}"));
    assert_eq!(atomics["gpu_pairs"], Value::Null);
    assert_gap(&atomics, "-p2p a");
}

#[test]
fn a_lone_list_of_nvlinks_is_read_and_a_short_one_is_unknown() {
    let list = &REPORT[REPORT.find("$ nvidia-smi nvlink").unwrap()..];
    let up = |text: &str| show(text)["devices"][1]["nvlinks_up"].clone();
    assert_eq!(up(list), 2);
    assert_eq!(up(&list[..list.rfind("Link 1").unwrap()]), Value::Null);
    assert_eq!(up(&list.replace("Link 2", "...")), Value::Null);
    let first = &list[..list.rfind("\t Link 0").unwrap()];
    assert_eq!(
        up(&format!(
            "{first}NVML: Unable to retrieve NVLink information as all links are inActive\n"
        )),
        0
    );
}

#[test]
fn the_model_is_taken_only_from_a_list_of_the_same_gpus() {
    let table = |name| format!("|   0  {name}  On  | 00:04.0 |\n|   1  {name}  Off | 00:05.0 |\n");
    for (text, model) in [
        (
            "GPU 0,1: NVIDIA H100 80GB HBM3\n".to_owned(),
            json!("NVIDIA H100 80GB HBM3"),
        ),
        (
            "    Product Name   : NVIDIA A40\n".repeat(2),
            json!("NVIDIA A40"),
        ),
        (
            table("NVIDIA A100-SXM4-40GB"),
            json!("NVIDIA A100-SXM4-40GB"),
        ),
        (table("Tesla V100-SXM2..."), json!("Tesla V100-SXM2")),
        (table("NVIDIA RTX A40..."), json!(null)),
        ("GPU 0: NVIDIA A40\n".to_owned(), json!(null)),
        (
            "GPU 0,1: NVIDIA A40\nGPU 0,1: NVIDIA L4\n".to_owned(),
            json!(null),
        ),
        ("GPU 0,1: NVIDIA driver crashed\n".to_owned(), json!(null)),
    ] {
        assert_eq!(
            show(&format!("{text}{PAIR}"))["devices"][1]["model"],
            model,
            "{text}"
        );
    }
}

#[test]
fn a_label_has_a_rate_only_with_a_model() {
    let ceiling = |report: Value| report["matrix"]["GPU0"]["GPU1"]["ceiling"].clone();
    assert_eq!(ceiling(show(PAIR)), Value::Null);
    let named = piped(&["show", "-", "--json", "--gpu-model", "A100"], PAIR).json();
    assert_eq!(ceiling(named)["gbytes_per_s"], 100.0);
}

#[test]
fn the_smi_format_reads_back() {
    for example in sweeps::sample(nvidia_examples()) {
        for flags in [
            &[][..],
            &["--pcie"],
            &["--p2p"],
            &["--all"],
            &["--all", "--pcie"],
        ] {
            let args = |source| [&["show", source, "--format", "smi"], flags].concat();
            let source = format!("example:{example}");
            let printed = topo(&args(&source)).ok();
            assert_eq!(
                piped(&args("-"), &printed).ok(),
                printed,
                "{example} {flags:?}"
            );
        }
    }
}

#[test]
fn every_cell_of_the_smi_format_with_all_devices_is_kept() {
    for example in sweeps::sample(nvidia_examples()) {
        let source = format!("example:{example}");
        let printed = topo(&["show", &source, "--format", "smi", "--all"]).ok();
        let read = &capture(printed)["stated"]["labels"];
        let report = topo(&["show", &source, "--json"]).json();
        for (a, row) in report["matrix"].as_object().unwrap() {
            for (b, pair) in row.as_object().unwrap() {
                assert_eq!(read[a][b], pair["label"], "{example} {a} {b}");
            }
        }
    }
}

#[test]
fn a_lone_nvlink_p2p_matrix_shows_its_statuses() {
    let text = "$ nvidia-smi topo -p2p n\n\tGPU0\tGPU1\nGPU0\tX\tNS\nGPU1\tNS\tX\n";
    let shown = common::piped(&["show", "-"], text).ok();
    assert!(
        shown.contains("NS  peer access over NVLink: not supported"),
        "{shown}"
    );
}

#[test]
fn a_character_that_did_not_decode_costs_only_its_cell() {
    // An en dash and no-break spaces, as Windows-1252 has them.
    let read = capture(
        b"GPU0\xa0GPU1 CPU Affinity NUMA Affinity\nGPU0\xa0X\xa0NV4 0\x9631 0\nGPU1 NV4 X 0-31 0\n",
    );
    assert_eq!(read["gpus"][0], json!({"index": 0, "numa_affinity": [0]}));
    assert_eq!(read["gpus"][1]["cpu_affinity"], "0-31");
    assert_eq!(read["stated"]["labels"]["GPU0"]["GPU1"], "NV4");
    assert_gap(&read, "affinity columns");
}

/// `topo capture --paste`.
mod block {
    use super::common::{piped, topo};
    use base64::{Engine, engine::general_purpose::STANDARD};
    use flate2::{Compression, read::GzEncoder};
    use std::io::Read;

    fn comment(source: &str) -> String {
        topo(&["capture", "--paste", source]).ok()
    }

    #[test]
    fn it_holds_the_whole_anonymized_capture_however_it_is_quoted() {
        for source in [
            "example:dgx-h100",
            "docs/samples/crash.txt",
            "tests/inputs/host.txt",
        ] {
            let text = comment(source);
            assert!(text.len() <= 10_000, "{}", text.len());
            let capture = topo(&["capture", "--anonymize", source]).json();
            let quoted =
                |mark| String::from_iter(text.lines().map(|line| format!("{mark}{line}\r\n")));
            let narrow = text.lines().map(|line| match line.len() {
                64 => format!("> {}\n> {}\n", &line[..30], &line[30..]),
                _ => format!("{line}\n"),
            });
            for form in [
                format!("My job hangs. Here is the host:\n\n{text}\nThanks!\n"),
                quoted(""),
                quoted("> > "),
                quoted("    "),
                narrow.collect(),
            ] {
                assert_eq!(piped(&["capture", "-"], &form).json(), capture, "{form}");
            }
        }
    }

    #[test]
    fn a_stored_block_opens_even_as_one_line() {
        let stored = include_str!("released/pastes/v1.txt");
        for form in [stored.to_owned(), stored.replace('\n', " ")] {
            let matrix = &piped(&["show", "-", "--json"], form).json()["matrix"];
            assert_eq!(matrix["GPU1"]["GPU2"]["label"], "NV4");
        }
    }

    #[test]
    fn a_block_that_is_cut_or_damaged_is_refused_as_such() {
        let text = comment("docs/samples/crash.txt");
        let lines = Vec::from_iter(text.split_inclusive('\n'));
        let middle = lines.len() - 5;
        for (form, why) in [
            (lines[..middle].concat(), "is cut off"),
            (lines[middle..].concat(), "is cut off"),
            (lines[..middle].concat() + &text, "is cut off"),
            (text.replace(lines[middle], ""), "is damaged"),
            (
                text.replace(lines[middle], &lines[middle].to_lowercase()),
                "is damaged",
            ),
            (text.replace("paste/1", "paste/12"), "upgrade topo"),
        ] {
            let message = piped(&["check", "-"], &form).refused();
            assert!(message.contains(why), "{message}");
        }
    }

    #[test]
    fn a_block_that_unpacks_past_the_limit_is_refused() {
        let (spaces, mut packed) = (std::io::repeat(b' ').take(33 << 20), Vec::new());
        GzEncoder::new(spaces, Compression::fast())
            .read_to_end(&mut packed)
            .unwrap();
        let text = format!(
            "BEGIN-topo.paste/1\n{}\nEND-topo.paste\n",
            STANDARD.encode(packed)
        );
        assert!(
            piped(&["show", "-"], text)
                .refused()
                .contains("limit of 32 MiB")
        );
    }
}
