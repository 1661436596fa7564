//! Under default settings, no file is lost, no secret is stored, and no limit hides a fault.

use crate::common::{capture, checked, command, piped, problems, run, topo, unwrapped};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

const MATRIX: &str = "\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV12\t0-7\nGPU1\tNV12\t X \t0-7\n";

fn input(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/inputs");
    fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn no_output_replaces_a_file_that_was_read() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let golden = capture("dgx-h100").to_string();
    fs::write(at("golden.json"), &golden).unwrap();
    fs::write(at("waivers.toml"), "").unwrap();
    fs::write(at("bad.toml"), "[[").unwrap();
    fs::hard_link(at("golden.json"), at("hard")).unwrap();
    std::os::unix::fs::symlink("golden.json", at("soft")).unwrap();
    let in_folder = |line: &str| {
        let mut topo = command(&Vec::from_iter(line.split(' ')));
        let stdin = fs::File::open(at("golden.json")).unwrap();
        run(topo.current_dir(folder.path()).stdin(stdin))
    };
    for line in [
        "check example:dgx-h100 --expect golden.json --format csv -o golden.json",
        "check example:dgx-h100 --expect golden.json -o hard",
        "check example:dgx-h100 --since soft -o ./golden.json",
        "check golden.json --waivers waivers.toml -o waivers.toml",
        "check - -o soft",
        "capture golden.json --anonymize -o golden.json",
        "export dot golden.json -o soft",
    ] {
        let message = in_folder(line).refused();
        assert!(message.contains("read that file"), "{line}: {message}");
    }
    // Here the command fails before it comes to the baseline.
    let early = "check hard --waivers bad.toml --expect golden.json --format nagios -o golden.json";
    assert_eq!(in_folder(early).status, 3);
    assert_eq!(fs::read_to_string(at("golden.json")).unwrap(), golden);
}

/// A DGX with this name, whose ids all follow from `machine`.
fn machine(name: &str, machine: u32) -> Value {
    let mut host = capture("dgx-h100");
    host["host"]["name"] = json!(name);
    host["host"]["serial"] = json!(format!("S{machine}"));
    for (number, gpu) in host["gpus"].as_array_mut().unwrap().iter_mut().enumerate() {
        gpu["uuid"] = json!(format!("GPU-{machine}-{number}"));
    }
    host
}

#[test]
fn a_machine_replaces_only_its_own_capture() {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/", folder.path().display());
    let store = |host: &Value| piped(&["capture", "-", "-o", &path], host.to_string()).ok();
    let kernel = |file: &str| {
        let text = fs::read_to_string(folder.path().join(file)).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["host"]["kernel"].clone()
    };
    for (number, release) in [(1, "a"), (2, "b"), (2, "c"), (1, "d")] {
        let mut host = machine("localhost", number);
        host["host"]["kernel"] = json!(release);
        store(&host);
    }
    let both = ["localhost.json", "localhost.2.json"].map(kernel);
    assert_eq!(both, ["d", "c"]);
    let report = topo(&["check", &path, "--json"]).json();
    assert_eq!(report["hosts"].as_array().unwrap().len(), 2);
    // These two names make one file name.
    store(&machine("a/b", 3));
    store(&machine("a_b", 3));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
}

#[test]
fn only_the_settings_that_topo_reads_keep_their_values() {
    let text = format!(
        "{MATRIX}NCCL_PROFILER_API_KEY=hunter2\nNCCL_P2P_LEVEL=NVL\n\
         n0:1:1 [0] NCCL INFO NCCL_PLUGIN_TOKEN set by environment to hunter3\n"
    );
    let stored = piped(&["capture", "-"], text).ok();
    assert!(!stored.contains("hunter"), "{stored}");
    assert!(stored.contains("NCCL_PROFILER_API_KEY") && stored.contains("\"NVL\""));
}

#[test]
fn a_name_that_someone_gave_a_nic_is_anonymized() {
    let ibstat = input("ibstat.txt").replace("mlx5_0", "larch7-ib");
    let text = format!(
        "ann@larch7:~$ env\nNCCL_SOCKET_IFNAME=^larch7-br,docker0,enp3s0f1\n\
         NCCL_IB_HCA=larch7,mlx5_1:1\n{ibstat}"
    );
    let stored = piped(&["capture", "-", "--anonymize"], &text).ok();
    assert!(!stored.contains("larch"), "{stored}");
    assert!(stored.contains(",docker0,enp3s0f1") && stored.contains(",mlx5_1:1"));
    assert_eq!(problems(&checked(&stored)), problems(&checked(&text)));
}

#[test]
fn what_is_past_a_limit_is_refused_by_name_and_earns_no_pass() {
    let healthy = format!("{:#}\n", capture("dgx-h100"));
    let run = "# nThread 1 nGpus 8\n#  size  count  type  time  algbw  busbw\n";
    let entry = "01:00.0 3D controller: NVIDIA Corporation Device 2330\n\tNUMA node: 0\n";
    let table = "== Link Type between two GPUs ==\n GPU0 GPU1\nGPU0 0 XGMI\nGPU1 XGMI 0\n";
    let xml = "<system><cpu numaid=\"0\"><pci busid=\"0000:01:00.0\"/></cpu></system>\n";
    for (output, count, cause) in [
        (run, 1001, "limit of 1000 runs of nccl-tests"),
        (entry, 1001, "limit of 1000 runs of lspci"),
        (table, 1001, "limit of 1000 tables"),
        ("LnkSta: Speed 8GT/s, Width x16\n", 16_385, "limit is 16384"),
        (xml, 257, "limit of 256 XML documents"),
    ] {
        let many = output.repeat(count);
        let message = piped(&["check", "-"], &many).refused();
        assert!(message.contains(cause), "{message}");
        let beside = piped(&["check", "-"], healthy.clone() + &many);
        let said = unwrapped(&(beside.stdout + &beside.stderr));
        assert!(
            said.contains(cause) && !said.contains("no problems"),
            "{said}"
        );
    }
}

#[test]
fn a_setting_counts_after_any_number_of_others() {
    let others = String::from_iter((0..900).map(|number| format!("-e NCCL_X{number}=1 ")));
    let text = format!("{MATRIX}docker run {others}-e NCCL_P2P_DISABLE=1 image\n");
    assert_eq!(problems(&checked(&text)), ["nccl-env"]);
}

#[test]
fn a_gpus_error_counts_after_those_of_many_other_devices() {
    let line = |bus: u32| {
        format!(
            "[1.000000] pci 0000:{bus:02x}:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), \
             type=Transaction Layer, (Receiver ID)\n"
        )
    };
    let others = String::from_iter((0..200).map(|bus| line(bus).replace("0000:", "0007:")));
    let report = checked(&format!(
        "{:#}\n{others}{}",
        capture("dgx-h100"),
        line(0x53)
    ));
    assert_eq!(report["findings"][0]["devices"], json!(["GPU3"]));
}
