//! The parts of one host: as they are stored, and as they join.

use super::identity::{Refusal, bare_tree};
use super::order::{self, is_format, is_the_bus};
use super::{gpus, merge};
use crate::capture::measurement::Measurements;
use crate::capture::{self, Capture, Invalid, Mtus, Origin};
use crate::host::facts::{Apart, Facts};
use crate::host::failures::Event;
use crate::host::failures::blame::{self, Blame, Member};
use crate::import::readers::GPU_MODEL;
use crate::import::{failures, nccl_log};
use serde::Serialize;
use std::cmp::Reverse;

/// All that was read of one host.
#[derive(Debug, Clone)]
pub struct Parts {
    /// Each once, richest first. Never empty.
    own: Vec<Capture>,
    /// Those, with the wiring that names no host and stands for several. None without any.
    with_borrowed: Option<Vec<Capture>>,
    /// Its failures, once the other hosts of its job have had their say.
    pub(super) blame: Option<Blame>,
    /// Those of the other hosts in its text.
    pub(super) peer_mtus: Mtus,
}

/// What `topo capture` writes.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Stored {
    One(Box<Capture>),
    /// Nothing sums the parts up, since a stored conclusion goes stale when the join improves.
    Several {
        schema: String,
        /// The first part's.
        origin: Origin,
        parts: Vec<Capture>,
    },
}

impl Parts {
    /// There must be at least one.
    pub fn new(parts: Vec<Capture>) -> Result<Self, Invalid> {
        Ok(Self {
            own: order::arranged(parts)?,
            with_borrowed: None,
            blame: None,
            peer_mtus: Mtus::default(),
        })
    }

    /// The host's name, in the fullest form that any part gives.
    pub fn name(&self) -> Option<&str> {
        self.own
            .iter()
            .filter_map(|part| part.host.name.as_deref())
            .max()
    }

    /// Whether a part that names no host could be of this one.
    pub(super) fn fits(&self, part: &Capture) -> Result<bool, Invalid> {
        // A whole reading of a machine adds nothing to another.
        if is_the_bus(part) && self.own.iter().any(is_the_bus) {
            return Ok(false);
        }
        let conflicts = |parts: Vec<Capture>| {
            let apart = joined(parts).apart.into_iter();
            apart.filter(|group| group.conflict.is_some()).count()
        };
        let with_it = order::arranged([&self.own[..], std::slice::from_ref(part)].concat())?;
        Ok(conflicts(with_it) <= conflicts(self.own.clone()))
    }

    /// Takes these for its wiring too.
    pub(super) fn borrow(&mut self, parts: Vec<Capture>) -> Result<(), Invalid> {
        if !parts.is_empty() {
            self.with_borrowed = Some(order::arranged([self.own.clone(), parts].concat())?);
        }
        Ok(())
    }

    /// The runs of benchmarks that it was in.
    pub fn runs(&self) -> impl Iterator<Item = &Measurements> {
        self.own.iter().flat_map(|part| &part.measurements)
    }

    /// Whether some of its wiring names no host, and so may be another's.
    pub fn has_borrowed(&self) -> bool {
        self.with_borrowed.is_some()
    }

    /// The facts of the host. Nothing after this can reach the parts.
    pub fn join(self) -> Facts {
        let alone = || blame::share_out(vec![self.member()?], Vec::new()).pop();
        let failures = self.blame.clone().or_else(alone);
        let own = joined(self.own);
        let facts = match self.with_borrowed {
            None => own,
            Some(all) => {
                let mut facts = joined(all);
                facts.host.name = own.host.name.clone();
                facts.own = Some(Box::new(own));
                facts
            }
        };
        Facts {
            failures,
            peer_mtus: self.peer_mtus,
            ..facts
        }
    }

    /// The MTUs that its own parts show.
    pub(super) fn mtus(&self) -> Mtus {
        self.own
            .iter()
            .map(Capture::active_mtus)
            .fold(Mtus::default(), Mtus::max)
    }

    /// The host as one of a job. None if no log of it was searched for failures.
    pub(super) fn member(&self) -> Option<Member<'_>> {
        let events = self
            .own
            .iter()
            .filter_map(|part| Event::all_in(&part.failures, &part.nccl));
        Some(Member {
            name: self.name().unwrap_or("unnamed"),
            logs: self
                .own
                .iter()
                .filter_map(|part| part.nccl.as_ref())
                .collect(),
            events: events.reduce(|all, more| [all, more].concat())?,
        })
    }

    /// Borrowed wiring is left out, since a capture would make it the host's own.
    pub fn stored(mut self) -> Stored {
        if self.own.len() == 1 {
            return Stored::One(Box::new(self.own.remove(0)));
        }
        Stored::Several {
            schema: self.own[0].schema.clone(),
            origin: self.own[0].origin.clone(),
            parts: self.own,
        }
    }

    /// Takes out what identifies the machine or its users.
    pub fn anonymize(&mut self) {
        capture::anonymize(&mut self.own, failures::scrub);
    }
}

fn joined(mut parts: Vec<Capture>) -> Facts {
    bare_tree::name_the_gpus(&mut parts);
    // Of several probes, the latest is the one that the report is about.
    parts.sort_by_key(|part| Reverse(part.origin.unix_time_s.filter(|_| is_the_bus(part))));
    let has_wiring = parts
        .iter()
        .any(|part| !part.pci.is_empty() || part.stated.is_some());
    let mut groups: Vec<Apart> = Vec::new();
    for part in parts {
        let (is_a_model, is_a_log) = (
            is_format(&part, GPU_MODEL),
            is_format(&part, nccl_log::FORMAT),
        );
        let has_only_failures = is_format(&part, failures::FORMAT);
        // A failure is the host's whichever parts fit, so `join` adds them all afterwards.
        let mut facts = Facts {
            failures: None,
            ..Facts::from(part)
        };
        if has_wiring && is_a_log {
            // NCCL's tree is only for where there is no better.
            (facts.pci, facts.under_root_port, facts.rdma) = Default::default();
        }
        match groups.first_mut().filter(|_| has_only_failures) {
            Some(first) => {
                first.facts.origins.extend(facts.origins);
                first.facts.gaps.extend(facts.gaps);
                first.facts.host.name = first.facts.host.name.take().or(facts.host.name);
            }
            None => add(&mut groups, facts, is_a_model),
        }
    }
    let mut groups = groups.into_iter();
    let mut facts = groups.next().map(|first| first.facts).unwrap_or_default();
    let mut apart = Vec::from_iter(groups);
    // Parts that stood apart together may say more than each did alone.
    for group in apart.iter_mut().filter(|group| group.conflict.is_none()) {
        group.conflict = merge::merged(&facts, &group.facts)
            .err()
            .and_then(Refusal::conflict);
    }
    facts.apart = apart;
    facts
}

/// Joins a part to the first group that it fits, or starts a group with it. The user's own word
/// on the model, `is_for_all`, goes to every group that it fits.
fn add(groups: &mut Vec<Apart>, part: Facts, is_for_all: bool) {
    let (mut fits, mut conflict) = (Vec::new(), None);
    for (at, group) in groups.iter().enumerate() {
        match merge::merged(&group.facts, &part) {
            Ok(facts) => fits.push((at, facts)),
            Err(refusal) if at == 0 => conflict = refusal.conflict(),
            Err(_) => {}
        }
    }
    // Of two machines in one text, a list that fits both may be either's.
    let is_ambiguous = fits
        .iter()
        .skip(1)
        .any(|(at, _)| groups[*at].conflict.is_some());
    if !is_for_all {
        fits.truncate(usize::from(!is_ambiguous));
    }
    if fits.is_empty() {
        if let Some(first) = groups
            .first_mut()
            .filter(|_| conflict.is_none() && !is_ambiguous)
        {
            gpus::lend_model(&mut first.facts, &part);
        }
        groups.push(Apart {
            facts: part,
            conflict,
        });
    }
    for (at, facts) in fits {
        groups[at].facts = facts;
    }
}
