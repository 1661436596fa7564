//! The searches against brute force, on made-up hosts.

use super::{approximate, best, plain};
use crate::host::Topology;
use crate::host::gpu_set::{self, Set, members};
use crate::host::pool::Pool;
use crate::placement::merit::{Judge, Merit, sorted};
use crate::placement::obstacles::Obstacles;
use crate::placement::rank_order;
use crate::placement::rdma_ports::Ports;
use crate::testing::sweeps;
use crate::testing::{example, mode, read, topology, train};
use crate::units::P2pStatus;
use fastrand::Rng;

/// A paste with GPUs scattered over switches and NUMA nodes, and a few bridges and refusals of P2P.
fn random_paste(total: usize, random: &mut Rng) -> Topology {
    let switches = Vec::from_iter((0..total).map(|_| random.usize(..4)));
    let (mut labels, mut p2p) = (vec![vec!["X"; total]; total], vec![vec!["X"; total]; total]);
    for (a, b) in gpu_set::pairs(gpu_set::first(total)) {
        let label = match random.usize(..12) {
            0 => "NV1",
            1 => "NV2",
            _ if switches[a] == switches[b] => "PIX",
            _ if switches[a] / 2 == switches[b] / 2 => "NODE",
            _ => "SYS",
        };
        let status = if label == "SYS" && random.bool() {
            "NS"
        } else {
            "OK"
        };
        (labels[a][b], labels[b][a], p2p[a][b], p2p[b][a]) = (label, label, status, status);
    }
    let affinity = |gpu: usize| {
        format!(
            "\t{}\t{}",
            ["0-7", "8-15"][switches[gpu] / 2],
            switches[gpu] / 2
        )
    };
    let text = format!(
        "$ nvidia-smi topo -m\n{}$ nvidia-smi topo -p2p r\n{}",
        matrix(&labels, "\tCPU Affinity\tNUMA Affinity", affinity),
        matrix(&p2p, "", |_| String::new())
    );
    Topology::new(read(&text).unwrap())
}

fn matrix(cells: &[Vec<&str>], more: &str, tail: impl Fn(usize) -> String) -> String {
    let header = String::from_iter((0..cells.len()).map(|gpu| format!("\tGPU{gpu}")));
    let row =
        |(gpu, row): (usize, &Vec<&str>)| format!("GPU{gpu}\t{}{}\n", row.join("\t"), tail(gpu));
    format!(
        "{header}{more}\n{}",
        String::from_iter(cells.iter().enumerate().map(row))
    )
}

/// A tree of nested switches without NVLink: some links narrow, two models, and perhaps no P2P.
fn random_tree(random: &mut Rng) -> Topology {
    let mut machine = example("dgx2");
    for gpu in &mut machine.gpus {
        gpu.nvlinks = Some(Vec::new());
        gpu.mig = Some(random.u8(..10) == 0);
        if random.u8(..6) == 0 {
            gpu.name = Some("Tesla V100-SXM2-16GB".to_owned());
        }
    }
    let status = P2pStatus(random.u32(..2));
    (machine.gpu_pairs.iter_mut()).for_each(|pair| pair.p2p_read = Some(status));
    for _ in 0..2 {
        train(
            &mut machine,
            &format!("GPU{}", random.usize(..16)),
            2 * random.usize(..2),
            mode(3, 8),
        );
    }
    topology(&machine)
}

/// Runs `then` with a judge of `total` of the host's GPUs, taken in a random order.
fn judging<T>(
    host: &Topology,
    total: usize,
    random: &mut Rng,
    then: impl FnOnce(&Judge) -> T,
) -> T {
    let mut gpus = Vec::from_iter(host.gpus());
    random.shuffle(&mut gpus);
    let pool = Pool::new(host, &gpus[..total]);
    then(&Judge::new(&pool, &Obstacles::new(host), &Ports::new(host)))
}

/// Every permutation.
fn orders<T: Copy>(items: &[T]) -> Vec<Vec<T>> {
    let starting = |at: usize| {
        let rest = orders(&[&items[..at], &items[at + 1..]].concat());
        rest.into_iter()
            .map(move |rest| [vec![items[at]], rest].concat())
    };
    if items.is_empty() {
        vec![Vec::new()]
    } else {
        (0..items.len()).flat_map(starting).collect()
    }
}

/// Every way to take `count` groups that share no GPU, each way once.
fn splits(groups: &[Set], count: usize) -> Vec<Vec<Set>> {
    let starting = |at: usize| {
        let apart = Vec::from_iter(
            groups[at + 1..]
                .iter()
                .copied()
                .filter(|group| group & groups[at] == 0),
        );
        let rest = splits(&apart, count - 1).into_iter();
        rest.map(move |rest| [vec![groups[at]], rest].concat())
    };
    if count == 0 {
        vec![Vec::new()]
    } else {
        (0..groups.len()).flat_map(starting).collect()
    }
}

/// The greatest merit of any layout.
fn brute_force(judge: &Judge, count: usize, size: usize) -> Merit {
    let pool = judge.pool;
    let groups = Vec::from_iter((0..=pool.all()).filter(|set| set.count_ones() as usize == size));
    let speeds = Vec::from_iter(groups.iter().map(|group| pool.speed(*group)));
    let speed = |group: Set| &speeds[groups.binary_search(&group).unwrap()];
    // Order changes only the steps, so it need not be tried for splits that lose before them.
    let before_steps = |split: &Vec<Set>| {
        let (set, speeds) = (
            gpu_set::union(split),
            sorted(split.iter().map(|group| speed(*group))),
        );
        (judge.needs(set), judge.pace(set, size, speeds[0]), speeds)
    };
    let splits = splits(&groups, count / size);
    let keys = Vec::from_iter(splits.iter().map(before_steps));
    let most = keys.iter().max();
    let leaders = splits
        .iter()
        .zip(&keys)
        .filter(|(_, key)| Some(*key) == most);
    let ordered = leaders.filter_map(|(split, _)| {
        orders(split)
            .into_iter()
            .max_by_key(|order| judge.steps(order))
    });
    ordered
        .map(|order| judge.merit_by(&order, |group| speed(group).clone()))
        .max()
        .unwrap()
}

#[track_caller]
fn assert_is_layout(groups: &[Set], count: usize, size: usize) {
    assert_eq!(gpu_set::union(groups).count_ones() as usize, count);
    assert_eq!(
        Vec::from_iter(groups.iter().map(|group| group.count_ones() as usize)),
        vec![size; count / size]
    );
}

fn assert_exact(host: &Topology, total: usize, shapes: &[(usize, usize)], random: &mut Rng) {
    judging(host, total, random, |judge| {
        for &(count, size) in shapes {
            let found = best(judge, count, size);
            assert!(found.is_exact);
            assert_is_layout(&found.groups, count, size);
            assert_eq!(
                judge.merit(&found.groups),
                brute_force(judge, count, size),
                "{count} of {total} in groups of {size}"
            );
        }
    });
}

#[test]
fn every_shape_on_small_hosts_matches_brute_force() {
    let mut random = Rng::with_seed(1);
    for total in (2..=9).chain(5..=8) {
        let shapes = (1..=total).flat_map(|count| (1..=count).map(move |size| (count, size)));
        let shapes =
            Vec::from_iter(shapes.filter(|(count, size)| count % size == 0 && count / size <= 5));
        assert_exact(
            &random_paste(total, &mut random),
            total,
            &shapes,
            &mut random,
        );
        assert_exact(&random_tree(&mut random), total, &shapes, &mut random);
    }
}

#[test]
fn ten_to_twelve_gpus_match_brute_force() {
    let mut random = Rng::with_seed(2);
    for (total, shapes) in [
        (10, &[(10, 2), (10, 5), (9, 3), (8, 4)][..]),
        (11, &[(10, 5), (6, 2), (4, 4)]),
        (
            12,
            &[(4, 2), (12, 2), (12, 3), (12, 6), (8, 4), (12, 4), (3, 1)],
        ),
    ] {
        let shapes = &Vec::from_iter(sweeps::sample(shapes.iter().copied()));
        assert_exact(
            &random_paste(total, &mut random),
            total,
            shapes,
            &mut random,
        );
        assert_exact(&random_tree(&mut random), total, shapes, &mut random);
    }
}

#[test]
fn no_order_of_a_group_lines_up_better_with_the_last() {
    let mut random = Rng::with_seed(3);
    for size in [2, 3, 4, 5, 6].repeat(6) {
        judging(&random_paste(12, &mut random), 12, &mut random, |judge| {
            let (pool, two) = (judge.pool, plain(2 * size, size));
            let stages = rank_order::in_rank_order(pool, &two);
            let worst = |next: &Vec<usize>| {
                stages[0]
                    .iter()
                    .zip(next)
                    .map(|(a, b)| pool.grade(*a, *b))
                    .min()
            };
            let most = orders(&Vec::from_iter(members(two[1])))
                .iter()
                .filter_map(worst)
                .max();
            assert_eq!(gpu_set::of(stages[1].iter().copied()), two[1]);
            assert_eq!(
                (worst(&stages[1]), Some(pool.step(two[0], two[1]))),
                (most, most)
            );
        });
    }
}

#[test]
fn beyond_exact_search_scattered_islands_are_still_found() {
    let mut random = Rng::with_seed(4);
    for (total, island, count, size) in [
        (24, 2, 24, 2),
        (24, 4, 24, 4),
        (32, 8, 24, 4),
        (36, 6, 6, 6),
    ] {
        let label = |a: usize, b: usize| match (a == b, a / island == b / island) {
            (true, _) => "X",
            (_, true) => "NV2",
            _ => "SYS",
        };
        let cells =
            Vec::from_iter((0..total).map(|a| Vec::from_iter((0..total).map(|b| label(a, b)))));
        let host =
            Topology::new(read(&matrix(&cells, "\tCPU Affinity", |_| "\t0-7".to_owned())).unwrap());
        judging(&host, total, &mut random, |judge| {
            let found = best(judge, count, size);
            assert!(!found.is_exact);
            assert_is_layout(&found.groups, count, size);
            for (a, b) in found.groups.into_iter().flat_map(gpu_set::pairs) {
                let [a, b] = [a, b].map(|gpu| judge.pool.gpus[gpu].number() as usize / island);
                assert_eq!(a, b);
            }
        });
    }
}

#[test]
fn the_approximate_search_lies_between_the_plain_order_and_the_best() {
    let mut random = Rng::with_seed(5);
    for (count, size) in [(10, 2), (10, 5), (8, 4), (6, 3), (4, 4), (5, 1)] {
        judging(&random_paste(10, &mut random), 10, &mut random, |judge| {
            let found = approximate::best(judge, &plain(count, size));
            assert_is_layout(&found, count, size);
            let bounds =
                judge.merit(&plain(count, size))..=judge.merit(&best(judge, count, size).groups);
            assert!(bounds.contains(&judge.merit(&found)));
        });
    }
}

#[test]
fn a_large_host_keeps_its_islands_whatever_their_numbers() {
    const ISLAND: usize = 8;
    // Each GPU's place in the wiring: an island is a ring, so most of its pairs are on PCIe.
    let mut places = Vec::from_iter(0..64usize);
    Rng::with_seed(1).shuffle(&mut places);
    let label = |a: usize, b: usize| {
        let is_island = places[a] / ISLAND == places[b] / ISLAND;
        match places[a].abs_diff(places[b]) {
            0 => "X",
            1 | 7 if is_island => "NV2",
            _ if a / 2 == b / 2 => "PIX",
            _ => "SYS",
        }
    };
    let row = |a| Vec::from_iter((0..places.len()).map(|b| label(a, b)));
    let labels = Vec::from_iter((0..places.len()).map(row));
    let host = Topology::new(read(&matrix(&labels, "", |_| String::new())).unwrap());
    let pool = Pool::new(&host, &Vec::from_iter(host.gpus()));
    let judge = Judge::new(&pool, &Obstacles::new(&host), &Ports::new(&host));
    let groups = best(&judge, places.len(), ISLAND).groups;
    assert_is_layout(&groups, places.len(), ISLAND);
    for group in groups {
        let islands = Vec::from_iter(members(group).map(|gpu| places[gpu] / ISLAND));
        assert_eq!(islands, [islands[0]; ISLAND]);
    }
}
