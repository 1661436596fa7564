//! `topo place`: which GPUs, CPUs and NICs it chooses, and how it starts a job on them.

use crate::common;
use crate::common::sysfs::Tree;
use crate::common::{capture, command, items, piped, run, shown, topo, unwrapped};
use serde_json::{Value, json};

/// Runs `topo place` on a capture.
fn place(machine: &Value, args: &str) -> common::Run {
    piped(
        &["place", "-"]
            .into_iter()
            .chain(args.split_whitespace())
            .collect::<Vec<_>>(),
        machine.to_string(),
    )
}

/// The value that it gives one environment variable.
fn variable(machine: &Value, args: &str, name: &str) -> Value {
    place(machine, &format!("{args} --json")).json()["environment"][name].take()
}

/// The items of a JSON list, to be changed.
fn each(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().unwrap().iter_mut()
}

/// The PCI function that has `value` at the JSON pointer `key`.
fn function<'a>(machine: &'a mut Value, key: &str, value: &str) -> &'a mut Value {
    machine["pci"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|function| function.pointer(key).is_some_and(|found| found == value))
        .unwrap()
}

#[test]
fn it_says_why() {
    insta::assert_snapshot!(topo(&["place", "--count", "4", "example:dgx1-v100"]).ok());
}

#[test]
fn the_best_gpus_are_those_with_the_best_links() {
    for (example, count, best) in [
        ("desktop", 2, "1,2"),
        ("desktop", 1, "1"),
        ("dgx1-v100", 2, "0,3"),
        ("rtx-pro-5000", 4, "0,1,2,3"),
        ("dgx-a100", 2, "0,2"),
        ("dgx2", 8, "0,1,2,3,4,5,6,7"),
    ] {
        assert_eq!(
            variable(
                &capture(example),
                &format!("--count {count}"),
                "CUDA_VISIBLE_DEVICES"
            ),
            best,
            "{example}"
        );
    }
}

#[test]
fn a_degraded_gpu_is_passed_over() {
    let mut machine = capture("dgx-h100");
    machine["gpus"][1]["nvlinks"][0]["state"] = json!(0);
    function(&mut machine, "/address", "0000:13:00.0")["link"]["lanes"] = json!(8);
    assert_eq!(
        variable(&machine, "--count 2", "CUDA_VISIBLE_DEVICES"),
        "2,3"
    );
    assert_eq!(
        variable(&machine, "--count 4", "CUDA_VISIBLE_DEVICES"),
        "4,5,6,7"
    );
}

#[test]
fn the_cpuset_and_the_visible_devices_are_respected() {
    let mut machine = capture("h20");
    machine["context"] = json!({
        "cpus": "50-53",
        "memory_nodes": [1],
        "environment": {"CUDA_VISIBLE_DEVICES": "1,2,6,7"},
    });
    let placement = place(&machine, "--count 2 --json").json();
    assert_eq!(
        placement["gpus"][0],
        json!({
            "name": "GPU6", "pci": "0000:c1:00.0", "cpus": "50-53", "memory_node": 1,
            "nic": null, "nics": []
        })
    );
    let remote = place(&machine, "--gpus 1 --json").json();
    assert_eq!(
        [
            &remote["gpus"][0]["cpus"],
            &remote["gpus"][0]["memory_node"]
        ],
        [&Value::Null; 2]
    );
    assert!(
        place(&machine, "--count 5")
            .refused()
            .contains("5 GPUs asked for, but 4 can be used")
    );
}

#[test]
fn gpus_are_spread_over_active_nics() {
    let tray = place(&capture("gb200"), "--json").json();
    let nics = items(&tray["gpus"])
        .iter()
        .map(|gpu| &gpu["nic"]["os_name"]);
    assert_eq!(
        Vec::from_iter(nics),
        ["mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"]
    );
    let mut machine = capture("dgx-h100");
    assert_eq!(
        variable(&machine, "--gpus 6,1", "NCCL_IB_HCA"),
        "=mlx5_1:1,mlx5_6:1"
    );
    function(&mut machine, "/rdma/0/name", "mlx5_1")["rdma"][0]["ports"][0]["state"] = json!(1);
    function(&mut machine, "/rdma/0/name", "mlx5_2")["rdma"][0]["ports"][0]["link_layer"] =
        json!("Ethernet");
    assert_eq!(
        variable(&machine, "--gpus 0,1", "NCCL_IB_HCA"),
        "=mlx5_0:1,mlx5_3:1"
    );
}

#[test]
fn env_lines_never_hold_an_empty_or_hostile_hca_list() {
    let expected = "export CUDA_DEVICE_ORDER='PCI_BUS_ID'\nexport CUDA_VISIBLE_DEVICES='3'\n";
    assert_eq!(
        place(&capture("h20"), "--gpus 3 --format env").ok(),
        expected
    );
    let mut machine = capture("dgx-h100");
    function(&mut machine, "/rdma/0/name", "mlx5_3")["rdma"][0]["name"] =
        json!("x'; touch $HOME/owned #");
    let done = place(&machine, "--gpus 3 --format env");
    assert!(done.stderr.contains("NCCL_IB_HCA is not given"));
    assert_eq!(done.ok(), expected);
}

#[test]
fn a_gpus_own_memory_is_never_its_memory_node() {
    assert_eq!(
        place(&capture("gb200"), "--gpus 3 --json").json()["gpus"][0]["memory_node"],
        1
    );
}

/// A host whose GPU0 is local to just one of the CPUs that this test may use.
fn host() -> (Tree, String) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        .unwrap();
    let cpu = allowed.trim().rsplit([',', '-']).next().unwrap().to_owned();
    let tree = Tree::server();
    tree.write("sys/devices/system/node/node0/cpulist", &cpu);
    tree.write("sys/devices/system/node/node1/cpulist", "9000");
    (tree, cpu)
}

/// A job that prints its GPUs and CPUs, and ends with a status of its own.
const REPORT: &str =
    "echo $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status | cut -f2); exit 7";

#[test]
fn a_command_runs_bound_and_keeps_its_status() {
    let (tree, cpu) = host();
    let done = topo(&[
        "place",
        "--root",
        tree.root(),
        "--gpus",
        "1",
        "--",
        "sh",
        "-c",
        REPORT,
    ]);
    assert_eq!((done.status, done.stdout), (7, format!("1 {cpu}\n")));
    assert!(
        topo(&[
            "place",
            "--root",
            tree.root(),
            "--gpus",
            "1",
            "--",
            "/no/program"
        ])
        .refused()
        .contains("cannot run /no/program")
    );
}

#[test]
fn a_rank_keeps_its_view_of_the_gpus() {
    let (tree, cpu) = host();
    for launcher in ["LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK"] {
        let mut rank = command(&[
            "place",
            "--root",
            tree.root(),
            "--rank",
            "--",
            "sh",
            "-c",
            REPORT,
        ]);
        assert_eq!(
            run(rank.env("CUDA_VISIBLE_DEVICES", "3,0").env(launcher, "1")).stdout,
            format!("3,0 {cpu}\n")
        );
        assert!(
            run(rank.env(launcher, "2"))
                .refused()
                .contains("local rank 2 has no GPU")
        );
    }
    assert!(
        topo(&["place", "--rank"])
            .refused()
            .contains("no local rank")
    );
}

#[test]
fn a_faulty_gpu_and_one_with_a_slow_nic_are_passed_over() {
    let mut machine = capture("dgx-h100");
    machine["gpus"][0]["fabric"]["state"] = json!(2);
    function(&mut machine, "/rdma/0/name", "mlx5_1")["rdma"][0]["ports"][0]["mbits_per_s"] =
        json!(100_000);
    assert_eq!(
        variable(&machine, "--count 2", "CUDA_VISIBLE_DEVICES"),
        "2,3"
    );
    assert!(
        place(&machine, "--gpus 0")
            .ok()
            .contains("warning: fabric-not-ready")
    );
}

/// Bridges join GPUs 0 and 2, 1 and 3, 4 and 7, 5 and 6. GPU0-3 are on one NUMA node.
const BRIDGED: &str = include_str!("inputs/bridged.txt");

/// Runs `topo place` on a text.
fn pasted(text: &str, args: &str) -> common::Run {
    piped(
        &Vec::from_iter(["place", "-"].into_iter().chain(args.split_whitespace())),
        text,
    )
}

/// The GPUs that it chooses, in its order.
fn order(text: &str, args: &str) -> Value {
    pasted(text, &format!("{args} --json")).json()["environment"]["CUDA_VISIBLE_DEVICES"].take()
}

/// A paste without what comes before its matrix, which names the model.
fn matrix_alone(text: &str) -> &str {
    let (_, matrix) = text.split_once("topo -m\n").unwrap();
    matrix
}

/// Four GPUs under one root complex.
const FLAT: &str = "\tGPU0\tGPU1\tGPU2\tGPU3\tCPU Affinity\tNUMA Affinity
GPU0\t X \tPHB\tPHB\tPHB\t0-1\t0
GPU1\tPHB\t X \tPHB\tPHB\t0-1\t0
GPU2\tPHB\tPHB\t X \tPHB\t0-1\t0
GPU3\tPHB\tPHB\tPHB\t X \t0-1\t0
";

#[test]
fn groups_follow_the_bridges_with_or_without_the_model() {
    for text in [BRIDGED, matrix_alone(BRIDGED)] {
        assert_eq!(order(text, "--tp 2"), "0,2,1,3,4,7,5,6");
        assert_eq!(order(text, "--tp 2 --count 4"), "0,2,1,3");
        assert_eq!(order(text, "--tp 2 --gpus 7,0,4,2"), "7,4,0,2");
        assert_eq!(order(text, "--count 2"), "0,2");
        assert_eq!(order(text, "--tp 4"), "0,1,2,3,4,5,6,7");
    }
    let placed = pasted(BRIDGED, "--tp 2 --count 4 --json").json();
    assert_eq!(
        placed["groups"],
        json!([["GPU0", "GPU2"], ["GPU1", "GPU3"]])
    );
    // Twelve links of 25 GB/s, against PCIe Gen4 x16.
    let ring = |key: &str| placed[key][0]["ring_all_reduce"]["gbytes_per_s"].as_f64();
    assert_eq!(
        [ring("layout"), ring("plain_order")],
        [Some(300.0), Some(31.51)]
    );
    // A stand-in rate ranks the groups, and is never shown.
    let unnamed = pasted(matrix_alone(BRIDGED), "--tp 2").ok();
    assert!(
        !unnamed.contains("GB/s") && unwrapped(&unnamed).contains("on NODE, rather than on NV12")
    );
}

#[test]
fn an_order_that_is_as_good_stays_and_stages_are_put_close() {
    assert_eq!(
        order(BRIDGED, "--tp 2 --gpus 6,5,4,7,3,1,0,2"),
        "6,5,4,7,3,1,0,2"
    );
    assert_eq!(order(BRIDGED, "--tp 2 --gpus 0,2,4,7,1,3"), "0,2,1,3,4,7");
    // In a cube mesh, GPU n is linked to GPU n + 4.
    assert_eq!(
        variable(
            &capture("dgx1-v100"),
            "--tp 4 --gpus 0,1,2,3,7,6,5,4",
            "CUDA_VISIBLE_DEVICES"
        ),
        "0,1,2,3,4,5,6,7"
    );
}

#[test]
fn a_paste_gives_the_gpus_that_its_tree_gives() {
    for example in ["dgx1-v100", "dgx1-p100", "rtx-pro-5000"] {
        let paste = topo(&["show", "--format", "smi", &format!("example:{example}")]).ok();
        for args in ["--count 2", "--count 4", "--tp 2", "--tp 4"] {
            assert_eq!(
                order(&paste, args),
                order(&capture(example).to_string(), args),
                "{example} {args}"
            );
        }
    }
}

#[test]
fn a_split_that_cannot_be_made_is_refused() {
    for (args, words) in [
        (
            "--tp 3",
            "8 GPUs cannot be split into groups of 3; --count 6",
        ),
        (
            "--tp 2 --gpus 0-2",
            "3 GPUs cannot be split into groups of 2",
        ),
        (
            "--tp 4 --count 2",
            "2 GPUs cannot be split into groups of 4",
        ),
        ("--tp 16", "16 GPUs asked for, but 8 can be used"),
        ("--tp 0", "--tp"),
    ] {
        assert!(pasted(BRIDGED, args).refused().contains(words), "{args}");
    }
}

#[test]
fn ranks_and_the_launcher_follow_the_groups() {
    // GPU0 and GPU1 share a switch.
    let (tree, cpu) = host();
    let launch = |flags: &[&str], list: &str| {
        let args = [
            &["place", "--root", tree.root(), "--tp", "2"],
            flags,
            &["--", "sh", "-c", REPORT],
        ];
        run(command(&args.concat())
            .env("CUDA_VISIBLE_DEVICES", list)
            .env("LOCAL_RANK", "1"))
    };
    assert!(launch(&[], "0,2,1,3").stdout.starts_with("0,1,2,3 "));
    assert_eq!(
        launch(&["--rank"], "0,2,1,3").stdout,
        format!("0,1,2,3 {cpu}\n")
    );
    assert!(
        launch(&["--rank"], "2")
            .refused()
            .contains("needs each rank to see all")
    );
}

#[test]
fn p2p_narrow_links_and_models_count_in_a_paste() {
    let p2p = "$ nvidia-smi topo -p2p r\n\tGPU0\tGPU1\tGPU2\tGPU3
GPU0\tX\tNS\tNS\tOK\nGPU1\tNS\tX\tOK\tNS\nGPU2\tNS\tOK\tX\tNS\nGPU3\tOK\tNS\tNS\tX\n";
    assert_eq!(order(&format!("{FLAT}{p2p}"), "--tp 2"), "0,3,1,2");
    let widths = "index, pcie.link.gen.current, pcie.link.gen.max, pcie.link.width.current, \
        pcie.link.width.max
0, 4, 4, 4, 4\n1, 4, 4, 16, 16\n2, 4, 4, 8, 8\n3, 4, 4, 16, 16\n";
    assert_eq!(order(&format!("{FLAT}\n{widths}"), "--count 2"), "1,3");
    let mixed = format!(
        "GPU 0: NVIDIA L40S\nGPU 1: NVIDIA A40\nGPU 2: NVIDIA L40S\nGPU 3: NVIDIA A40\n{FLAT}"
    );
    assert_eq!(order(&mixed, "--tp 2"), "0,2,1,3");
    let two = unwrapped(&pasted(&mixed, "--count 2").ok());
    assert!(
        two.contains("Use GPU0,2")
            && two.contains("does not rank models")
            && !two.contains("warning")
    );
    assert!(
        pasted(&mixed, "")
            .ok()
            .contains("differ in model (2 x NVIDIA L40S, 2 x NVIDIA A40)")
    );
}

#[test]
fn choices_are_equally_good_only_where_their_links_were_seen() {
    assert!(!pasted(FLAT, "--count 2").ok().contains("equally good"));
    assert!(
        place(&capture("rtx-pro-5000"), "--count 1")
            .ok()
            .contains("equally good")
    );
}

#[test]
fn without_p2p_groups_stay_together_and_share_their_uplinks() {
    let mut machine = capture("dgx2");
    each(&mut machine["gpus"]).for_each(|gpu| gpu["nvlinks"] = json!([]));
    each(&mut machine["gpu_pairs"]).for_each(|pair| pair["p2p_read"] = json!("NS"));
    // Four GPUs share each uplink of 15.75 GB/s, however they are paired.
    let all = unwrapped(&place(&machine, "--tp 2").ok());
    assert!(
        all.contains("GPU0 GPU1 PIX, no P2P") && all.contains("slowest to ≤3.9 GB/s"),
        "{all}"
    );
    assert_eq!(
        variable(&machine, "--tp 2 --count 4", "CUDA_VISIBLE_DEVICES"),
        "0,4,8,12"
    );
}

#[test]
fn busy_gpus_are_avoided_on_a_live_host_and_mig_anywhere() {
    let mut machine = capture("h20");
    machine["gpus"][0]["mig"] = json!(true);
    machine["gpus"][1]["pids"] = json!([4242]);
    machine["context"] = Value::Null;
    assert_eq!(variable(&machine, "--count 1", "CUDA_VISIBLE_DEVICES"), "1");
    machine["context"] = json!({});
    assert!(
        place(&machine, "--count 2")
            .ok()
            .contains("Passed over: GPU0 (in MIG mode); GPU1 (already in use).")
    );
    assert!(
        place(&machine, "--count 7")
            .ok()
            .contains("warning: GPU1: already in use")
    );
    assert!(
        place(&machine, "")
            .ok()
            .contains("warning: GPU0: MIG is on")
    );
}

#[test]
fn a_hung_driver_and_other_errors_of_the_whole_host_are_told() {
    let mut machine = capture("dgx-h100");
    machine["driver"]["cut_short"] = json!(true);
    for args in ["", "--count 2", "--tp 4", "--gpus 1"] {
        assert!(
            place(&machine, args)
                .ok()
                .contains("warning: incomplete: the driver's answers are cut short")
        );
    }
    assert!(place(&machine, "--format env").stderr.contains("cut short"));
    assert!(place(&machine, "--count 9").refused().contains("cut short"));
    let mut machine = capture("dgx-h100");
    each(&mut machine["gpus"]).for_each(|gpu| gpu["fabric"]["state"] = json!(2));
    assert!(
        place(&machine, "--count 1")
            .ok()
            .contains("warning: fabric-not-ready")
    );
}

#[test]
fn nccl_gets_ports_of_one_kind() {
    let mut machine = capture("dgx-h100");
    function(&mut machine, "/rdma/0/name", "mlx5_1")["rdma"][0]["ports"][0]["mbits_per_s"] =
        json!(100_000);
    let ports = &mut function(&mut machine, "/rdma/0/name", "mlx5_0")["rdma"][0]["ports"];
    let mut second = ports[0].clone();
    (second["number"], second["link_layer"]) = (json!(2), json!("Ethernet"));
    ports.as_array_mut().unwrap().push(second);
    assert_eq!(variable(&machine, "--gpus 0", "NCCL_IB_HCA"), "=mlx5_0:1");
    for args in ["", "--gpus 1"] {
        let text = unwrapped(&place(&machine, args).ok());
        assert!(!text.contains("mlx5_1:"));
        let why = "mlx5_1 is nearer GPU1, but is left out: it is 100 Gb/s InfiniBand, and the \
                   rest are 400";
        assert!(text.contains(why));
    }
}

#[test]
fn a_gpu_shares_its_nearest_nic_before_it_takes_a_farther_one() {
    let text = "\tGPU0\tGPU1\tmlx5_0\tmlx5_1\tCPU Affinity\tNUMA Affinity
GPU0\t X \tPIX\tPIX\tPXB\t0-7\t0\nGPU1\tPIX\t X \tPIX\tPXB\t0-7\t0
mlx5_0\tPIX\tPIX\t X \tPXB\nmlx5_1\tPXB\tPXB\tPXB\t X \n";
    assert_eq!(
        pasted(text, "--json").json()["environment"]["NCCL_IB_HCA"],
        "=mlx5_0"
    );
}

#[test]
fn the_whole_cpu_list_of_a_node_beats_the_drivers_short_one() {
    let lscpu = "$ lscpu\nArchitecture: x86_64\nNUMA node(s): 2\n\
                 NUMA node0 CPU(s): 0-15\nNUMA node1 CPU(s): 16-31\n";
    for matrix in [FLAT.to_owned(), FLAT.replace("\t0\n", "\tN/A\n")] {
        let text = format!("{matrix}{lscpu}");
        let seat = &pasted(&text, "--json").json()["gpus"][0];
        assert_eq!(
            (&seat["cpus"], &seat["memory_node"]),
            (&json!("0-15"), &json!(0))
        );
        assert_eq!(shown(&text)["devices"][0]["cpus"], "0-1");
    }
}

#[test]
fn beyond_exact_search_the_answer_is_the_best_found() {
    let names = Vec::from_iter((0..20).map(|gpu| format!("GPU{gpu}")));
    let mut text = format!("\t{}\tCPU Affinity\n", names.join("\t"));
    for (a, name) in names.iter().enumerate() {
        let cells = (0..20usize).map(|b| match b.abs_diff(a) {
            0 => " X ",
            10 => "NV4",
            _ => "SYS",
        });
        text += &format!("{name}\t{}\t0-7\n", Vec::from_iter(cells).join("\t"));
    }
    let placed = pasted(&text, "--tp 2 --json").json();
    assert_eq!(placed["exact"], false);
    assert!(
        placed["reasons"][0]
            .as_str()
            .unwrap()
            .contains("best found")
    );
    assert_eq!(
        Vec::from_iter(items(&placed["layout"]).iter().map(|group| &group["links"])),
        [&json!(["NV4"]); 10]
    );
}

#[test]
fn show_says_how_far_tensor_parallelism_goes() {
    let line = |text: &str| unwrapped(&piped(&["show", "-"], text).ok());
    let in_twos = "Tensor parallelism: four NVLink groups of two; larger groups go through the \
                   CPU, and beyond four cross NUMA nodes.";
    assert!(line(BRIDGED).contains(in_twos));
    assert!(
        line(&BRIDGED.replace("NODE", "NV6").replace("NV12", "NV6"))
            .contains("two NVLink groups of four; larger groups cross NUMA nodes.")
    );
    // Without the driver, NVLinks may be there unseen.
    let mut machine = capture("dgx-h100");
    each(&mut machine["gpus"]).for_each(|gpu| gpu["nvlinks"] = Value::Null);
    assert_eq!(
        shown(&machine.to_string())["tensor_parallelism"],
        Value::Null
    );
}

#[test]
fn a_pair_short_of_nvlinks_is_named_when_it_is_used() {
    let weak = include_str!("inputs/bridged.txt")
        .replace("GPU0\t X \tNODE\tNV12", "GPU0\t X \tNODE\tNV8")
        .replace("GPU2\tNV12", "GPU2\tNV8");
    for (count, is_warned) in [("8", true), ("2", false)] {
        let run = piped(&["place", "-", "--tp", "2", "--count", count], &weak);
        assert_eq!(
            (run.stdout + &run.stderr).contains("nvlink-uneven"),
            is_warned
        );
    }
}
