//! NCCL's steps, and the one answer on P2P. Each expected choice is worked out from NCCL's source,
//! with the figures that it plans with.

use crate::common::dump::{A100, EPYC, ICE_LAKE, L40S, RTX_4090, dump, gpu, nic, rail, switch};
use crate::common::sysfs::Tree;
use crate::common::{checked, command, items, piped, problems, run, shown, topo, unwrapped};
use serde_json::{Value, json};

/// The JSON of a command on a text.
fn ask(words: &str, text: &str) -> Value {
    let words = Vec::from_iter(words.split_whitespace().chain(["-", "--json"]));
    piped(&words, text).json()
}

/// One key of each item of a list of the first host's.
fn column(report: &Value, list: &str, key: &str) -> Value {
    let each = items(&report["hosts"][0][list]).iter();
    each.map(|item| item[key].clone()).collect()
}

/// Each pair's transport, in the order 0-1, 0-2, ..., with `?` for an unknown one.
fn transports(text: &str, flags: &str) -> String {
    let all = column(&ask(&format!("nccl {flags}"), text), "pairs", "predicted");
    let words = items(&all).iter().map(|word| word.as_str().unwrap_or("?"));
    Vec::from_iter(words).join(" ")
}

fn network(text: &str, flags: &str, key: &str) -> Value {
    column(&ask(&format!("nccl {flags}"), text), "network", key)
}

/// Two NUMA nodes with two rails each.
fn four_rails(model: u32, gbits: u32) -> String {
    let node = |first| rail(first, model, gbits) + &rail(first + 1, model, gbits);
    dump(ICE_LAKE, &[node(0), node(2)])
}

#[test]
fn without_p2p_faster_nics_split_the_nodes_into_groups() {
    // The NICs' 24 beat the 10 between the nodes, and only equal the 24 inside one.
    let host = four_rails(A100, 200);
    let off = "--env NCCL_P2P_DISABLE=1 --nccl-version";
    for (flags, expected) in [
        (format!("{off} 2.13.4"), "SHM SHM SHM SHM SHM SHM"),
        (format!("{off} 2.21.5"), "SHM NET NET NET NET SHM"),
        (format!("{off} 2.29.7"), "SHM NET NET NET NET SHM"),
        (format!("{off} 2.30.3"), "SHM SHM SHM SHM SHM SHM"),
        (
            format!("{off} 2.29.7 --env NCCL_NET_DISABLE_INTRA=1"),
            "SHM SHM SHM SHM SHM SHM",
        ),
        (
            format!("{off} 2.29.7 --env NCCL_NET_GDR_LEVEL=LOC"),
            "SHM NET NET NET NET SHM",
        ),
        (
            "--nccl-version 2.29.7".to_owned(),
            "P2P P2P P2P P2P P2P P2P",
        ),
    ] {
        assert_eq!(transports(&host, &flags), expected, "{flags}");
    }
}

#[test]
fn the_cost_of_turning_p2p_off_is_that_of_the_transport_that_is_left() {
    let cost = |version| {
        let flags = format!("nccl --gpus 0,2 --env NCCL_P2P_DISABLE=1 --nccl-version {version}");
        ask(&flags, &four_rails(A100, 100))["findings"][0]["message"].to_string()
    };
    let (old, new) = (cost("2.27"), cost("2.30"));
    assert!(
        old.contains("over the network") && old.contains("12.5 GB/s, against 300"),
        "{old}"
    );
    assert!(
        new.contains("through host RAM") && new.contains("31.5 GB/s, against 300"),
        "{new}"
    );
}

#[test]
fn one_group_on_one_host_keeps_its_nics_only_in_later_versions() {
    // GPU1 has no NIC, so shared memory joins it to both others.
    let host = dump(
        ICE_LAKE,
        &[rail(0, L40S, 200) + &gpu(1, L40S), rail(2, L40S, 200)],
    );
    assert_eq!(transports(&host, "--nccl-version 2.28.3"), "SHM SHM SHM");
    assert_eq!(transports(&host, "--nccl-version 2.28.7"), "SHM NET SHM");
}

#[test]
fn amds_two_gpus_are_counted_in_the_group_until_2_30() {
    let node = |first| rail(first, L40S, 200) + &rail(first + 1, L40S, 200);
    let host = dump(EPYC, &[node(0), node(2)]);
    assert_eq!(
        transports(&host, "--nccl-version 2.27"),
        "P2P NET NET NET NET P2P"
    );
    assert_eq!(
        transports(&host, "--nccl-version 2.30"),
        "SHM SHM SHM SHM SHM SHM"
    );
}

#[test]
fn a_cards_two_ports_are_weighed_together() {
    // 12.5 lose to AMD's 16, and twice that win.
    let node = |at: u32| switch(at, &[gpu(at, L40S), nic(&[2 * at, 2 * at + 1], 100)]);
    let host = dump(EPYC, &[node(0), node(1)]);
    assert_eq!(transports(&host, "--nccl-version 2.21"), "NET");
    assert_eq!(
        transports(&host, "--nccl-version 2.21 --env NCCL_IB_MERGE_NICS=0"),
        "P2P"
    );
    assert_eq!(transports(&host, "--nccl-version 2.19"), "P2P");
    let both = json!([["mlx5_0", "mlx5_1"], ["mlx5_2", "mlx5_3"]]);
    assert_eq!(network(&host, "", "nics"), both);
}

#[test]
fn interfaces_for_tcp_can_win_too() {
    let host = dump(ICE_LAKE, &[rail(0, L40S, 100), rail(1, L40S, 100)]);
    let host = host
        .replace("mlx5_", "eth")
        .replace("port=\"1\"", "port=\"0\"");
    assert_eq!(transports(&host, "--nccl-version 2.27"), "NET");
    assert_eq!(
        transports(&host, "--nccl-version 2.27 --env NCCL_SOCKET_IFNAME=ib"),
        "SHM"
    );
    assert_eq!(
        network(&host, "", "gpudirect_predicted"),
        json!([false, false])
    );
}

#[test]
fn rates_that_a_matrix_does_not_show_leave_the_choice_open() {
    let matrix = "GPU0 GPU1 NIC0 NIC1\nGPU0 X SYS PIX SYS\nGPU1 SYS X SYS PIX\n\
        NIC0 PIX SYS X SYS\nNIC1 SYS PIX SYS X\n\n\
        Architecture: x86_64\nVendor ID: GenuineIntel\nThread(s) per core: 2\n";
    assert_eq!(transports(matrix, "--nccl-version 2.27"), "?");
    assert_eq!(transports(matrix, "--nccl-version 2.30"), "SHM");
}

#[test]
fn a_nic_is_chosen_by_its_rate_before_its_distance() {
    // Across the nodes the fast NIC still has 10, against the near one's 3.1.
    let host = dump(ICE_LAKE, &[rail(0, L40S, 25), nic(&[1], 200)]);
    assert_eq!(network(&host, "", "nic"), json!(["mlx5_1"]));
    assert_eq!(network(&host, "", "gpudirect_predicted"), json!([false]));
}

#[test]
fn pxn_needs_p2p() {
    let host = dump(ICE_LAKE, &[rail(0, A100, 200) + &gpu(1, A100)]);
    for (flags, second) in [
        ("", true),
        ("--env NCCL_P2P_DISABLE=1", false),
        ("--env NCCL_PXN_DISABLE=1", false),
        ("--nccl-version 2.11", false),
    ] {
        let found = network(&host, flags, "gpudirect_predicted");
        assert_eq!(found, json!([true, second]), "{flags}");
    }
}

#[test]
fn a_dump_states_gpudirect_and_the_lack_of_nvlink() {
    let host = dump(ICE_LAKE, &[rail(0, L40S, 200)]);
    let without = host.replace("port=\"1\" gdr=\"1\"", "port=\"1\" gdr=\"0\"");
    assert_eq!(network(&host, "", "gpudirect_predicted"), json!([true]));
    assert_eq!(network(&without, "", "gpudirect_predicted"), json!([false]));
    // An A100 card may have a bridge. Only a file that NCCL wrote shows that it has none.
    let cards = dump(ICE_LAKE, &[gpu(0, 0x20b5) + &gpu(1, 0x20b5)]);
    assert_eq!(transports(&cards, ""), "SHM");
    assert_eq!(transports(&cards.replace(" rank=", " x="), ""), "?");
}

#[test]
fn numbers_in_a_dump_are_read_as_c_reads_them() {
    let host = dump(ICE_LAKE, &[rail(0, L40S, 200)]);
    let odd = host
        .replace("numaid=\"0\"", "numaid=\"0x0\"")
        .replace("link_width=\"16\"", "link_width=\"020\"")
        .replace("speed=\"200000\"", "speed=\"0x30D40 \"");
    assert_eq!(shown(&odd), shown(&host));
    let wordy = host.replace("numaid=\"0\"", "numaid=\"zero\"");
    assert!(piped(&["show", "-"], wordy).refused().contains("numaid"));
}

#[test]
fn links_to_the_switches_count_once_though_listed_for_each_peer() {
    let to_switches = r#"<nvlink target="0000:f0:00.0" count="12" tclass="0x068000"/>"#;
    let each = ["40", "41", "42"].map(|bus| to_switches.replace("f0", bus));
    let host = dump(EPYC, &[String::from_iter((0..3).map(|at| gpu(at, A100)))]);
    let path = ask("path GPU0 GPU2", &host.replace(to_switches, &each.concat()));
    assert_eq!(
        (&path["label"], &path["ceiling"]["gbytes_per_s"]),
        (&json!("NV12"), &json!(300.0))
    );
}

#[test]
fn a_log_gives_each_gpu_its_own_nics() {
    let line = |text: &str| format!("n1:1:2 [0] NCCL INFO {text}\n");
    let sends = line("Channel 00/0 : 0[0] -> 2[0] [send] via NET/IB/0/GDRDMA")
        + &line("Channel 01/0 : 1[1] -> 2[0] [send] via NET/IB/0(0)/GDRDMA")
        + &line("Channel 00/0 : 1[1] -> 3[1] [send] via NET/IB/1/GDRDMA");
    let plain = line("NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]");
    assert_eq!(
        network(&(plain + &sends), "", "nics"),
        json!([["mlx5_0"], ["mlx5_1"]])
    );
    let merged = line("NET/IB : Using [0]={[0] re0:1/RoCE, [1] re1:1/RoCE} [1]re2:1/RoCE [RO]");
    assert_eq!(
        network(&(merged + &sends), "", "nics"),
        json!([["re0", "re1"], ["re2"]])
    );
}

#[test]
fn every_command_knows_that_geforce_cards_have_no_p2p_unless_the_driver_says_so() {
    let cards = Vec::from_iter((0..4).map(|at| gpu(at, RTX_4090)));
    let stock = dump(ICE_LAKE, &[switch(0, &cards)]);
    let patched = stock.clone()
        + "$ nvidia-smi topo -p2p r\n\tGPU0\tGPU1\tGPU2\tGPU3\nGPU0\tX\tOK\tOK\tOK\n\
           GPU1\tOK\tX\tOK\tOK\nGPU2\tOK\tOK\tX\tOK\nGPU3\tOK\tOK\tOK\tX\n";
    let answers = |host: &str| {
        let group = &ask("place --tp 4", host)["layout"][0];
        let findings = checked(host)["findings"].take();
        json!({
            "nccl": transports(host, "--gpus 0,1"),
            "route": ask("path GPU0 GPU1", host)["routes"][0]["kind"],
            "ring": group["ring_all_reduce"]["gbytes_per_s"],
            "refused": group["p2p_refused"],
            "pairs": items(&ask("bandwidth", host)["without_p2p"]).len(),
            "note": items(&findings).iter().any(|own| own["rule"] == "p2p-unavailable"),
        })
    };
    // Each of the four sends up the one Gen4 x16 uplink.
    let without = json!({
        "nccl": "SHM", "route": "host-memory", "ring": 7.88, "refused": true, "pairs": 6,
        "note": true,
    });
    let with = json!({
        "nccl": "P2P", "route": "pcie", "ring": 31.51, "refused": false, "pairs": 0, "note": false,
    });
    assert_eq!([answers(&stock), answers(&patched)], [without, with]);
    // A refusal stops NCCL only where NVLink is known to join the pair.
    let refused = "$ nvidia-smi topo -p2p r\n\tGPU0\tGPU1\nGPU0\tX\tCNS\nGPU1\tCNS\tX\n";
    assert_eq!(transports(refused, ""), "SHM");
    let matrix = "GPU0 GPU1\nGPU0 X PIX\nGPU1 PIX X\n";
    assert_eq!(transports(matrix, "--gpu-model 4090"), "SHM");
    assert_eq!(
        transports(&matrix.replace("PIX", "NV4"), "--gpu-model 3090"),
        "P2P"
    );
}

#[test]
fn the_probe_keeps_a_misspelt_name_and_not_its_value() {
    let tree = Tree::server();
    let probe = |words: &[&str]| {
        let mut probe = command(&[words, &["--root", tree.root()]].concat());
        run(probe
            .env("NCCL_IB_HAC", "hunter2")
            .env("NCCL_MY_PLUGINS_KEY", "hunter2"))
    };
    assert!(problems(&probe(&["nccl", "--json"]).json()).contains(&"nccl-env"));
    let stored = probe(&["capture"]).ok();
    assert!(stored.contains("NCCL_IB_HAC"));
    assert!(!stored.contains("hunter2") && !stored.contains("NCCL_MY_PLUGINS_KEY"));
}

#[test]
fn an_export_keeps_the_speed_of_a_made_up_switch() {
    let host = dump(ICE_LAKE, &[rail(0, L40S, 200)]).replace("0000:01:00.0", "ffff:ff:01.0");
    let file = piped(&["export", "nccl-xml", "-"], host).ok();
    let switch = file.lines().find(|line| line.contains("ffff:ff:01.0"));
    assert!(
        switch
            .unwrap()
            .contains(r#"link_speed="16.0 GT/s PCIe" link_width="16""#)
    );
}

#[test]
fn a_copy_takes_its_size_over_the_slower_of_the_ceiling_and_the_port() {
    let copy = |ends: &str, size| {
        let words = format!("path {ends} example:dgx-h100 --json --size {size}");
        topo(&Vec::from_iter(words.split(' '))).json()["copy"].take()
    };
    let over_nvlink = copy("GPU0 GPU1", "900GB");
    assert_eq!(over_nvlink["least_seconds"], 2.0);
    assert!((over_nvlink["healthy_seconds"].as_f64().unwrap() - 2.0 / 0.85).abs() < 1e-9);
    // 400 Gb/s, behind a link of 63 GB/s.
    assert_eq!(copy("GPU0 mlx5_0", "100GB")["least_seconds"], 2.0);
    assert_eq!(copy("GPU0 HOST", "1GiB")["bytes"], 1 << 30);
    let said = topo(&[
        "path",
        "HOST",
        "GPU0",
        "--size",
        "140GB",
        "example:dgx-h100",
    ])
    .ok();
    assert!(unwrapped(&said).contains("takes at least 2.22 s, and about 2.61 s"));
    for size in ["0", "ten", "140Gb", "99999999999TB"] {
        let said = topo(&["path", "HOST", "GPU0", "--size", size, "example:dgx-h100"]).refused();
        assert!(said.contains("140GB"), "{size}");
    }
}

#[test]
fn a_copy_has_no_time_where_the_ceiling_is_no_bound() {
    let unseen = dump(EPYC, &[gpu(0, 0x20b5) + &gpu(1, 0x20b5)]).replace(" rank=", " x=");
    let copy = |host: &str| ask("path GPU0 GPU1 --size 63GB", host)["copy"].take();
    assert_eq!(copy(&unseen)["least_seconds"], Value::Null);
    let staged = copy(&dump(EPYC, &[gpu(0, RTX_4090) + &gpu(1, RTX_4090)]));
    assert!(staged["least_seconds"].is_f64() && staged["healthy_seconds"].is_null());
}
