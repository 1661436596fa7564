//! The kernel's log, pasted and live, beside the wiring.

use super::{GPU3, beside, causes, evidence, xid};
use crate::common::sysfs::Tree;
use crate::common::{capture, checked, items, piped, problems, topo};
use serde_json::json;

/// Lines of the kernel's, one a second from `start`.
fn dmesg(start: u32, lines: &[&str]) -> String {
    let stamped =
        |(second, line): (u32, &&str)| format!("[{second:5}.000100] {}\n", line.trim_end());
    String::from_iter((start..).zip(lines).map(stamped))
}

#[test]
fn the_cause_is_reported_with_its_count_and_line_and_not_what_follows() {
    let (lost, cleanup) = (xid(GPU3, 79), xid(GPU3, 45));
    let text = "It died overnight.\n".to_owned()
        + &dmesg(100, &[&lost, &cleanup, &cleanup, &lost])
        + "RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)\n";
    let report = checked(&text);
    assert_eq!(causes(&report), ["error device-missing xid-79"]);
    assert_eq!(
        ["count", "line"].map(|what| evidence(&report["findings"][0], what)),
        [2, 2]
    );
}

#[test]
fn an_address_becomes_a_gpu_and_is_one_finding_with_the_gpu_that_the_driver_lost() {
    let mut host = capture("dgx-h100");
    assert_eq!(
        beside(&host, &xid(GPU3, 79))["findings"][0]["devices"],
        json!(["GPU3"])
    );
    host["gpus"][3] = json!({"index": 3, "address": "0000:53:00.0", "error": 15});
    let both = beside(&host, &xid(GPU3, 79));
    assert_eq!(problems(&both), ["device-missing"]);
    let values = ["nvml_error", "cause"].map(|what| evidence(&both["findings"][0], what));
    assert_eq!(json!(values), json!([15, "xid-79"]));
}

#[test]
fn a_pcie_error_counts_only_on_the_way_to_a_gpu_or_a_nic() {
    let host = capture("dgx-h100");
    let port_above = |class: &str| {
        let mut functions = items(&host["pci"]).iter();
        functions
            .find(|function| function["class"] == class)
            .unwrap()["parent"]
            .as_str()
            .unwrap()
    };
    let error = |port: &str| {
        format!(
            "pcieport {port}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer\n"
        )
    };
    let report = beside(&host, &error(port_above("0302")));
    assert_eq!(problems(&report), ["link-errors"]);
    assert_eq!(report["findings"][0]["devices"][0], "GPU0");
    assert_eq!(
        beside(&host, &error(port_above("0108")))["verdict"],
        "passed"
    );
    // Alone, nothing says what is behind the port.
    let alone = checked(&error("0000:40:01.1"));
    assert_eq!(
        [&alone["verdict"], &alone["next"][0]["command"]],
        ["warned", "sudo lspci -vvv"]
    );
    // A boot's own list of devices does.
    let boot = |class: &str| {
        let below = format!("pci 0000:41:00.0: [10de:2204] type 00 class 0x{class}00");
        let port = "pci 0000:40:01.1: [1022:1483] type 01 class 0x060400";
        let buses = "pci 0000:40:01.1: PCI bridge to [bus 41]";
        dmesg(1, &[port, &below, buses, &error("0000:40:01.1")])
    };
    assert_eq!(problems(&checked(&boot("0300"))), ["link-errors"]);
    assert_eq!(problems(&checked(&boot("0108"))), [""; 0]);
}

#[test]
fn boots_are_kept_apart() {
    let (lost, start) = (xid(GPU3, 79), "Linux version 6.8.0");
    let earlier = dmesg(900, &[&lost]) + &dmesg(0, &[start]);
    assert_eq!(
        causes(&checked(&earlier)),
        ["warning device-missing xid-79"]
    );
    let again = earlier + &dmesg(20, &[&lost]);
    assert_eq!(causes(&checked(&again)), ["error device-missing xid-79"]);
}

#[test]
fn a_bar_that_gets_its_place_later_has_not_failed() {
    let failed = "nvidia 0000:41:00.0: BAR 1: failed to assign [mem size 0x800000000 64bit pref]";
    let assigned =
        "nvidia 0000:41:00.0: BAR 1: assigned [mem 0x38000000000-0x387ffffffff 64bit pref]";
    assert_eq!(problems(&checked(&dmesg(1, &[failed, assigned]))), [""; 0]);
    assert_eq!(
        problems(&checked(&dmesg(1, &[assigned, failed]))),
        ["bar-size"]
    );
}

#[test]
fn a_healthy_kernel_log_is_read_and_passes_nothing() {
    let lines = [
        "Linux version 6.8.0",
        "pcieport 0000:00:01.1: AER: enabled with IRQ 28",
    ];
    let report = checked(&dmesg(0, &lines));
    assert_eq!(
        json!([report["verdict"], report["findings"]]),
        json!(["unchecked", []])
    );
}

#[test]
fn a_bug_reports_logs_are_read() {
    let rule = "____________________________________________\n\n";
    let journal = |boot, line: &str| {
        format!("{rule}journalctl -b -{boot}:\nMar 04 14:11:02 n1 kernel: {line}")
    };
    let report = format!(
        "Start of NVIDIA bug report log file.\n{}{}{rule}End of NVIDIA bug report log file.\n",
        journal(0, &xid(GPU3, 74)),
        journal(1, &xid("PCI:0000:13:00", 79))
    );
    let expected = [
        "error nvlink-errors xid-74",
        "warning device-missing xid-79",
    ];
    assert_eq!(causes(&checked(&report)), expected);
}

#[test]
fn a_live_hosts_old_event_is_a_warning_with_its_age_and_since_leaves_it_out() {
    let tree = Tree::server();
    tree.write("proc/uptime", "90000.12 1.0\n");
    tree.write("dev/kmsg", format!("4,100,3600000000,-;{}", xid(GPU3, 79)));
    let probed = topo(&["capture", "--root", tree.root()]).json();
    assert_eq!(probed["failures"][0]["age_s"], 86_400);
    let at = |time: u64| {
        let mut host = capture("dgx-h100");
        host["origin"]["unix_time_s"] = json!(time);
        host
    };
    let mut healthy = at(1_000_000);
    healthy["failures"] = probed["failures"].clone();
    let report = checked(&healthy.to_string());
    assert_eq!(causes(&report), ["warning device-missing xid-79"]);
    assert!(
        report["findings"][0]["message"]
            .as_str()
            .unwrap()
            .contains("1 day ago")
    );
    for (age_s, is_reported) in [(3_600, false), (90_000, true)] {
        tree.write("earlier.json", at(1_000_000 - age_s).to_string());
        let path = tree.path("earlier.json");
        let run = piped(
            &["check", "-", "--json", "--since", path.to_str().unwrap()],
            healthy.to_string(),
        );
        assert_eq!(
            problems(&run.json()).contains(&"device-missing"),
            is_reported
        );
    }
}
