//! The output of nccl-tests.

use super::shared::{gpu_number, located, rate};
use crate::capture::measurement::{Directions, MeasuredGpu, Test, Traffic, Values};
use crate::import::ImportError;
use std::collections::{BTreeMap, BTreeSet};

pub fn test(lines: &[&str]) -> Result<(Test, BTreeMap<usize, MeasuredGpu>), ImportError> {
    let (mut gpus, mut hosts, mut columns, mut peak) =
        (BTreeMap::new(), BTreeSet::new(), Vec::new(), None);
    for (position, line) in lines.iter().enumerate() {
        let words: Vec<_> = line
            .trim_start_matches('#')
            .split_whitespace()
            .take(64)
            .collect();
        let after = |key| {
            words
                .iter()
                .position(|word| *word == key)
                .and_then(|found| words.get(found + 1..))
                .filter(|rest| !rest.is_empty())
        };
        if let (Some(&"Rank"), Some([number, place, name @ ..])) = (words.first(), after("device"))
        {
            hosts.extend(after("on").map(|rest| rest[0]));
            gpus.extend(gpu_number(number).map(|number| {
                (
                    number,
                    located(&name.join(" "), place.trim_matches(['[', ']'])),
                )
            }));
        } else if words.first() == Some(&"size") && words.contains(&"busbw") {
            if !columns.is_empty() {
                return Err(ImportError::at_line(
                    position + 1,
                    "a second run starts here; give one run at a time",
                ));
            }
            columns = words;
        } else if words.len() == columns.len()
            && !line.starts_with('#')
            && words
                .first()
                .is_some_and(|size| size.parse::<u64>().is_ok())
        {
            let buses = (1..columns.len()).filter(|column| columns[*column] == "busbw");
            peak = buses
                .filter_map(|column| rate(words[column]).zip(rate(words[column - 1])))
                .chain(peak)
                .max();
        }
    }
    if hosts.len() > 1 {
        return Err(ImportError::new(format!(
            "this run spans {} hosts, so one host's links are not its ceiling",
            hosts.len()
        )));
    }
    let (bus, algorithm) = peak.ok_or_else(|| {
        ImportError::at_line(
            lines.len(),
            "the nccl-tests output has no whole row of results",
        )
    })?;
    // Only all-reduce has a bus bandwidth above its algorithm bandwidth.
    let is_all_reduce =
        bus > algorithm.scaled(1.1) || lines.iter().any(|line| line.contains("all_reduce_perf"));
    let (name, traffic) = if is_all_reduce {
        ("all-reduce", Traffic::AllReduce)
    } else {
        ("collective", Traffic::OtherCollective)
    };
    Ok((
        Test {
            name: format!("{name}, best bus bandwidth"),
            traffic,
            directions: Directions::One,
            values: Values::Peak(bus),
        },
        gpus,
    ))
}
