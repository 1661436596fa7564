//! The exported gres.conf and topology.conf, and the host lists, as Slurm takes them.

use super::cluster::{Cluster, Setup};
use crate::common::{capture, piped, topo};

const H100: &str = "Sockets=2 CoresPerSocket=56 ThreadsPerCore=2 Gres=gpu:h100:8";

/// One DGX H100, with this gres.conf.
fn h100_with(gres: &str) -> Cluster {
    let setup = Setup::new().line("GresTypes=gpu").node("n1", H100);
    setup.file("gres.conf", gres);
    setup.start()
}

#[test]
#[ignore = "needs slurm-wlm, munge and root"]
fn a_typed_node_takes_gpu_jobs_only_with_type() {
    let cluster = h100_with(&topo(&["export", "gres", "example:dgx-h100", "--type", "h100"]).ok());
    assert_eq!(cluster.state("n1"), "idle none");
    assert_eq!(cluster.sinfo(&["-h", "-o", "%G"]), "gpu:h100:8(S:0-1)\n");
    let job = cluster.srun(&["--gres=gpu:h100:8", "printenv", "CUDA_VISIBLE_DEVICES"]);
    assert_eq!(job.ok(), "0,1,2,3,4,5,6,7\n");

    let state = h100_with(&topo(&["export", "gres", "example:dgx-h100"]).ok()).state("n1");
    assert!(state.contains("gres/gpu count reported lower"), "{state}");
}

#[test]
#[ignore = "needs slurm-wlm, munge and root"]
fn one_file_serves_unlike_nodes() {
    let mut setup = Setup::new().line("GresTypes=gpu");
    let folder = tempfile::tempdir().unwrap();
    let h100 = H100.replace("h100", "nvidia_h100_80gb_hbm3");
    let v100 = "Sockets=2 CoresPerSocket=20 ThreadsPerCore=2 Gres=gpu:tesla_v100-sxm2-32gb:8";
    let nodes = [
        ("a1", "dgx-h100", &*h100),
        ("a2", "dgx-h100", &h100),
        ("b1", "dgx1-v100", v100),
    ];
    for (name, example, settings) in nodes {
        let mut host = capture(example);
        host["host"]["name"] = format!("{name}.example.net").into();
        std::fs::write(folder.path().join(name), host.to_string()).unwrap();
        setup = setup.node(name, settings);
    }
    let gres = topo(&[
        "export",
        "gres",
        folder.path().to_str().unwrap(),
        "--type",
        "auto",
    ]);
    setup.file("gres.conf", &gres.ok());
    let cluster = setup.start();
    assert_eq!(cluster.sinfo(&["-h", "-o", "%N %T"]), "a[1-2],b1 idle\n");
    let job = cluster.srun(&["--gres=gpu:tesla_v100-sxm2-32gb:2", "hostname"]);
    assert_eq!(job.ok(), "b1\n");
}

/// Two pods of one group, each of two hosts.
const FABRIC: &str = "schema = 'topo.fabric.design/1'
gpus_per_host = 2
port_gbits_per_s = 400
hosts_per_group = 2
groups_per_pod = 1
pods = 2
leaf_uplinks = 2
spines = 2
spine_uplinks = 2
cores = 2";

/// Five nodes, with the topology.conf that these flags export. node0005 was off when the fabric
/// was read.
fn five_nodes(flags: &[&str]) -> Cluster {
    let setup = Setup::new().line("TopologyPlugin=topology/tree");
    let file = piped(
        &[&["fabric", "export", "slurm", "-"], flags].concat(),
        FABRIC,
    );
    setup.file("topology.conf", &file.ok());
    (1..=5)
        .fold(setup, |setup, number| {
            setup.node(&format!("node000{number}"), "")
        })
        .start()
}

#[test]
#[ignore = "needs slurm-wlm, munge and root"]
fn a_host_that_the_dump_lacks_is_scheduled_only_with_nodes() {
    let cluster = five_nodes(&["--nodes", "node[0001-0005]"]);
    let shown = cluster.scontrol(&["show", "topology", "group2"]);
    assert!(shown.contains("Nodes=node[0003-0004]"), "{shown}");
    assert!(!cluster.log("slurmctld").contains("lack access"));
    assert_eq!(
        cluster.srun(&["-w", "node0005", "hostname"]).ok(),
        "node0005\n"
    );
    assert_eq!(cluster.srun(&["-N5", "hostname"]).ok().lines().count(), 5);

    let place = [
        "fabric",
        "place",
        "-",
        "--count",
        "2",
        "--nodes",
        "node[0002-0005]",
        "--hostlist",
    ];
    let job = cluster
        .srun(&["-w", piped(&place, FABRIC).ok().trim(), "hostname"])
        .ok();
    assert!(
        ["node0003\nnode0004\n", "node0004\nnode0003\n"].contains(&&*job),
        "{job}"
    );

    let cluster = five_nodes(&[]);
    assert!(
        cluster
            .log("slurmctld")
            .contains("lack access to 1 nodes: node0005")
    );
    assert_ne!(cluster.srun(&["--immediate", "-N5", "hostname"]).status, 0);
}
