//! `topo fabric show`: a fabric of any size on one screen.

use super::words::{self, count, number};
use super::{ecmp, gaps, loss};
use crate::render::findings;
use crate::render::page::{Cell, Page, Screen};
use crate::report::Finding;
use crate::report::fabric::{Clique, Shape, Show, Tier};
use crate::units::names;
use indexmap::IndexMap;

const MOST_ROWS: usize = 6;

pub fn text(report: &Show, screen: Screen) -> String {
    let mut page = Page::new(screen);
    page.heading(&format!(
        "{} ({})",
        report.source.name, report.source.format
    ));
    report
        .source
        .description
        .iter()
        .for_each(|text| page.paragraph(text));
    let speeds: Vec<_> = (report.speeds.iter())
        .map(|it| format!("{} at {}", number(it.links), it.speed))
        .collect();
    let mut fields = vec![
        ("Parts", words::totals(report)),
        ("Links", names::some_of(&speeds, 4)),
        ("Layout", words::layout(report)),
        ("Rails", words::rails(report)),
        ("Planes", report.planes.map_or("unknown".to_owned(), number)),
        ("Uplinks", words::uplinks(report.uplinks).to_owned()),
    ];
    let known = report.cliques.as_deref().filter(|it| !it.is_empty());
    fields.extend(known.map(|it| ("NVLink", cliques(it))));
    page.fields("", &fields);
    gaps(&mut page, &report.source);
    match &report.without {
        Some(loss) => loss::text(&mut page, loss),
        None => {
            tiers(&mut page, &report.tiers);
            shapes(&mut page, &report.shapes);
        }
    }
    match &report.ecmp {
        Some(simulation) => ecmp::text(&mut page, simulation),
        None if report.without.is_none() => problems(&mut page, &report.findings),
        None => {}
    }
    page.finish()
}

fn cliques(cliques: &[Clique]) -> String {
    let mut sizes: IndexMap<_, usize> = IndexMap::new();
    for clique in cliques {
        *sizes.entry((clique.hosts.len(), clique.gpus)).or_default() += 1;
    }
    let size = |((hosts, gpus), cliques)| {
        format!(
            "{} of {} ({})",
            count(cliques, "clique"),
            count(hosts, "host"),
            count(gpus, "GPU")
        )
    };
    names::some_of(&sizes.into_iter().map(size).collect::<Vec<_>>(), 3)
}

/// The first column on the left, and the figures on the right.
pub(super) fn row<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> Vec<Cell> {
    let align = |(column, text)| {
        if column == 0 {
            Cell::from(text)
        } else {
            Cell::from(text).right()
        }
    };
    cells.into_iter().enumerate().map(align).collect()
}

pub(super) fn tiers(page: &mut Page, tiers: &[Tier]) {
    if tiers.is_empty() {
        return;
    }
    let mut rows = vec![row(["Tier", "Switches", "Down", "Up", "Oversubscription"])];
    rows.extend(tiers.iter().rev().take(MOST_ROWS * 2).map(|tier| {
        let side = |links: Option<usize>, rate: Option<_>| match (links, rate) {
            (Some(0), _) => "-".to_owned(),
            (Some(links), None) => count(links, "link"),
            _ => words::bits(rate),
        };
        row([
            tier.name.clone(),
            number(tier.switches),
            side(Some(tier.down_links), tier.down_gbytes_per_s),
            side(tier.up_links, tier.up_gbytes_per_s),
            words::oversubscription(tier),
        ])
    }));
    page.gap();
    page.table(&rows);
    let left_out: Vec<_> = (tiers.iter().filter(|tier| tier.oversubscription.is_some()))
        .flat_map(|tier| {
            let kinds = [
                (tier.empty_switches, "nothing below"),
                (tier.switches_without_uplinks.unwrap_or(0), "no uplink"),
            ];
            let kinds = kinds.into_iter().filter(|(switches, _)| *switches > 0);
            kinds.map(|(switches, lack)| format!("{} with {lack}", count(switches, &tier.name)))
        })
        .collect();
    if !left_out.is_empty() {
        page.paragraph(&format!(
            "The ratios leave out {}.",
            names::some_of(&left_out, 4)
        ));
    }
    if let Some(active) = tiers[0].oversubscription_without_spares {
        page.paragraph(&format!(
            "Without the spare hosts, the leaves are at {}.",
            words::ratio(active)
        ));
    }
}

fn shapes(page: &mut Page, shapes: &[Shape]) {
    let Some(first) = shapes.first() else { return };
    let has_gpus = first.gpus.is_some();
    let members = if has_gpus { "GPUs" } else { "Adapters" };
    let mut rows = vec![row([
        "Group",
        "Hosts",
        members,
        "Rails",
        "Leaves",
        "Uplinks/leaf",
        "Bandwidth",
    ])];
    rows.extend(shapes.iter().take(MOST_ROWS).map(|shape| {
        let range = |span: Option<_>| span.map_or("unknown".to_owned(), words::range);
        let bandwidth = match shape
            .gbytes_per_s
            .map(|span| [span.least, span.most].map(|it| it.in_bits()))
        {
            Some([least, most]) if least == most => most,
            Some([least, most]) => {
                let unit = most.trim_start_matches(|c| c != ' ');
                format!("{}-{most}", least.trim_end_matches(unit))
            }
            None => "unknown".to_owned(),
        };
        row([
            words::group_numbers(&shape.groups),
            words::range(shape.hosts),
            range(if has_gpus {
                shape.gpus
            } else {
                Some(shape.adapters)
            }),
            words::rails_of(shape),
            number(shape.leaves),
            range(shape.uplinks_per_leaf),
            bandwidth,
        ])
    }));
    page.gap();
    page.table(&rows);
    if shapes.len() > MOST_ROWS {
        page.paragraph(&format!(
            "--json has {} more kinds of group.",
            shapes.len() - MOST_ROWS
        ));
    }
}

/// Only counts, since one finding on a large fabric can fill the screen.
fn problems(page: &mut Page, all: &[Finding]) {
    let mut rules: IndexMap<_, Vec<&Finding>> = IndexMap::new();
    for finding in all.iter().filter(|finding| finding.is_problem()) {
        rules
            .entry((finding.severity, finding.rule))
            .or_default()
            .push(finding);
    }
    page.gap();
    for alike in rules.values() {
        let message = format!("{}; see `topo fabric check`", count(alike.len(), "finding"));
        findings::brief(
            page,
            &Finding {
                message,
                ..alike[0].clone()
            },
        );
    }
}
