//! A seeded mutation fuzzer: whatever a reader accepts must become a report without a panic.
//!
//! `TOPO_FUZZ_CASES` sets how many inputs are tried, `TOPO_FUZZ_SEED` picks others, and
//! `TOPO_FUZZ_FILES` names a folder of more files to start from.

use crate::commands::{show, tree};
use crate::host::join::{Parts, hosts};
use crate::host::route::Links;
use crate::host::{Facts, Topology};
use crate::testing::sweeps;
use crate::{import, rules, testing};
use fastrand::Rng;
use std::ops::Range;
use std::path::Path;
use std::{env, fs, panic};

/// What a number is replaced with: small ones, and those at the edge of a type.
const NUMBERS: [&str; 14] = [
    "0",
    "1",
    "-1",
    "2",
    "17",
    "128",
    "255",
    "256",
    "65535",
    "4294967295",
    "18446744073709551615",
    "1e99",
    "ffff",
    "",
];
/// What is spliced in: whatever means something to a reader.
const WORDS: [&str; 22] = [
    "\n", "\t", " ", "\r", "é", "\u{a0}", "\x1b[4m", "X", "NV", "N/A", "GPU0", "NIC0:", "-", ",",
    "+-", "\\-", "|", "[", "\"", "<", "null", "...",
];

/// The contents of a folder's files, in the order of their names.
fn files_in(folder: &Path) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// The sound files that are damaged: each sample, its captures, and two examples.
fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/inputs"));
    let read = seeds
        .iter()
        .flat_map(|seed| import::read(&seed[..]).unwrap_or_default());
    let captures: Vec<_> = read
        .chain(["desktop", "gb200"].map(testing::example))
        .collect();
    seeds.extend(
        captures
            .iter()
            .map(|capture| serde_json::to_vec_pretty(capture).unwrap()),
    );
    seeds.extend(
        env::var_os("TOPO_FUZZ_FILES")
            .into_iter()
            .flat_map(|folder| files_in(folder.as_ref())),
    );
    seeds
}

/// The first run of such bytes after a random place.
fn run(rng: &mut Rng, bytes: &[u8], test: fn(&u8) -> bool) -> Range<usize> {
    let from = rng.usize(..=bytes.len());
    let found = from + bytes[from..].iter().take_while(|byte| !test(byte)).count();
    let start = found
        - bytes[..found]
            .iter()
            .rev()
            .take_while(|byte| test(byte))
            .count();
    start..found + bytes[found..].iter().take_while(|byte| test(byte)).count()
}

/// Makes one random change. Most keep the syntax, so that they reach the model.
fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let word: fn(&u8) -> bool = |byte| byte.is_ascii_alphanumeric() || b".:_-".contains(byte);
    let line: fn(&u8) -> bool = |byte| *byte != b'\n';
    let at = rng.usize(..=bytes.len());
    let (place, new) = match rng.u8(..16) {
        0..=4 => (
            run(rng, bytes, u8::is_ascii_digit),
            NUMBERS[rng.usize(..NUMBERS.len())].into(),
        ),
        5..=7 => {
            // Another word of the same length is likely one of the same kind: an address, a label.
            let place = run(rng, bytes, word);
            let other = (0..30)
                .map(|_| run(rng, bytes, word))
                .find(|other| other.len() == place.len());
            (
                place,
                other.map_or(Vec::new(), |other| bytes[other].to_vec()),
            )
        }
        8 | 9 => (run(rng, bytes, line), Vec::new()),
        10 | 11 => (run(rng, bytes, line), bytes[run(rng, bytes, line)].to_vec()),
        12 => (at..at, bytes[rng.usize(..=at)..at].to_vec()),
        13 => (at..at, WORDS[rng.usize(..WORDS.len())].into()),
        14 => (at..bytes.len().min(at + 1), vec![rng.u8(..)]),
        _ => (at..bytes.len(), Vec::new()),
    };
    bytes.splice(place, new);
}

/// Reads, stores, checks and shows an input. Gives whether it was accepted.
fn exercise(bytes: &[u8]) -> bool {
    let Ok(parts) = import::read(bytes) else {
        return false;
    };
    for parts in hosts::split(parts).unwrap_or_default() {
        let stored = serde_json::to_string(&parts.clone().stored()).unwrap();
        let again = Parts::new(import::read(stored.as_bytes()).unwrap()).unwrap();
        let topology = Topology::new(parts.join());
        let own = topology.facts.own.as_deref().unwrap_or(&topology.facts);
        // The other hosts of a text have a say in these, and a capture is of one.
        let again = Facts {
            failures: own.failures.clone(),
            peer_mtus: own.peer_mtus,
            ..again.join()
        };
        assert!(again == *own, "a capture must read back");
        let findings = rules::check(&topology, &[]).findings;
        let show = show::build::show(&topology, Links::All, false, findings);
        serde_json::to_string(&(show, tree::report::tree(&topology, true))).unwrap();
    }
    true
}

#[test]
fn damaged_files_are_read_or_refused() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let (cases, seed) = (
        setting("TOPO_FUZZ_CASES", sweeps::cases(1000) as u64),
        setting("TOPO_FUZZ_SEED", 2026),
    );
    let (seeds, mut rng, mut accepted) = (seeds(), Rng::with_seed(seed), 0);
    for case in 0..cases {
        let mut bytes = seeds[rng.usize(..seeds.len())].clone();
        // Two files together reach the join.
        if rng.bool() {
            bytes.extend(&seeds[rng.usize(..seeds.len())]);
        }
        (0..rng.u8(1..6)).for_each(|_| mutate(&mut rng, &mut bytes));
        let Ok(was_read) = panic::catch_unwind(|| exercise(&bytes)) else {
            let path = env::temp_dir().join(format!("topo-fuzz-{seed}-{case}"));
            fs::write(&path, &bytes).unwrap();
            panic!("the input is kept in {}", path.display());
        };
        accepted += u64::from(was_read);
    }
    println!("{accepted} of {cases} inputs were accepted");
    assert!(accepted > cases / 10, "too few inputs got past the readers");
}
