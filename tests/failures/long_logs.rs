//! A tool's output counts wherever it stands in a long log.

use crate::common::{piped, shown};
use crate::sweeps;
use serde_json::Value;

const START: &str = "alder:100:100 [0] NCCL INFO Using network IB\n";

/// What the readers made of a text, whatever its lines' numbers.
fn parts(text: &str) -> Value {
    let mut capture = piped(&["capture", "-"], text).json();
    for part in capture["parts"].as_array_mut().unwrap() {
        part["origin"]["line"] = Value::Null;
    }
    capture["parts"].take()
}

#[test]
fn every_format_is_read_after_megabytes_of_a_jobs_own_output() {
    let steps = |bytes: usize| "step 1000, loss 2.5, on GPU0\n".repeat(bytes / 29);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inputs");
    let names = "amd-smi.txt hwloc.xml ibdev2netdev.txt ibstat.txt ibstatus.txt ibv_devinfo.txt \
        lspci-grep.txt lspci-tv.txt lspci-vv.txt nccl.xml rocm-smi.txt show_gids.txt smi-q.txt \
        smi-q.xml smi-query.csv smi-table.txt topo-m.txt";
    for name in sweeps::sample(names.split_whitespace()) {
        let output = std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
        // The output straddles the end of the second MiB, where a piece of the file ends.
        let long = format!("{START}{}\n{output}", steps((2 << 20) - 200));
        let short = format!("{START}{}\n{output}", steps(100));
        assert_eq!(parts(&long), parts(&short), "{name}");
    }
}

#[test]
fn a_faulty_matrix_is_found_after_five_mebibytes() {
    let filler = "step 1000, loss 2.5\n".repeat(270_000);
    let matrix = "\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV17\t0-7\nGPU1\tNV17\t X \t0-7\n";
    let report = shown(&format!("{START}{filler}{matrix}{filler}"));
    assert_eq!(report["matrix"]["GPU0"]["GPU1"]["label"], "NV17");
}
