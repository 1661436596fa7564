//! Arguments, files and exit statuses.

mod arguments;
mod bandwidth;
mod bind;
mod capture;
mod check;
mod command;
mod devices;
mod diff;
mod examples;
mod export;
mod fabric;
mod files;
mod fleet;
mod output;
mod place;
mod reference;
mod show;
mod source;
mod status;

use crate::probe::nvml;
use command::Command;
use status::Status;
use std::process::ExitCode;

pub fn run() -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == nvml::CHILD_ARGUMENT)
    {
        nvml::serve();
        return ExitCode::SUCCESS;
    }
    let command = match arguments::parse() {
        Ok(command) => command,
        Err(status) => return ExitCode::from(status.0),
    };
    let status = dispatch(command).unwrap_or_else(|error| {
        output::tell(&format!("{error:#}"));
        Status::TROUBLE
    });
    ExitCode::from(status.0)
}

fn dispatch(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Show(args) => show::show(args),
        Command::Tree(args) => show::tree(args),
        Command::Path(args) => bandwidth::path(args),
        Command::Bandwidth(args) => bandwidth::bandwidth(args),
        Command::Place(args) => place::run(args),
        Command::Check(args) => check::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Export(args) => export::run(args),
        Command::Capture(args) => capture::run(args),
        Command::Examples(args) => examples::run(args),
        Command::Schema(args) => reference::schema(args),
        Command::Completions(args) => reference::completions::<command::Cli>(args),
        Command::Man(args) => reference::man::<command::Cli>(args),
        Command::Fabric(args) => fabric::run(args),
    }
}
