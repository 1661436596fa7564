//! topo inspects GPU interconnects. docs/architecture.md describes the layers.

mod analysis;
mod capture;
mod cli;
mod import;
mod model;
mod probe;
mod render;
mod report;
#[cfg(test)]
mod testing;
mod units;

fn main() -> std::process::ExitCode {
    cli::run()
}
