//! What the evidence showed and what it left open, in brief.

use crate::capture::{Aspect, Cause, Topic};
use crate::findings::{PASTE_THE_HOST, Verdicts};
use crate::host::Topology;
use crate::host::coverage::Coverage;
use crate::import::readers;
use crate::render::machine;
use crate::units::counting::grouped;
use crate::words::{names, terms};

/// How many rules a next step names. `--verbose` has them all.
const RULES_NAMED: usize = 4;

/// What leads the one command to run next.
pub const NEXT: &str = "Next: ";

/// The evidence about one host, in a line, and its weak points.
#[derive(Debug, Default)]
pub struct Seen {
    /// `8 H100 SXM, 8 RDMA NICs; PCIe links, NVLinks`
    pub line: String,
    /// Why some of the text played no part.
    pub left_out: Vec<String>,
    /// What had to be taken on trust.
    pub assumed: Vec<String>,
}

impl Seen {
    /// Sums up what was read of a host.
    pub fn of(topology: &Topology) -> Self {
        let lists = [devices(topology), aspects(topology)].map(|list| list.join(", "));
        let gaps = machine::not_seen(topology).into_iter();
        let left_out = gaps.filter(|gap| gap.topic == Topic::Input);
        Self {
            line: lists.join("; ").trim_end_matches([';', ' ']).to_owned(),
            assumed: assumptions(topology),
            left_out: left_out.map(|gap| gap.reason).collect(),
        }
    }
}

/// The GPUs by model, and the number of RDMA NICs.
fn devices(topology: &Topology) -> Vec<String> {
    let models = topology.gpus().map(|gpu| gpu.model.clone());
    let mut devices = match models.collect::<Option<Vec<_>>>() {
        Some(models) => names::tally(models.into_iter()),
        None => vec![names::count(topology.gpus().count(), "GPU")],
    };
    let nics = topology.data_nics().count();
    devices.extend((nics > 0).then(|| names::count(nics, "RDMA NIC")));
    match (devices.is_empty(), topology.sees(Aspect::Gpus)) {
        (false, _) => devices,
        (true, true) => vec!["no GPU".to_owned()],
        (true, false) => vec!["no list of GPUs".to_owned()],
    }
}

/// Of the aspects that can show a fault, a user's word for each that was seen.
fn aspects(topology: &Topology) -> Vec<String> {
    let labels = format!("{}'s labels", terms(topology.vendor()).tool);
    let all = [
        (Aspect::Xgmi, "xGMI"),
        (Aspect::LinkStates, "PCIe links"),
        (Aspect::NvlinkStates, "NVLinks"),
        (Aspect::DriverLabels, &labels),
        (Aspect::PciTree, "the PCIe tree"),
        (Aspect::Acs, "ACS"),
        (Aspect::P2p, "P2P status"),
        (Aspect::RdmaPorts, "RDMA ports"),
        (Aspect::NumaNodes, "NUMA nodes"),
        (Aspect::Environment, "settings"),
    ];
    let if_seen = |(aspect, word): (Aspect, &str)| match topology.coverage(aspect) {
        _ if aspect == Aspect::DriverLabels && topology.facts.stated.is_some() => {
            Some(word.to_owned())
        }
        _ if !is_there(topology, aspect) => None,
        Coverage::All => Some(word.to_owned()),
        Coverage::Some(_) => Some(format!("{word} in part")),
        Coverage::None => None,
    };
    all.into_iter().filter_map(if_seen).collect()
}

fn assumptions(topology: &Topology) -> Vec<String> {
    let facts = &topology.facts;
    let by_order = facts.gaps.iter().filter(|gap| gap.cause == Cause::Assumed);
    let mut assumed = Vec::from_iter(by_order.map(|gap| gap.reason.clone()));
    let has_no_order = !facts.lists(Aspect::Gpus) && facts.pci.is_empty();
    if has_no_order && facts.gpus.iter().any(|gpu| gpu.index.is_none()) {
        let tool = terms(topology.vendor()).tool;
        assumed.push(format!(
            "the text does not number the GPUs, so {tool}'s numbers may be others"
        ));
    }
    assumed
}

/// All of nothing counts as seen, and is not worth a word.
fn is_there(topology: &Topology, aspect: Aspect) -> bool {
    match aspect {
        Aspect::NvlinkStates => topology
            .gpu_facts()
            .any(|(_, gpu)| gpu.has_link_states && gpu.may_have_nvlink()),
        Aspect::Xgmi => topology.has_xgmi_pairs,
        Aspect::P2p => !topology.facts.gpu_pairs.is_empty() && !topology.has_xgmi_pairs,
        Aspect::LinkStates | Aspect::Acs => topology.gpus_and_nics().next().is_some(),
        Aspect::PciTree => topology.gpus().next().is_some(),
        _ => true,
    }
}

/// A doubt or a next step.
pub struct OpenLine {
    pub lead: &'static str,
    /// The rule or the command that it is about.
    pub topic: &'static str,
    pub words: String,
    /// Whether it asks for more of the host, and not about anything that was found.
    pub is_for_coverage: bool,
}

/// The doubts about what was seen, and the one command that would show most of the rest.
pub fn open(verdicts: &Verdicts) -> Vec<OpenLine> {
    // A part that could not be matched is told as what was left out.
    let doubts = verdicts
        .doubts()
        .filter(|doubt| doubt.rule != "sources-disagree");
    let doubts = grouped(doubts, |doubt| &doubt.reason);
    let doubts = doubts.into_iter().map(|(reason, rules)| OpenLine {
        lead: "Not sure: ",
        topic: rules[0].rule,
        words: reason.clone(),
        is_for_coverage: false,
    });
    let next = verdicts
        .next
        .first()
        .filter(|next| next.is_for_a_failure || !verdicts.has_a_failure);
    let next = next.map(|next| {
        let gain = match readers::shown_by(next.command) {
            _ if next.is_for_a_failure => "tell more of the cause".to_owned(),
            Some(what) => format!("show {what}"),
            None => format!("also check {}", names::some_of(&next.rules, RULES_NAMED)),
        };
        OpenLine {
            lead: NEXT,
            topic: next.command,
            is_for_coverage: !next.is_for_a_failure,
            words: format!("`{}` would {gain}", next.command),
        }
    });
    doubts.chain(next).collect()
}

/// How a next step ends where it is only the first of several tools' commands.
pub fn all_at_once(step: &OpenLine, verdicts: &Verdicts) -> String {
    let mut commands = verdicts.next.iter().map(|next| next.command);
    match step.is_for_coverage && commands.any(|command| command == PASTE_THE_HOST) {
        true => format!("; `{PASTE_THE_HOST}` shows the whole host at once"),
        false => String::new(),
    }
}
