//! What bounds a job, in words.

use crate::fabric::bounds::{Bounds, Limit, Rail};
use crate::render::page::Page;
use crate::words::names;

/// Writes how far a job is spread, what its rails carry, and its share of the uplinks.
pub fn write(page: &mut Page, bounds: &Bounds) {
    let mut fields = vec![("Spread", spread(bounds)), rails(bounds)];
    fields.extend(uplinks(bounds).map(|text| ("Uplinks", text)));
    page.fields("", &fields);
}

/// `2 leaf groups (1,3), 2 pods; traffic crosses the leaves' uplinks`
fn spread(bounds: &Bounds) -> String {
    let groups = names::count(bounds.groups.len(), "leaf group");
    let numbers = names::ranges(bounds.groups.iter().map(|group| *group as u32));
    let mut parts = vec![format!("{groups} ({numbers})")];
    parts.extend((bounds.pods > 1).then(|| names::count(bounds.pods, "pod")));
    parts.extend((bounds.nvlink_domains).map(|domains| names::count(domains, "NVLink domain")));
    let reach = match bounds.uses_uplinks {
        true if bounds.groups.len() == 1 => {
            "a rail is on several leaves, so traffic crosses their uplinks"
        }
        true => "traffic crosses the leaves' uplinks",
        false => "each rail stays within its leaves",
    };
    format!("{}; {reach}", parts.join(", "))
}

/// The name and text of the line about rails: the slowest where they differ, or else all of them.
fn rails(bounds: &Bounds) -> (&'static str, String) {
    let rated = Vec::from_iter(bounds.rails.iter().filter(|rail| rail.ceiling.is_some()));
    let ceilings = rated.iter().filter_map(|rail| rail.ceiling);
    let Some(best) = ceilings.max_by_key(|ceiling| ceiling.rate) else {
        return ("Rails", "no rate is known".to_owned());
    };
    let is_slowest = |rail: &&&Rail| {
        Some(rail.rail) == bounds.slowest_rail
            && rail.ceiling.is_some_and(|own| own.rate < best.rate)
    };
    if let Some(rail) = rated.iter().find(is_slowest) {
        let text = format!("{}: {}. The fastest has {best}", title(rail), limit(rail));
        return ("Slowest rail", text);
    }
    let each = match rated.iter().all(|rail| rail.limit == Some(Limit::Cable)) {
        true => format!("{best} a host, set by the cables"),
        false => limit(rated[0]),
    };
    ("Rails", format!("{}, each with {each}", rated.len()))
}

/// The least that a host gets of its leaf's uplinks, where that is below its rail's ceiling.
fn uplinks(bounds: &Bounds) -> Option<String> {
    let shared = (bounds.rails.iter())
        .filter_map(|rail| Some((rail.shared_ceiling?, rail.shared_at.as_ref()?, rail)));
    let (ceiling, leaf, rail) = shared.min_by_key(|(ceiling, ..)| ceiling.rate)?;
    Some(format!(
        "{ceiling} a host on rail {} when all behind {leaf} send beyond it at once",
        title(rail)
    ))
}

/// `3 (mlx5_3)`
fn title(rail: &Rail) -> String {
    match &rail.adapter {
        Some(adapter) => format!("{} ({adapter})", rail.rail),
        None => rail.rail.to_string(),
    }
}

/// A rail's ceiling, and what sets it.
fn limit(rail: &Rail) -> String {
    let at = rail.at.as_deref().unwrap_or_default();
    let rate = rail.ceiling.map(|own| own.to_string()).unwrap_or_default();
    match rail.limit {
        Some(Limit::Missing) => format!("no cable from {at}"),
        Some(Limit::Unreachable) => format!("no path from {at} to the other hosts"),
        Some(Limit::Pcie) => format!("{rate} a host, set by the PCIe path to {at}"),
        Some(Limit::Uplinks) => format!("{rate} a host, set by the uplinks of {at}"),
        Some(Limit::Cable) | None => format!("{rate} a host, set by the cable of {at}"),
    }
}
