//! The switch fabric between hosts: its graph, and the layout that the cabling implies.

mod groups;
mod hosts;
mod lookup;
mod outage;
mod planes;
mod rails;
mod tiers;
mod wiring;

pub use groups::Groups;
pub use hosts::{Endpoint, Host, Uplink};
pub use lookup::{Part, Unknown};
pub use outage::Outage;
pub use planes::Planes;
pub use rails::{Cohort, Rails};
pub use tiers::Tiers;
pub use wiring::{Hop, LinkId, NodeId, Wiring};

use crate::capture::fabric::Cabling;
use std::collections::BTreeMap;

/// Each part is inferred from those before it. Names are compared, never interpreted.
pub struct Fabric {
    pub wiring: Wiring,
    pub tiers: Tiers,
    pub planes: Planes,
    pub groups: Groups,
    pub rails: Rails,
}

impl Fabric {
    pub fn new(cabling: Cabling) -> Self {
        let wiring = Wiring::new(cabling);
        let tiers = Tiers::infer(&wiring);
        let planes = Planes::infer(&wiring, &tiers);
        let groups = Groups::infer(&wiring, &tiers, &planes);
        let rails = Rails::infer(&wiring, &groups);
        Self {
            wiring,
            tiers,
            planes,
            groups,
            rails,
        }
    }
}

pub fn tally<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// The most common item and how often it comes. A tie goes to the greatest.
pub fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    tally(items).into_iter().max_by_key(|(_, count)| *count)
}

/// The item that makes up more than half, if one does.
pub fn majority<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut total = 0;
    let (item, count) = commonest(items.into_iter().inspect(|_| total += 1))?;
    (count * 2 > total).then_some(item)
}

pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_unstable();
    items.dedup();
    items
}
