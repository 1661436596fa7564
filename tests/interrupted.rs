//! What topo leaves behind: in a log that it was pointed at, and when it is killed.

use crate::common;
use crate::common::sysfs::Tree;
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Runs a script in which `topo` writes the desktop's capture.
fn shell(folder: &Path, script: &str) -> common::Run {
    let script = format!("topo() {{ \"$0\" capture example:desktop \"$@\"; }}; {script}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_topo")]);
    common::run(shell.current_dir(folder))
}

/// What that writes.
fn capture() -> String {
    common::topo(&["capture", "example:desktop"]).ok()
}

/// The names in a folder, sorted.
fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Compiles a C file into a shared library at `path`.
fn library(source: &str, path: PathBuf) -> PathBuf {
    let mut cc = Command::new("cc");
    cc.current_dir(env!("CARGO_MANIFEST_DIR"));
    cc.args(["-shared", "-fPIC", source, "-o"]).arg(&path);
    assert!(cc.arg("-ldl").status().unwrap().success());
    path
}

#[test]
fn a_redirected_log_keeps_what_comes_before_and_after() {
    let expected = format!("before\n{}after\n", capture());
    for (name, number) in [
        ("/dev/stdout", 1),
        ("/dev/stderr", 2),
        ("/dev/fd/1", 1),
        ("/dev/fd/7", 7),
        ("/proc/self/fd/7", 7),
        ("/proc/thread-self/fd/1", 1),
        ("link-to-link", 1),
        ("descriptors/7", 7),
    ] {
        for redirect in [">", ">>"] {
            let folder = tempfile::tempdir().unwrap();
            let script = format!(
                "ln -s /dev/stdout link; ln -s link link-to-link; ln -s /dev/fd descriptors
                {{ echo before >&{number}; topo -o {name}; echo after >&{number}; }} \
                {number}{redirect} log"
            );
            shell(folder.path(), &script).ok();
            let log = fs::read_to_string(folder.path().join("log")).unwrap();
            assert!(log == expected, "{name} {redirect}: {log:.200}");
        }
    }
}

#[test]
fn another_process_s_log_is_added_to() {
    let folder = tempfile::tempdir().unwrap();
    let script = "exec 7>>log; echo before >&7; topo -o /proc/$$/fd/7; echo after >&7; cat log";
    assert!(shell(folder.path(), script).ok() == format!("before\n{}after\n", capture()));
}

#[test]
fn what_cannot_be_written_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    shell(folder.path(), "echo old > input; ln -s loop loop").ok();
    for (name, cause) in [
        ("/dev/stdin", "Bad file descriptor"),
        ("/dev/fd/900", "Bad file descriptor"),
        ("/dev/full", "No space left"),
        ("loop", "symbolic links"),
        ("absent/file", "No such file"),
    ] {
        let message = shell(folder.path(), &format!("topo -o {name} < input")).refused();
        assert!(
            message.contains(name) && message.contains(cause),
            "{message}"
        );
    }
    assert_eq!(
        shell(folder.path(), "ls -A; cat input").ok(),
        "input\nloop\nold\n"
    );
}

#[test]
fn a_link_stays_a_link_and_its_file_keeps_its_mode() {
    let folder = tempfile::tempdir().unwrap();
    let script = "umask 022; echo old > file; chmod 640 file; ln -s file link; ln -s new dangling
        topo -o link && topo -o dangling && stat -c '%n %a' * && cat file new";
    let expected = "dangling 777\nfile 640\nlink 777\nnew 644\n".to_owned() + &capture().repeat(2);
    assert!(shell(folder.path(), script).ok() == expected);
}

#[test]
fn an_interrupted_write_leaves_one_whole_file() {
    let built = tempfile::tempdir().unwrap();
    let faults = library("tests/interrupted/faults.c", built.path().join("faults.so"));
    let new = capture();
    // 0 is a full disk. Nothing can clear up after SIGKILL where there are no unnamed files.
    let local = [0, libc::SIGINT, libc::SIGTERM, libc::SIGKILL].map(|signal| (signal, false));
    let nfs = [0, libc::SIGINT, libc::SIGTERM].map(|signal| (signal, true));
    for (signal, is_nfs) in local.into_iter().chain(nfs) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("out");
        fs::write(&file, "old").unwrap();
        let mut topo =
            common::command(&["capture", "example:desktop", "-o", file.to_str().unwrap()]);
        topo.env("LD_PRELOAD", &faults)
            .env("FAULT_SIGNAL", signal.to_string());
        topo.envs(is_nfs.then_some(("FAULT_NO_TMPFILE", "1")));
        let status = topo.output().unwrap().status;
        let ending = if signal == 0 {
            (Some(2), None)
        } else {
            (None, Some(signal))
        };
        assert_eq!((status.code(), status.signal()), ending);
        assert_eq!(
            names(folder.path()),
            ["out"],
            "signal {signal}, NFS {is_nfs}"
        );
        let left = fs::read_to_string(&file).unwrap();
        assert!(left == "old" || left == new && signal != 0);
    }
}

/// Looks until something is found. The limit only keeps a failure from hanging the tests.
fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(30) {
        if let Some(found) = look() {
            return Some(found);
        }
        thread::sleep(Duration::from_millis(10));
    }
    None
}

/// The parent of a process that has not ended.
fn parent_of(process: i32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let (_name, fields) = stat.rsplit_once(") ")?;
    let mut fields = fields.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

#[test]
fn the_nvml_child_ends_with_a_topo_that_is_killed_during_a_hang() {
    let (driver, tree) = (tempfile::tempdir().unwrap(), Tree::server());
    library(
        "tests/nvml/standin.c",
        driver.path().join("libnvidia-ml.so.1"),
    );
    for signal in [Signal::TERM, Signal::KILL] {
        let log = driver.path().join(format!("calls-{}", signal.as_raw()));
        let mut topo = common::command(&["show", "--root", tree.root(), "--timeout", "600"])
            .env("LD_LIBRARY_PATH", driver.path())
            .env("STANDIN_HANG", "init")
            .env("STANDIN_LOG", &log)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let child = eventually(|| {
            log.exists().then_some(())?;
            let mut processes = names(Path::new("/proc"))
                .into_iter()
                .filter_map(|name| name.parse().ok());
            processes.find(|process| parent_of(*process) == Some(topo.id()))
        });
        kill_process(Pid::from_child(&topo), signal).unwrap();
        topo.wait().unwrap();
        let child = child.expect("the driver was never called");
        if eventually(|| parent_of(child).is_none().then_some(())).is_none() {
            kill_process(Pid::from_raw(child).unwrap(), Signal::KILL).unwrap();
            panic!("the child outlived topo after {signal:?}");
        }
    }
}
