//! The rules of `topo fabric check`, one a file. Their names are permanent.

mod link_slow;
mod nic_one_leaf;
mod plane_crossed;
mod rail_layout;
mod rail_missing;
mod rail_miswired;
mod switch_critical;
mod uplinks_short;

use super::source;
use crate::model::fabric::{Fabric, NodeId, Wiring};
use crate::report::fabric::{Check, RulePage};
use crate::report::{Outcome, Verdicts};
use crate::units::names;
use indexmap::IndexSet;

pub struct Rule {
    pub page: RulePage,
    check: fn(&Fabric) -> Outcome,
}

pub const RULES: [Rule; 8] = [
    rail_miswired::RULE,
    rail_missing::RULE,
    rail_layout::RULE,
    nic_one_leaf::RULE,
    plane_crossed::RULE,
    link_slow::RULE,
    uplinks_short::RULE,
    switch_critical::RULE,
];

/// How many names a message spells out. A finding's `devices` has them all.
const NAMED: usize = 4;
const NO_HOSTS: &str = "no adapter has a host's name; give --hosts, or set the node descriptions";
const NO_SWITCH_FILES: &str = "some switches' own LLDP output is missing";

pub fn check(fabric: &Fabric, name: &str, ignored: &[String]) -> Check {
    Check {
        schema: "topo.fabric.check/1",
        source: source(&fabric.wiring, name),
        verdicts: verdicts(fabric, ignored),
    }
}

pub fn verdicts(fabric: &Fabric, ignored: &[String]) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for Rule { page, check } in RULES {
        if ignored.iter().any(|name| name == page.name) {
            verdicts.ignored.push(page.name);
        } else {
            verdicts.record(page.name, check(fabric));
        }
    }
    verdicts
}

/// The hosts and switches that these nodes are or belong to, each once.
fn devices(wiring: &Wiring, nodes: impl IntoIterator<Item = NodeId>) -> Vec<String> {
    let names: IndexSet<_> = nodes.into_iter().map(|node| wiring.device(node)).collect();
    names.into_iter().collect()
}

fn some_nodes(wiring: &Wiring, nodes: impl IntoIterator<Item = NodeId>) -> String {
    let labels: Vec<_> = nodes.into_iter().map(|node| wiring.label(node)).collect();
    names::some_of(&labels, NAMED)
}

/// Folded into ranges where that makes them short.
fn some_hosts(hosts: &[String]) -> String {
    let folded = names::host_ranges(hosts);
    if folded.len() <= 70 {
        folded
    } else {
        names::some_of(hosts, NAMED)
    }
}

/// `1 leaf has`, `2 leaves have`
fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
