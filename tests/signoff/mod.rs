//! The sign-off of a delivery: its captures, runs, racks and cables. All of it is made up.

mod benchmarks;
mod cables;
#[allow(dead_code, reason = "shared with the tests of fabrics")]
mod racks;
mod report;
mod runs;

use crate::cabling::Net;
use crate::common;
use crate::common::{Run, items};
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

/// The PCI buses of the GPUs of `example:dgx-h100`.
const BUSES: [u8; 8] = [0x13, 0x33, 0x43, 0x53, 0x93, 0xb3, 0xc3, 0xd3];

/// A folder with `captures/`, `runs/` and whatever else a test puts there.
struct Delivery(TempDir);

impl Delivery {
    /// Hosts `n1`... of an example, each changed by `edit`.
    fn of(machine: &str, hosts: usize, edit: impl Fn(usize, &mut Value)) -> Self {
        let (delivery, pattern) = (Self(tempfile::tempdir().unwrap()), common::capture(machine));
        for host in 1..=hosts {
            let mut capture = pattern.clone();
            capture["host"]["name"] = json!(format!("n{host}"));
            edit(host, &mut capture);
            delivery.write(&format!("captures/n{host}.json"), capture.to_string());
        }
        delivery
    }

    /// DGX H100s with the GUIDs of a fabric, whose dump is `fabric.txt`.
    fn on(net: &Net, hosts: usize, edit: impl Fn(usize, &mut Value)) -> Self {
        let delivery = Self::of("dgx-h100", hosts, |host, capture| {
            for function in capture["pci"].as_array_mut().unwrap() {
                if let Some(device) = function.pointer_mut("/rdma/0") {
                    let guid = net.guid(&format!("n{host} {}", device["name"].as_str().unwrap()));
                    device["node_guid"] = json!(format!("{guid:016x}"));
                }
            }
            edit(host, capture);
        });
        delivery.write("fabric.txt", net.dump());
        delivery
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Adds a run of these hosts on these GPUs of each.
    fn add_run(&self, hosts: &[usize], gpus: &[usize], gbytes: f64) {
        let names = Vec::from_iter(hosts.iter().map(|host| format!("n{host}")));
        let file = format!("runs/{}-{}.txt", names.join(","), gpus[0]);
        self.write(&file, nccl_tests(&names, gpus, gbytes));
    }

    fn topo(&self, line: &str) -> Run {
        let mut command = common::command(&Vec::from_iter(line.split(' ')));
        common::run(command.current_dir(self.0.path()))
    }

    fn check(&self, line: &str) -> Value {
        self.topo(&format!("check {line} --json")).json()
    }
}

/// What `all_reduce_perf` prints for one size.
fn nccl_tests(hosts: &[String], gpus: &[usize], gbytes: f64) -> String {
    let mut text = "# Collective test starting: all_reduce_perf\n\
                    # nThread 1 nGpus 1 minBytes 1073741824 maxBytes 1073741824\n"
        .to_owned();
    let ranks = hosts
        .iter()
        .flat_map(|host| gpus.iter().map(move |gpu| (host, gpu)));
    for (rank, (host, gpu)) in ranks.enumerate() {
        text += &format!(
            "#  Rank {rank} Group 0 Pid 10{rank} on {host} device {gpu} [0000:{:02x}:00] NVIDIA \
             H100 80GB HBM3\n",
            BUSES[*gpu]
        );
    }
    text + &format!(
        "# size count type redop root time algbw busbw #wrong\n\
         1073741824 268435456 float sum -1 5000 {gbytes:.2} {gbytes:.2} 0\n\
         # Out of bounds values : 0 OK\n# Avg bus bandwidth : {gbytes:.2}\n"
    )
}

fn words(list: &Value) -> String {
    let all = items(list).iter().map(|word| word.as_str().unwrap());
    Vec::from_iter(all).join(",")
}

/// Each error and warning of a fleet, as `hosts rule devices`, in order.
fn faults(report: &Value) -> Vec<String> {
    let grave = items(&report["findings"]).iter();
    let line = |own: &Value| {
        let (hosts, devices) = (words(&own["hosts"]), words(&own["devices"]));
        let line = format!("{hosts} {} {devices}", own["rule"].as_str().unwrap());
        line.trim().to_owned()
    };
    let mut all = Vec::from_iter(grave.filter(|own| own["severity"] != "note").map(line));
    all.sort();
    all
}
