//! `topo check`, through the real binary. The faults are planted in reconstructed examples.

use crate::common;
use crate::common::{Run, command, piped, run, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

/// A DGX H100 whose GPU3 trained at x8, whose GPU5 has a link down, and whose mlx5_6 is slow.
fn faulty() -> Value {
    let mut capture = common::capture("dgx-h100");
    let gpu = capture["gpus"][3]["address"].clone();
    for function in capture["pci"].as_array_mut().unwrap() {
        if function["address"] == gpu {
            function["link"]["lanes"] = json!(8);
        } else if function["rdma"][0]["name"] == "mlx5_6" {
            function["rdma"][0]["ports"][0]["mbits_per_s"] = json!(200_000);
        }
    }
    capture["gpus"][5]["nvlinks"][7] = json!({ "index": 7, "state": 0 });
    capture
}

fn check(capture: &Value, flags: &[&str]) -> Run {
    piped(&[&["check", "-"], flags].concat(), capture.to_string())
}

#[test]
fn faults_come_with_their_cost_and_fix() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("host.json");
    fs::write(&file, faulty().to_string()).unwrap();
    let run = run(command(&["check", "--verbose"])
        .arg(file)
        .env("COLUMNS", "80"));
    assert_eq!(run.status, 1);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn json_has_the_findings_and_how_the_other_rules_ended() {
    let report = check(
        &faulty(),
        &["--json", "--ignore", "nic-degraded,cuda-order"],
    )
    .json();
    assert_eq!(report["schema"], "topo.check/1");
    let brief = |f: &Value| {
        json!([
            f["rule"],
            f["severity"],
            f["devices"],
            f["cost_gbytes_per_s"]
        ])
    };
    let findings: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(brief)
        .collect();
    let expected = [
        json!(["pcie-width", "error", ["GPU3"], 31.51]),
        json!(["nvlink-down", "error", ["GPU5"], 25.0]),
    ];
    assert_eq!(findings, expected);
    assert_eq!(report["ignored"], json!(["nic-degraded", "cuda-order"]));
    assert!(
        report["passed"]
            .as_array()
            .unwrap()
            .contains(&json!("pcie-speed"))
    );
    assert_eq!(report["not_checked"][0]["rule"], "bar-size");
}

#[test]
fn fail_on_sets_the_least_severity_that_fails() {
    for (example, statuses) in [
        ("example:dgx-h100", [0, 0, 0]),
        ("example:b300", [0, 0, 1]),
        ("example:desktop", [0, 1, 1]),
    ] {
        let status = |least| topo(&["check", example, "--fail-on", least]).status;
        assert_eq!(
            ["error", "warning", "note"].map(status),
            statuses,
            "{example}"
        );
    }
    let ignored = ["--ignore", "pcie-width", "--ignore", "nvlink-down"];
    assert_eq!(check(&faulty(), &ignored).status, 0);
}

#[test]
fn show_lists_the_faults_and_still_exits_0() {
    let text = unwrapped(&piped(&["show", "-"], faulty().to_string()).ok());
    assert!(
        text.contains("error nvlink-down: GPU5 has 17 of 18"),
        "{text}"
    );
}

#[test]
fn mistaken_arguments_are_refused() {
    assert!(
        topo(&["check", "--ignore", "pcie-with"])
            .refused()
            .contains("pcie-width")
    );
    assert!(
        topo(&["check", "--explain", "nvlink"])
            .refused()
            .contains("nvlink-down")
    );
    assert!(
        topo(&["check", "example:h20", "--pid", "1"])
            .refused()
            .contains("--pid")
    );
    let absent = topo(&["check", "--no-nvml", "--pid", "4294967295"]).refused();
    assert!(absent.contains("no process has pid"), "{absent}");
}

#[test]
fn the_readers_environment_does_not_touch_a_file() {
    let arguments = ["check", "example:dgx-h100", "--json"];
    let variables = [("NCCL_IB_HCA", "nothing"), ("CUDA_VISIBLE_DEVICES", "9")];
    assert_eq!(
        run(command(&arguments).envs(variables)).ok(),
        topo(&arguments).ok()
    );
}

#[test]
fn a_host_with_no_gpu_does_not_read_as_healthy() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("sys")).unwrap();
    let run =
        run(command(&["check", "--no-nvml", "--format", "nagios", "--root"]).arg(root.path()));
    assert_eq!(run.status, 2);
    assert!(run.stdout.contains("no GPU was found"), "{}", run.stdout);
}

#[test]
fn nagios_gets_its_own_statuses_and_one_metrics_bar() {
    let nagios = |flags: &[&str]| topo(&[&["check", "--format", "nagios"], flags].concat());
    let blind =
        json!({ "schema": "topo.capture/1", "origin": { "source": "paste" }, "gpus": [{}] });
    for (run, status, start) in [
        (
            nagios(&["example:b300"]),
            0,
            "TOPO OK - no problems found, 2 notes | errors=0;",
        ),
        (nagios(&["example:desktop"]), 1, "TOPO WARNING - 1 warning"),
        (
            nagios(&["example:desktop", "--fail-on", "warning"]),
            2,
            "TOPO CRITICAL - 1 warning",
        ),
        (
            check(&faulty(), &["--format", "nagios"]),
            2,
            "TOPO CRITICAL - 2 errors, 1 warning",
        ),
        (
            check(&blind, &["--format", "nagios"]),
            3,
            "TOPO UNKNOWN - unchecked: the GPUs' PCIe links and NVLinks were not seen",
        ),
        (
            nagios(&["no|such\nfile"]),
            3,
            "TOPO UNKNOWN - no/such\\nfile",
        ),
        (
            nagios(&["example:h20", "-o", "/dev/null/x"]),
            3,
            "TOPO UNKNOWN - cannot write",
        ),
    ] {
        assert!(run.stdout.starts_with(start), "{}", run.stdout);
        assert_eq!(run.status, status, "{}", run.stdout);
        assert!(run.stdout.matches('|').count() <= 1, "{}", run.stdout);
    }
}

#[test]
fn text_from_a_file_stays_text() {
    let mut capture = common::capture("b300");
    for gpu in capture["gpus"].as_array_mut().unwrap() {
        gpu["name"] = json!("L20D\u{1b}[2J | x=1\nTOPO OK");
    }
    let text = check(&capture, &[]).ok();
    assert!(
        text.contains("L20D\\u{1b}[2J") && !text.contains('\u{1b}'),
        "{text}"
    );
    let nagios = check(&capture, &["--format", "nagios"]).ok();
    assert_eq!(
        (
            nagios.matches('|').count(),
            nagios.matches("\nTOPO").count()
        ),
        (1, 0)
    );
}

#[test]
fn metrics_replace_the_file_and_include_zeros() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("topo.prom");
    fs::write(&file, "old").unwrap();
    let run = check(
        &faulty(),
        &["--format", "prometheus", "-o", file.to_str().unwrap()],
    );
    assert_eq!((run.status, run.stdout.as_str()), (1, ""));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    let metrics = fs::read_to_string(file).unwrap();
    for line in [
        r#"topo_findings{rule="pcie-width",severity="error"} 1"#,
        r#"topo_findings{rule="pcie-speed",severity="error"} 0"#,
        r#"topo_check_skipped{rule="nccl-hca"} 1"#,
        r#"topo_check_skipped{rule="pcie-width"} 0"#,
        // 8 lanes of 32 GT/s at 128b/130b, and 17 links of 25 GB/s.
        r#"topo_link_ceiling_bytes_per_second{device="GPU3"} 31507692308"#,
        r#"topo_nvlink_ceiling_bytes_per_second{device="GPU5"} 425000000000"#,
    ] {
        assert!(
            metrics.lines().any(|own| own == line),
            "no {line} in {metrics}"
        );
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let examples = common::EXAMPLES.map(common::capture);
    for capture in examples.into_iter().chain([faulty()]) {
        let metrics = check(&capture, &["--format", "prometheus"]).stdout;
        assert!(metrics.contains("topo_findings{"));
        let mut promtool = Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        promtool
            .stdin
            .take()
            .unwrap()
            .write_all(metrics.as_bytes())
            .unwrap();
        assert!(promtool.wait().unwrap().success(), "{metrics}");
    }
}

#[test]
fn check_and_path_say_the_same_of_acs() {
    for (control, extent, is_complete) in [
        (0x1d, "", true),
        (0x5d, ", unless the device that sends it uses ATS", false),
        (0x08, ", for reads only", false),
    ] {
        let mut host = common::capture("dgx-h100");
        for function in host["pci"].as_array_mut().unwrap() {
            function["acs_control"] = control.into();
        }
        let run = |args: &[&str]| common::piped(args, host.to_string()).json();
        let found = run(&["check", "--json", "-"])["findings"][0].clone();
        assert_eq!(found["rule"], "acs-redirect");
        assert!(
            found["message"]
                .as_str()
                .unwrap()
                .ends_with(&format!("{control:#06x}{extent})"))
        );
        let path = run(&["path", "GPU0", "NIC0", "--json", "-"]);
        assert!(
            path["notes"][0]
                .as_str()
                .unwrap()
                .ends_with(&format!("across the switch{extent}."))
        );
        assert_eq!(path["ceiling"]["complete"], is_complete);
    }
}

/// A DGX H100 whose busy GPUs of these numbers trained at a generation and a width.
fn trained(gpus: &[usize], generation: u8, lanes: u8) -> String {
    let mut host = common::capture("dgx-h100");
    for gpu in gpus {
        let link = serde_json::json!({"generation": generation, "lanes": lanes});
        host["gpus"][gpu]["link"] = link.clone();
        host["gpus"][gpu]["utilization_percent"] = 99.into();
        host["gpus"][gpu]["serial"] = format!("16549{gpu}").into();
        let address = host["gpus"][gpu]["address"].clone();
        let mut functions = host["pci"].as_array_mut().unwrap().iter_mut();
        let function = functions
            .find(|function| function["address"] == address)
            .unwrap();
        (function["link"], function["slot"]) = (link, format!("2{gpu}").into());
    }
    host.to_string()
}

#[test]
fn a_link_that_is_narrow_and_slow_is_one_finding_with_its_values() {
    use serde_json::json;
    let host = trained(&[3], 3, 8);
    let report = common::piped(&["check", "--json", "-"], &host).json();
    assert_eq!(report["verdict"], "failed");
    let [found] = &report["findings"].as_array().unwrap()[..] else {
        panic!("{report:#}")
    };
    assert_eq!(
        (&found["rule"], &found["also"]),
        (&json!("pcie-width"), &json!(["pcie-speed"]))
    );
    let subject = &found["subjects"][0];
    assert_eq!(
        [&subject["name"], &subject["slot"], &subject["serial"]],
        ["GPU3", "23", "165493"]
    );
    // Gen3 x8 is 8 GT/s x 8 lanes x 128/130 / 8, and Gen5 x16 eight times that.
    for (what, observed, expected) in [
        ("lanes", json!(8), json!(16)),
        ("generation", json!(3), json!(5)),
        ("gbytes_per_s", json!(7.88), json!(63.02)),
    ] {
        let evidence = json!({"what": what, "observed": observed, "expected": expected});
        assert!(
            found["evidence"].as_array().unwrap().contains(&evidence),
            "{found:#}"
        );
    }
    let alone = common::piped(&["check", "--json", "--ignore", "pcie-width", "-"], &host).json();
    assert_eq!(alone["findings"][0]["rule"], "pcie-speed");
    let gauges = common::piped(&["check", "--format", "prometheus", "-"], &host).stdout;
    assert!(gauges.contains("topo_findings{rule=\"pcie-speed\",severity=\"error\"} 1\n"));
}

#[test]
fn eight_like_faults_are_printed_once() {
    let host = trained(&[0, 1, 2, 3, 4, 5, 6, 7], 5, 8);
    let text = common::unwrapped(&common::piped(&["check", "-"], &host).stdout);
    assert_eq!(text.matches("error pcie-width").count(), 1, "{text}");
    assert!(
        text.contains("and 7 like it: GPU1 (") && text.contains("slot 27)"),
        "{text}"
    );
    let report = common::piped(&["check", "--json", "--fail-on", "warning", "-"], &host).json();
    assert_eq!(report["findings"].as_array().unwrap().len(), 8);
    assert_eq!(report["verdict"], "failed");
}

#[test]
fn evidence_that_shows_no_link_is_unchecked_and_says_what_to_ask_for() {
    let matrix = "GPU0 GPU1 CPU Affinity\nGPU0 X PHB 0-7\nGPU1 PHB X 0-7\n";
    let run = common::piped(&["check", "--json", "-"], matrix);
    assert_eq!(run.status, 0);
    let report = run.json();
    assert_eq!(report["verdict"], "unchecked");
    assert_eq!(report["next"][0]["command"], "sudo lspci -vvv");
    assert!(
        report["next"][0]["rules"]
            .as_array()
            .unwrap()
            .contains(&"pcie-width".into())
    );
    assert!(
        !common::piped(&["check", "-"], matrix)
            .ok()
            .contains("no problems found")
    );
    let healthy = common::topo(&["check", "--json", "example:dgx-h100"]).json();
    assert_eq!(healthy["verdict"], "passed");
}

#[test]
fn a_gpu_with_fewer_c2c_links_than_its_like_is_an_error() {
    let mut host = common::capture(
        common::nvidia_examples()
            .find(|line| line.contains("gb200"))
            .unwrap(),
    );
    host["gpus"][2]["c2c"]["active_links"] = 3.into();
    let report = common::checked(&host.to_string());
    assert_eq!(common::problems(&report), ["nvlink-down"]);
    assert_eq!(report["findings"][0]["devices"][0], "GPU2");
}

#[test]
fn a_data_direct_function_whose_nic_is_gone_is_a_warning() {
    let mut host = common::capture("gb300");
    let pci = host["pci"].as_array_mut().unwrap();
    pci.remove(
        pci.iter()
            .position(|function| function["dma_function"].is_string())
            .unwrap(),
    );
    let report = common::checked(&host.to_string());
    assert!(
        report["findings"]
            .to_string()
            .contains("has no NIC, where the others do"),
        "{report}"
    );
}

#[test]
fn a_ticket_says_what_a_flag_could_not_check() {
    let ticket = common::topo(&[
        "check",
        "example:h20",
        "--since",
        "example:dgx2",
        "--format",
        "csv",
    ])
    .stdout;
    assert!(ticket.contains("h20,link-errors,unchecked,"), "{ticket}");
}

#[test]
fn a_lost_link_does_not_hide_a_baseboard_that_is_split_in_pairs() {
    let text = include_str!("inputs/bridged.txt")
        .replace("A100 80GB PCIe", "A100-SXM4-80GB")
        .replace("GPU0\t X \tNODE\tNV12", "GPU0\t X \tNODE\tNV11")
        .replace("GPU2\tNV12", "GPU2\tNV11");
    let report = common::checked(&text);
    let what = |at: usize| {
        report["findings"][at]["message"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(what(0).starts_with("only 4 of the 28 pairs"), "{report}");
    assert!(what(1).contains("NV11"), "{report}");
}
