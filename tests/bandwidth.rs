//! `topo path` and `topo bandwidth`.
//!
//! The benchmark outputs here are reconstructed in each tool's layout.

use crate::common::{piped, topo, unwrapped};
use serde_json::{Value, json};

/// A command line as its arguments.
fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn views_have_snapshots() {
    for (name, line) in [
        ("path_relay", "path GPU0 GPU5 example:dgx1-v100"),
        ("path_both_routes", "path GPU0 GPU4 example:h20"),
        ("path_chipset", "path GPU0 GPU1 example:desktop"),
        ("path_no_p2p", "path GPU0 GPU1 example:cloud-vm"),
        ("path_nic", "path GPU0 mlx5_0 example:gb200"),
        ("matrix", "bandwidth example:dgx-h100"),
        (
            "host_to_gpu",
            "bandwidth --pattern host-to-gpu example:desktop",
        ),
        (
            "all_to_all",
            "bandwidth --pattern all-to-all example:dgx1-v100",
        ),
    ] {
        insta::assert_snapshot!(name, topo(&words(line)).ok());
    }
}

#[test]
fn a_gen6_gpu_is_limited_by_its_gen5_port() {
    let path = topo(&words("path GPU0 NUMA0 example:b300 --json")).json();
    assert_eq!(
        path["ceiling"],
        json!({"gbytes_per_s": 63.02, "complete": true})
    );
    let hop = &path["routes"][0]["hops"][0];
    assert_eq!(
        [
            &hop["pcie"]["device_max"]["generation"],
            &hop["pcie"]["port_max"]["generation"]
        ],
        [6, 5]
    );
    assert!(
        hop["limiting"] == true
            && hop["note"]
                .as_str()
                .unwrap()
                .contains("limited by the Gen5 x16 port")
    );
    // 63.02 x 256 / (256 + 24)
    assert_eq!(
        path["routes"][0]["payload"],
        json!([{"payload_bytes": 256, "gbytes_per_s": 57.61}])
    );
}

#[test]
fn a_p100_has_80_one_way_and_160_in_sum() {
    assert_eq!(
        topo(&words("show example:dgx1-p100 --json")).json()["devices"][0]["nvlink_gbytes_per_s"],
        80.0
    );
    let sum = |peer: &u32| {
        topo(&words(&format!(
            "path GPU0 GPU{peer} example:dgx1-p100 --json"
        )))
        .json()["routes"][0]["two_way_sum_gbytes_per_s"]
            .as_f64()
            .unwrap()
    };
    assert_eq!([1, 2, 3, 4].iter().map(sum).sum::<f64>(), 160.0);
}

#[test]
fn a_device_answers_to_all_its_names() {
    for name in [
        "gpu1",
        "0000:33:00.0",
        "33:00.0",
        "gpu-00000002-0000-0000-0000-000000000000",
    ] {
        assert_eq!(
            topo(&["path", name, "MLX5_1", "example:dgx-h100", "--json"]).json()["label"],
            "PIX",
            "{name}"
        );
    }
    let line = "bandwidth example:dgx-h100 --json --flow 0000:33:00.0:0000:13:00.0 \
                --flow GPU2:GPU0 --flow GPU0:GPU2";
    let flows = topo(&words(line)).json();
    let shares =
        [0, 1, 2].map(|flow| flows["contention"]["flows"][flow]["share"]["gbytes_per_s"].clone());
    assert_eq!(shares, [225.0, 225.0, 450.0]);
}

#[test]
fn mistakes_are_named() {
    for (line, cause) in [
        (
            "path GPU0 GPU9 example:h20",
            "no device is named \"GPU9\"; this machine has GPU0-7, NUMA0-1",
        ),
        ("path GPU0 gpu0 example:h20", "both ends are GPU0"),
        (
            "path GPU0 NUMA2 example:gb200",
            "no device is named \"NUMA2\"",
        ),
        ("bandwidth --flow GPU0 example:h20", "FROM:TO"),
        ("bandwidth --gpus 0,0 example:h20", "twice"),
        ("bandwidth --gpus NIC0 example:gb200", "NIC0 is not one"),
        (
            "bandwidth --pattern gpu-to-nic example:h20",
            "needs an RDMA NIC",
        ),
        (
            "bandwidth --pattern ring --gpus 1 example:h20",
            "at least two GPUs",
        ),
    ] {
        assert!(topo(&words(line)).refused().contains(cause), "{line}");
    }
}

/// What `topo bandwidth` makes of a benchmark's output on an example.
fn measured(example: &str, text: &str) -> Value {
    piped(
        &[
            "bandwidth",
            &format!("example:{example}"),
            "--measured",
            "-",
            "--json",
        ],
        text,
    )
    .json()["measured"]
        .take()
}

/// A matrix of figures, with numbered rows and columns, as benchmarks print it.
fn square(size: usize, cell: impl Fn(usize, usize) -> String) -> String {
    let header: String = (0..size).map(|column| format!("{column:>9}")).collect();
    let row = |row| {
        format!(
            "{row:>2} {}\n",
            (0..size)
                .map(|column| format!("{:>9}", cell(row, column)))
                .collect::<String>()
        )
    };
    format!("{header}\n{}", (0..size).map(row).collect::<String>())
}

#[test]
fn two_way_sums_are_halved_and_crossing_sockets_is_no_fault() {
    let cells = square(8, |a, b| {
        if a == b {
            "N/A"
        } else if a / 4 == b / 4 {
            "79.10"
        } else {
            "55.90"
        }
        .to_owned()
    });
    let name = "device_to_device_bidirectional_memcpy_read_ce";
    for title in ["Total bandwidth", "bandwidth"] {
        let report = measured(
            "rtx-pro-5000",
            &format!("Running {name}.\nmemcpy CE GPU(row) <-> GPU(column) {title} (GB/s)\n{cells}"),
        );
        let figures = report["tests"][0]["figures"].as_array().unwrap();
        let to = |path: &str| {
            figures
                .iter()
                .find(|figure| figure["path"] == path)
                .unwrap()
        };
        assert_eq!(
            [
                &to("GPU0-GPU3")["gbytes_per_s"],
                &to("GPU0-GPU4")["gbytes_per_s"]
            ],
            [39.55, 27.95]
        );
        assert_eq!(
            to("GPU0-GPU4")["ceiling"],
            json!({"gbytes_per_s": 63.02, "complete": false})
        );
        assert_eq!(to("GPU0-GPU3")["percent_of_ceiling"], 62.8);
        assert!(figures.iter().all(|figure| figure["low"] == false));
    }
}

/// p2pBandwidthLatencyTest on three H100 out of bus order, with one pair at half the rate.
fn p2p_run() -> String {
    let device = |(number, bus): (u32, u8)| {
        format!(
            "Device: {number}, NVIDIA H100 80GB HBM3, pciBusID: {bus:x}, pciDeviceID: 0, \
             pciDomainID:0\n"
        )
    };
    let devices: String = (0..).zip([0x33, 0x13, 0x43]).map(device).collect();
    let cells = square(3, |a, b| {
        if a == b {
            "2500"
        } else if (a, b) == (0, 2) {
            "380"
        } else {
            "740"
        }
        .to_owned()
    });
    format!("{devices}Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)\n D\\D{cells}")
}

#[test]
fn a_pair_far_below_its_like_is_marked_by_its_own_name() {
    let report = measured("dgx-h100", &p2p_run());
    let figures = report["tests"][0]["figures"].as_array().unwrap();
    let low: Vec<_> = figures
        .iter()
        .filter(|figure| figure["low"] == true)
        .map(|figure| &figure["path"])
        .collect();
    assert_eq!((figures.len(), low), (6, vec![&json!("GPU1-GPU2")]));
    insta::assert_snapshot!(
        piped(&words("bandwidth example:dgx-h100 --measured -"), p2p_run()).ok()
    );
}

/// An all-reduce of nccl-tests on eight H20, which reaches this bus bandwidth.
fn nccl_run(bus: f64) -> String {
    let ranks: String = (0..8)
        .map(|rank| {
            format!("#  Rank  {rank} Group  0 Pid 7 on node device  {rank} [0x00] NVIDIA H20\n")
        })
        .collect();
    format!(
        "{ranks}#  size count type redop root time algbw busbw #wrong\n \
         8 2 float sum -1 9.1 0.00 0.00 0\n \
         8589934592 2147483648 float sum -1 40000 {:.2} {bus} 0\n",
        bus / 1.75
    )
}

#[test]
fn all_reduce_is_set_beside_the_ring_ceiling() {
    assert_eq!(
        measured("h20", &nccl_run(360.0))["tests"][0]["figures"][0]["percent_of_ceiling"],
        80.0
    );
    assert!(
        measured("h20", &nccl_run(480.0))["notes"]
            .to_string()
            .contains("NVLS")
    );
}

#[test]
fn a_launcher_tag_or_colour_on_each_line_changes_no_figure() {
    for (before, after) in [
        (" 0: ", ""),
        ("[1,0]<stdout>:", ""),
        ("> ", ""),
        ("\x1b[32m", "\x1b[0m"),
    ] {
        let log: String = nccl_run(360.0)
            .lines()
            .map(|line| format!("{before}{line}{after}\n"))
            .collect();
        let figure = &measured("h20", &log)["tests"][0]["figures"][0];
        assert_eq!(figure["percent_of_ceiling"], 80.0, "{before:?}");
    }
}

#[test]
fn sums_alone_are_divided_among_their_paths() {
    let sums = "SUM host_to_device_memcpy_ce 800\n\
                SUM device_to_device_memcpy_read_ce 9000\n\
                SUM host_device_latency_sm 2000\n";
    let report = measured("gb200", sums);
    let means: Vec<_> = report["tests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|test| test["figures"][0]["gbytes_per_s"].clone())
        .collect();
    assert_eq!(means, [200.0, 750.0]);
}

#[test]
fn a_measurement_that_does_not_fit_is_refused() {
    let cut = p2p_run();
    for (text, cause) in [
        (
            cut[..cut.len() - 10].to_owned(),
            "line 8: row 2 has 2 figures",
        ),
        ("hello".to_owned(), "not the output of"),
        (
            nccl_run(360.0),
            "it has a device 4, and the machine has 4 GPUs",
        ),
    ] {
        let message = piped(&words("bandwidth example:gb200 --measured -"), text).refused();
        assert!(unwrapped(&message).contains(cause), "{message}");
    }
}

#[test]
fn damaged_measurements_never_panic() {
    let mut random = fastrand::Rng::with_seed(2026);
    let seeds = [
        p2p_run(),
        nccl_run(360.0),
        format!(
            "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)\n\
             {}SUM device_to_device_memcpy_read_ce 9",
            square(2, |_, _| "4.5".to_owned())
        ),
    ];
    let rounds = std::env::var("TOPO_FUZZ_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let mut words: Vec<_> = random
            .choice(&seeds)
            .unwrap()
            .split_inclusive([' ', '\n'])
            .collect();
        for _ in 0..random.usize(1..12) {
            let (position, other) = (
                random.usize(..words.len()),
                words[random.usize(..words.len())],
            );
            words[position] = random
                .choice([other, "", "\n", "NaN ", "1e308 ", "-1 ", "127 ", "0 ", "é"])
                .unwrap();
        }
        let done = piped(
            &["bandwidth", "example:h20", "--measured", "-"],
            words.concat(),
        );
        assert!(
            matches!(done.status, 0 | 2),
            "{}\n{}",
            done.stderr,
            words.concat()
        );
    }
}

const BENCH: &str = include_str!("../docs/samples/bench.txt");

/// The ceiling that a benchmark's first figure is set beside.
fn ceiling_of(bench: &str, rest: &str) -> Value {
    let line = format!("bandwidth --json --measured - {rest}");
    let report = piped(&words(&line), bench).json();
    report["measured"]["tests"][0]["figures"][0]["ceiling"]["gbytes_per_s"].clone()
}

/// An A100 has 12 links of 25 GB/s.
#[test]
fn a_benchmark_names_the_gpus_of_a_bare_matrix() {
    assert_eq!(ceiling_of(BENCH, "docs/samples/issue.txt"), 300.0);
}

#[test]
fn the_gpus_given_are_a_benchmarks_devices_whatever_their_numbers() {
    let gapped = BENCH.replace("device  1", "device  2");
    for bench in [BENCH, &gapped] {
        assert_eq!(
            ceiling_of(bench, "--gpus 1,3 docs/samples/bridged.txt"),
            300.0
        );
    }
    let said = piped(&words("check - docs/samples/bridged.txt"), BENCH).ok();
    assert!(unwrapped(&said).contains("`topo bandwidth --measured FILE --gpus LIST`"));
}
