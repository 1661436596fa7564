//! `topo check`.

mod arguments;
mod bad_runs;
mod between;
pub mod fleet;
pub mod fleet_report;
mod fleet_text;
mod gate;
mod many;
mod markdown;
mod one_of_many;
pub mod report;
mod run_files;
mod seen;
mod series;
mod text;

use super::check_options::Format;
use super::outside::Outside;
use super::sources;
use super::status::Status;
use crate::host::Topology;
use crate::host::join::Parts;
use crate::rules;
use anyhow::{Result, bail};
pub use arguments::Args;
use bad_runs::BadRuns;
use gate::Gate;
use run_files::RunFiles;

/// Checks one host, or as many as the sources hold.
pub fn run(args: Args, outside: &dyn Outside) -> Result<Status> {
    let Args {
        options,
        source,
        pid,
        ..
    } = &args;
    options.run(&rules::pages(), outside, || {
        let gate = Gate::load(&args.gate, options, outside)?;
        let nodes = args
            .nodes
            .as_ref()
            .map(|list| super::fleet::nodes(outside, list))
            .transpose()?;
        let many = many::Run::new(&args, &gate, nodes, outside);
        let has_folder = source.paths.iter().any(|path| outside.is_folder(path));
        let is_a_sign_off = args.between.fabric.is_some() || options.format() == Format::Markdown;
        if (has_folder || args.nodes.is_some() && source.paths.len() > 1)
            && source.options.host.is_none()
        {
            let mut files = sources::expand(outside, &source.paths)?;
            let runs = RunFiles::take(outside, &mut files, &options.ignore)?;
            if !sources::holds_logs(outside, &files) {
                refuse_flags_for_one(&args, "a folder")?;
                return many.of_files(&files, &runs);
            }
        }
        let hosts = if pid.is_empty() {
            source.of_a_job(outside)?
        } else {
            source.hosts(outside, pid)?
        };
        let mut bad_runs = BadRuns::default();
        bad_runs.add_silent(hosts.iter().flat_map(Parts::runs), None);
        if hosts.len() > 1 || args.nodes.is_some() || is_a_sign_off {
            refuse_flags_for_one(&args, "several; choose one with --host NAME")?;
            return many.of_hosts(hosts, &bad_runs);
        }
        let topology = Topology::new(sources::only(hosts)?.join());
        let name = topology.facts.host.name.as_deref();
        let mut verdicts = gate.check(&topology, Vec::new(), false);
        bad_runs.deny_a_pass(name.unwrap_or_default(), &mut verdicts);
        let verdicts = options.settle_alone(name, verdicts);
        let mut report = report::report(&topology, verdicts);
        if options.format() == Format::Prometheus {
            report.series = series::text(&topology, &report.devices);
        }
        options.deliver(&report, outside)
    })
}

fn refuse_flags_for_one(args: &Args, given: &str) -> Result<()> {
    if matches!(args.options.format(), Format::Nagios | Format::Prometheus) {
        bail!("--format nagios and prometheus are for one host, and this is {given}");
    } else if !args.pid.is_empty() {
        bail!("--pid is for one host, and this is {given}");
    }
    Ok(())
}
