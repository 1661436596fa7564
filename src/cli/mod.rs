//! Arguments, files and exit statuses.

mod fabric;
mod files;
mod output;
mod status;

use clap::Parser;
use status::Status;
use std::process::ExitCode;

#[derive(Parser)]
#[command(name = "topo", version)]
enum Command {
    /// The switches between hosts: rails, planes, paths and miswiring
    Fabric(fabric::Args),
}

pub fn run() -> ExitCode {
    let Command::Fabric(args) = Command::parse();
    let status = fabric::run(args).unwrap_or_else(|error| {
        output::tell(&format!("{error:#}"));
        Status::TROUBLE
    });
    ExitCode::from(status.0)
}
