//! The output of p2pBandwidthLatencyTest.

use super::shared::{TEST_LIMIT, matrix};
use crate::capture::measurement::{Directions, Test, Traffic};
use crate::import::ImportError;

pub fn tests(lines: &[&str]) -> Result<Vec<Test>, ImportError> {
    let titles = lines
        .iter()
        .enumerate()
        .filter(|(_, line)| line.contains("directional P2P=") && line.contains("Bandwidth"));
    let test = |(position, title): (usize, &&str)| {
        Ok(Test {
            name: title
                .split_whitespace()
                .take(2)
                .collect::<Vec<_>>()
                .join(" "),
            traffic: if title.contains("P2P=Disabled") {
                Traffic::PeerThroughHost
            } else {
                Traffic::Peer
            },
            directions: if title.contains("Bidirectional") {
                Directions::Sum
            } else {
                Directions::One
            },
            values: matrix(lines, position, true)?.0,
        })
    };
    titles.take(TEST_LIMIT + 1).map(test).collect()
}
