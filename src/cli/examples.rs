//! `topo examples`.

use super::{output, status::Status};
use crate::probe::example;
use crate::render::page::Page;
use crate::report::examples::{Example, Examples};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    let mut examples = Vec::new();
    for name in example::names() {
        let origin = example::capture(name)?.origin;
        examples.push(Example {
            name: name.to_owned(),
            description: origin.description.unwrap_or_default(),
            reconstructed: origin.reconstructed,
        });
    }
    let fabrics = crate::import::fabric::examples().into_iter();
    let fabrics = fabrics.map(|(name, description)| Example {
        name: name.to_owned(),
        description,
        reconstructed: true,
    });
    let report = Examples {
        schema: "topo.examples/1",
        examples,
        fabrics: fabrics.collect(),
    };
    output::report(&report, args.json, |report, screen| {
        let mut page = Page::new(screen);
        for (heading, examples) in [
            ("Machines, for `topo show example:NAME`", &report.examples),
            (
                "Fabrics, for `topo fabric show example:NAME`",
                &report.fabrics,
            ),
        ] {
            page.heading(heading);
            page.fields(
                "  ",
                &examples
                    .iter()
                    .map(|example| (&example.name, &example.description))
                    .collect::<Vec<_>>(),
            );
        }
        page.gap();
        if report.examples.iter().all(|example| example.reconstructed) {
            page.paragraph("All are reconstructed from published facts, not recorded.");
        }
        page.finish()
    })?;
    Ok(Status::CLEAN)
}
