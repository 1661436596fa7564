//! Reads a host's sysfs and driver into a capture. It changes nothing.

mod amd;
mod bars;
mod child;
mod config;
mod cpu;
mod error;
mod function;
pub mod kernel_log;
mod nccl_conf;
mod parallel;
mod roce;
mod vpd;

pub mod files;
mod host;
pub mod measure;
mod nic;
pub mod nvml;
pub mod pci;
mod process;

use crate::capture::{Capture, Cause, PciFunction, Source, Topic};
use crate::hardware::Vendor;
use error::Error;
use files::{Disk, Files};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

/// What to probe, and how.
#[derive(Debug)]
pub struct Options {
    /// The folder that holds `sys` and `proc`, when that is not `/`.
    pub root: Option<PathBuf>,
    /// Whether to ask NVIDIA's driver.
    pub use_nvml: bool,
    /// How long to wait for the driver, and again for the processes.
    pub timeout: Duration,
    /// Processes to look at instead of those that use the GPUs.
    pub pids: Vec<u32>,
    /// Do not ask which NVSwitch each link goes to, where the driver says that all go to one.
    pub skips_switch_peers: bool,
}

/// How long the driver is waited for. Without persistence mode it takes seconds to start.
const TIMEOUT: Duration = Duration::from_secs(10);

impl Default for Options {
    fn default() -> Self {
        Self {
            root: None,
            use_nvml: true,
            timeout: TIMEOUT,
            pids: Vec::new(),
            skips_switch_peers: false,
        }
    }
}

/// Reads the host: sysfs first, then the driver's answers, then the caller's surroundings.
pub fn probe(options: &Options) -> Result<Capture, Error> {
    let deadline = Instant::now() + options.timeout;
    let root = options.root.clone().unwrap_or_else(|| "/".into());
    let disk = Disk::open(&root).map_err(|error| Error::Root(error, root.clone()))?;
    if options.root.is_some() && disk.list("sys").is_err() {
        return Err(Error::NotARoot(root));
    }
    // A container can see its live host under a root too, and then it asks the driver.
    let is_recording = options.root.is_some() && !options.use_nvml;
    if is_recording && !options.pids.is_empty() {
        return Err(Error::PidInRecording);
    }
    let source = match is_recording {
        true => Source::Sysfs,
        false => Source::Probe,
    };
    // The driver is slow to start, so it does that while sysfs is read.
    let start_the_driver = || nvml::Query::start(options.skips_switch_peers);
    let (mut capture, query) =
        read_sysfs(&disk, source, || options.use_nvml.then(start_the_driver));
    host::recorded_gpus(&disk, &mut capture);
    let vendor = capture.pci.iter().filter_map(PciFunction::gpu_vendor).min();
    match query {
        // AMD's driver has answered through sysfs.
        _ if capture.driver.gpu_count.is_some() => {}
        Some(_) if vendor == Some(Vendor::Amd) => capture.add_gap(
            Topic::Driver,
            Cause::Unreadable,
            None,
            "/sys/class/kfd is missing",
        ),
        _ if vendor == Some(Vendor::Intel) => capture.add_gap(
            Topic::Driver,
            Cause::NotAsked,
            None,
            "topo reads only the PCI bus of Intel's GPUs",
        ),
        Some(query) => query.finish(deadline, options.timeout, &mut capture),
        None => capture.add_gap(
            Topic::Driver,
            Cause::NotAsked,
            None,
            "not asked (--no-nvml)",
        ),
    }
    if !is_recording {
        capture.origin.unix_time_s = SystemTime::UNIX_EPOCH
            .elapsed()
            .ok()
            .map(|age| age.as_secs());
        host::from_kernel(&mut capture);
        nic::check_access(&disk, &mut capture);
        process::read(disk, &options.pids, options.timeout, &mut capture)?;
        if let Ok(disk) = Disk::open(&root) {
            roce::read_to_the_callers_gid(&disk, &mut capture);
        }
    }
    capture.validate()?;
    Ok(capture)
}

/// Reads all that the files of `sys`, `proc` and `etc` tell, with no call to a driver. The PCI bus
/// takes longest, so it has a thread of its own, and this one begins with `first`.
pub fn read_sysfs<T>(files: &dyn Files, source: Source, first: impl FnOnce() -> T) -> (Capture, T) {
    let read_the_bus = || {
        let mut capture = Capture::new(source);
        host::read(files, &mut capture);
        pci::read(files, &mut capture);
        capture
    };
    let (mut capture, (result, cpus)) =
        parallel::both(read_the_bus, || (first(), cpu::Cpus::read(files)));
    cpu::read(files, cpus, &mut capture);
    nic::read(files, &mut capture);
    amd::read(files, &mut capture);
    nccl_conf::read_system(files, &mut capture);
    roce::read(files, &mut capture);
    (capture, result)
}
