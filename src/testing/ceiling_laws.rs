//! Ceilings against published figures, and the laws that they obey.

use super::{example, examples, function, mode, property_config, renumber, topology, train};
use crate::capture::{Capture, NvLinkState, PeerType};
use crate::commands::bandwidth::collectives;
use crate::commands::bandwidth::flows::{Pattern, contention};
use crate::host::path::Path;
use crate::host::route::{self, Links};
use crate::host::{Endpoint, Topology, classify};
use crate::units::{Acs, Ceiling, P2pStatus, PciId};
use proptest::sample::select;
use proptest::{prop_assert, prop_assert_eq, proptest};
use std::collections::BTreeMap;

/// The ceiling of the best path between two named ends.
fn ceiling(capture: &Capture, from: &str, to: &str) -> Option<Ceiling> {
    let topology = topology(capture);
    Path::new(
        &topology,
        topology.find(from).unwrap(),
        topology.find(to).unwrap(),
        Links::All,
    )
    .ceiling
}

/// That ceiling as a table prints it.
fn figure(capture: &Capture, from: &str, to: &str) -> String {
    ceiling(capture, from, to).map_or("?".to_owned(), Ceiling::figure)
}

/// The ceilings of some GPUs together: their bisection, then a ring all-reduce.
fn collectives(capture: &Capture, gpus: &[usize]) -> [Ceiling; 2] {
    let topology = topology(capture);
    let gpus: Vec<_> = gpus.iter().map(|gpu| &topology.devices[*gpu]).collect();
    let found = collectives::collectives(&topology, &gpus, Links::All).unwrap();
    [found.bisection.unwrap(), found.ring_all_reduce.unwrap()]
}

/// The numbers of the first eight GPUs.
const EIGHT: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

// ACS control words.
/// Source validation alone, which redirects nothing.
const VALIDATING: u16 = 0x01;
/// Requests and completions are redirected upstream.
const REDIRECTING: u16 = 0x1d;
/// The same, but translated requests may go straight across.
const DIRECT_IF_TRANSLATED: u16 = 0x5d;

#[test]
fn nvlink_counts_at_its_nominal_rate() {
    for (name, rate) in [
        ("dgx2", "150"),
        ("dgx-a100", "300"),
        ("dgx-h100", "450"),
        ("h20", "450"),
        ("gb200", "900"),
        ("b300", "900"),
    ] {
        assert_eq!(figure(&example(name), "GPU0", "GPU3"), rate, "{name}");
    }
    assert_eq!(figure(&example("desktop"), "GPU1", "GPU2"), "56.2");
}

#[test]
fn without_a_printed_speed_the_model_gives_it_unless_the_links_contradict_it() {
    for (name, id, rate) in [("NVIDIA B200", 0x2901, "900"), ("NVIDIA L20", 0x26ba, "?")] {
        let mut machine = example("b300");
        for gpu in &mut machine.gpus {
            (gpu.name, gpu.device) = (Some(name.to_owned()), Some(PciId(id)));
            gpu.nvlinks
                .iter_mut()
                .flatten()
                .for_each(|link| link.mbytes_per_s = None);
        }
        assert_eq!(figure(&machine, "GPU0", "GPU1"), rate);
    }
}

#[test]
fn an_idle_gpu_keeps_its_speed_and_a_busy_one_does_not() {
    let mut machine = example("rtx-pro-5000");
    assert_eq!(function(&mut machine, "GPU0", 0).link, mode(1, 16));
    assert_eq!(figure(&machine, "GPU0", "NUMA0"), "63.0");
    machine.gpus[0].performance_state = Some(0);
    machine.gpus[0].utilization_percent = Some(100);
    assert_eq!(figure(&machine, "GPU0", "NUMA0"), "4.0");
}

#[test]
fn a_link_at_x8_halves_it_and_crossing_sockets_leaves_it_incomplete() {
    let mut machine = example("rtx-pro-5000");
    train(&mut machine, "GPU1", 0, mode(1, 8));
    assert_eq!(
        ["GPU1", "GPU2", "GPU4", "NUMA1"].map(|to| figure(&machine, "GPU0", to)),
        ["31.5", "63.0", "≤63.0", "≤63.0"]
    );
}

#[test]
fn links_that_are_not_wires_count_as_unknown() {
    let mut guest = example("dgx-h100");
    train(&mut guest, "GPU0", 2, mode(1, 1));
    assert_eq!(figure(&guest, "GPU0", "NUMA0"), "0.25");
    guest.host.hypervisor = Some(true);
    assert_eq!(figure(&guest, "GPU0", "NUMA0"), "≤63.0");
    assert_eq!(figure(&example("gb200"), "GPU0", "NUMA0"), "225");
    assert_eq!(figure(&example("power8-p100"), "GPU0", "NUMA0"), "40.0");
}

/// What each flow of a pattern gets among the first `count` GPUs.
fn shares(capture: &Capture, pattern: Pattern, count: usize) -> Vec<String> {
    let topology = topology(capture);
    let flows = pattern.flows(&topology, &topology.gpus().take(count).collect::<Vec<_>>());
    contention(&topology, Some(pattern), &flows, Links::All)
        .flows
        .iter()
        .map(|flow| flow.share.unwrap().figure())
        .collect()
}

#[test]
fn flows_share_an_uplink_and_a_gpus_nvlinks() {
    let mut gen4 = example("dgx2");
    for function in &mut gen4.pci {
        (function.link, function.link_max) = (mode(4, 16), mode(4, 16));
    }
    assert_eq!(shares(&gen4, Pattern::HostToGpu, 4), ["7.9"; 4]);
    assert_eq!(
        shares(&example("dgx-h100"), Pattern::AllToAll, 4),
        ["150"; 12]
    );
    assert_eq!(shares(&example("dgx-h100"), Pattern::Ring, 8), ["450"; 8]);
    assert_eq!(
        shares(&example("dgx1-v100"), Pattern::GpuToNic, 2),
        ["7.9"; 2]
    );
}

#[test]
fn acs_redirect_sends_neighbours_through_their_shared_uplink() {
    let mut machine = example("dgx-a100");
    for (control, share) in [
        (REDIRECTING, "≤15.8"),
        (DIRECT_IF_TRANSLATED, "≤31.5"),
        (VALIDATING, "≤31.5"),
    ] {
        for gpu in ["GPU0", "GPU1"] {
            function(&mut machine, gpu, 3).acs_control = Some(Acs(control));
        }
        assert_eq!(shares(&machine, Pattern::GpuToNic, 2), [share; 2]);
    }
}

#[test]
fn rings_add_up_to_what_the_narrowest_cut_carries() {
    for (name, gpus, expected) in [
        ("dgx1-p100", &EIGHT[..], ["80.0", "80.0"]),
        ("dgx1-v100", &EIGHT, ["150", "150"]),
        ("dgx1-p100", &EIGHT[..4], ["80.0", "60.0"]),
        ("dgx-h100", &EIGHT, ["1800", "450"]),
        ("rtx-pro-5000", &EIGHT[..4], ["126", "63.0"]),
        ("rtx-pro-5000", &[0, 4], ["≤63.0", "≤63.0"]),
        ("desktop", &[0, 1, 2], ["7.9", "7.9"]),
    ] {
        assert_eq!(
            collectives(&example(name), gpus).map(Ceiling::figure),
            expected,
            "{name} {gpus:?}"
        );
    }
}

#[test]
fn without_p2p_a_ring_crosses_a_shared_uplink_once_for_each_gpu() {
    let mut machine = example("dgx2");
    machine
        .gpus
        .iter_mut()
        .for_each(|gpu| gpu.nvlinks = Some(Vec::new()));
    assert_eq!(collectives(&machine, &EIGHT[..4])[1].figure(), "15.8");
    machine
        .gpu_pairs
        .iter_mut()
        .for_each(|pair| pair.p2p_read = Some(P2pStatus(1)));
    assert_eq!(collectives(&machine, &EIGHT[..4])[1].figure(), "3.9");
}

/// A DGX-2's switches hold two GPUs, and two of those share one Gen3 x16 uplink of 15.75 GB/s.
#[test]
fn collectives_follow_the_acs_detour() {
    let mut machine = example("dgx2");
    for gpu in &mut machine.gpus {
        gpu.nvlinks = Some(Vec::new());
    }
    let with = |machine: &Capture, control, ports: &[usize]| {
        let mut machine = machine.clone();
        for (gpu, level) in ports.iter().flat_map(|gpu| [(gpu, 1), (gpu, 3)]) {
            function(&mut machine, &format!("GPU{gpu}"), level).acs_control = Some(Acs(control));
        }
        machine
    };
    let figures =
        |machine: &Capture, count| collectives(machine, &EIGHT[..count]).map(Ceiling::figure);
    assert_eq!(
        figures(&with(&machine, VALIDATING, &EIGHT), 4),
        ["15.8", "15.8"]
    );
    // Each GPU's share of the ring climbs the uplink.
    assert_eq!(
        figures(&with(&machine, REDIRECTING, &EIGHT), 2),
        ["15.8", "7.9"]
    );
    assert_eq!(
        figures(&with(&machine, REDIRECTING, &EIGHT), 4),
        ["15.8", "3.9"]
    );
    // With GPU2 and GPU3 still talking directly, the ring climbs it three times.
    assert_eq!(figures(&with(&machine, REDIRECTING, &[0]), 4)[1], "5.3");
    // Translated requests may go straight across, which leaves only a bound.
    assert_eq!(
        figures(&with(&machine, DIRECT_IF_TRANSLATED, &EIGHT), 4),
        ["≤15.8", "≤15.8"]
    );
    // Two GPUs can do no more together than their path does.
    train(&mut machine, "GPU0", 4, mode(3, 4));
    assert_eq!(figures(&machine, 2), ["15.8", "15.8"]);
    let detoured = with(&machine, REDIRECTING, &EIGHT);
    assert_eq!(figure(&detoured, "GPU0", "GPU1"), "3.9");
    assert_eq!(figures(&detoured, 2), ["3.9", "2.0"]);
    // A ring on NVLink never meets it.
    assert_eq!(
        figures(&with(&example("dgx2"), REDIRECTING, &EIGHT), 4)[1],
        "150"
    );
}

/// For each published measurement, in order: the example with the same links, and the path.
const MEASURED_ON: [&str; 21] = [
    "power8-p100 GPU0 GPU1",
    "dgx2 GPU0 GPU1 links=3",
    "dgx-a100 GPU0 GPU1",
    "dgx-a100 ring",
    "dgx-h100 GPU0 GPU1",
    "dgx-h100 GPU0 GPU1 links=12",
    "dgx-h100 GPU0 GPU1",
    "dgx-h100 ring",
    "dgx-h100 GPU0 GPU1 links=8",
    "b300 ring",
    "gb200 GPU0 GPU1",
    "gb200 ring",
    "gb200 GPU0 NUMA0 c2c=10",
    "gb200 GPU0 NUMA0",
    "dgx-h100 GPU0 NUMA0",
    "rtx-pro-5000 GPU0 GPU1",
    "rtx-pro-5000 GPU0 GPU4",
    "rtx-pro-5000 GPU0 GPU1 gen=4",
    "rtx-pro-5000 GPU0 NUMA0",
    "dgx1-v100 port",
    "gb200 port",
];

/// Reads the table in fixtures/measured.md, so that it cannot drift from the model.
#[test]
fn no_published_wire_measurement_exceeds_its_ceiling() {
    let page = include_str!("../../fixtures/measured.md");
    let rows: Vec<Vec<_>> = page
        .lines()
        .skip_while(|line| !line.starts_with("| Machine |"))
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    assert_eq!(rows.len(), MEASURED_ON.len());
    for (row, recipe) in rows.into_iter().zip(MEASURED_ON) {
        let measured: f64 = row[3].parse().unwrap();
        let recipe: Vec<_> = recipe.split(' ').collect();
        let mut machine = example(recipe[0]);
        let ceiling = match recipe[1..] {
            ["ring"] => collectives(&machine, &EIGHT[..machine.gpus.len()])[1],
            ["port"] => {
                let rate = topology(&machine)
                    .data_nics()
                    .next()
                    .unwrap()
                    .nic()
                    .unwrap()
                    .port_rate
                    .unwrap();
                Ceiling {
                    rate,
                    complete: true,
                }
            }
            [from, to] => ceiling(&machine, from, to).unwrap(),
            [from, to, change] => {
                alter(&mut machine, change);
                ceiling(&machine, from, to).unwrap()
            }
            _ => panic!("{recipe:?}"),
        };
        assert_eq!(ceiling.figure(), row[4], "{row:?}");
        assert_eq!(
            format!("{:.0}", 100.0 * measured / ceiling.rate.gbytes()),
            row[5],
            "{row:?}"
        );
        assert!(measured <= ceiling.rate.gbytes(), "{row:?}");
    }
}

/// `links=N`, `c2c=N` or `gen=N`, for a machine that no example matches.
fn alter(machine: &mut Capture, change: &str) {
    let (what, count) = change.split_once('=').unwrap();
    let count: u32 = count.parse().unwrap();
    for gpu in &mut machine.gpus {
        match what {
            "links" => gpu.nvlinks.as_mut().unwrap().truncate(count as usize),
            "c2c" => gpu.c2c.as_mut().unwrap().active_links = count,
            _ => {}
        }
    }
    machine
        .pci
        .iter_mut()
        .filter(|_| what == "gen")
        .for_each(|function| function.link_max = mode(count, 16));
}

/// Every GPU's ceiling and label to every device.
fn all_paths(topology: &Topology) -> Vec<(Option<Ceiling>, String)> {
    let pairs = topology.gpus().flat_map(|a| {
        topology
            .gpus()
            .chain(topology.data_nics())
            .map(move |b| (a, b))
    });
    pairs
        .map(|(a, b)| {
            (
                Path::between(topology, a, b, Links::All).ceiling,
                classify::label(topology, a, b).to_string(),
            )
        })
        .collect()
}

/// What the rounding of fair shares may add.
const ROUNDING: f64 = 1e-6;

proptest! {
    #![proptest_config(property_config(48))]

    #[test]
    fn no_link_carries_more_than_its_rate(name in select(examples()), seed: u64) {
        let topology = topology(&example(name));
        let mut random = fastrand::Rng::with_seed(seed);
        let mut end = || Endpoint::Device(random.choice(&topology.devices).unwrap().id);
        let flows: Vec<_> = (0..24).map(|_| (end(), end())).collect();
        let mut loads = BTreeMap::new();
        let shared = contention(&topology, None, &flows, Links::All);
        for ((from, to), flow) in flows.iter().zip(shared.flows) {
            let share = flow.share.map(|share| share.rate);
            prop_assert!(share <= flow.alone.map(|alone| alone.rate.scaled(1.0 + ROUNDING)));
            for step in route::best(&topology, *from, *to, Links::All).steps {
                let load = loads.entry((step.link, step.upward)).or_insert(0.0);
                *load += share.map_or(0.0, |share| share.gbytes());
            }
        }
        for ((link, _), load) in loads {
            let rate = topology.link(link).rate();
            prop_assert!(rate.is_none_or(|rate| load <= rate.gbytes() + ROUNDING));
        }
    }

    #[test]
    fn slowing_a_link_never_raises_a_ceiling(name in select(examples()), seed: u64) {
        let before = example(name);
        let mut after = before.clone();
        let mut random = fastrand::Rng::with_seed(seed);
        for function in &mut after.pci {
            if function.link.lanes.is_some() && random.u8(..4) == 0 {
                function.link.lanes = mode(1, 1).lanes;
            }
        }
        // Only links to a switch, since a pair that loses its last direct link changes route.
        for gpu in &mut after.gpus {
            for link in gpu.nvlinks.iter_mut().flatten().skip(5) {
                if link.peer_type == Some(PeerType::SWITCH) && random.bool() {
                    link.state = NvLinkState::INACTIVE;
                }
            }
        }
        let [old, new] = [&before, &after].map(|capture| all_paths(&topology(capture)));
        for ((old, _), (new, _)) in old.into_iter().zip(new) {
            prop_assert!(new.map(|ceiling| ceiling.rate) <= old.map(|ceiling| ceiling.rate));
        }
        let gpus = &EIGHT[..before.gpus.len().min(8)];
        prop_assert!(collectives(&after, gpus)[1].rate <= collectives(&before, gpus)[1].rate);
    }

    #[test]
    fn renumbering_buses_changes_nothing(name in select(examples()), seed: u64) {
        let before = example(name);
        let mut after = before.clone();
        renumber(&mut after, seed);
        prop_assert_eq!(all_paths(&topology(&before)), all_paths(&topology(&after)));
        prop_assert_eq!(collectives(&before, &[0, 1, 2]), collectives(&after, &[0, 1, 2]));
    }
}
