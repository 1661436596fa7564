//! `topo check` as a gate: baselines, waivers, tickets, fleets and counters. Every fault is planted
//! in a reconstructed example.

use crate::common;
use crate::common::sysfs::{GPUS, NIC, Tree};
use crate::common::{Run, command, items, problems, run, topo, unwrapped};
use serde_json::{Value, json};
use std::{fs, sync::LazyLock};

static GOOD: LazyLock<Value> = LazyLock::new(|| common::capture("dgx-h100"));
const GPU3: &str = "0000:53:00.0";

struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("golden.json", &*GOOD);
        desk
    }

    fn write(&self, name: &str, text: impl ToString) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string()).unwrap();
    }

    /// Writes `FOLDER/NAME.json`.
    fn host(&self, path: &str, plant: impl FnOnce(&mut Value)) {
        let mut host = GOOD.clone();
        host["host"]["name"] = json!(path.rsplit('/').next());
        plant(&mut host);
        self.write(&format!("{path}.json"), host);
    }

    fn topo(&self, line: &str) -> Run {
        run(command(&Vec::from_iter(line.split(' '))).current_dir(&self.0))
    }

    fn check(&self, line: &str) -> Value {
        self.topo(&format!("check --json {line}")).json()
    }

    fn ticket(&self, line: &str) -> Vec<Vec<String>> {
        let text = self.topo(&format!("check --format csv {line}")).stdout;
        csv::Reader::from_reader(text.as_bytes())
            .deserialize()
            .map(Result::unwrap)
            .collect()
    }
}

fn function(host: &mut Value, is_it: impl Fn(&Value) -> bool) -> &mut Value {
    host["pci"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|own| is_it(own))
        .unwrap()
}

fn link(host: &mut Value, gpu: usize) -> &mut Value {
    &mut function(host, |own| own["address"] == GOOD["gpus"][gpu]["address"])["link"]
}

fn rdma(host: &mut Value, nic: usize) -> &mut Value {
    &mut function(host, |own| own["rdma"][0]["name"] == format!("mlx5_{nic}"))["rdma"][0]
}

fn port(host: &mut Value, nic: usize) -> &mut Value {
    &mut rdma(host, nic)["ports"][0]
}

fn hang(host: &mut Value) {
    (host["gpus"], host["gpu_pairs"], host["driver"]) =
        (json!([]), json!([]), json!({"cut_short": true}));
    host["gaps"] = json!([{"topic": "driver", "reason": "it did not answer within 10 s", "cause": "timed-out"}]);
}

fn kinds(report: &Value) -> Vec<String> {
    let own = items(&report["findings"])
        .iter()
        .filter(|finding| finding["rule"] == "baseline");
    own.map(|finding| {
        format!("{} {}", finding["severity"], finding["evidence"][0]["what"]).replace('"', "")
    })
    .collect()
}

#[test]
fn a_baseline_finds_what_no_rule_can() {
    const GIB: u64 = 1 << 30;
    type Plant = fn(&mut Value);
    let desk = Desk::new();
    let faults: [(Plant, &[&str]); 8] = [
        (
            |host| host["numa"][1]["memory_bytes"] = json!(896 * GIB),
            &["error memory"],
        ),
        (
            |host| host["numa"][0]["memory_bytes"] = json!(1006 * GIB),
            &[],
        ),
        (
            |host| host["gpus"][2]["memory_bytes"] = json!(64 * GIB),
            &["error memory"],
        ),
        (
            |host| host["gpus"][2]["memory_bytes"] = json!(81_559_u64 << 20),
            &[],
        ),
        (
            |host| function(host, |f| f["address"] == GPU3)["max_payload_bytes"] = json!(128),
            &["error payload"],
        ),
        (
            |host| (0..8).for_each(|nic| port(host, nic)["link_layer"] = json!("Ethernet")),
            &["error nic-state"],
        ),
        (
            |host| host["driver"]["version"] = json!("580.65.06"),
            &["warning software"],
        ),
        (|host| host["host"]["kernel"] = json!("6.8.0"), &[]),
    ];
    for (plant, expected) in faults {
        desk.host("a", plant);
        assert_eq!(kinds(&desk.check("a.json --expect golden.json")), expected);
        let is_error = expected.iter().any(|line| line.starts_with("error"));
        assert_eq!(
            desk.topo("diff golden.json a.json").status,
            i32::from(is_error),
            "{expected:?}"
        );
    }
}

#[test]
fn a_baseline_names_the_card_with_other_firmware_and_the_place_of_one_that_is_gone() {
    let desk = Desk::new();
    let flash =
        |host: &mut Value| (0..8).for_each(|nic| rdma(host, nic)["firmware"] = json!("28.39.1002"));
    desk.host("good", flash);
    desk.host("a", |host| {
        flash(host);
        rdma(host, 5)["firmware"] = json!("28.36.1010");
        host["pci"]
            .as_array_mut()
            .unwrap()
            .retain(|own| own["rdma"][0]["name"] != "mlx5_3");
    });
    let rows = desk.ticket("a.json --expect good.json");
    let own = rows
        .iter()
        .filter(|row| row[1] == "baseline")
        .map(|row| [2, 4, 7, 8].map(|at| &*row[at]));
    assert_eq!(
        Vec::from_iter(own),
        [
            ["error", "'0000:54:00.0", "missing", "present"],
            ["warning", "0000:b4:00.0", "'28.36.1010", "'28.39.1002"]
        ]
    );
}

#[test]
fn a_baseline_that_any_host_would_match_is_refused() {
    let desk = Desk::new();
    desk.host("hung", hang);
    desk.write("env.txt", "NCCL_DEBUG=INFO\n");
    desk.write(
        "cut.json",
        &serde_json::to_string_pretty(&*GOOD).unwrap()[..900],
    );
    for (file, cause) in [
        ("hung.json", "did not answer"),
        ("env.txt", "env.txt"),
        ("cut.json", "cut.json: line "),
        ("none.json", "none.json"),
    ] {
        assert!(
            desk.topo(&format!("check golden.json --expect {file}"))
                .refused()
                .contains(cause),
            "{file}"
        );
    }
}

#[test]
fn a_required_rule_that_could_not_look_fails() {
    let desk = Desk::new();
    assert_eq!(
        desk.topo("check golden.json --require pcie-width,acs-redirect")
            .status,
        0
    );
    let report = desk.check("golden.json --require link-errors");
    assert_eq!(
        (problems(&report), &report["verdict"]),
        (vec!["incomplete"], &json!("failed"))
    );
    desk.topo("check golden.json --require baseline").refused();
    desk.topo("check golden.json --require pcie-width --ignore pcie-width")
        .refused();
}

fn waiver(rule: &str, more: &str) -> String {
    format!("[[waiver]]\nrule = \"{rule}\"\nreason = \"RMA 7\"\n{more}\n")
}

#[test]
fn a_waiver_hides_only_its_own_fault() {
    let desk = Desk::new();
    desk.host("gpu7", |host| {
        link(host, 3)["lanes"] = json!(8);
        host["gpus"][3]["serial"] = json!("0324");
        function(host, |own| own["address"] == GPU3)["slot"] = json!("23");
    });
    for (more, why_unused) in [
        ("", None),
        (
            "at = '53:00.0'\nobserved = 'x8'\nhosts = 'gpu[1-8]'\nuntil = 2999-01-01",
            None,
        ),
        ("at = 23\nobserved = 8\nuntil = '2999-01-01'", None),
        ("at = \"'0324\"\nhosts = ['a', 'GPU7.example.org']", None),
        ("observed = 'x4'", Some("unmatched")),
        ("at = '0000:43:00.0'", Some("unmatched")),
        ("hosts = 'gpu[1-6]'", Some("other-hosts")),
        ("until = 2020-01-31", Some("expired")),
    ] {
        desk.write("w.toml", waiver("pcie-width", more));
        let report = desk.check("gpu7.json --waivers w.toml --expect golden.json");
        let (verdict, waived) = if why_unused.is_some() {
            ("failed", 0)
        } else {
            ("passed", 2)
        };
        assert_eq!(
            json!([
                report["verdict"],
                items(&report["waived"]).len(),
                report["unused_waivers"][0]["why"]
            ]),
            json!([verdict, waived, why_unused]),
            "{more}"
        );
    }
}

#[test]
fn a_waiver_does_not_grow_with_the_fault() {
    let desk = Desk::new();
    let waivers = waiver("pcie-width", &format!("at = '{GPU3}'"))
        + &waiver("nic-degraded", "at = '0000:14:00.0'")
        + &waiver("nic-degraded", "observed = '200 Gb/s'");
    desk.write("w.toml", waivers);
    let left = |plant: fn(&mut Value)| {
        desk.host("a", plant);
        problems(&desk.check("a.json --waivers w.toml")).join(" ")
    };
    assert_eq!(left(|host| port(host, 0)["state"] = json!(1)), "");
    assert_eq!(
        left(|host| (0..8).for_each(|nic| port(host, nic)["state"] = json!(1))),
        "nic-degraded"
    );
    assert_eq!(
        left(|host| port(host, 4)["mbits_per_s"] = json!(200_000)),
        ""
    );
    assert_eq!(
        left(|host| port(host, 4)["state"] = json!(1)),
        "nic-degraded"
    );
    assert_eq!(
        left(|host| [3, 4]
            .into_iter()
            .for_each(|gpu| link(host, gpu)["lanes"] = json!(8))),
        "pcie-width"
    );
    let narrow_and_slow = |host: &mut Value| {
        *link(host, 3) = json!({"generation": 3, "lanes": 8});
        host["gpus"][3]["utilization_percent"] = json!(90);
    };
    assert_eq!(left(narrow_and_slow), "pcie-width");
}

#[test]
fn what_is_left_out_stays_visible_in_every_format() {
    let desk = Desk::new();
    desk.host("all/gpu1", |host| link(host, 3)["lanes"] = json!(8));
    desk.write(
        "w.toml",
        waiver("pcie-width", "") + &waiver("nvlink-down", ""),
    );
    let forms = [
        (
            "all/gpu1.json",
            &["text", "json", "csv", "nagios", "prometheus"][..],
        ),
        ("all", &["text", "json", "csv"]),
    ];
    for (source, format) in forms
        .iter()
        .flat_map(|case| case.1.iter().map(|format| (case.0, format)))
    {
        let text = desk
            .topo(&format!(
                "check {source} --waivers w.toml --ignore cuda-order --format {format}"
            ))
            .ok();
        let words = match *format {
            "prometheus" => [
                "_waived{rule=\"pcie-width\"} 1",
                "_ignored{rule=\"cuda-order\"} 1",
                "{why=\"unmatched\"} 1",
            ],
            _ => ["RMA 7", "cuda-order", "the waiver at line 5"],
        };
        assert!(
            words.iter().all(|word| text.contains(word)) && text.contains("waived"),
            "{source} {format}: {text}"
        );
    }
}

#[test]
fn a_bad_waiver_is_refused_with_its_line() {
    let desk = Desk::new();
    for (text, cause) in [
        (waiver("pcie-widht", ""), "line 2: there is no rule"),
        (
            waiver("pcie-width", "at = 'GPU3'"),
            "line 4: GPU3 becomes another device",
        ),
        (
            waiver("pcie-width", "host = 'a'"),
            "line 4: unknown field `host`",
        ),
        (
            waiver("pcie-width", "hosts = 'a[1-'"),
            "line 4: \"a[1-\" lacks",
        ),
        (
            waiver("pcie-width", "until = '31/01/2027'"),
            "line 4: \"31/01/2027\" is no date",
        ),
        (waiver("pcie-width", "until = '2027-02-30'"), "line 4"),
        (waiver("pcie-width", "at = []"), "line 4: expected text"),
        (waiver("pcie-width", "at = “23”"), "curly quotes"),
        (
            waiver("pcie-width", "").replace("RMA 7", " "),
            "line 3: the reason is empty",
        ),
        (
            "\n[[waiver]]\nrule = 'pcie-width'".to_owned(),
            "line 2: missing field `reason`",
        ),
        (
            waiver("pcie-width", "").replace("waiver", "waivers"),
            "line 1: unknown field",
        ),
    ] {
        desk.write("w.toml", text);
        let said = desk.topo("check golden.json --waivers w.toml").refused();
        assert!(
            said.contains("w.toml: line ") && said.contains(cause),
            "{said}"
        );
    }
    desk.write("nodes", "gpu1 # ours\ngpu[4-2]\n");
    assert!(
        desk.topo("check . --nodes ./nodes")
            .refused()
            .contains("./nodes: line 2")
    );
}

#[test]
fn each_host_keeps_its_own_values() {
    let desk = Desk::new();
    desk.host("all/gpu1", |host| link(host, 3)["lanes"] = json!(8));
    desk.host("all/gpu2", |host| link(host, 3)["lanes"] = json!(4));
    desk.host("all/gpu3", |host| {
        port(host, 6)["mbits_per_s"] = json!(200_000)
    });
    desk.host("all/gpu4", |host| {
        port(host, 6)["state"] = json!(1);
        host["host"]["serial"] = json!("C81");
        host["host"]["name"] = json!("=cmd|x");
    });
    assert_eq!(items(&desk.check("all")["findings"]).len(), 4);
    let rows = desk.ticket("all");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| [0, 3, 6, 7, 8].map(|at| &*row[at]))),
        [
            ["'=cmd|x", "NIC6 (mlx5_6)", "chassis C81", "down", "active"],
            ["gpu1", "GPU3", "", "x8", "x16"],
            ["gpu2", "GPU3", "", "x4", "x16"],
            ["gpu3", "NIC6 (mlx5_6)", "", "200 Gb/s", "400 Gb/s"],
        ]
    );
}

#[test]
fn a_host_of_the_list_is_never_passed_over() {
    let desk = Desk::new();
    // A time in the future is fresh.
    desk.host("all/gpu1", |host| {
        host["origin"]["unix_time_s"] = json!(9_000_000_000_u64)
    });
    desk.host("all/gpu2", |host| {
        host["origin"]["unix_time_s"] = json!(1_700_000_000)
    });
    desk.write("all/gpu3.json", "");
    desk.write(
        "all/gpu4.json",
        json!({"schema": "topo.capture/1", "origin": {"source": "probe"}}),
    );
    desk.host("all/gpu5", |host| host["host"]["name"] = json!("gpu1"));
    desk.host("all/other", hang);
    desk.write("all/notes.txt", "to do");
    let done = desk.topo("check all --nodes gpu[1-6] --max-age 2d --json");
    assert_eq!(done.status, 1);
    let report = done.json();
    let each = items(&report["hosts"])
        .iter()
        .map(|host| problems(host).join(" "));
    assert_eq!(
        Vec::from_iter(each),
        [
            "",
            "host-stale",
            "host-missing",
            "host-missing",
            "host-missing",
            "host-missing"
        ]
    );
    assert_eq!(desk.topo("check all --nodes gpu[1-2]").status, 0);
    assert_eq!(desk.topo("check all --nodes cpu1").status, 1);
}

#[test]
fn a_dead_driver_is_an_error_and_stands_apart() {
    let desk = Desk::new();
    (1..=2).for_each(|number| desk.host(&format!("all/gpu{number}"), |_| ()));
    desk.host("all/gpu3", hang);
    assert_eq!(desk.topo("check all/gpu3.json").status, 1);
    let report = desk.topo("diff all --json").json();
    assert_eq!(
        json!([
            report["groups"][1]["hosts"],
            report["groups"][1]["changes"][0]["kind"]
        ]),
        json!([["gpu3"], "gpu-state"])
    );
}

#[test]
fn a_diffs_json_leaves_nothing_out() {
    let desk = Desk::new();
    desk.host("a", |host| {
        host["pci"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|own| own["acs_control"] = json!(0x1d))
    });
    let text = desk.topo("diff golden.json a.json --json").stdout;
    assert!(
        text.contains("ACS redirect") && !text.contains(" more"),
        "{text}"
    );
}

#[test]
fn counts_are_judged_by_their_growth_or_beside_their_like() {
    let desk = Desk::new();
    let counted = |path: &str, boot: &str, [downs, symbols]: [u64; 2]| {
        desk.host(path, |host| {
            host["host"]["boot_id"] = json!(boot);
            (0..8).for_each(|nic| {
                port(host, nic)["counters"] = json!({"link_downed": 2, "symbol_error": 60})
            });
            port(host, 2)["counters"] = json!({"link_downed": downs, "symbol_error": symbols});
        });
    };
    counted("then/a", "first", [40, 60]);
    for (boot, counts, alone, since) in [
        ("first", [40, 60], true, false),
        ("first", [41, 60], true, true),
        ("first", [40, 63], true, false),
        ("first", [40, 900], true, true),
        ("second", [1, 70], false, false),
        ("second", [6, 0], false, true),
    ] {
        counted("now/a", boot, counts);
        let fires = |line| problems(&desk.check(line)).contains(&"link-errors");
        assert_eq!(
            [
                fires("now/a.json"),
                fires("now/a.json --since then/a.json"),
                fires("now --since then")
            ],
            [alone, since, since],
            "{boot} {counts:?}"
        );
        assert_eq!(desk.topo("diff then/a.json now/a.json").status, 0);
    }
    counted("now/b", "third", [2, 60]);
    assert!(
        unwrapped(&desk.topo("check now/b.json --since then").ok())
            .contains("no capture of this host")
    );
}

#[test]
fn the_probe_reads_counts_and_serials_and_anonymize_drops_the_serials() {
    let tree = Tree::server();
    tree.write("sys/class/dmi/id/chassis_serial", "CH-5EC4E7\n");
    tree.write("sys/class/infiniband/mlx5_0/fw_ver", "28.39.1002\n");
    tree.write(
        "sys/class/infiniband/mlx5_0/ports/1/counters/link_downed",
        "7\n",
    );
    tree.attribute(
        NIC,
        "vpd",
        b"\x82\x03\x00CX7\x90\x14\x00PN\x03MCXSN\x0bMT5EC4E7   \x78",
    );
    for (gpu, bad) in GPUS.iter().zip([4000, 0, 3, 0]) {
        tree.attribute(
            gpu,
            "aer_dev_correctable",
            format!("RxErr 0\nBadTLP {bad}\nNonFatalErr 9000\nTOTAL_ERR_COR 13000\n"),
        );
    }
    let probe = |args: &[&str]| topo(&[args, &["--root", tree.root(), "--no-nvml"]].concat());
    let report = probe(&["check", "--json"]).json();
    assert_eq!(
        json!([report["serial"], report["findings"][0]["message"]]),
        json!([
            "CH-5EC4E7",
            "GPU0 counted 4,000 corrected PCIe errors (a similar link has 0)"
        ])
    );
    let show = probe(&["show", "--json"]).json();
    assert_eq!(
        json!([show["devices"][4]["serial"], show["devices"][4]["firmware"]]),
        json!(["MT5EC4E7", "28.39.1002"])
    );
    let series = probe(&["check", "--format", "prometheus"]).stdout;
    for line in [
        r#"topo_link_errors_total{pci="0000:15:00.0",port="1",counter="link_downed"} 7"#,
        r#"topo_rdma_port_up{pci="0000:15:00.0",port="1"} 1"#,
        r#"topo_rdma_port_rate_bytes_per_second{pci="0000:15:00.0",port="1"} 25000000000"#,
        r#"topo_device_host_ceiling_bytes_per_second{pci="0000:91:00.0"} 31507692308"#,
    ] {
        assert!(
            series.lines().any(|own| own == line),
            "no {line} in {series}"
        );
    }
    assert!(
        !probe(&["capture", "--anonymize"])
            .ok()
            .to_uppercase()
            .contains("5EC4E7")
    );
}

#[test]
fn nagios_says_when_it_cannot_write() {
    let mut check = command(&["check", "example:h20", "--format", "nagios"]);
    let done = run(check.stdout(fs::File::create("/dev/full").unwrap()));
    assert!(
        done.status == 3 && done.stderr.contains("cannot write"),
        "{}",
        done.stderr
    );
}

#[test]
fn a_ticket_has_one_row_for_a_fault_that_the_baseline_shows_too() {
    let desk = Desk::new();
    desk.host("a", |host| link(host, 3)["lanes"] = json!(8));
    let rows = desk.ticket("a.json --expect golden.json");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row[1])),
        ["pcie-width"]
    );
    let rows = desk.ticket("a.json --expect golden.json --ignore pcie-width");
    assert_eq!(rows[0][1], "baseline");
}

#[test]
fn a_waiver_for_half_of_a_finding_names_the_other_half() {
    let desk = Desk::new();
    desk.host("a", |host| {
        *link(host, 3) = json!({"generation": 3, "lanes": 8});
        host["gpus"][3]["utilization_percent"] = json!(99);
        host["gpus"][3]["performance_state"] = json!(0);
        host["gpus"][3]["link"] = json!({"generation": 3, "lanes": 8});
    });
    let said = |more| {
        desk.write("w.toml", waiver("pcie-width", more));
        desk.check("a.json --waivers w.toml")["unused_waivers"][0]["message"].to_string()
    };
    let (unused, elsewhere) = (said(""), said("at = '0000:43:00.0'"));
    assert!(unused.contains("also of pcie-speed"), "{unused}");
    assert!(elsewhere.contains("matches nothing"), "{elsewhere}");
}
