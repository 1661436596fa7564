//! The real nvml-wrapper path, through a stand-in library that is built here.

use crate::common;
use crate::common::driver::{DRIVER, build};
use crate::common::sysfs::{GPUS, Tree};
use crate::common::{Run, piped, unwrapped};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The folder of a stand-in that lacks the newer calls.
static OLD_DRIVER: LazyLock<PathBuf> = LazyLock::new(|| build("old-driver", &["-DOLD_DRIVER"]));

/// A made-up server, and the stand-in driver that answers for it.
struct Host {
    tree: Tree,
    driver: &'static Path,
    settings: Vec<(String, String)>,
}

impl Host {
    /// `settings` are the stand-in's variables: `NVLINK=pairs LOST=1`.
    fn new(settings: &str) -> Self {
        let settings = settings
            .split_whitespace()
            .map(|setting| setting.split_once('=').unwrap());
        let settings = settings
            .map(|(name, value)| (format!("STANDIN_{name}"), value.to_owned()))
            .collect();
        Self {
            tree: Tree::server(),
            driver: &DRIVER,
            settings,
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command =
            common::command(&[&args[..1], &["--root", self.tree.root()], &args[1..]].concat());
        command
            .env("LD_LIBRARY_PATH", self.driver)
            .env("STANDIN_GPUS", GPUS.join(","))
            .envs(self.settings.clone());
        command
    }

    fn run(&self, args: &[&str]) -> Run {
        common::run(&mut self.command(args))
    }

    fn show(&self) -> Value {
        self.run(&["show", "--json"]).json()
    }

    fn text(&self) -> String {
        unwrapped(&self.run(&["show"]).ok())
    }
}

/// GPU0's label with each other GPU.
fn row(show: &Value) -> [Value; 3] {
    ["GPU1", "GPU2", "GPU3"].map(|other| show["matrix"]["GPU0"][other]["label"].clone())
}

#[test]
fn direct_links_join_their_peers_at_the_nominal_rate() {
    let show = Host::new("NVLINK=pairs").show();
    assert_eq!(row(&show), ["NV12", "NODE", "SYS"]);
    assert_eq!(show["matrix"]["GPU2"]["GPU3"]["pcie_label"], "SYS");
    assert_eq!(
        show["matrix"]["GPU2"]["GPU3"]["ceiling"]["gbytes_per_s"],
        300.0
    );
    assert_eq!(show["machine"]["nvlink_arrangement"], "bridged-pairs");
}

#[test]
fn each_link_is_asked_about_itself() {
    let capture = Host::new("NVLINK=switch").run(&["capture"]).json();
    let link = &capture["gpus"][1]["nvlinks"][5];
    assert_eq!(
        (&link["errors"]["replay"], &link["peer_type"], &link["peer"]),
        (&json!(105), &json!(2), &Value::Null)
    );
}

#[test]
fn blackwells_error_fields_are_read() {
    let host = Host::new("NVLINK=switch COUNTS=blackwell");
    let errors = &host.run(&["capture"]).json()["gpus"][0]["nvlinks"][0]["errors"];
    let counts = ["received", "integrity", "effective", "symbol"].map(|name| &errors[name]);
    assert_eq!(counts, [208, 211, 219, 221]);
}

#[test]
fn hidden_switches_are_trusted_by_type_and_otherwise_inferred() {
    for (setting, inferred) in [("NVLINK=switch", false), ("NVLINK=hidden", true)] {
        let show = Host::new(setting).show();
        assert_eq!(row(&show), ["NV18"; 3]);
        assert_eq!(show["machine"]["nvswitch_inferred"], inferred);
    }
}

#[test]
fn a_link_that_is_down_does_not_count_and_a_sleeping_one_does() {
    let show = Host::new("NVLINK=switch DOWN=2:3 ASLEEP=1:0").show();
    assert_eq!(row(&show), ["NV18", "NV17", "NV18"]);
    assert_eq!(show["devices"][2]["nvlinks_inactive"], json!([3]));
}

#[test]
fn a_lost_gpu_does_not_hide_the_others() {
    for setting in ["NVLINK=switch LOST=1", "NVLINK=switch LOST_LATER=1"] {
        let host = Host::new(setting);
        let show = host.show();
        assert_eq!(row(&show), ["PIX", "NV18", "NV18"]);
        assert_eq!(show["devices"][1]["pci"], GPUS[1]);
        assert!(
            host.text()
                .contains("GPU (GPU1): the GPU has fallen off the bus")
        );
    }
}

#[test]
fn missing_symbols_cost_only_their_facts() {
    let show = Host {
        driver: &OLD_DRIVER,
        ..Host::new("NVLINK=pairs")
    }
    .show();
    assert_eq!(row(&show), ["NV12", "NODE", "SYS"]);
    assert_eq!(
        show["matrix"]["GPU0"]["GPU1"]["ceiling"]["gbytes_per_s"],
        300.0
    );
}

#[test]
fn a_hung_driver_leaves_what_sysfs_gave() {
    for setting in ["NVLINK=switch HANG=init", "NVLINK=switch HANG=0"] {
        let show = Host::new(setting)
            .run(&["show", "--json", "--timeout", "0.5"])
            .json();
        assert_eq!(row(&show), ["PIX", "NODE", "SYS"]);
        assert_eq!(show["nvlink_observed"], false);
        assert!(
            show["not_seen"]
                .to_string()
                .contains("did not answer within 0.5 s")
        );
    }
}

#[test]
fn a_crash_in_the_library_keeps_what_came_before() {
    let host = Host::new("NVLINK=switch CRASH=2");
    assert_eq!(row(&host.show()), ["NV18", "NODE", "SYS"]);
    assert!(host.text().contains("its library crashed"));
}

#[test]
fn each_refusal_to_start_has_its_own_words() {
    for (code, words) in [
        (9, "module is not loaded"),
        (18, "different versions"),
        (4, "no permission"),
        (28, "no GPU was found"),
    ] {
        assert!(
            Host::new(&format!("INIT={code}")).text().contains(words),
            "{words}"
        );
    }
}

#[test]
fn a_container_numbers_the_gpus_that_it_was_given_first() {
    let show = Host::new("GPUS=0000:91:00.0").show();
    assert_eq!(
        (&show["devices"][0]["pci"], &show["devices"][1]["pci"]),
        (&json!(GPUS[3]), &json!(GPUS[0]))
    );
}

#[test]
fn without_a_pci_tree_only_the_driver_labels_pairs() {
    let sandbox = |settings| {
        Host {
            tree: Tree::with_nodes(&[0, 1]),
            ..Host::new(settings)
        }
        .show()
    };
    assert_eq!(row(&sandbox("")), [Value::Null, Value::Null, Value::Null]);
    assert_eq!(row(&sandbox("LEVEL=40")), ["NODE"; 3]);
    assert_eq!(row(&sandbox("NVLINK=switch")), ["NV18"; 3]);
}

#[test]
fn the_drivers_label_is_kept_beside_the_traced_one() {
    let host = Host::new("LEVEL=50");
    let show = host.show();
    let cell = &show["matrix"]["GPU0"]["GPU2"];
    assert_eq!(
        (&cell["label"], &cell["driver_label"]),
        (&json!("NODE"), &json!("SYS"))
    );
    assert!(
        host.text()
            .contains("NODE* traced as NODE, but the driver says SYS")
    );
}

#[test]
fn c2c_fabric_and_p2p_are_read() {
    let host = Host::new("NVLINK=switch C2C=10 FABRIC=3 P2P=9");
    let show = host.show();
    assert_eq!(
        show["machine"]["nvlink_domains"],
        json!(["abababab-abab-abab-abab-abababababab.7"])
    );
    assert_eq!(show["matrix"]["GPU1"]["GPU0"]["p2p"], "#9");
    assert!(
        host.text()
            .contains("GPU to host RAM 450 all GPUs: 10 C2C links")
    );
}

#[test]
fn a_capture_gives_the_answers_that_the_live_host_gave() {
    let host = Host::new("NVLINK=pairs DOWN=0:4 LOST=3");
    let live = |args: &[&str]| {
        common::run(
            host.command(args)
                .env("NCCL_IB_HCA", "mlx5_9")
                .env("CUDA_VISIBLE_DEVICES", "1,0"),
        )
    };
    let capture = live(&["capture"]).ok();
    for args in [
        &["show"][..],
        &["show", "--json"],
        &["tree"],
        &["check"],
        &["bandwidth"],
        &["path", "GPU0", "NIC0"],
        &["place", "--count", "2"],
    ] {
        let (live, stored) = (live(args), piped(&[args, &["-"]].concat(), &capture));
        assert!(!live.stdout.is_empty(), "{args:?}: {}", live.stderr);
        assert_eq!(
            (live.status, live.stdout),
            (stored.status, stored.stdout),
            "{args:?}"
        );
    }
}

#[test]
fn an_anonymized_capture_has_no_identifiers_and_the_same_matrix() {
    let host = Host::new("NVLINK=switch FABRIC=3");
    let capture = |args: &[&str]| {
        common::run(
            host.command(args)
                .env("CUDA_VISIBLE_DEVICES", "GPU-5ec4e702"),
        )
        .ok()
    };
    let (plain, anonymous) = (capture(&["capture"]), capture(&["capture", "--anonymize"]));
    for secret in [
        "secret-host",
        "GPU-5ec4e7",
        "1655ec4e7",
        "5ec4:e700",
        "5e:c4:e7",
        "enx5ec4e7",
        "abababab",
    ] {
        assert!(
            plain.contains(secret) && !anonymous.contains(secret),
            "{secret}"
        );
    }
    assert_eq!(
        piped(&["show", "-", "--json"], anonymous).json()["matrix"],
        host.show()["matrix"]
    );
}

#[test]
fn calls_grow_with_gpus_times_links_and_four_a_pair() {
    for gpus in [2, 8] {
        let addresses: Vec<_> = (0..gpus).map(|gpu| format!("0000:e{gpu}:00.0")).collect();
        let host = Host::new(&format!("NVLINK=switch GPUS={}", addresses.join(",")));
        let log = host.tree.path("calls");
        common::run(host.command(&["capture"]).env("STANDIN_LOG", &log)).ok();
        let calls = std::fs::read_to_string(log).unwrap();
        let count = |words: &[&str]| {
            calls
                .lines()
                .filter(|call| words.iter().any(|word| call.contains(word)))
                .count()
        };
        assert_eq!(
            count(&["P2PStatus", "CommonAncestor"]),
            4 * gpus * (gpus - 1) / 2
        );
        // Two for each of 18 links, and four for the GPU.
        assert_eq!(count(&["NvLink", "FieldValues"]), gpus * (2 * 18 + 4));
        assert_eq!(count(&["Throttle", "Ecc", "Remapped"]), gpus);
        assert_eq!(count(&["Set", "Reset"]), 0);
    }
}

#[test]
fn a_rank_is_mapped_through_the_visible_devices() {
    let host = Host::new("");
    let mut command = host.command(&["place", "--rank", "--json"]);
    let placement = common::run(
        command
            .env("CUDA_VISIBLE_DEVICES", "3,2,0")
            .env("LOCAL_RANK", "1"),
    )
    .json();
    assert_eq!(placement["gpus"][0]["name"], "GPU2");
}

#[test]
fn show_asks_for_one_links_peer_and_says_what_a_capture_does() {
    let addresses = Vec::from_iter((0..8).map(|gpu| format!("0000:e{gpu}:00.0")));
    let host = Host::new(&format!("NVLINK=switch GPUS={}", addresses.join(",")));
    let log = host.tree.path("calls");
    let live = common::run(host.command(&["show", "--json"]).env("STANDIN_LOG", &log)).json();
    let calls = std::fs::read_to_string(log).unwrap();
    assert_eq!(
        calls
            .lines()
            .filter(|call| call.contains("NvLink") || call.contains("FieldValues"))
            .count(),
        8 * 5
    );
    let stored = common::shown(&common::run(&mut host.command(&["capture"])).ok());
    for key in ["matrix", "devices", "machine", "findings"] {
        assert_eq!(live[key], stored[key], "{key}");
    }
}

#[test]
fn a_gpus_own_faults_and_its_bar1_come_from_the_driver() {
    for (setting, rule, severity, what) in [
        ("ECC=2:3", "gpu-fault", "error", "uncorrectable_errors"),
        ("REMAP=2", "gpu-fault", "error", "remap_failed"),
        ("RECOVERY=2:1", "gpu-fault", "error", "recovery_action"),
        ("RESET=2", "gpu-fault", "error", "needs_reset"),
        ("SLOWED=2:72", "gpu-fault", "warning", "thermal_slowdown"),
        (
            "SLOWED=2:136 BUSY=90",
            "gpu-fault",
            "warning",
            "power_brake",
        ),
        ("BAR1=2:256", "bar-size", "note", "bar1_bytes"),
    ] {
        let report = Host::new(setting).run(&["check", "--json"]).json();
        let mut findings = common::items(&report["findings"]).iter();
        let found = findings.find(|found| found["rule"] == rule).expect(setting);
        assert_eq!(
            json!([
                found["severity"],
                found["devices"],
                found["evidence"][0]["what"]
            ]),
            json!([severity, ["GPU2"], what])
        );
    }
    // The power cap, and the slowdown that a change of clocks gives.
    let report = Host::new("SLOWED=2:12").run(&["check", "--json"]).json();
    assert!(common::items(&report["passed"]).contains(&json!("gpu-fault")));
}
