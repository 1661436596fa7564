//! A generated fabric through `ibsim` and the real discovery tools, over local sockets only.

use super::{fixture, json, text};
use serde_json::json;
use std::process::{Child, Command, Stdio};
use std::{fs, thread, time::Duration};

struct Simulator(Child);

impl Drop for Simulator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn local(program: &str, socket: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env("IBSIM_SOCKNAME", socket)
        .env_remove("IBSIM_SERVER_NAME")
        .stdin(Stdio::null());
    command
}

#[test]
#[ignore = "needs ibsim-utils and infiniband-diags"]
fn the_real_tools_read_back_a_generated_fabric() {
    let folder = tempfile::tempdir().unwrap();
    let (plan, net) = (
        folder.path().join("plan.toml"),
        folder.path().join("fabric.net"),
    );
    // Discovery starts from one port, so it sees one plane.
    let design = fixture("small-plan.toml").replace("planes = 2", "planes = 1");
    fs::write(&plan, design.replace("two-nics", "dual-port")).unwrap();
    text(
        &format!(
            "export ibnetdiscover {} -o {}",
            plan.display(),
            net.display()
        ),
        "",
    );

    let socket = format!("topo-test-{}", std::process::id());
    let child = local("ibsim", &socket)
        .args(["-s", "-n"])
        .arg(&net)
        .stdout(Stdio::null())
        .spawn();
    let mut simulator = Simulator(child.expect("ibsim is installed"));
    while !fs::read_to_string("/proc/net/unix")
        .unwrap()
        .contains(&socket)
    {
        assert!(simulator.0.try_wait().unwrap().is_none(), "ibsim stopped");
        thread::sleep(Duration::from_millis(20));
    }

    for tool in [
        "ibnetdiscover",
        "ibnetdiscover -p",
        "iblinkinfo",
        "iblinkinfo -l",
    ] {
        let mut command = local("ibsim-run", &socket);
        let output = command
            .args(format!("/usr/sbin/{tool}").split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{tool}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let found = String::from_utf8(output.stdout).unwrap();
        assert_eq!(
            json(&format!("diff {} -", plan.display()), &found)["changes"],
            json!([]),
            "{tool}"
        );
        let report = json("show -", &found);
        // 64 host cables, 32 from leaves and 8 from spines.
        assert_eq!(
            [
                &report["counts"]["links"],
                &report["rails"],
                &report["pods"]
            ],
            [104, 2, 2],
            "{tool}"
        );
    }
}
