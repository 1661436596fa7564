//! `topo export gres` and `topo export nccl-xml`. All machines here are reconstructed.

use crate::common::{EXAMPLES, Run, capture, piped, topo, unwrapped};
use serde_json::{Value, json};

fn export(args: &[&str], capture: &Value) -> Run {
    piped(&[&["export"], args, &["-"]].concat(), capture.to_string())
}

/// The lines of a gres.conf that Slurm reads.
fn settings(gres: &str) -> Vec<&str> {
    gres.lines().filter(|line| !line.starts_with('#')).collect()
}

/// Its comments, as one line.
fn comments(gres: &str) -> String {
    unwrapped(
        &gres
            .lines()
            .filter_map(|line| line.strip_prefix('#'))
            .collect::<String>(),
    )
}

/// The items of a JSON list, to be changed.
fn each(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().unwrap().iter_mut()
}

fn show(source: &str) -> Value {
    piped(&["show", "--json", "-"], source).json()
}

/// The name of the device at an address, in a report of `topo show`.
fn name_at<'a>(show: &'a Value, address: &Value) -> &'a str {
    let found = show["devices"]
        .as_array()
        .unwrap()
        .iter()
        .find(|device| device["pci"] == *address);
    found.unwrap_or_else(|| panic!("nothing at {address}"))["name"]
        .as_str()
        .unwrap()
}

#[test]
fn cores_are_logical_indexes_of_whole_sockets_not_cpu_numbers() {
    // GPU0's CPUs are 48-63,176-191: a quarter of socket 0, with their second threads.
    let gres = topo(&["export", "gres", "example:dgx-a100"]).ok();
    assert_eq!(
        settings(&gres)[0],
        "Name=gpu File=/dev/nvidia0 Cores=0-63 Links=-1,0,0,0,0,0,0,0"
    );
    assert_eq!(
        settings(&gres)[7],
        "Name=gpu File=/dev/nvidia7 Cores=64-127 Links=0,0,0,0,0,0,0,-1"
    );
    assert!(comments(&gres).contains("Cores is widened"), "{gres}");
}

#[test]
fn cores_of_one_numa_node_say_what_slurm_conf_needs() {
    let gres = topo(&[
        "export",
        "gres",
        "example:dgx-a100",
        "--numa-node-as-socket",
    ])
    .ok();
    assert_eq!(
        settings(&gres)[0],
        "Name=gpu File=/dev/nvidia0 Cores=48-63 Links=-1,0,0,0,0,0,0,0"
    );
    assert!(comments(&gres).contains("needs SlurmdParameters=numa_node_as_socket in slurm.conf"));
}

#[test]
fn cpus_that_alternate_between_sockets_and_nodes_still_give_ranges() {
    let mut host = capture("dgx-a100");
    // CPU n is in socket n % 2 and node n % 8, so socket 1 holds nodes 1, 3, 5 and 7.
    let every = |step, first: usize| {
        (first..16)
            .step_by(step)
            .map(|cpu| cpu.to_string())
            .collect::<Vec<_>>()
    };
    host["sockets"] = [1, 0]
        .map(|socket| json!({"cpus": every(2, socket).join(","), "cores": every(2, socket)}))
        .into();
    for (id, node) in each(&mut host["numa"]).enumerate() {
        node["cpus"] = every(8, id).join(",").into();
    }
    // GPU0 is on node 3.
    assert!(settings(&export(&["gres"], &host).ok())[0].contains(" Cores=8-15 "));
    assert!(
        settings(&export(&["gres", "--numa-node-as-socket"], &host).ok())[0]
            .contains(" Cores=10-11 ")
    );
}

#[test]
fn files_follow_minor_numbers_and_links_follow_pci_order() {
    let mut host = capture("dgx1-v100");
    for (position, gpu) in each(&mut host["gpus"]).enumerate() {
        (gpu["minor"], gpu["index"]) = (((position + 2) % 8).into(), (7 - position).into());
    }
    let gres = export(&["gres"], &host).ok();
    assert_eq!(
        settings(&gres)[0],
        "Name=gpu File=/dev/nvidia2 Cores=0-19 Links=-1,1,1,2,2,0,0,0"
    );
    assert_eq!(
        settings(&gres)[7],
        "Name=gpu File=/dev/nvidia1 Cores=20-39 Links=0,0,0,1,2,1,2,-1"
    );
}

#[test]
fn unseen_nvlink_is_not_written_as_none() {
    let mut host = capture("dgx1-v100");
    host["gpus"][3]["nvlinks"] = Value::Null;
    let gres = export(&["gres"], &host).ok();
    assert_eq!(settings(&gres)[0], "Name=gpu File=/dev/nvidia0 Cores=0-19");
    assert!(comments(&gres).contains("Links is left out"));
    assert!(!export(&["nccl-xml"], &host).ok().contains("<nvlink"));
}

#[test]
fn gres_is_refused_with_all_that_is_lacking() {
    let mut host = capture("dgx-h100");
    host["gpus"][2]["minor"] = Value::Null;
    host["gpus"][5]["minor"] = 6.into();
    host["sockets"] = json!([]);
    let message = export(&["gres"], &host).refused();
    assert!(
        message.contains("standard input: gres.conf needs"),
        "{message}"
    );
    assert!(
        message.contains("(/dev/nvidiaN) of GPU2,5-6")
            && message.contains("the cores of each socket"),
        "{message}"
    );
    assert!(
        topo(&["export", "gres", "example:cloud-vm"])
            .refused()
            .contains("the local CPUs of GPU0-3")
    );
    host["gpus"][1]["mig"] = true.into();
    assert!(
        export(&["gres"], &host)
            .refused()
            .contains("MIG is on for GPU1")
    );
}

#[test]
fn nccl_xml_imports_back_to_the_same_labels() {
    // The flat guest and AMD's hosts are refused. NCCL finds a Data Direct function by itself.
    for example in EXAMPLES
        .into_iter()
        .filter(|example| !["cloud-vm", "mi300x", "mi250x", "gb300"].contains(example))
    {
        let source = format!("example:{example}");
        let before = topo(&["show", "--json", &source]).json();
        let after = show(&topo(&["export", "nccl-xml", &source]).ok());
        let devices: Vec<_> = before["devices"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|device| device["kind"] != "nvme")
            .collect();
        assert_eq!(
            after["devices"].as_array().unwrap().len(),
            devices.len(),
            "{example}"
        );
        for (a, b) in devices
            .iter()
            .flat_map(|a| devices.iter().map(move |b| (a, b)))
            .filter(|(a, b)| a != b)
        {
            let [old, new] = [&before, &after]
                .map(|show| &show["matrix"][name_at(show, &a["pci"])][name_at(show, &b["pci"])]);
            for (key, open) in [("label", "candidates"), ("pcie_label", "pcie_candidates")] {
                // The format has no root buses, which is all that tells these two apart.
                let (expected, found) = match old[key].as_str().unwrap() {
                    "PHB" | "NODE" => (json!(["PHB", "NODE"]), &new[open]),
                    label => (json!(label), &new[key]),
                };
                assert_eq!(
                    *found, expected,
                    "{example}: {key} of {} and {}",
                    a["name"], b["name"]
                );
            }
        }
        assert_eq!(
            after["devices"][0]["cpus"], before["devices"][0]["cpus"],
            "{example}"
        );
    }
}

#[test]
fn nccl_xml_has_what_links_can_do_and_nccls_own_names() {
    // The GPUs here are idle, at Gen1.
    insta::assert_snapshot!(topo(&["export", "nccl-xml", "example:desktop"]).ok());
    let grace = topo(&["export", "nccl-xml", "example:gb200"]).ok();
    assert!(grace.contains(r#" arch="arm64""#) && grace.contains(r#"<c2c bw="44712" count="5"/>"#));
    assert!(
        !topo(&["export", "nccl-xml", "example:desktop", "--pcie"])
            .ok()
            .contains("<gpu")
    );
}

#[test]
fn a_flat_guest_is_refused_and_told_what_would_do() {
    let message = topo(&["export", "nccl-xml", "example:cloud-vm"]).refused();
    assert!(
        message.contains("no PCIe switch") && message.contains("capture of the host with --map"),
        "{message}"
    );
}

#[test]
fn a_host_capture_and_a_map_give_a_guest_its_switches() {
    let map = "GPU0=00:05.0,mlx5_0=00:06.0,gpu4=00:07.0,0000:94:00.0=00:08.0";
    let xml = topo(&["export", "nccl-xml", "example:dgx-h100", "--map", map]).ok();
    insta::assert_snapshot!(xml);
    let guest = show(&xml);
    assert_eq!(guest["devices"][1]["pci"], "0000:00:07.0");
    let labels = ["NIC0", "NIC1"].map(|nic| guest["matrix"]["GPU1"][nic]["label"].clone());
    assert_eq!(labels, ["SYS", "PIX"]);
}

#[test]
fn a_bad_map_is_refused() {
    for (map, cause) in [
        ("GPU9=00:05.0", "no device is named \"GPU9\""),
        ("NUMA0=00:05.0", "NUMA0 is no device"),
        ("0000:11:00.0=00:05.0", "0000:11:00.0 is no device"),
        (
            "GPU0=00:05.0,GPU1=00:05.0",
            "two devices are given 0000:00:05.0",
        ),
        ("NIC0=00:05.0,mlx5_0=00:06.0", "mlx5_0 is given twice"),
        ("GPU0=ffff:ff:01.0", "domain ffff"),
        ("GPU0=00:00.0", "host bridge, so it can never match"),
        ("mlx5_0=01:00.1", "as 0000:01:00.0, so it can never match"),
        ("mlx5_0=01:00.0,mlx5_1=01:00.1", "can never match"),
        ("GPU0=five", "is not a PCI address"),
        ("GPU0", "its address in the VM"),
    ] {
        let message = topo(&["export", "nccl-xml", "example:dgx-h100", "--map", map]).refused();
        assert!(message.contains(cause), "{map}: {message}");
    }
}

#[test]
fn an_unknown_numa_node_is_never_written_as_node_0() {
    let without_node = |bus: &str| {
        let mut host = capture("gb200");
        for function in each(&mut host["pci"])
            .filter(|function| function["address"].as_str().unwrap().starts_with(bus))
        {
            (function["numa_node"], function["local_cpus"]) = (Value::Null, Value::Null);
        }
        export(&["nccl-xml"], &host)
    };
    assert!(
        without_node("0009:")
            .refused()
            .contains("lacks: the NUMA node of GPU1")
    );
    let xml = without_node("0002:").ok();
    assert!(
        xml.contains("NUMA node is unknown: NIC1") && !xml.contains("0002:01:00.0"),
        "{xml}"
    );
}

#[test]
fn a_host_with_no_gpu_has_nothing_to_write() {
    let host = json!({"schema": "topo.capture/1", "origin": {"source": "probe"}});
    for format in ["gres", "nccl-xml"] {
        assert!(export(&[format], &host).refused().contains("no GPU"));
    }
}

#[test]
fn names_from_a_file_add_no_setting_and_no_element() {
    let hostile = "x\nName=gpu File=/dev/null\r\"/><pci busid=\"ff:00.0\"/> --> \\";
    let mut host = capture("dgx-h100");
    let clean = ["gres", "nccl-xml"].map(|format| export(&[format], &host).ok());
    host["host"]["name"] = hostile.into();
    host["host"]["cpu"]["vendor"] = hostile.into();
    let gres = export(&["gres"], &host).ok();
    assert_eq!(settings(&gres), settings(&clean[0]));
    assert!(
        !gres.contains('\r') && gres.lines().all(|line| !line.ends_with('\\')),
        "{gres}"
    );
    assert_eq!(
        export(&["nccl-xml"], &host).ok(),
        clean[1].replace(" vendor=\"GenuineIntel\"", "")
    );
}

#[test]
fn a_refusal_leaves_the_old_file_and_success_replaces_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gres.conf");
    std::fs::write(&path, "old").unwrap();
    let write = |source| topo(&["export", "gres", source, "-o", path.to_str().unwrap()]);
    write("example:cloud-vm").refused();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(write("example:dgx2").ok(), "");
    assert_eq!(settings(&std::fs::read_to_string(&path).unwrap()).len(), 16);
}

#[test]
fn a_flag_of_another_format_is_refused() {
    for (format, flag) in [
        ("gres", "--all"),
        ("svg", "--pcie"),
        ("svg", "--type=h100"),
        ("nccl-xml", "--numa-node-as-socket"),
        ("html", "--map=GPU0=00:05.0"),
    ] {
        assert!(
            topo(&["export", format, "example:desktop", flag])
                .refused()
                .contains("is only for")
        );
    }
}

/// NCCL's `ncclIbGetPciPath` looks 0000:00:06.0 up as 0000:00:00.0, unless NCCL_IB_MERGE_VFS=0.
#[test]
fn a_nic_that_nccl_would_look_for_elsewhere_is_warned_of() {
    for (map, misread) in [
        (
            "GPU0=00:05.0,mlx5_0=00:06.0,mlx5_1=00:10.0",
            Some("NICs at 0000:00:06.0, 0000:00:10.0 here"),
        ),
        (
            "mlx5_0=02:00.0,mlx5_1=02:01.0",
            Some("NIC at 0000:02:01.0 here"),
        ),
        (
            "GPU0=00:05.0,GPU1=00:05.1,mlx5_0=02:00.0,mlx5_1=03:00.0",
            None,
        ),
    ] {
        let run = topo(&["export", "nccl-xml", "example:dgx-h100", "--map", map]);
        for said in [&run.stdout, &run.stderr] {
            assert_eq!(
                said.contains("NCCL_IB_MERGE_VFS=0"),
                misread.is_some(),
                "{map}: {said}"
            );
            assert!(misread.is_none_or(|nics| said.contains(nics)), "{said}");
        }
        assert_eq!(run.status, 0);
    }
    for example in EXAMPLES {
        let run = topo(&["export", "nccl-xml", &format!("example:{example}")]);
        assert!(!run.stderr.contains("MERGE_VFS"), "{example}");
    }
}

#[test]
fn a_type_goes_on_every_line() {
    let mut host = capture("dgx-h100");
    let gres = export(&["gres", "--type", "h100"], &host).ok();
    assert!(
        settings(&gres)
            .iter()
            .all(|line| line.starts_with("Name=gpu Type=h100 File="))
    );
    assert!(comments(&gres).ends_with("Gres=gpu:h100:8"), "{gres}");
    assert!(
        export(&["gres", "--type", "a b"], &host)
            .refused()
            .contains("letters, digits")
    );

    host["gpus"][7]["name"] = "NVIDIA H200".into();
    assert!(
        export(&["gres", "--type", "h100"], &host)
            .stderr
            .contains("different models")
    );
    let gres = export(&["gres", "--type", "auto"], &host).ok();
    assert!(comments(&gres).ends_with("Gres=gpu:nvidia_h100_80gb_hbm3:7,gpu:nvidia_h200:1"));
}

/// Takes the last GPU off the bus, and out of the driver's list.
fn without_last_gpu(mut host: Value) -> Value {
    let gone = host["gpus"].as_array_mut().unwrap().pop().unwrap();
    let functions = host["pci"].as_array_mut().unwrap();
    functions.retain(|function| function["address"] != gone["address"]);
    host["driver"]["gpu_count"] = host["gpus"].as_array().unwrap().len().into();
    host["gpu_pairs"] = json!([]);
    host
}

#[test]
fn a_host_that_lacks_a_gpu_is_warned_of() {
    let run = export(&["gres"], &without_last_gpu(capture("dgx-h100")));
    assert!(
        run.stderr
            .contains("A GPU is lacking: the PCI bus has 7 GPUs"),
        "{}",
        run.stderr
    );
    assert!(comments(&run.ok()).contains("A GPU is lacking"));
    for example in ["dgx-h100", "desktop", "gb200"] {
        assert_eq!(export(&["gres"], &capture(example)).stderr, "");
    }
}

#[test]
fn a_folder_gives_lines_for_like_hosts() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, mut host: Value| {
        host["host"]["name"] = format!("{name}.example.net").into();
        std::fs::write(folder.path().join(format!("{name}.json")), host.to_string()).unwrap();
    };
    let (dgx, cards) = (capture("dgx-h100"), capture("rtx-pro-5000"));
    ["a1", "a2", "a4"]
        .iter()
        .for_each(|name| save(name, dgx.clone()));
    ["b1", "b2"]
        .iter()
        .for_each(|name| save(name, cards.clone()));
    // No baseboard says how many cards there should be, so only its like can.
    save("b3", without_last_gpu(cards));
    let write = || {
        topo(&[
            "export",
            "gres",
            folder.path().to_str().unwrap(),
            "--type",
            "auto",
        ])
    };
    let lines = |gres: &str, hosts: &str| {
        gres.matches(&format!("\nNodeName={hosts} Name=gpu Type="))
            .count()
    };
    let run = write();
    assert_eq!(
        run.stderr,
        "topo: b3: A GPU may be lacking: there are 7, and 2 similar hosts have 8.\n"
    );
    let gres = run.ok();
    assert_eq!(
        ["a[1-2,4]", "b[1-2]", "b3"].map(|nodes| lines(&gres, nodes)),
        [8, 8, 7]
    );

    let mut lost = dgx.clone();
    lost["gpus"][2] = json!({"index": 2, "error": 15});
    save("a3", lost);
    save("a5 Name=x\\", dgx);
    std::fs::write(folder.path().join("a6.json"), "").unwrap();
    let run = write();
    assert_eq!((run.status, settings(&run.stdout)), (2, settings(&gres)));
    for said in [comments(&run.stdout), run.stderr] {
        for part in [
            "Left out a3",
            "A GPU is lacking: GPU2",
            "not a usable node name",
            "a6.json",
        ] {
            assert!(said.contains(part), "{part}: {said}");
        }
    }
}
