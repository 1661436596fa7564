//! Arguments, files and exit statuses.

mod arguments;
mod bind;
mod command;
mod destination;
mod files;
mod output;
mod reference;
mod signals;
pub mod system;

use crate::commands::status::Status;
use crate::probe::{measure, nvml};
use crate::{commands, fabric};
use command::Command;
use std::process::ExitCode;

/// Does the probe's work on the driver, if this process was started for that. Returns whether it
/// was.
///
/// A hung driver cannot be interrupted, so [`crate::probe()`] asks it in a copy of the program.
/// A program that probes calls this first in `main`, and exits if it returns true.
pub fn serve_probe() -> bool {
    let mut words = std::env::args_os().skip(1);
    let role = words.next().unwrap_or_default();
    let parent = words.next().and_then(|pid| pid.to_str()?.parse().ok());
    match role.to_str() {
        Some(nvml::CHILD_ARGUMENT) => {
            nvml::serve(parent, words.next().is_some_and(|word| word == "true"));
        }
        Some(measure::CHILD_ARGUMENT) => measure::serve(parent),
        _ => return false,
    }
    true
}

/// The `topo` program: runs the command that this process's arguments name.
pub fn run() -> ExitCode {
    if serve_probe() {
        return ExitCode::SUCCESS;
    }
    let command = match arguments::parse() {
        Ok(command) => command,
        Err(Status(code)) => return ExitCode::from(code),
    };
    let Status(code) = dispatch(command).unwrap_or_else(|error| {
        output::tell(&format!("{error:#}"));
        Status::TROUBLE
    });
    ExitCode::from(code)
}

/// Runs a command on the real machine.
fn dispatch(command: Command) -> anyhow::Result<Status> {
    let outside = &system::System::default();
    match command {
        Command::Show(args) => commands::show::run(args, outside),
        Command::Tree(args) => commands::tree::run(args, outside),
        Command::Path(args) => commands::path::run(args, outside),
        Command::Bandwidth(args) => commands::bandwidth::run(args, outside),
        Command::Place(args) => commands::place::run(args, outside),
        Command::Check(args) => commands::check::run(*args, outside),
        Command::Measure(args) => commands::measure::run(args, outside),
        Command::Nccl(args) => commands::nccl::run(args, outside),
        Command::Pairs(args) => commands::pairs::run(args, outside),
        Command::Diff(args) => commands::diff::run(args, outside),
        Command::Export(args) => commands::export::run(args, outside),
        Command::Capture(args) => commands::capture::run(args, outside),
        Command::Examples(args) => {
            commands::examples::run(args, fabric::readers::examples(), outside)
        }
        Command::Schema(args) => reference::schema(args),
        Command::Completions(args) => reference::completions::<command::Cli>(args),
        Command::Man(args) => reference::man::<command::Cli>(args),
        Command::Fabric(args) => commands::fabric::run(args, outside),
    }
}
