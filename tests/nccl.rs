//! `topo nccl`. Every log is reconstructed; the expected choices are those of NCCL's source.

use crate::common::sysfs::Tree;
use crate::common::{checked, command, items, piped, problems, run, topo};
use serde_json::{Value, json};
use std::fs;

const LOG: &str = include_str!("inputs/nccl.log");
const BENCHMARK: &str = include_str!("inputs/nccl-tests.txt");
const EIGHT: &str = include_str!("inputs/bridged.txt");
const BRIDGED: &str = "GPU 0: NVIDIA A40\nGPU 1: NVIDIA A40\nGPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X\n";

/// The report for a command line.
fn asked(line: &str) -> Value {
    let words = Vec::from_iter(["nccl", "--json"].into_iter().chain(line.split(' ')));
    topo(&words).json()
}

/// The report for a text on standard input.
fn told(text: &str) -> Value {
    piped(&["nccl", "-", "--json"], text).json()
}

/// A key of the first host's pair of these GPUs.
fn pair(report: &Value, [a, b]: [u32; 2], key: &str) -> Value {
    let gpus = json!([format!("GPU{a}"), format!("GPU{b}")]);
    let mut pairs = items(&report["hosts"][0]["pairs"]).iter();
    pairs.find(|pair| pair["gpus"] == gpus).unwrap()[key].clone()
}

/// What the first finding observed, of its evidence with this name.
fn observed<'a>(report: &'a Value, what: &str) -> &'a Value {
    let mut evidence = items(&report["findings"][0]["evidence"]).iter();
    &evidence.find(|value| value["what"] == what).unwrap()["observed"]
}

fn message(report: &Value) -> &str {
    report["findings"][0]["message"].as_str().unwrap()
}

#[test]
fn the_default_level_follows_the_version_the_cpu_and_the_count() {
    for (flags, expected) in [
        ("", "SHM"),
        ("--nccl-version 2.23", "SHM"),
        ("--nccl-version 2.22.3", "P2P"),
        ("--gpus 0,4", "P2P"),
        ("--env NCCL_P2P_LEVEL=SYS", "P2P"),
        ("--env NCCL_P2P_LEVEL=5", "P2P"),
        ("--env NCCL_P2P_LEVEL=3", "SHM"),
        ("--env NCCL_P2P_LEVEL=SYS --env NCCL_P2P_DISABLE=1", "SHM"),
        ("--env NCCL_SHM_DISABLE=1", "NET"),
    ] {
        let report = asked(format!("example:rtx-pro-5000 {flags}").trim());
        assert_eq!(pair(&report, [0, 4], "predicted"), expected, "{flags}");
    }
    let advice = &asked("example:rtx-pro-5000")["hosts"][0]["advice"];
    assert!(
        advice[0]
            .as_str()
            .unwrap()
            .starts_with("NCCL_P2P_LEVEL=SYS")
    );
}

#[test]
fn a_cube_mesh_relays_only_through_the_jobs_own_gpus() {
    assert_eq!(
        pair(&asked("example:dgx1-v100"), [0, 5], "predicted"),
        "P2P"
    );
    let apart = asked("example:dgx1-v100 --gpus 0,5");
    assert_eq!(pair(&apart, [0, 5], "predicted"), "SHM");
    // Each has a 100 Gb/s NIC on its switch, and NCCL rates Broadwell's QPI at 6 GB/s.
    let older = asked("example:dgx1-v100 --gpus 0,5 --nccl-version 2.29");
    assert_eq!(pair(&older, [0, 5], "predicted"), "NET");
}

#[test]
fn what_the_evidence_leaves_open_is_null() {
    let matrix = "GPU0 GPU1\nGPU0 X PHB\nGPU1 PHB X\n";
    let predicted = |more: &str| pair(&told(&format!("{matrix}{more}")), [0, 1], "predicted");
    let lscpu =
        |vendor| format!("Architecture: x86_64\nVendor ID: {vendor}\nThread(s) per core: 2\n");
    assert_eq!(predicted(""), Value::Null);
    assert_eq!(predicted(&lscpu("AuthenticAMD")), "P2P");
    assert_eq!(predicted(&lscpu("GenuineIntel")), "SHM");
    assert_eq!(predicted("GPU 0,1: NVIDIA GeForce RTX 4090\n"), "SHM");
}

#[test]
fn each_gpu_gets_a_nic_that_the_settings_allow() {
    let first = |flags: &str| {
        let report = asked(format!("example:dgx-h100 {flags}").trim());
        let own = &report["hosts"][0]["network"][0];
        json!([own["nic"], own["gpudirect_predicted"]])
    };
    assert_eq!(first(""), json!(["mlx5_0", true]));
    assert_eq!(first("--env NCCL_IB_DISABLE=1"), json!([null, false]));
    assert_eq!(
        first("--env NCCL_NET_GDR_LEVEL=LOC"),
        json!(["mlx5_0", false])
    );
    // PXN goes through the GPU that is beside the NIC.
    assert_eq!(first("--env NCCL_IB_HCA==mlx5_5"), json!(["mlx5_5", true]));
    assert_eq!(
        first("--env NCCL_IB_HCA==mlx5_5 --gpus 0"),
        json!(["mlx5_5", false])
    );
}

#[test]
fn a_setting_warns_where_it_costs_a_path_or_is_ignored() {
    for (host, setting, warns) in [
        ("dgx-h100", "NCCL_P2P_LEVEL=LOC", true),
        ("dgx-h100", "NCCL_P2P_LEVEL=NVL", false),
        ("dgx-h100", "NCCL_P2P_LEVEL=nvl", true),
        ("dgx-h100", "NCCL_P2P_DISABLE=0", false),
        ("dgx-h100", "NCCL_SHM_DISABLE=1", false),
        ("dgx-h100", "NCCL_NET=Socket", true),
        ("dgx-h100", "NCCL_NET_GDR_LEVEL=0", true),
        ("dgx-h100", "NCCL_NVLS_ENABLE=0", true),
        ("dgx-a100", "NCCL_NVLS_ENABLE=0", false),
        ("h20", "NCCL_IB_DISABLE=1", false),
        ("rtx-pro-5000", "NCCL_P2P_DISABLE=1", false),
    ] {
        let report = asked(&format!("example:{host} --env {setting}"));
        assert_eq!(problems(&report) == ["nccl-env"], warns, "{host} {setting}");
    }
    let strict = [
        "nccl",
        "example:h20",
        "--env",
        "NCCL_P2P_DISABLE=1",
        "--fail-on",
        "warning",
    ];
    assert_eq!(topo(&strict).status, 1);
    assert!(
        topo(&["nccl", "--env", "P2P"])
            .refused()
            .contains("such as")
    );
}

#[test]
fn the_probe_reads_settings_in_nccls_own_order() {
    let (tree, home) = (Tree::server(), tempfile::tempdir().unwrap());
    tree.write(
        "etc/nccl.conf",
        "# site\nNCCL_P2P_LEVEL=PIX\nNCCL_NET=IB\nNCCL_TOPO_FILE=/no/such.xml\n",
    );
    fs::write(
        home.path().join(".nccl.conf"),
        "NCCL_P2P_LEVEL=PXB\r\nNCCL_NET=Socket\n",
    )
    .unwrap();
    let mut probe = command(&["nccl", "--json", "--root", tree.root()]);
    let report = run(probe.env("HOME", home.path()).env("NCCL_NET", "ib")).json();
    let settings =
        json!({"NCCL_NET": "ib", "NCCL_P2P_LEVEL": "PXB", "NCCL_TOPO_FILE": "/no/such.xml"});
    assert_eq!(report["hosts"][0]["settings"], settings);
    let findings = items(&report["findings"]).iter();
    let mut evidence = findings.flat_map(|finding| items(&finding["evidence"]));
    assert!(evidence.any(|value| value["observed"] == "/etc/nccl.conf"));
}

#[test]
fn only_a_topology_file_excuses_a_flat_guest() {
    let guest =
        "Hypervisor vendor: KVM\nGPU0 GPU1 NIC0\nGPU0 X PHB PHB\nGPU1 PHB X PHB\nNIC0 PHB PHB X\n";
    assert_eq!(
        problems(&checked(&format!("{guest}\nNCCL_NET_PLUGIN=ucx\n"))),
        ["vm-flat-topology"]
    );
    let mut stored = piped(&["capture", "-"], guest).json();
    stored["parts"][0]["host"]["nccl_conf"] = json!({"NCCL_TOPO_FILE": "/opt/topo.xml"});
    assert_eq!(problems(&checked(&stored.to_string())), [""; 0]);
}

#[test]
fn a_log_is_set_beside_its_own_tree() {
    let report = told(LOG);
    assert_eq!(
        [&report["verdict"], &report["hosts"][0]["nccl_version"]],
        ["unchecked", "2.21.5"]
    );
    assert_eq!(
        ["predicted", "observed"].map(|key| pair(&report, [0, 1], key)),
        ["P2P"; 2]
    );
    let first = &report["hosts"][0]["network"][0];
    assert_eq!(
        json!([first["nic"], first["observed"], first["gpudirect_observed"]]),
        json!(["mlx5_0", "IB", true])
    );
    assert_eq!(problems(&report), [""; 0]);
    assert_eq!(told(&piped(&["capture", "-"], LOG).ok()), report);
}

#[test]
fn prefixes_and_torn_lines_change_nothing() {
    let each = |change: fn(&str) -> String| String::from_iter(LOG.lines().map(change));
    let torn = "n1:100:110 [0] NCCL INFO Channel 01/0 : 3[1] -> 0[0] [receive] via NET/IB/0/GD";
    for text in [
        each(|line| format!("[1,0]<stdout>:{line}\r\n")),
        each(|line| format!("\x1b[36m(Worker pid=3)\x1b[0m{line}\nloss 0.3\n")),
        each(|line| format!("{}\n", json!({"log": format!("{line}\n")}))),
        format!("{LOG}{torn}n1:101:111 [1] NCCL INFO Using network IB\n{torn} step 3\n"),
    ] {
        assert_eq!(told(&text), told(LOG), "{text}");
    }
}

#[test]
fn an_old_log_names_gpus_by_bus_id() {
    let old = "NCCL version 2.8.4+cuda11.1\n\
        n1:7:8 [0] NCCL INFO Channel 00 : 0[40] -> 1[50] via direct shared memory\n";
    let report = told(&format!("{BRIDGED}{old}"));
    assert_eq!(
        (pair(&report, [0, 1], "observed"), problems(&report)),
        (json!("SHM"), vec!["nccl-transport"])
    );
}

#[test]
fn a_slow_transport_is_given_its_cause() {
    let on_shm = LOG.replace("P2P/CUMEM", "SHM/direct/direct");
    let over_net = LOG.replace("via P2P/CUMEM", "[send] via NET/IB/0/GDRDMA");
    let set = "n1:100:110 [0] NCCL INFO NCCL_P2P_DISABLE set by environment to 1\n";
    let tcp = LOG
        .replace("Using [0]mlx5_0:1/IB [RO]", "No device found.")
        .replace("IB/0/GDRDMA", "Socket/0");
    for (text, rule, what, value) in [
        (on_shm.clone(), "nccl-transport", "transport", json!("SHM")),
        (
            on_shm.clone() + set,
            "nccl-env",
            "variable",
            json!("NCCL_P2P_DISABLE"),
        ),
        (over_net, "nccl-transport", "transport", json!("NET")),
        (
            LOG.replace("/GDRDMA", ""),
            "nccl-transport",
            "gpudirect",
            json!(false),
        ),
        (tcp, "nccl-transport", "network", json!("Socket")),
    ] {
        let report = told(&text);
        assert_eq!(problems(&report), [rule], "{what}");
        assert_eq!(observed(&report, what), &value);
        assert_eq!(problems(&checked(&text)), [rule]);
    }
    assert_eq!(
        problems(&told(&on_shm.replace("/GDRDMA", ""))),
        ["nccl-transport"; 2]
    );
}

/// The whole log of a job on two GPUs of one host, which connect in this `way`.
fn one_host_job(gpus: [u32; 2], way: &str) -> String {
    let line = |(rank, gpu): (usize, &u32)| {
        format!(
            "n1:{rank}:1 [0] NCCL INFO comm 0x1 rank {rank} nranks 2 cudaDev {rank} \
             nvmlDev {gpu} busId {gpu}1000 commId 0xa - Init START\n"
        )
    };
    let [a, b] = gpus;
    String::from_iter(gpus.iter().enumerate().map(line))
        + &format!(
            "n1:0:1 [0] NCCL INFO Using network Socket\n\
             n1:0:1 [0] NCCL INFO Channel 00 : 0[{a}] -> 1[{b}] via {way}\n"
        )
}

#[test]
fn shared_memory_on_geforce_and_sockets_on_one_host_are_healthy() {
    let host = "GPU 0,1: NVIDIA GeForce RTX 4090\nGPU0 GPU1\nGPU0 X PIX\nGPU1 PIX X\n";
    let report = told(&(host.to_owned() + &one_host_job([0, 1], "SHM/direct")));
    let rules = Vec::from_iter(items(&report["findings"]).iter().map(|own| &own["rule"]));
    assert_eq!(rules, ["p2p-unavailable"]);
    assert_eq!(problems(&report), [""; 0]);
}

#[test]
fn a_job_that_misses_the_bridges_is_told_where_they_are() {
    let host = "GPU0 GPU1 GPU2 GPU3\nGPU0 X PIX NV4 PIX\nGPU1 PIX X PIX NV4\n\
        GPU2 NV4 PIX X PIX\nGPU3 PIX NV4 PIX X\n";
    let run_on = |gpus| told(&(host.to_owned() + &one_host_job(gpus, "P2P/CUMEM")));
    let report = run_on([2, 3]);
    assert_eq!(problems(&report), ["job-placement"]);
    assert_eq!(observed(&report, "CUDA_VISIBLE_DEVICES"), "0,2");
    assert_eq!(problems(&run_on([1, 3])), [""; 0]);
}

#[test]
fn a_warning_with_a_known_cause_fails() {
    let log = "n1:1:2 [0] misc/a.cc:72 NCCL WARN Error: failed to extend /dev/shm/nccl-a\n";
    let done = piped(&["nccl", "-", "--json"], log);
    assert_eq!(done.status, 1);
    assert_eq!(observed(&done.json(), "cause"), "shared-memory-full");
    let said = piped(
        &["nccl", "-"],
        "n1:1:2 [0] a.cc:7 NCCL WARN Cuda failure 'x'\n",
    )
    .ok();
    assert!(said.contains("whose cause topo does not know") && !said.contains("no problems"));
}

#[test]
fn a_folder_of_ranks_is_one_job_with_its_odd_host_named() {
    let folder = tempfile::tempdir().unwrap();
    for host in 1..=6 {
        let mut log = LOG.replace("n1:", &format!("n{host}:"));
        if host == 4 {
            // It never connects, since the others are on another network.
            log = log
                .replace("Using [0]mlx5_0:1/IB [RO]", "No device found.")
                .replace("network IB", "network Socket")
                .replace("Channel", "");
        }
        for (rank, process) in [":100:", ":101:"].iter().enumerate() {
            let own = log
                .split_inclusive('\n')
                .filter(|line| line.contains(process));
            fs::write(
                folder.path().join(format!("{host}-{rank}.log")),
                String::from_iter(own),
            )
            .unwrap();
        }
    }
    fs::write(folder.path().join("1-0.err"), "").unwrap();
    let path = folder.path().to_str().unwrap();
    for name in ["nccl", "check"] {
        let report = topo(&[name, path, "--json"]).json();
        assert_eq!(
            (items(&report["hosts"]).len(), problems(&report)),
            (6, vec!["nccl-transport"])
        );
        assert_eq!(report["findings"][0]["hosts"], json!(["n4"]));
    }
    assert!(
        topo(&["nccl", path])
            .ok()
            .contains("\nn[1-3,5-6] (5 similar hosts")
    );
}

#[test]
fn a_log_may_be_larger_than_any_other_file() {
    let operation =
        LOG.lines().last().unwrap().to_owned() + "\nstep 1 loss 0.5 of a long and chatty run\n";
    let report = told(&(operation.repeat((40 << 20) / operation.len()) + LOG));
    assert_eq!(pair(&report, [0, 1], "observed"), "P2P");
}

#[test]
fn a_benchmark_is_held_against_what_healthy_machines_reach() {
    let report = |benchmark: &str| checked(&format!("{BRIDGED}{benchmark}"));
    assert_eq!(problems(&report(BENCHMARK)), [""; 0]);
    let slow = BENCHMARK
        .replace("17.48", "3.00")
        .replace("37.28", "5.00")
        .replace("42.95", "5.62");
    // Four links of 14.06 GB/s.
    let words =
        "5.6 GB/s is 10 % of the ceiling of 56.2; healthy is about 80 %; this is PCIe speed";
    assert!(
        message(&report(&slow)).contains(words),
        "{}",
        message(&report(&slow))
    );
    let cut = &slow[..slow.find("  1073741824     2").unwrap()];
    assert_eq!(problems(&report(cut)), [""; 0]);
    assert_eq!(checked(cut)["verdict"], "unchecked");
}

#[test]
fn a_run_across_hosts_is_held_against_the_nics() {
    let second = "#  Rank  2 Group  0 Pid 7 on n2 device  0 [0000:03:00] NVIDIA A40\n#       size";
    let across = BENCHMARK
        .replace("#       size", second)
        .replace("17.48", "1.00")
        .replace("37.28", "1.00");
    let run = |peak| {
        format!(
            "{LOG}$ ./all_reduce_perf\n{}",
            across.replace("42.95", peak)
        )
    };
    let report = |peak| told(&run(peak));
    assert_eq!(problems(&report("22.00")), [""; 0]);
    assert!(message(&report("2.50")).contains("10 % of the ceiling of 25.0"));
}

#[test]
fn p2p_that_is_slower_than_none_is_low() {
    let matrix = |title, rate| {
        format!(
            "Unidirectional P2P={title} Bandwidth Matrix (GB/s)\n \
             D\\D 0 1\n 0 900 {rate}\n 1 {rate} 900\n"
        )
    };
    let report = |on| checked(&(matrix("Disabled", "22.0") + &matrix("Enabled", on)));
    assert_eq!(problems(&report("9.9")), ["measured-low"]);
    assert_eq!(problems(&report("20.0")), [""; 0]);
}

#[test]
fn a_matrix_with_a_model_has_an_all_reduce_ceiling() {
    for (example, gbytes) in [("dgx-h100", 450.0), ("dgx1-v100", 150.0)] {
        let model = if gbytes > 200.0 {
            "H100 SXM"
        } else {
            "V100 SXM2"
        };
        let matrix = topo(&["show", &format!("example:{example}"), "--format", "smi"]).ok();
        let report = piped(&["bandwidth", "-", "--gpu-model", model, "--json"], matrix).json();
        assert_eq!(
            report["collectives"]["ring_all_reduce"]["gbytes_per_s"],
            gbytes
        );
    }
}

#[test]
fn a_log_copied_from_a_web_page_keeps_its_tree() {
    let report = piped(&["nccl", "-", "--json"], LOG.replace(' ', "\u{a0}")).json();
    assert_eq!(report["hosts"][0]["pairs"][0]["predicted"], "P2P");
}

#[test]
fn a_matrix_without_nics_does_not_deny_those_that_the_log_used() {
    let gpu = |report: Value| report["hosts"][0]["network"][0].clone();
    let used = gpu(told(&format!("{BRIDGED}{LOG}")));
    assert_eq!(
        (&used["gpudirect_predicted"], &used["gpudirect_observed"]),
        (&Value::Null, &json!(true))
    );
    assert_eq!(gpu(told(BRIDGED))["gpudirect_predicted"], false);
}

#[test]
fn a_tree_with_a_damaged_address_is_dropped() {
    let damaged = LOG.replace("GPU/0-3000 (0)", "GPU/0-ffffffffffffffff (0)");
    assert_eq!(pair(&told(&damaged), [0, 1], "observed"), "P2P");
}

#[test]
fn the_visible_gpus_are_the_job_where_they_are_several_and_all_there() {
    for (list, pairs) in [("0,1", 1), ("6,1,3", 3), ("5", 28), ("6,7,8", 28)] {
        let report = told(&format!("{EIGHT}CUDA_VISIBLE_DEVICES={list}\n"));
        assert_eq!(items(&report["hosts"][0]["pairs"]).len(), pairs, "{list}");
    }
}
