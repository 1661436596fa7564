//! The verdict: a pass is earned by links that were judged, in every form of output.

use crate::common::{capture, checked, piped, problems, tools, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;

const LOG: &str = include_str!("inputs/nccl.log");
const MATRIX: &str = "\tGPU0\tGPU1\nGPU0\t X \tNV18\nGPU1\tNV18\t X \n";
const IBSTAT: &str = "CA 'mlx5_0'\n\tCA type: MT4129\n\tNumber of ports: 1\n\tPort 1:\n\
    \t\tState: Active\n\t\tPhysical state: LinkUp\n\t\tRate: 400\n\t\tLink layer: InfiniBand\n";

/// The verdict, what was judged, and what was not.
fn basis(report: &Value) -> Value {
    json!([report["verdict"], report["judged"], report["not_judged"]])
}

/// An example as `--no-nvml` would capture it.
fn without_the_driver(example: &str) -> Value {
    let mut host = capture(example);
    for key in ["gpus", "gpu_pairs", "driver"] {
        host.as_object_mut().unwrap().remove(key);
    }
    host
}

fn last_line(text: &str) -> String {
    unwrapped(text.trim_end().rsplit("\n\n").next().unwrap())
}

#[test]
fn a_host_passes_when_every_gpus_links_were_judged() {
    for (example, links) in [
        ("dgx-h100", "the GPUs' PCIe links and NVLinks"),
        ("gb200", "the GPUs' C2C links and NVLinks"),
        ("mi300x", "the GPUs' PCIe links and xGMI links"),
        ("rtx-pro-5000", "the GPUs' PCIe links"),
    ] {
        let report = checked(&capture(example).to_string());
        assert_eq!(report["verdict"], "passed", "{example}");
        assert_eq!(report["judged"][0], links);
    }
}

#[test]
fn what_shows_only_some_links_says_what_is_sound_and_what_was_not_seen() {
    let named = piped(&["check", "-", "--json", "--gpu-model", "H100 SXM"], MATRIX).json();
    let no_pcie = "the GPUs' PCIe links were not seen";
    assert_eq!(
        basis(&named),
        json!(["unchecked", ["the GPUs' NVLinks"], [no_pcie]])
    );
    // With no model, NV18 could be too few.
    let open = "the GPUs' NVLinks could not be judged";
    assert_eq!(
        basis(&checked(MATRIX)),
        json!(["unchecked", [], [no_pcie, open]])
    );
    assert_eq!(
        basis(&checked(IBSTAT)),
        json!(["unchecked", ["the RDMA ports"], ["no GPU was seen"]])
    );
    let text = piped(&["check", "-"], without_the_driver("dgx-h100").to_string()).ok();
    let line = "unchecked: the GPUs' PCIe links and the RDMA ports are sound, but the GPUs' \
        NVLinks were not seen;";
    assert!(last_line(&text).starts_with(line), "{text}");
    assert!(!text.contains("no problems"));
}

#[test]
fn one_gpu_that_was_not_seen_keeps_a_host_from_passing() {
    let mut host = capture("dgx-h100");
    host["gpus"][5].as_object_mut().unwrap().remove("nvlinks");
    let report = checked(&host.to_string());
    assert_ne!(report["verdict"], "passed");
    assert_eq!(
        report["not_judged"],
        json!(["the NVLinks of GPU5 were not seen"])
    );
}

#[test]
fn mig_mode_does_not_keep_a_host_from_passing() {
    let mut host = capture("dgx-a100");
    host["gpus"][5]["mig"] = json!(true);
    assert_eq!(checked(&host.to_string())["verdict"], "passed");
}

#[test]
fn a_fabric_passes_if_its_cables_were_seen() {
    let verdict =
        |source: &str| topo(&["fabric", "check", source, "--json"]).json()["verdict"].clone();
    let lldp = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/fabric/lldp");
    assert_eq!(verdict("example:superpod"), "passed");
    assert_eq!(verdict(&format!("{lldp}/amber1.json")), "unchecked");
}

#[test]
fn a_rule_that_is_ignored_judges_nothing() {
    for (rule, verdict) in [
        ("pcie-width", "unchecked"),
        ("nvlink-down", "unchecked"),
        ("acs-redirect", "passed"),
    ] {
        let report = topo(&["check", "example:dgx-h100", "--json", "--ignore", rule]).json();
        assert_eq!(report["verdict"], verdict, "{rule}");
    }
}

#[test]
fn a_measurement_judges_links_only_beside_a_ceiling() {
    let run = |bus_bandwidth: &str, model: &str| {
        let ranks = (0..8).map(|gpu| {
            format!("#  Rank  {gpu} Group  0 Pid 7 on n1 device  {gpu} [0x{gpu}3] {model}\n")
        });
        let text = format!(
            "# Collective test starting: all_reduce_perf\n\
             # nThread 1 nGpus 8 minBytes 1073741824 maxBytes 1073741824 step: 2(factor)\n{}\
             #  size  count  type  redop  root  time  algbw  busbw #wrong\n\
             1073741824  268435456  float  sum  -1  5000.0  214.7  {bus_bandwidth}  0\n\
             # Avg bus bandwidth    : {bus_bandwidth}\n",
            String::from_iter(ranks)
        );
        checked(&text)
    };
    let h100 = "NVIDIA H100 80GB HBM3";
    assert_eq!(run("370.0", h100)["judged"][0], "the GPUs' NVLinks");
    assert_eq!(run("20.0", h100)["verdict"], "warned");
    assert_eq!(run("370.0", "NVIDIA X9000")["judged"], json!([]));
    // 190 of 450 is no warning, and is also what half the links would give.
    let unseen = "the GPUs' PCIe links and NVLinks were not seen";
    assert_eq!(run("190.0", h100)["not_judged"], json!([unseen]));
}

#[test]
fn each_verdict_has_its_status_in_every_format() {
    let (passed, warned) = (capture("dgx-h100"), capture("desktop"));
    let unchecked = without_the_driver("dgx-h100");
    for (host, fail_on, verdict, status, nagios) in [
        (&passed, "error", "passed", 0, 0),
        (&unchecked, "warning", "unchecked", 0, 3),
        (&warned, "error", "warned", 0, 1),
        (&warned, "warning", "failed", 1, 2),
    ] {
        let run = |format| {
            piped(
                &["check", "-", "--fail-on", fail_on, "--format", format],
                host.to_string(),
            )
        };
        assert_eq!(run("json").json()["verdict"], verdict);
        assert_eq!(
            [run("text").status, run("nagios").status],
            [status, nagios],
            "{verdict}"
        );
        assert_eq!(
            run("text").stdout.contains("no problems found"),
            verdict == "passed"
        );
        let series = run("prometheus").stdout;
        let samples = Vec::from_iter(
            series
                .lines()
                .filter(|line| line.starts_with("topo_check_verdict")),
        );
        let set = Vec::from_iter(samples.iter().filter(|line| line.ends_with(" 1")));
        assert_eq!(samples.len(), 4);
        assert_eq!(
            set,
            [&format!("topo_check_verdict{{verdict=\"{verdict}\"}} 1")]
        );
    }
}

#[test]
fn many_hosts_have_the_worst_of_their_verdicts() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    for (name, mut host, verdict) in [
        ("a", capture("dgx-h100"), "passed"),
        ("b", without_the_driver("dgx-h100"), "unchecked"),
        ("c", capture("desktop"), "warned"),
    ] {
        host["host"]["name"] = json!(name);
        fs::write(folder.path().join(name), host.to_string()).unwrap();
        assert_eq!(topo(&["check", path, "--json"]).json()["verdict"], verdict);
    }
    let text = topo(&["check", path]).ok();
    let counts = "3 hosts: 1 with warnings, 1 unchecked, 1 with no problems found";
    assert_eq!(last_line(&text), counts);
    assert!(
        unwrapped(&text).contains("NVLinks were not seen on b"),
        "{text}"
    );
}

#[test]
fn a_log_passes_only_if_its_ranks_finished_starting() {
    let starts = Vec::from_iter(LOG.lines().filter(|line| line.ends_with("Init START")));
    let complete = |ranks: &[&str]| {
        let ends = ranks.iter().map(|line| line.replace("START", "COMPLETE\n"));
        format!("{LOG}{}", String::from_iter(ends))
    };
    let verdict = |log: &str| piped(&["nccl", "-", "--json"], log).json()["verdict"].clone();
    assert_eq!(verdict(&complete(&starts)), "passed");
    assert_eq!(verdict(&complete(&starts[1..])), "unchecked");
    let unknown = "n1:100:110 [0] init.cc:1 NCCL WARN something that is new\n";
    assert_eq!(verdict(&(complete(&starts) + unknown)), "warned");
    let stored = piped(&["capture", "-"], complete(&starts)).ok();
    assert_eq!(verdict(&stored), "passed");
    // The log shows no link's state, so it passes no host.
    assert_eq!(checked(&complete(&starts))["verdict"], "unchecked");
    assert!(last_line(&piped(&["nccl", "-"], LOG).ok()).contains("finished starting"));
}

#[test]
fn a_gate_that_cannot_look_does_not_pass() {
    let gate = |host: &Value, flags: &[&str]| {
        let run = piped(
            &[&["check", "-", "--json"], flags].concat(),
            host.to_string(),
        );
        let (status, report) = (run.status, run.json());
        json!([status, report["verdict"], problems(&report)])
    };
    let (good, expect) = (capture("dgx-h100"), ["--expect", "example:dgx-h100"]);
    assert_eq!(gate(&good, &expect), json!([0, "passed", []]));
    let silent = without_the_driver("dgx-h100");
    assert_eq!(gate(&silent, &expect), json!([1, "failed", ["baseline"]]));
    let mut without_root = good.clone();
    for function in without_root["pci"].as_array_mut().unwrap() {
        function.as_object_mut().unwrap().remove("acs_control");
    }
    assert_eq!(
        gate(&without_root, &expect),
        json!([0, "warned", ["baseline"]])
    );
    // An example has no time and no error counts.
    for flags in [["--max-age", "1d"], ["--since", "example:dgx-h100"]] {
        assert_eq!(gate(&good, &flags), json!([0, "warned", ["incomplete"]]));
    }
}

#[test]
fn a_part_that_could_not_be_read_is_not_called_free_of_problems() {
    let folder = tempfile::tempdir().unwrap();
    let cut = folder.path().join("cut.txt");
    fs::write(&cut, &MATRIX[..MATRIX.rfind("GPU1").unwrap()]).unwrap();
    let args = ["check", "example:dgx-h100", cut.to_str().unwrap()];
    assert!(
        topo(&[&args[..], &["--format", "csv"]].concat())
            .stdout
            .contains("cut.txt")
    );
    let text = topo(&args).stdout;
    assert!(last_line(&text).starts_with("unchecked"), "{text}");
}

#[test]
fn a_text_that_leaves_some_gpus_out_does_not_pass() {
    let query = |indexes: &[u32]| {
        let rows = indexes
            .iter()
            .map(|gpu| format!("{gpu}, NVIDIA L40S, 16, 16\n"));
        format!(
            "index, name, pcie.link.width.current, pcie.link.width.max\n{}",
            String::from_iter(rows)
        )
    };
    assert_eq!(checked(&query(&[0, 1]))["verdict"], "passed");
    assert_eq!(
        checked(&query(&[0, 1, 3]))["not_judged"],
        json!(["1 other GPU was not seen"])
    );
    let cut = "Attached GPUs : 8\nGPU 00000000:07:00.0\n    Product Name : NVIDIA L40S\n    PCI\n        \
        GPU Link Info\n            Link Width\n                Max : 16x\n                Current : 16x\n";
    assert_eq!(
        basis(&checked(cut)),
        json!([
            "unchecked",
            ["the GPUs' PCIe links"],
            ["7 other GPUs were not seen"]
        ])
    );
}

#[test]
fn a_second_sample_in_one_text_hides_no_fault() {
    let mut host = capture("dgx-h100");
    let healthy = tools::links(&host);
    tools::take_down(&mut host, 3, 4);
    let broken = tools::links(&host);
    for text in [broken.clone() + &healthy, healthy + &broken] {
        assert_eq!(problems(&checked(&text)), ["nvlink-down"]);
    }
    let header = "index, name, pcie.link.width.current, pcie.link.width.max\n";
    for [first, second] in [[2, 16], [16, 2]] {
        let text = format!("{header}0, NVIDIA L40S, {first}, 16\n0, NVIDIA L40S, {second}, 16\n");
        assert_eq!(problems(&checked(&text)), ["pcie-width"]);
    }
}

#[test]
fn an_old_capture_does_not_speak_for_a_fresh_one_that_saw_less() {
    let (mut old, mut fresh) = (capture("dgx-h100"), without_the_driver("dgx-h100"));
    old["origin"]["unix_time_s"] = json!(1_700_000_000);
    fresh["origin"]["unix_time_s"] = json!(9_000_000_000_u64);
    let run = piped(
        &["check", "-", "--json", "--max-age", "1h"],
        format!("{old:#}\n{fresh:#}"),
    );
    assert_eq!(problems(&run.json()), ["host-stale"]);
}

#[test]
fn links_that_are_in_doubt_were_not_judged() {
    let mut single_links = capture("mi250x");
    for pair in single_links["gpu_pairs"].as_array_mut().unwrap() {
        pair["xgmi_links"] = json!(pair["xgmi_links"].as_u64().map(|links| links.min(1)));
    }
    let mut claims_x4 = capture("dgx-h100");
    let address = claims_x4["gpus"][2]["address"].clone();
    let mut functions = claims_x4["pci"].as_array_mut().unwrap().iter_mut();
    let gpu = functions
        .find(|function| function["address"] == address)
        .unwrap();
    (gpu["link"]["lanes"], gpu["link_max"]["lanes"]) = (json!(4), json!(4));
    for (host, links) in [
        (single_links, "the GPUs' xGMI links"),
        (claims_x4, "the PCIe links of GPU2"),
    ] {
        assert_eq!(
            checked(&host.to_string())["not_judged"],
            json!([format!("{links} could not be judged")])
        );
    }
}

#[test]
fn a_fabric_with_no_subnet_manager_does_not_pass() {
    let check = |dump: String| piped(&["fabric", "check", "-", "--json"], dump).json();
    let links = include_str!("../fixtures/fabric/two-rails.iblinkinfo.txt");
    assert_eq!(check(links.to_owned())["verdict"], "passed");
    assert_eq!(
        check(links.replace("Active/", "Initialize/"))["verdict"],
        "unchecked"
    );
}

#[test]
fn a_log_of_some_ranks_says_so() {
    let rank = LOG
        .lines()
        .find(|line| line.ends_with("Init START"))
        .unwrap();
    let text = piped(&["nccl", "-"], rank.replace("START", "COMPLETE\n")).ok();
    assert!(
        text.contains("Not sure: the log shows 1 of the job's 4 ranks"),
        "{text}"
    );
    assert!(
        last_line(&text).starts_with("no problems found in what was seen"),
        "{text}"
    );
}
