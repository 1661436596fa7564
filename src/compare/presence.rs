//! Devices that are missing, added or moved, and cards that were exchanged.

use super::align::{self, Alignment, Counterparts};
use super::change::{CardEvent, CardNote, ChangeKind, Side};
use super::change_list::ChangeList;
use super::compared_facts as facts;
use super::draft::{self, Draft, IS};
use crate::host::{Device, Node, NodeId, Topology, classify};
use crate::units::numa_list;
use crate::words::{hops, names};
use indexmap::IndexMap;
use std::collections::HashSet;

/// Records the devices that are missing, then those that are new, then those that moved.
pub fn compare<'a>(alignment: &Alignment<'a>, found: &mut ChangeList<'a>) {
    lone(alignment, Side::Before, found);
    lone(alignment, Side::After, found);
    moved(alignment, found);
}

/// Groups devices by the highest card or switch that holds nothing else, which is the one cause.
fn by_cause<'a>(topology: &Topology, devices: &[&'a Device]) -> IndexMap<NodeId, Vec<&'a Device>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    if devices.is_empty() {
        return groups;
    }
    let others = (topology.devices.iter())
        .filter(|other| devices.iter().all(|device| device.id != other.id));
    let shared: HashSet<_> = others
        .flat_map(|other| topology.climb(other.node))
        .collect();
    for device in devices {
        let own = topology
            .climb(device.node)
            .take_while(|link| !shared.contains(link));
        let cards = own
            .map(|link| topology.ends(link))
            .map(|(lower, _)| lower)
            .filter(|node| topology.node(*node) == Node::Card);
        groups
            .entry(cards.last().unwrap_or(device.node))
            .or_default()
            .push(*device);
    }
    groups
}

/// `0000:1b:00.0, slot 4, NUMA 0, PIX to GPU2`
fn place(topology: &Topology, device: &Device) -> Option<String> {
    let gpus = topology.gpus().filter(|_| !device.is_gpu());
    let labels =
        gpus.filter_map(|gpu| Some((classify::pcie_label(topology, gpu, device).decided()?, gpu)));
    let nearest = labels.min_by_key(|(label, _)| *label).map(|(label, gpu)| {
        if label.is_switched() {
            format!("{label} to {}", gpu.name)
        } else {
            "no GPU on its switch".to_owned()
        }
    });
    let parts = [
        device.address.map(|address| address.to_string()),
        topology
            .own_link(device)
            .and_then(|link| link.slot.as_deref().map(names::slot)),
        device
            .numa
            .as_ref()
            .map(|nodes| format!("NUMA {}", numa_list(nodes))),
        nearest.filter(|_| device.is_data_nic()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Records the devices that only `side` has. One that the other source would not show is no change.
fn lone<'a>(alignment: &Alignment<'a>, side: Side, found: &mut ChangeList<'a>) {
    let [a, b] = alignment.machines;
    let (owner, other, other_side, alone) = match side {
        Side::Before => (a, b, Side::After, &alignment.alone[0]),
        Side::After => (b, a, Side::Before, &alignment.alone[1]),
    };
    let (lone, unseen): (Vec<_>, Vec<_>) = alone
        .iter()
        .partition(|device| align::would_list(other, owner, device));
    for device in unseen {
        found.unknown("devices", other_side, Some(device));
    }
    let has_more_gpus = owner.gpus().count() > other.gpus().count();
    let mut renumbered = renumbered_gpus(alignment).filter(|_| has_more_gpus);
    for (cause, devices) in by_cause(owner, &lone) {
        let card = |device: &Device| owner.own_link(device).map(|link| link.lower);
        let place = if devices
            .iter()
            .all(|device| card(device) == card(devices[0]))
        {
            place(owner, devices[0])
        } else {
            Some(format!("all behind {}", hops::node_name(owner, cause)))
        };
        let (kind, word) = match side {
            Side::Before => (ChangeKind::DeviceMissing, "missing"),
            Side::After => (ChangeKind::DeviceAdded, "new"),
        };
        let says = place
            .as_ref()
            .map_or(word.to_owned(), |place| format!("{word} ({place})"));
        let effect = renumbered.take_if(|_| devices.iter().any(|device| device.is_gpu()));
        let mut draft = Draft::new(kind, &[], IS, "", "")
            .saying(says)
            .causing(effect);
        let value = Some(place.unwrap_or_else(|| draft::titles(&devices)));
        match side {
            Side::Before => (draft.was, draft.values) = (devices, [value, None]),
            Side::After => (draft.now, draft.values) = (devices, [None, value]),
        }
        found.add(draft);
    }
}

/// `GPU4-7 are now numbered GPU3-6`, if any GPU has another number.
fn renumbered_gpus(alignment: &Alignment) -> Option<String> {
    let gpus = alignment
        .pairs
        .iter()
        .filter(|pair| pair.now.is_gpu() && pair.was.name != pair.now.name);
    let (was, now): (Vec<_>, Vec<_>) = gpus.map(|pair| (pair.was, pair.now)).unzip();
    let verb = IS[usize::from(was.len() > 1)];
    (!was.is_empty()).then(|| {
        format!(
            "{} {verb} now numbered {}",
            draft::list(&was),
            draft::list(&now)
        )
    })
}

/// Records the devices that are in another place: one change for each card or switch.
fn moved<'a>(alignment: &Alignment<'a>, found: &mut ChangeList<'a>) {
    let [a, b] = alignment.machines;
    let moved = || alignment.pairs.iter().filter(|pair| pair.moved);
    let devices: Vec<_> = moved().map(|pair| pair.now).collect();
    for devices in by_cause(b, &devices).into_values() {
        let in_group = |pair: &&Counterparts| devices.iter().any(|device| device.id == pair.now.id);
        let pairs: Vec<_> = moved().filter(in_group).copied().collect();
        let [was, now] = [(a, pairs[0].was), (b, pairs[0].now)].map(|(topology, device)| {
            place(topology, device).unwrap_or("an unknown place".to_owned())
        });
        let says = if was == now {
            format!("behind other bridges ({now})")
        } else {
            format!("to ({now}) from ({was})")
        };
        let draft = Draft::new(ChangeKind::DeviceMoved, &pairs, ["moved"; 2], was, now);
        found.add(draft.saying(says).on_host_path());
    }
}

/// On one host, which places hold another card than they did. That is no difference.
pub fn cards(alignment: &Alignment) -> Vec<CardNote> {
    let [a, b] = alignment.machines;
    let note = |pair: &Counterparts| {
        let (was, now) = facts::serial(a, pair.was).zip(facts::serial(b, pair.now))?;
        let title = pair.now.title();
        let is_this_card = |device: &&Device| facts::serial(a, device) == Some(now);
        let (kind, message) = match a.devices.iter().find(is_this_card) {
            _ if was == now => return None,
            Some(origin) => (
                CardEvent::Moved,
                format!("{title} is the card that was {} ({now})", origin.title()),
            ),
            None => (
                CardEvent::Replaced,
                format!("{title} was replaced: {now}, was {was}"),
            ),
        };
        Some(CardNote {
            kind,
            devices: vec![pair.now.name.clone()],
            message,
        })
    };
    let pairs = alignment
        .pairs
        .iter()
        .filter(|_| align::is_one_host([a, b]));
    pairs.filter_map(note).collect()
}
