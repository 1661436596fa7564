//! What becomes of one line: its fix, its quotation, and its place in a capture.

use super::{GPU3, beside, causes, timeout, unanswered, xid};
use crate::common::{capture, checked, items, piped, problems, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;

#[test]
fn what_has_no_row_is_quoted_and_never_passed() {
    let line = "n1:7:7 [0] init.cc:1 NCCL WARN The flux is out of joint\n";
    let mut host = capture("dgx-h100");
    host["host"]["name"] = json!("n1");
    let report = beside(&host, line);
    assert_eq!(
        json!([report["verdict"], problems(&report)]),
        json!(["warned", ["failure-unexplained"]])
    );
    let text = unwrapped(&piped(&["check", "-"], line).ok());
    assert!(
        text.contains("line 1: \"init.cc:1 NCCL WARN The flux is out of joint\""),
        "{text}"
    );
}

#[test]
fn the_applications_own_error_is_a_note_that_explains_the_others_timeouts() {
    let error = "[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB\n";
    let report = checked(&(error.to_owned() + &timeout(0)));
    assert_eq!(
        (problems(&report).len(), items(&report["findings"]).len()),
        (0, 1)
    );
    assert!(
        report["findings"][0]["message"]
            .as_str()
            .unwrap()
            .contains("interconnect is not at fault")
    );
    // An old Xid of some program's explains nothing.
    assert_eq!(
        problems(&checked(&(xid(GPU3, 43) + &timeout(0)))),
        ["job-stalled"]
    );
}

#[test]
fn a_fix_names_only_the_causes_that_the_wiring_leaves_open() {
    let error = "NCCL WARN NET/IB : Got completion from peer 10.0.0.2<4000> with error 4, opcode 0, \
                 len 0, vendor err 81\n";
    let fix = |report: &Value| {
        let mut findings = items(&report["findings"]).iter();
        findings
            .find(|finding| finding["rule"] == "nccl-failed")
            .unwrap()["fix"]
            .to_string()
    };
    let alone = checked(error);
    assert!(fix(&alone).contains("if it is ACS"));
    assert_eq!(alone["next"][0]["command"], "sudo lspci -vvv");
    let mut host = capture("dgx-h100");
    assert!(!fix(&beside(&host, error)).contains("ACS"));
    for function in host["pci"].as_array_mut().unwrap() {
        function["acs_control"] = json!(0x1d);
    }
    assert!(fix(&beside(&host, error)).starts_with("\"turn ACS off"));
}

#[test]
fn a_capture_keeps_the_lines_and_anonymizing_keeps_the_findings() {
    let text = format!(
        "{}Mar 04 14:11:02 larch7 kernel: {}\
         larch7:1:1 [0] /home/maria/nccl/src/init.cc:1 NCCL WARN odd state in /data/maria/run on \
         birch12.example.org and oak3 for user=maria at 10.61.3.11\n",
        unanswered(0, "10.61.3.12").replace("n0:", "larch7:"),
        xid(GPU3, 74).replace("python3", "secret_tool")
    );
    for text in [&text[..], text.lines().last().unwrap()] {
        let stored = piped(&["capture", "-"], text).ok();
        assert_eq!(checked(&stored)["findings"], checked(text)["findings"]);
        let anonymous = piped(&["capture", "-", "--anonymize"], text).ok();
        assert_eq!(causes(&checked(&anonymous)), causes(&checked(text)));
        for secret in [
            "larch",
            "birch",
            "oak",
            "maria",
            "10.61",
            "secret",
            "example.org",
        ] {
            assert!(!anonymous.contains(secret), "{secret} in {anonymous}");
        }
    }
}

#[test]
fn quoted_lines_are_bounded_and_stay_text_in_every_format() {
    let word = |number: usize| {
        String::from_iter(number.to_string().bytes().map(|digit| (digit + 55) as char))
    };
    let line = |number| {
        format!(
            "NCCL WARN =cmd|{} \u{1b}]0;x\u{7} <script> {}\n",
            word(number),
            "y".repeat(5000)
        )
    };
    let text = String::from_iter((0..500).map(line));
    assert!(piped(&["capture", "-"], &text).ok().len() < 20_000);
    for format in ["text", "csv", "nagios", "prometheus"] {
        let out = piped(&["check", "-", "--format", format], &text).stdout;
        assert!(
            out.len() < 20_000 && !out.contains(['\u{1b}', '\u{7}']),
            "{format}: {out}"
        );
        assert!(format != "nagios" || out.matches('|').count() == 1, "{out}");
    }
}

#[test]
fn a_failure_at_the_end_of_a_text_too_large_to_keep_is_found() {
    let text = format!("{}\n", "step 1 of 9: loss 0.5 ".repeat(200)).repeat(8_000) + &xid(GPU3, 79);
    assert!(text.len() > 32 << 20);
    assert_eq!(problems(&checked(&text)), ["device-missing"]);
}

#[test]
fn a_capture_of_the_first_release_keeps_the_causes_of_its_log() {
    let old = |causes: &[&str]| {
        let origin = json!({"source": "paste", "format": "nccl-log"});
        checked(
            &json!({"schema": "topo.capture/1", "origin": origin, "nccl": {"failures": causes}})
                .to_string(),
        )
    };
    for cause in [
        "shared-memory-full",
        "locked-memory",
        "nvlink-refused",
        "duplicate-gpu",
        "no-interface",
        "no-network",
        "fabric-not-ready",
        "nvls-refused",
        "rdma-unanswered",
    ] {
        let found = causes(&old(&[cause, "other"]));
        assert!(
            found.len() == 1 && found[0].starts_with("error") && found[0].ends_with(cause),
            "{found:?}"
        );
    }
    assert_eq!(problems(&old(&["other"])), ["failure-unexplained"]);
}

#[test]
fn each_row_is_listed_by_a_rule_that_exists() {
    let all = topo(&["check", "--explain", "--json"]).json();
    let files = fs::read_dir("src/import/failures/table").unwrap();
    let files = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().unwrap() == "toml");
    let text = String::from_iter(files.map(|path| fs::read_to_string(path).unwrap()));
    let rows = text.matches("[[failure]]").count() - text.matches("role = \"harmless\"").count();
    assert_eq!(items(&all["failures"]).len(), rows);
    assert!(
        topo(&["check", "--explain", "device-missing"])
            .ok()
            .contains("xid-79: ")
    );
}

#[test]
fn an_error_that_no_row_knows_is_noticed_by_its_form() {
    let matrix = "GPU0 GPU1\nGPU0 X NV12\nGPU1 NV12 X\n";
    let exception = "RuntimeError: the CUDA widget is upside down\n";
    let logged = "level=error msg=\"the nvidia widget will not turn\"\n";
    let complaint = "I could not get the GPUs to go faster\n";
    let is_noticed = |text: &str| problems(&checked(text)) == ["failure-unexplained"];
    let long_log = format!("{matrix}{}", "step 1 of 9: loss 0.5\n".repeat(4000));
    for (line, in_a_paste, in_a_long_log) in [
        (exception, true, true),
        (logged, true, false),
        (complaint, false, false),
    ] {
        assert!(is_noticed(line), "{line}");
        assert_eq!(is_noticed(&format!("{line}{matrix}")), in_a_paste, "{line}");
        assert_eq!(
            is_noticed(&format!("{line}{long_log}")),
            in_a_long_log,
            "{line}"
        );
    }
}

#[test]
fn the_line_after_last_error_is_read_without_its_warn() {
    let text = "Last error:\nDuplicate GPU detected : rank 0 and rank 1 both on CUDA device 7000\n";
    assert_eq!(causes(&checked(text)), ["error nccl-failed duplicate-gpu"]);
}

#[test]
fn a_harmless_line_alone_is_called_so() {
    let report = checked("Failed to open libibverbs.so[.1]\n");
    assert_eq!(
        json!([report["verdict"], report["findings"][0]["fix"]]),
        json!(["unchecked", "none"])
    );
}

#[test]
fn what_a_program_logs_in_passing_is_a_note_that_hides_no_other_line() {
    let aside = "I0312 08:15:00.100200 41 xla_bridge.py:600] Unable to initialize backend 'rocm'\n";
    assert_eq!(problems(&checked(aside)), [""; 0]);
    let both = aside.to_owned() + "Failed to polish the NVSwitch\n";
    assert_eq!(problems(&checked(&both)), ["failure-unexplained"]);
}

#[test]
fn a_line_with_ucxs_stamp_is_no_quiet_kernel_log() {
    let line = "[1700000000.100200] [n1:30 :0] cache.c:200 UCC  ERROR the cache is upside down\n";
    assert_eq!(problems(&checked(line)), ["failure-unexplained"]);
}

#[test]
fn an_error_of_amds_software_is_sent_to_no_tool_of_nvidias() {
    let report = checked("rocBLAS error: Could not initialize Tensile host:\n");
    let next = report["next"].to_string();
    assert!(
        next.contains("command") && !next.contains("nvidia-smi"),
        "{next}"
    );
}
