//! Outputs as launchers, loggers, terminals and gzip hand them on. Every sample is reconstructed.

use crate::common::{checked, items, piped, problems, shown, topo, unwrapped};
use crate::sweeps;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use std::io::Write;

const TREE: &str = include_str!("inputs/lspci-tv.txt");
const LSPCI: &str = include_str!("inputs/lspci-vv.txt");
const MATRIX: &str = include_str!("inputs/topo-m.txt");
const IBSTAT: &str = include_str!("inputs/ibstat.txt");
const QUERY: &str = include_str!("inputs/smi-q.txt");

/// What launchers and loggers put before each line. `{n}` is the line's number.
const PREFIXES: [&str; 16] = [
    "gpu-01.example.org: ",
    "12: ",
    "[1,3]<stdout>:",
    "[rank0]:",
    "[default7]:",
    "[pod/train-5d9f/main] ",
    "trainer-1  | ",
    "\x1b[36m(Worker pid=71, ip=10.0.0.2)\x1b[0m ",
    "2026-03-03T10:11:12.{n}Z stdout F ",
    "Mar  3 10:11:{n} gpu01 job[812]: ",
    "I0303 10:11:12.{n} 4242 env.py:{n}] ",
    "[   12.{n}] ",
    "#8 0.{n} ",
    "> > ",
    "{n}\t",
    "{n}:",
];

/// A text with one of those before each line.
fn prefixed(text: &str, prefix: &str) -> String {
    let line = |(n, line): (u32, &str)| prefix.replace("{n}", &format!("{n:02}")) + line + "\n";
    (1..).zip(text.lines()).map(line).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

/// A text in every wrapping that must read the same as the text itself.
fn forms(text: &str) -> Vec<Vec<u8>> {
    let record = |line| {
        format!(
            "{}\n",
            json!({"log": format!("{line}\n"), "stream": "stdout"})
        )
    };
    let mut forms = Vec::from(PREFIXES.map(|prefix| prefixed(text, prefix).into_bytes()));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    forms.extend([
        format!("It hangs.\n\n```\nme@box:~$ cat out\n{text}\nme@box:~$\n```\nThanks!").into(),
        String::from_iter(text.lines().map(record)).into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(&windows),
    ]);
    forms
}

/// Each form of a text must give the same values under these keys of a command's report.
#[track_caller]
fn assert_forms_agree(args: &[&str], text: &str, keys: &[&str]) {
    let bare = piped(args, text).json();
    let mut forms = forms(text);
    // Each text gets another sample of them.
    let first = text.len() % forms.len();
    forms.rotate_left(first);
    for form in sweeps::sample(forms) {
        let (run, form) = (piped(args, &form), String::from_utf8_lossy(&form));
        assert_eq!(run.status, 0, "{}{form}", run.stderr);
        let read = run.json();
        for key in keys {
            assert!(
                !bare[key].is_null() && read[key] == bare[key],
                "{key} of {form}"
            );
        }
    }
}

#[test]
fn every_host_format_reads_the_same_in_every_form() {
    for text in [
        TREE,
        LSPCI,
        MATRIX,
        IBSTAT,
        QUERY,
        include_str!("inputs/hwloc.xml"),
        include_str!("inputs/nccl.xml"),
        include_str!("inputs/smi-q.xml"),
        include_str!("inputs/smi-query.csv"),
        include_str!("inputs/smi-table.txt"),
        include_str!("inputs/ibstatus.txt"),
        include_str!("inputs/ibv_devinfo.txt"),
        include_str!("inputs/ibdev2netdev.txt"),
        include_str!("inputs/host.txt"),
        &topo(&["capture", "example:desktop"]).ok(),
    ] {
        assert_forms_agree(
            &["show", "-", "--json"],
            text,
            &["devices", "matrix", "machine"],
        );
    }
}

#[test]
fn a_benchmark_and_a_fabric_read_the_same_in_every_form() {
    let benchmark = "nvbandwidth Version: v0.5\nRunning host_to_device_memcpy_ce.\n\
        memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n   0   1\n0   7.1  13.2\n\n\
        SUM host_to_device_memcpy_ce 20.3\n";
    let args = ["bandwidth", "example:desktop", "--measured", "-", "--json"];
    assert_forms_agree(&args, benchmark, &["measured"]);
    let fabric = "Switch\t8 \"S-0000000000000a01\"\t# \"leaf\" lid 1\n\
        [1]\t\"H-0000000000000b01\"[1](b01)\t# \"n1 mlx5_0\" lid 2 4xHDR\n\n\
        Ca\t1 \"H-0000000000000b01\"\t# \"n1 mlx5_0\"\n\
        [1](b01)\t\"S-0000000000000a01\"[1]\t# lid 2 lmc 0 \"leaf\" lid 1 4xHDR\n";
    assert_forms_agree(&["fabric", "show", "-", "--json"], fabric, &["counts"]);
}

#[test]
fn tags_separate_hosts_however_their_lines_are_mixed() {
    let healthy = IBSTAT
        .replace("Down", "Active")
        .replace(": 10\n", ": 200\n");
    for (first, second, names) in [
        ("n1: ", "n2: ", ["n1", "n2"]),
        ("alpha: ", "beta: ", ["alpha", "beta"]),
        ("0: ", "1: ", ["0", "1"]),
        (
            "10:11:{n} [pod/a/main] ",
            "10:11:{n} [pod/b/main] ",
            ["a", "b"],
        ),
        ("[rank0]:", "[rank8]:", ["rank0", "rank8"]),
    ] {
        let (a, b) = (prefixed(&healthy, first), prefixed(IBSTAT, second));
        let mixed = a.lines().zip(b.lines()).map(|(a, b)| format!("{a}\n{b}\n"));
        for text in [mixed.collect(), a.trim_end().to_owned() + &b] {
            assert_second_is_faulty(&text, names);
        }
    }
    for heading in [
        "---------------\nHOST\n---------------\n",
        "root@HOST:~# ibstat\n",
        "HOST | CHANGED | rc=0 >>\n",
    ] {
        let [a, b] = ["n1", "n2"].map(|host| heading.replace("HOST", host));
        assert_second_is_faulty(&format!("{a}{healthy}{b}{IBSTAT}"), ["n1", "n2"]);
    }
}

/// The text must be of these two hosts, and only the second may have a degraded NIC.
#[track_caller]
fn assert_second_is_faulty(text: &str, [first, second]: [&str; 2]) {
    let report = checked(text);
    let hosts = items(&report["hosts"]).iter();
    let hosts = Vec::from_iter(hosts.map(|host| (&host["host"], problems(host))));
    assert_eq!(
        json!(hosts),
        json!([[first, []], [second, ["nic-degraded"]]]),
        "{text}"
    );
}

#[test]
fn two_processes_that_print_different_things_are_one_host() {
    let text = prefixed(MATRIX, "(Worker pid=1) ") + &prefixed(IBSTAT, "(Server pid=2) ");
    assert_eq!(
        shown(&text)["devices"],
        shown(&format!("{MATRIX}{IBSTAT}"))["devices"]
    );
}

#[test]
fn an_error_has_the_line_of_the_whole_text() {
    let cut = prefixed("GPU0 GPU1\nGPU0 X PIX\n", "n2: ");
    let refusal = piped(&["show", "-"], prefixed("a\nb\nc", "n1: ") + &cut).refused();
    assert!(
        refusal.contains("line 5: the matrix is cut off"),
        "{refusal}"
    );
}

#[test]
fn a_wrapped_tree_is_the_same_tree() {
    let wrap = |line: &str, width| {
        let pieces = line.as_bytes().chunks(width).map(String::from_utf8_lossy);
        Vec::from_iter(pieces).join("\n") + "\n"
    };
    let facts = |text: &str| ["devices", "matrix"].map(|key| shown(text)[key].clone());
    for width in [80, 100, 120] {
        let text = String::from_iter(TREE.lines().map(|line| wrap(line, width)));
        assert_eq!(facts(&text), facts(TREE), "{text}");
    }
    let at_blanks = textwrap::Options::new(96).wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    let at_blanks = at_blanks.word_separator(textwrap::WordSeparator::AsciiSpace);
    assert_eq!(facts(&textwrap::fill(TREE, at_blanks)), facts(TREE));
}

/// The output of nvidia-bug-report.sh, which has a gzip member for each section.
fn bug_report(kernel_log: &str) -> Vec<u8> {
    let sections = [
        "Start of NVIDIA bug report log file.\n\nuname: Linux gpu07 6.8.0 #1 SMP x86_64\n"
            .to_owned(),
        format!("/usr/bin/lspci -nnDvvvxxxx\n\n{LSPCI}00: de 10 35 22 07 04 10 00\n"),
        format!("dmesg:\n\n{kernel_log}"),
        format!(
            "/usr/bin/nvidia-smi --query\n\n{}",
            QUERY
                .replacen("16x\n        Rep", "8x\n        Rep", 1)
                .replace(" 4x", " 16x")
        ),
        format!(
            "/usr/sbin/ibstat\n\n{}",
            &IBSTAT[..IBSTAT.find("CA 'mlx5_1'").unwrap()]
        ),
        "End of NVIDIA bug report log file.\n".to_owned(),
    ];
    let member = |section: &String| gzip(&format!("{}\n\n{section}\n", "_".repeat(44)));
    sections.iter().flat_map(member).collect()
}

#[test]
fn a_bug_reports_logs_are_kept_from_the_readers_of_tools() {
    let old = "GPU 0: Tesla T4 (UUID: GPU-00000000-0000-0000-0000-000000000000)\n";
    // Larger than any other file may be.
    let log = old.to_owned() + &("x".repeat(1023) + "\n").repeat(34 << 10);
    let report = piped(&["check", "-", "--json"], bug_report(&log)).json();
    assert_eq!(
        (&report["host"], problems(&report)),
        (&json!("gpu07"), problems(&checked(LSPCI)))
    );
    let formats = Vec::from_iter(items(&report["parts"]).iter().map(|part| &part["format"]));
    assert_eq!(formats, ["lspci", "nvidia-smi-query", "ibstat"]);
    assert!(
        items(&report["parts"])
            .iter()
            .all(|part| part["joined"] == Value::Bool(true))
    );
}

#[test]
fn bad_gzip_is_refused_with_its_cause() {
    let refusal = |bytes: &[u8]| unwrapped(&piped(&["show", "-"], bytes).refused());
    assert!(refusal(&gzip(LSPCI)[..200]).contains("gzip data is cut off"));
    assert!(refusal(&gzip(&" ".repeat(1 << 20)).repeat(33)).contains("limit of 32 MiB"));
}

#[test]
fn two_prompts_are_two_hosts_unless_one_is_a_containers() {
    let text = format!("root@n1:~# nvidia-smi topo -m\n{MATRIX}root@n2:~# ibstat\n{IBSTAT}");
    assert_eq!(items(&checked(&text)["hosts"]).len(), 2);
    assert_eq!(
        items(&checked(&text.replace("@n1", "@84487e05a96e"))["parts"]).len(),
        2
    );
}

#[test]
fn only_lines_with_text_count_against_the_limit_and_all_keep_their_numbers() {
    let refusal = |text: String| piped(&["show", "-"], text).refused();
    assert!(refusal("x\n".repeat(4_000_001)).contains("limit of 4000000 lines"));
    // Two tags make two streams, each with its own numbering.
    let gap = "\n".repeat(1000);
    let text = format!("a: GPU0 GPU1\na: GPU0 X PIX\n{gap}a: GPU1 PIX\nb: GPU0 GPU1\nb: GPU0 X\n");
    let plain = format!("{gap}GPU0 GPU1\nGPU0 X PIX\nGPU1 PIX\n");
    for text in [text, plain] {
        let said = refusal(text);
        assert!(said.contains("line 1003"), "{said}");
    }
}
