//! Runs the real binary, cut off from the surroundings of whoever runs the tests.

pub mod driver;
pub mod dump;
pub mod node;
pub mod sysfs;
pub mod tools;

use serde_json::Value;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

/// The names of the built-in machines.
pub const EXAMPLES: [&str; 16] = [
    "dgx-h100",
    "dgx-a100",
    "dgx2",
    "dgx1-v100",
    "dgx1-p100",
    "power8-p100",
    "gb200",
    "gb300",
    "b300",
    "h20",
    "h800-bonded",
    "mi300x",
    "mi250x",
    "rtx-pro-5000",
    "desktop",
    "cloud-vm",
];

/// How a program ended, and what it printed.
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    /// Standard output, of a run that must have ended with status 0.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard output as JSON, of a run that must have ended with status 0 or 1.
    #[track_caller]
    pub fn json(self) -> Value {
        assert!(
            matches!(self.status, 0 | 1),
            "status {}: {}",
            self.status,
            self.stderr
        );
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Standard error, of a run that must have ended with status 2 and printed no data.
    #[track_caller]
    pub fn refused(self) -> String {
        assert_eq!(
            (self.status, self.stdout.as_str()),
            (2, ""),
            "{}",
            self.stderr
        );
        self.stderr
    }
}

/// A folder whose NVML and CUDA cannot load, so that a real driver never answers a test.
static NO_DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("no-driver");
    std::fs::create_dir_all(&folder).unwrap();
    for library in ["libnvidia-ml.so.1", "libcuda.so.1"] {
        std::fs::write(folder.join(library), "").unwrap();
    }
    folder
});

/// topo with these arguments, an empty environment and no driver.
pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_topo"));
    command
        .args(args)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("LD_LIBRARY_PATH", &*NO_DRIVER)
        .stdin(Stdio::null());
    command
}

/// Runs any command to its end.
pub fn run(command: &mut Command) -> Run {
    command.output().unwrap().into()
}

/// Runs topo with no input.
pub fn topo(args: &[&str]) -> Run {
    run(&mut command(args))
}

/// Runs topo with `input` on standard input.
pub fn piped(args: &[&str], input: impl AsRef<[u8]>) -> Run {
    feed(&mut command(args), input)
}

/// Runs any command with `input` on standard input.
pub fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> Run {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // topo may refuse before it has read everything.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap().into()
}

/// An example's capture, to plant faults in.
pub fn capture(example: &str) -> Value {
    topo(&["capture", &format!("example:{example}")]).json()
}

/// Undoes wrapping, so that a sentence can be looked for.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The items of a JSON list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The rules of the errors and warnings.
pub fn problems(report: &Value) -> Vec<&str> {
    let grave = items(&report["findings"]).iter();
    let grave = grave.filter(|finding| finding["severity"] != "note");
    grave
        .map(|finding| finding["rule"].as_str().unwrap())
        .collect()
}

/// The report of `topo check` on a text.
pub fn checked(text: &str) -> Value {
    piped(&["check", "-", "--json"], text).json()
}

/// The report of `topo show` on a text.
pub fn shown(text: &str) -> Value {
    piped(&["show", "-", "--json"], text).json()
}

/// The examples that nvidia-smi could have printed.
pub fn nvidia_examples() -> impl Iterator<Item = &'static str> {
    EXAMPLES.into_iter().filter(|name| !name.starts_with("mi"))
}
