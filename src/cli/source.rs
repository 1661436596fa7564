//! Turns SOURCE, or its absence, into a machine.

use super::files;
use crate::capture::Capture;
use crate::model::{Topology, hardware::GpuModel};
use crate::{import, probe};
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Source {
    /// A file (its format is told from its content), - for standard input, or example:NAME [default: this host]
    #[arg(value_name = "SOURCE")]
    pub path: Option<PathBuf>,
    #[command(flatten)]
    pub options: SourceOptions,
}

#[derive(clap::Args)]
pub struct SourceOptions {
    /// Read DIR/sys and DIR/proc: a container's mount of the host, or an unpacked sosreport
    #[arg(long, value_name = "DIR", help_heading = "Source options")]
    root: Option<PathBuf>,
    /// Leave the NVIDIA driver alone. With --root, the tree is then read as a recording
    #[arg(long, help_heading = "Source options")]
    no_nvml: bool,
    /// How long to wait for the driver
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds, help_heading = "Source options")]
    timeout: Duration,
    /// The GPU model, for a source that does not name it, such as "H100 SXM"
    #[arg(long, value_name = "NAME", value_parser = gpu_model, help_heading = "Source options")]
    gpu_model: Option<String>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text
        .trim_end_matches('s')
        .parse()
        .ok()
        .filter(|seconds| *seconds > 0.0 && *seconds <= 86_400.0);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected seconds, above 0 and at most 86400".to_owned())
}

fn gpu_model(name: &str) -> Result<String, String> {
    match GpuModel::by_name(name) {
        Some(_) => Ok(name.to_owned()),
        None => Err(format!(
            "topo has figures for {}",
            GpuModel::names().join(", ")
        )),
    }
}

impl SourceOptions {
    pub fn probe(&self, pids: &[u32]) -> Result<Capture> {
        let options = probe::Options {
            root: self.root.clone(),
            use_nvml: !self.no_nvml,
            timeout: self.timeout,
            pids: pids.to_vec(),
        };
        Ok(self.with_model(probe::probe(&options)?))
    }

    pub fn read(&self, path: &Path) -> Result<Capture> {
        Ok(self.with_model(load_file(path)?))
    }

    /// These flags would be silently without effect on a file.
    pub fn refuse_probe_flags(&self) -> Result<()> {
        if self.root.is_some() {
            bail!("--root is for probing a host, so it cannot be used with a SOURCE");
        }
        Ok(())
    }

    fn with_model(&self, mut capture: Capture) -> Capture {
        if let Some(name) = &self.gpu_model {
            capture.name_gpus(name);
        }
        capture
    }
}

impl Source {
    pub fn capture(&self, pids: &[u32]) -> Result<Capture> {
        let Some(path) = &self.path else {
            return self.options.probe(pids);
        };
        self.options.refuse_probe_flags()?;
        if !pids.is_empty() {
            bail!("--pid looks at a process on this host, so it cannot be used with a SOURCE");
        }
        self.options.read(path)
    }

    pub fn topology(&self) -> Result<Topology> {
        Ok(Topology::new(self.capture(&[])?))
    }
}

/// A file, standard input or an example. Errors name it.
pub fn load_file(path: &Path) -> Result<Capture> {
    if let Some(name) = files::example(path) {
        return Ok(probe::example::capture(name)?);
    }
    if path.is_dir() {
        let hint = if path.join("sys").is_dir() {
            "read a recorded tree with --root DIR --no-nvml"
        } else {
            "only `topo check` and `topo diff` take a folder of hosts"
        };
        bail!("{}: this is a folder; {hint}", files::name(path));
    }
    let text = files::read_text(path, files::HOST_LIMIT_MIB)?;
    import::host(&text).with_context(|| files::name(path))
}
