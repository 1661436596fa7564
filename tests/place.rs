//! `topo place`.

mod common;

use common::sysfs::Tree;
use common::{capture, command, piped, run, topo};
use serde_json::{Value, json};

fn place(machine: &Value, args: &str) -> common::Run {
    piped(
        &["place", "-"]
            .into_iter()
            .chain(args.split_whitespace())
            .collect::<Vec<_>>(),
        machine.to_string(),
    )
}

fn variable(machine: &Value, args: &str, name: &str) -> Value {
    place(machine, &format!("{args} --json")).json()["environment"][name].take()
}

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
    machine["context"] = json!({"cpus": "50-53", "memory_nodes": [1], "environment": {"CUDA_VISIBLE_DEVICES": "1,2,6,7"}});
    let placement = place(&machine, "--count 2 --json").json();
    assert_eq!(
        placement["gpus"][0],
        json!({"name": "GPU6", "pci": "0000:c1:00.0", "cpus": "50-53", "memory_node": 1, "nic": null})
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
    assert_eq!(
        variable(&capture("gb200"), "", "NCCL_IB_HCA"),
        "=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1"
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
