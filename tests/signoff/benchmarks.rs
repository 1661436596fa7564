//! Benchmarks as they are really run.

use super::{Delivery, nccl_tests};
use crate::common::{checked, items, piped, problems, shown};
use serde_json::{Value, json};

const ALL: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Each test of a text, with its figure.
fn figures(text: &str) -> Value {
    let report = piped(&["bandwidth", "-", "--json"], text).json();
    let test = |test: &Value| json!([test["name"], test["figures"][0]["gbytes_per_s"]]);
    items(&report["measured"]["tests"])
        .iter()
        .map(test)
        .collect()
}

fn one_host(gbytes: f64) -> String {
    nccl_tests(&["n1".to_owned()], &ALL, gbytes)
}

/// `ib_write_bw` between two hosts, with its average in this unit.
pub fn perftest([client, server]: [usize; 2], nic: usize, unit: &str, figure: f64) -> String {
    format!(
        "ann@n{client}:~$ ib_write_bw -d mlx5_{nic} n{server}\n  RDMA_Write BW Test\n \
         Dual-port       : OFF\t\tDevice         : mlx5_{nic}\n \
         #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]\n \
         65536      5000     0.00      {figure:.2}\t\t   0.7\n"
    )
}

#[test]
fn each_run_is_listed_under_its_own_collective() {
    let gather = one_host(300.0).replace("all_reduce", "all_gather");
    // Old versions leave the operation of a collective that has none empty.
    let alltoall = one_host(200.0)
        .replace("all_reduce", "alltoall")
        .replace(" sum ", " ");
    let stamped = one_host(370.0).replace("#wrong\n", "#wrong timestamp\n");
    let stamped = stamped.replace(" 0\n# Out", " 0 2026-03-04 05:00:00\n# Out");
    let expected = json!([
        ["all-reduce, best bus bandwidth", 370.0],
        ["all-gather, best bus bandwidth", 300.0],
        ["alltoall, best bus bandwidth", 200.0]
    ]);
    assert_eq!(figures(&(stamped + &gather + &alltoall)), expected);
}

#[test]
fn the_json_of_nccl_tests_is_read_without_its_environment() {
    let device = |rank: usize| {
        json!({"rank": rank, "group": 0, "pid": 7, "hostname": "n1", "device": rank,
            "device_hex": format!("0000:1{rank}:00"), "device_info": "NVIDIA A100-SXM4-80GB"})
    };
    let file = |wrong: f64| {
        json!({
            "version": 1, "start_time": "2026-03-04 05:00:00", "args": ["./all_gather_perf"],
            "env": ["NCCL_SECRET=hunter2"], "nccl_version": 22707,
            "config": {"minimum_bytes": 8, "maximum_bytes": 1 << 30, "devices": [device(0), device(1)]},
            "results": [{"size": 1 << 30, "out_of_place": null,
                "in_place": {"time": 4.0, "alg_bw": 420.0, "bus_bw": 210.5, "nwrong": wrong}}]
        })
    };
    for text in [file(0.0).to_string(), format!("{:#}", file(0.0))] {
        assert_eq!(
            figures(&text),
            json!([["all-gather, best bus bandwidth", 210.5]])
        );
        assert!(!piped(&["capture", "-"], &text).ok().contains("SECRET"));
        let cut = piped(&["check", "-"], &text[..text.len() - 60]).refused();
        assert!(cut.contains("cut off"), "{cut}");
    }
    assert_eq!(
        problems(&checked(&file(12.0).to_string())),
        ["data-corrupt"]
    );
}

#[test]
fn a_split_run_is_held_to_the_nic_of_one_group() {
    let delivery = Delivery::of("dgx-h100", 1, |_, _| {});
    let low = |gbytes, is_split: bool| {
        let mut run = nccl_tests(&["n1".into(), "n2".into()], &ALL, gbytes);
        for rank in (0..16).filter(|_| is_split) {
            let group = format!("Rank {rank} Group {}", rank % 8);
            run = run.replace(&format!("Rank {rank} Group 0"), &group);
        }
        delivery.write("run.txt", run);
        let report = delivery.topo("bandwidth captures/n1.json --measured run.txt --json");
        !problems(&report.json()).is_empty()
    };
    // One rail carries 50 GB/s, and all eight 400.
    assert_eq!(
        [low(48.5, true), low(5.0, true), low(48.5, false)],
        [false, true, true]
    );
}

#[test]
fn ranks_that_each_see_one_gpu_have_one_each() {
    let rank =
        |rank| format!("#  Rank {rank} Pid 1{rank} on n1 device 0 [0x01] NVIDIA GH200 120GB\n");
    let report = shown(&String::from_iter((0..4).map(rank)));
    assert_eq!(items(&report["devices"]).len(), 4);
}

#[test]
fn perftest_is_read_in_any_unit_and_held_to_its_port() {
    // 24,000 MiB/s is 25.17 GB/s.
    for (unit, figure, gbytes) in [
        ("Gb/sec", 392.0, 49.0),
        ("MB/sec", 24e3, 25.17),
        ("MiB/sec", 24e3, 25.17),
    ] {
        let text = perftest([1, 2], 0, unit, figure);
        assert_eq!(figures(&text), json!([["RDMA write, host memory", gbytes]]));
    }
    let on_a_gpu = perftest([1, 2], 0, "Gb/sec", 392.0).replace(" n2", " --use_cuda=0 n2");
    assert_eq!(figures(&on_a_gpu)[0][0], "RDMA write, GPU memory");
    let host = crate::common::capture("dgx-h100");
    for (gbits, expected) in [(392.0, &[][..]), (90.0, &["measured-low"])] {
        let text = format!("{host:#}\n{}", perftest([1, 2], 3, "Gb/sec", gbits));
        assert_eq!(problems(&checked(&text)), expected);
        assert!(
            !piped(&["capture", "-", "--anonymize"], text)
                .ok()
                .contains("\"n2\"")
        );
    }
}

#[test]
fn figures_that_cannot_be_read_are_said_to_be_so() {
    let mut host = crate::common::capture("dgx-h100");
    host["host"]["name"] = "n1".into();
    for run in [
        one_host(370.0).replace("370.00", "370,00"),
        perftest([1, 2], 0, "Gb/sec", 392.0).replace("392.00", "392,00"),
    ] {
        let text = piped(&["check", "-"], format!("{host:#}\n{run}")).stdout;
        assert!(
            text.contains("be read") && !text.contains("no problems"),
            "{text}"
        );
    }
}
