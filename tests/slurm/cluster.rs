//! A Slurm cluster in a temporary folder, with its own configuration, key and munge socket.
//!
//! srun listens on every address and has no setting against it. So the cluster has a network
//! namespace that holds only loopback, where every port is free. Its processes, mounts and host
//! names are its own too, so nothing of it outlives the test.

use crate::common::Run;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};
use tempfile::TempDir;

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
/// Only a cluster that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// A cluster that has not started.
pub struct Setup {
    folder: TempDir,
    nodes: Vec<String>,
    lines: Vec<String>,
}

impl Setup {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            nodes: Vec::new(),
            lines: Vec::new(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A node with its own slurmd and host name. `settings` end its `NodeName=` line, and are
    /// believed whatever this machine has.
    pub fn node(mut self, name: &str, settings: &str) -> Self {
        self.nodes.push(name.to_owned());
        let port = 7000 + self.nodes.len();
        self.line(&format!(
            "NodeName={name} NodeAddr=127.0.0.1 Port={port} {settings}"
        ))
    }

    /// One more line of slurm.conf, such as `Prolog=...`.
    pub fn line(mut self, line: &str) -> Self {
        self.lines.push(line.to_owned());
        self
    }

    /// Writes a file beside slurm.conf. One that starts with `#!` can be run.
    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder().join(name);
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        path
    }

    fn slurm_conf(&self) -> String {
        let (folder, lines) = (self.folder().display(), self.lines.join("\n"));
        format!(
            "ClusterName=topo
SlurmctldHost=controller(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
MailProg=/bin/true
{lines}
PartitionName=all Nodes=ALL Default=YES
"
        )
    }

    /// Returns once every node has registered, whether Slurm then takes it or drains it.
    pub fn start(self) -> Cluster {
        assert!(
            rustix::process::geteuid().is_root(),
            "Slurm's daemons need root; see .ci/run"
        );
        self.file("slurm.conf", &self.slurm_conf());
        let mut daemons = isolated("unshare", self.folder())
            .args(["--net", "--mount", "--uts", "--pid", "--mount-proc"])
            .args(["--kill-child", "sh", "-c", include_str!("daemons.sh"), "sh"])
            .args(&self.nodes)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("unshare is installed");
        let said = BufReader::new(daemons.stdout.take().unwrap())
            .lines()
            .next();
        let cluster = Cluster {
            daemons,
            folder: self.folder,
        };
        assert!(said.is_some(), "the daemons did not start");
        for node in &self.nodes {
            cluster.wait_until(&format!("{node} registers"), || {
                let shown = cluster.run("scontrol", &["show", "node", node]).stdout;
                shown.contains("SlurmdStartTime=2") || shown.contains("INVALID_REG")
            });
        }
        cluster
    }
}

/// A program that is tied to the cluster in `folder`. Nothing of the caller's environment can
/// point it at another.
fn isolated(program: &str, folder: &Path) -> Command {
    let topo = Path::new(env!("CARGO_BIN_EXE_topo")).parent().unwrap();
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env_clear()
        .env("PATH", format!("{}:{PATH}", topo.display()))
        .env("SLURM_CONF", folder.join("slurm.conf"))
        .stdin(Stdio::null());
    command
}

/// A cluster that runs. It stops when dropped, and prints its logs if the test has failed.
pub struct Cluster {
    daemons: Child,
    folder: TempDir,
}

impl Cluster {
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Any program, inside the cluster and in its folder, with topo on the path.
    pub fn run(&self, program: &str, args: &[&str]) -> Run {
        let id = self.daemons.id();
        let mut command = isolated("nsenter", self.folder());
        command
            .args([
                &format!("--target={id}"),
                "--net",
                "--mount",
                "--uts",
                "--wd",
            ])
            .arg(format!("--pid=/proc/{id}/ns/pid_for_children"))
            .args(["timeout", &PATIENCE.as_secs().to_string(), program]);
        crate::common::run(command.args(args))
    }

    pub fn srun(&self, args: &[&str]) -> Run {
        self.run("srun", args)
    }

    #[track_caller]
    pub fn sinfo(&self, args: &[&str]) -> String {
        self.run("sinfo", args).ok()
    }

    #[track_caller]
    pub fn scontrol(&self, args: &[&str]) -> String {
        self.run("scontrol", args).ok()
    }

    /// A node's state and its reason, such as `idle none` or `drained Prolog error`.
    pub fn state(&self, node: &str) -> String {
        let state = self.sinfo(&["--noheader", "--nodes", node, "--format", "%T %E"]);
        state.trim().to_owned()
    }

    /// The log of `slurmctld`, or of a node.
    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(format!("{name}.log"))).unwrap()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
            thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // This closes the script's input, and the kernel ends the namespace's processes with it.
        let _ = self.daemons.wait();
        let files = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        for path in files.map(|file| file.path()) {
            if thread::panicking() && path.extension().is_some_and(|kind| kind == "log") {
                let log = fs::read_to_string(&path).unwrap_or_default();
                eprintln!("--- {}\n{log}", path.display());
            }
        }
    }
}

#[test]
#[ignore = "needs slurm-wlm, munge and root"]
fn a_job_runs_on_each_node_after_its_prolog_and_sees_only_loopback() {
    let setup = Setup::new().node("n1", "").node("n2", "");
    let mark = format!(
        "#!/bin/sh\n: > {}/ran-$SLURMD_NODENAME\n",
        setup.folder().display()
    );
    let prolog = setup.file("prolog", &mark);
    let cluster = setup.line(&format!("Prolog={}", prolog.display())).start();
    assert_eq!(cluster.state("n2"), "idle none");
    let names = cluster.srun(&["-N2", "hostname"]).ok();
    assert!(names == "n1\nn2\n" || names == "n2\nn1\n", "{names}");
    assert!(cluster.folder().join("ran-n1").exists() && cluster.folder().join("ran-n2").exists());
    let links = cluster
        .srun(&["-N1", "ip", "-brief", "link", "show", "up"])
        .ok();
    assert!(
        links.starts_with("lo ") && links.lines().count() == 1,
        "{links}"
    );
}
