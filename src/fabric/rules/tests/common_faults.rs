//! A fault does not become the norm by being common. Each kind of damage is done to one device,
//! then to the next, and so to all, and at no step may its rule pass.

use super::read;
use crate::fabric::graph::Fabric;
use crate::fabric::readers;
use crate::fabric::rules::switch_critical::{self, Critical};
use crate::fabric::rules::{
    self, link_slow, nic_one_leaf, plane_crossed, rail_layout, rail_missing, rail_miswired,
    uplinks_short,
};
use crate::findings::{Outcome, Rule, Severity};
use crate::testing::fabric_net::Net;
use crate::testing::sweeps;
use crate::units::counting::{distinct, grouped};

/// A sound fabric. Each leaf has two cables to each of three spines, and with two pods each spine
/// has one to each of three cores.
#[derive(Debug, Clone, Copy)]
struct Design {
    pods: usize,
    groups_in_pod: usize,
    hosts_in_group: usize,
    nics: usize,
    layout: Layout,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Layout {
    Rails,
    /// Rails, with two uplinks from each NIC, in two planes.
    DualPlanes,
    /// Rails that each have spines of their own, and so are planes.
    RailsApart,
    /// All of a group's NICs are on one leaf.
    TopOfRack,
}

const DESIGNS: [Design; 6] = [
    Design::new(1, 1, 7, 4, Layout::Rails),
    Design::new(1, 3, 4, 4, Layout::Rails),
    Design::new(2, 2, 3, 2, Layout::Rails),
    Design::new(1, 2, 4, 2, Layout::DualPlanes),
    Design::new(1, 4, 3, 2, Layout::RailsApart),
    Design::new(1, 4, 2, 4, Layout::TopOfRack),
];

/// A cable of a design, by the names of its ends.
#[derive(Clone)]
struct Cable {
    lower: String,
    upper: String,
}

/// The cables of a design, by the tier that they go up from.
#[derive(Default)]
struct Cables {
    of_nics: Vec<Cable>,
    of_leaves: Vec<Cable>,
    of_spines: Vec<Cable>,
}

impl Design {
    const fn new(pods: usize, groups: usize, hosts: usize, nics: usize, layout: Layout) -> Self {
        Self {
            pods,
            groups_in_pod: groups,
            hosts_in_group: hosts,
            nics,
            layout,
        }
    }

    /// The leaves of one NIC of a group's hosts. The name of a switch ends in its plane.
    fn leaves(&self, group: usize, nic: usize) -> Vec<String> {
        match self.layout {
            Layout::Rails => vec![format!("leaf{group}-{nic}a")],
            Layout::DualPlanes => ["a", "b"]
                .map(|side| format!("leaf{group}-{nic}{side}"))
                .into(),
            Layout::RailsApart => vec![format!("leaf{group}-{nic}{}", ["a", "b"][nic])],
            Layout::TopOfRack => vec![format!("leaf{group}a")],
        }
    }

    fn cables(&self) -> Cables {
        let mut cables = Cables::default();
        let cable = |lower: &str, upper: String| Cable {
            lower: lower.to_owned(),
            upper,
        };
        for group in 0..self.pods * self.groups_in_pod {
            let pod = group / self.groups_in_pod;
            for host in group * self.hosts_in_group..(group + 1) * self.hosts_in_group {
                for nic in 0..self.nics {
                    let adapter = format!("n{host} mlx5_{nic}");
                    let leaves = self.leaves(group, nic).into_iter();
                    cables
                        .of_nics
                        .extend(leaves.map(|leaf| cable(&adapter, leaf)));
                }
            }
            for leaf in distinct((0..self.nics).flat_map(|nic| self.leaves(group, nic))) {
                let plane = &leaf[leaf.len() - 1..];
                let spines = (0..6).map(|uplink| format!("spine{pod}-{}{plane}", uplink / 2));
                cables
                    .of_leaves
                    .extend(spines.map(|spine| cable(&leaf, spine)));
            }
        }
        let spines = distinct(cables.of_leaves.iter().map(|cable| cable.upper.clone()));
        for spine in spines.iter().filter(|_| self.pods > 1) {
            cables
                .of_spines
                .extend((0..3).map(|core| cable(spine, format!("core{core}"))));
        }
        cables
    }
}

impl Cables {
    fn net(&self) -> Net {
        let mut net = Net::default();
        for cable in [&self.of_nics, &self.of_leaves, &self.of_spines]
            .into_iter()
            .flatten()
        {
            net.plug(&cable.lower, &cable.upper);
        }
        net
    }
}

/// The devices that damage is done to, each as its cables up.
type Devices = fn(&Cables) -> Vec<Vec<Cable>>;

/// The cables of each lower end, or of each host where that is an adapter.
fn by_device(cables: &[Cable]) -> Vec<Vec<Cable>> {
    let device = |cable: &Cable| cable.lower.split(' ').next().map(str::to_owned);
    grouped(cables.to_vec(), device).into_values().collect()
}

fn singly(cables: &[Cable]) -> Vec<Vec<Cable>> {
    cables.iter().map(|cable| vec![cable.clone()]).collect()
}

const HOSTS: Devices = |cables| by_device(&cables.of_nics);
const LEAVES: Devices = |cables| by_device(&cables.of_leaves);
const SPINES: Devices = |cables| by_device(&cables.of_spines);
const HOST_CABLES: Devices = |cables| singly(&cables.of_nics);
const LEAF_CABLES: Devices = |cables| singly(&cables.of_leaves);

/// Damages one device, given its cables up and its place among the devices.
type Inflict = fn(&mut Net, &[Cable], usize);

/// One kind of damage, spreading.
struct Damage {
    name: &'static str,
    devices: Devices,
    inflict: Inflict,
}

/// How far a fabric has been damaged.
struct Step<'a> {
    fabric: Fabric,
    /// Whether every device is damaged now.
    is_last: bool,
    /// What to say if a test fails here.
    label: &'a str,
}

/// Calls `judge` at each step, in the devices' own order, which damages whole groups, and then in
/// a seeded random one.
fn spread(damage: &Damage, layouts: &[Layout], judge: impl Fn(&Step)) {
    let mut random = fastrand::Rng::with_seed(1);
    for design in DESIGNS
        .iter()
        .filter(|design| layouts.contains(&design.layout))
    {
        let cables = design.cables();
        let mut devices = Vec::from_iter((damage.devices)(&cables).into_iter().enumerate());
        for order in ["in order", "at random"] {
            let mut net = cables.net();
            for (done, (place, device)) in (1..).zip(&devices) {
                (damage.inflict)(&mut net, device, *place);
                let (name, all) = (damage.name, devices.len());
                judge(&Step {
                    fabric: read(&net),
                    is_last: done == all,
                    label: &format!("{name}: {done} of {all} {order} in {design:?}"),
                });
            }
            random.shuffle(&mut devices);
        }
    }
}

/// Whether the rule has a finding, or says why it cannot tell. One that does not apply does
/// neither.
fn objects(rule: &Rule<Fabric>, fabric: &Fabric) -> bool {
    match (rule.check)(fabric) {
        Outcome::NotApplicable(_) => false,
        outcome => outcome != Outcome::CLEAN,
    }
}

/// The rule objects at every step.
fn never_passes(rule: Rule<Fabric>, layouts: &[Layout], damage: Damage) {
    spread(&damage, layouts, |step| {
        assert!(objects(&rule, &step.fabric), "{}", step.label);
    });
}

/// The rule objects at every step but the last. With every device damaged alike, the cabling is
/// that of a valid design, and no rule could tell.
fn passes_only_if_all_are_alike(rule: Rule<Fabric>, layouts: &[Layout], damage: Damage) {
    spread(&damage, layouts, |step| {
        assert!(
            step.is_last || objects(&rule, &step.fabric),
            "{}",
            step.label
        );
    });
}

const ANY: &[Layout] = &[
    Layout::Rails,
    Layout::DualPlanes,
    Layout::RailsApart,
    Layout::TopOfRack,
];
const RAILS: &[Layout] = &[Layout::Rails, Layout::DualPlanes, Layout::RailsApart];
const PLANES: &[Layout] = &[Layout::DualPlanes, Layout::RailsApart];

#[test]
fn sound_fabrics_gain_no_alarm_and_no_doubt() {
    let made_up = DESIGNS.iter().map(|design| read(&design.cables().net()));
    let built_in = readers::examples().into_iter();
    let built_in = built_in.map(|(name, _)| Fabric::new(readers::example(name).unwrap().unwrap()));
    for fabric in made_up.chain(built_in) {
        let verdicts = rules::check(&fabric, &[]);
        assert!(verdicts.worst() < Some(Severity::Warning), "{verdicts:?}");
        assert_eq!(verdicts.not_checked, []);
    }
}

fn slow(net: &mut Net, cables: &[Cable], speed: &'static str) {
    for cable in cables {
        net.slow(&cable.lower, &cable.upper, speed);
    }
}

#[test]
fn every_link_on_one_lane_is_a_warning() {
    for devices in sweeps::sample([HOSTS, HOST_CABLES, LEAVES, LEAF_CABLES, SPINES]) {
        let damage = Damage {
            name: "one lane",
            devices,
            inflict: |net, cables, _| slow(net, cables, "1xHDR"),
        };
        spread(
            &damage,
            &[Layout::Rails, Layout::DualPlanes],
            |Step { fabric, label, .. }| {
                let wiring = &fabric.wiring;
                let is_narrow = |link: &usize| wiring.cable(*link).speed.lanes() == Some(1);
                let narrow = Vec::from_iter((0..wiring.link_count()).filter(is_narrow));
                let outcome = link_slow::find(fabric);
                let sure = (outcome.faults().iter())
                    .filter(|fault| fault.cause != link_slow::Cause::CableOrAdapter);
                let found = distinct(sure.flat_map(|fault| fault.links.clone()));
                assert_eq!(found, narrow, "{label}");
            },
        );
    }
}

#[test]
fn links_at_the_fallback_rate_warn_while_any_like_is_sound() {
    let damage = Damage {
        name: "SDR",
        devices: HOSTS,
        inflict: |net, cables, _| slow(net, cables, "4xSDR"),
    };
    spread(
        &damage,
        &[Layout::Rails],
        |Step { fabric, label, .. }| {
            let wiring = &fabric.wiring;
            let speeds = distinct(
                wiring
                    .uplinks()
                    .map(|uplink| wiring.cable(uplink.link).speed),
            );
            let has_fault = !link_slow::find(fabric).faults().is_empty();
            assert_eq!(has_fault, speeds.len() > 1, "{label}");
        },
    );
}

/// All on two lanes are split ports, and all at an older rate are older hardware.
#[test]
fn slow_links_pass_only_if_all_are_slow() {
    let inflict: [Inflict; 2] = [
        |net, cables, _| slow(net, cables, "2xHDR"),
        |net, cables, _| slow(net, cables, "4xEDR"),
    ];
    for (devices, inflict) in [HOSTS, LEAVES, SPINES]
        .into_iter()
        .flat_map(|devices| inflict.map(|inflict| (devices, inflict)))
    {
        let damage = Damage {
            name: "slow device",
            devices,
            inflict,
        };
        passes_only_if_all_are_alike(link_slow::RULE, ANY, damage);
    }
    for devices in [HOSTS, LEAVES] {
        let damage = Damage {
            name: "slow first cable",
            devices,
            inflict: |net, cables, _| slow(net, &cables[..1], "2xHDR"),
        };
        never_passes(link_slow::RULE, ANY, damage);
    }
}

fn unplug(net: &mut Net, cables: &[Cable]) {
    for cable in cables {
        net.unplug(&cable.lower, &cable.upper);
    }
}

/// A tier whose switches all have fewer uplinks was built with fewer.
#[test]
fn lost_uplinks_pass_only_if_all_are_short() {
    let losses: [(_, _, Inflict); 4] = [
        ("one uplink", LEAVES, |net, cables, _| {
            unplug(net, &cables[..1])
        }),
        ("all uplinks but one", LEAVES, |net, cables, _| {
            unplug(net, &cables[1..])
        }),
        ("all uplinks", LEAVES, |net, cables, _| unplug(net, cables)),
        ("a spine's uplink", SPINES, |net, cables, _| {
            unplug(net, &cables[..1])
        }),
    ];
    for (name, devices, inflict) in losses {
        let damage = Damage {
            name,
            devices,
            inflict,
        };
        passes_only_if_all_are_alike(uplinks_short::RULE, ANY, damage);
    }
}

/// Hosts that all lack the same cables were bought without them.
#[test]
fn lost_rails_pass_only_if_all_hosts_lack_the_same() {
    let losses: [(_, Inflict); 4] = [
        ("the first cable", |net, cables, _| {
            unplug(net, &cables[..1])
        }),
        ("the last NIC", |net, cables, _| {
            net.remove(&cables[cables.len() - 1].lower)
        }),
        ("half of the NICs", |net, cables, _| {
            unplug(net, &cables[cables.len() / 2..])
        }),
        ("all cables but one", |net, cables, _| {
            unplug(net, &cables[1..])
        }),
    ];
    for (name, inflict) in losses {
        let damage = Damage {
            name,
            devices: HOSTS,
            inflict,
        };
        passes_only_if_all_are_alike(rail_missing::RULE, ANY, damage);
    }
    let damage = Damage {
        name: "a NIC of its own",
        devices: HOSTS,
        inflict: |net, cables, place| net.remove(&cables[place % cables.len()].lower),
    };
    spread(
        &damage,
        &[Layout::Rails],
        |Step { fabric, label, .. }| {
            // Of two NICs that leaves one on each host, and the rule says that it does not apply.
            let has_two = fabric
                .wiring
                .hosts
                .iter()
                .any(|host| host.adapters.len() > 1);
            assert!(!has_two || objects(&rail_missing::RULE, fabric), "{label}");
        },
    );
}

/// Once the fabric as a whole keeps no rails, `rail-miswired` does not apply and `rail-layout`
/// says so. A group whose hosts all have the same swap is sound, with two leaves renamed.
#[test]
fn swapped_cables_pass_only_where_a_whole_group_has_the_same_swap() {
    let swaps: [(_, Inflict); 2] = [
        ("the same swap", |net, cables, _| swap(net, cables, 0)),
        ("a swap of its own", |net, cables, place| {
            swap(net, cables, place)
        }),
    ];
    for (name, inflict) in swaps {
        let damage = Damage {
            name,
            devices: HOSTS,
            inflict,
        };
        spread(&damage, RAILS, |Step { fabric, label, .. }| {
            let wiring = &fabric.wiring;
            let cabled = |host: &usize| Vec::from_iter(wiring.leaves_of(*host));
            let mut groups = fabric.groups.all.iter();
            let agree = groups.all(|group| distinct(group.hosts.iter().map(cabled)).len() == 1);
            let rule = match fabric.rails.optimised.contains(&Some(true)) {
                true => rail_miswired::RULE,
                false => rail_layout::RULE,
            };
            assert!(agree || objects(&rule, fabric), "{label}");
        });
    }
}

/// Exchanges a cable of one of a host's NICs with one of the next.
fn swap(net: &mut Net, cables: &[Cable], first: usize) {
    let nics = distinct(cables.iter().map(|cable| &cable.lower));
    net.swap(nics[first % nics.len()], nics[(first + 1) % nics.len()]);
}

#[test]
fn nics_on_one_leaf_never_pass() {
    let damage = Damage {
        name: "both uplinks on one leaf",
        devices: HOSTS,
        inflict: |net, cables, _| net.replug(&cables[1].lower, &cables[1].upper, &cables[0].upper),
    };
    never_passes(nic_one_leaf::RULE, &[Layout::DualPlanes], damage);
}

#[test]
fn a_crossed_uplink_on_every_leaf_does_not_make_one_plane() {
    let damage = Damage {
        name: "an uplink to the other plane",
        devices: LEAVES,
        inflict: |net, cables, place| {
            let Cable { lower, upper } = &cables[place % cables.len()];
            let (spine, plane) = upper.split_at(upper.len() - 1);
            let other = if plane == "a" { "b" } else { "a" };
            net.replug(lower, upper, &format!("{spine}{other}"));
        },
    };
    never_passes(plane_crossed::RULE, PLANES, damage);
}

#[test]
fn leaves_that_hang_from_one_spine_never_pass() {
    let damage = Damage {
        name: "every uplink to one spine",
        devices: LEAVES,
        inflict: |net, cables, _| {
            for cable in &cables[2..] {
                net.replug(&cable.lower, &cable.upper, &cables[0].upper);
            }
        },
    };
    let layouts = [Layout::Rails, Layout::RailsApart, Layout::TopOfRack];
    spread(&damage, &layouts, |Step { fabric, label, .. }| {
        let is_spine = |fault: &Critical| matches!(fault, Critical::OnlyWay { .. });
        assert!(
            switch_critical::find(fabric).faults().iter().any(is_spine),
            "{label}"
        );
    });
}
