//! A made-up node with a stand-in driver, on which the manual's recipes run.

use super::driver::DRIVER;
use super::sysfs::{GPUS, NIC, Tree};
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// What goes wrong with a node after it is accepted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    HungDriver,
    PortDown,
    NicMissing,
}

impl Fault {
    pub const ALL: [Self; 4] = [
        Self::None,
        Self::HungDriver,
        Self::PortDown,
        Self::NicMissing,
    ];
}

/// A server whose tree also holds its `bin/topo`, its baseline and its waivers.
pub struct Node {
    pub tree: Tree,
}

impl Node {
    /// A node with this fault. Its baseline is taken before the fault comes.
    pub fn new(fault: Fault) -> Self {
        let tree = Tree::server();
        let script = |hang: &str| {
            let (driver, gpus, topo) =
                (DRIVER.display(), GPUS.join(","), env!("CARGO_BIN_EXE_topo"));
            let settings =
                format!("LD_LIBRARY_PATH={driver} STANDIN_GPUS={gpus} STANDIN_HANG={hang}");
            tree.write(
                "bin/topo",
                format!(
                    "#!/bin/sh\n{settings} exec {topo} \"$@\" --root {}\n",
                    tree.root()
                ),
            );
            fs::set_permissions(tree.path("bin/topo"), fs::Permissions::from_mode(0o755)).unwrap();
        };
        script("");
        tree.write("etc/topo/waivers.toml", "");
        let mut capture = std::process::Command::new("sh");
        capture
            .arg(tree.path("bin/topo"))
            .args(["capture", "-o"])
            .arg(tree.path("etc/topo/golden.json"));
        super::run(capture.env_clear()).ok();
        match fault {
            Fault::None => {}
            Fault::HungDriver => script("init"),
            Fault::PortDown => tree.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN"),
            Fault::NicMissing => {
                fs::remove_file(tree.path(&format!("sys/bus/pci/devices/{NIC}"))).unwrap()
            }
        }
        Self { tree }
    }

    /// The block of docs/accept.md that holds `mark`, with this node's paths and a short wait.
    pub fn recipe(&self, mark: &str) -> String {
        let page = include_str!("../../docs/accept.md");
        let block = page
            .split("```")
            .skip(1)
            .step_by(2)
            .find(|block| block.contains(mark))
            .unwrap();
        let (_language, block) = block.split_once('\n').unwrap();
        let root = self.tree.root();
        block
            .replace("/usr/bin/topo", &format!("{root}/bin/topo"))
            .replace("/etc/topo/", &format!("{root}/etc/topo/"))
            .replace("--timeout 20", "--timeout 3")
    }
}
