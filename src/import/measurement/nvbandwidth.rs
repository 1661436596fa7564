//! The output of nvbandwidth.

use super::shared::{TEST_LIMIT, matrix, rate};
use crate::capture::measurement::{Directions, Test, Traffic, Values};
use crate::import::ImportError;

fn traffic(name: &str) -> Option<Traffic> {
    match name {
        _ if name.contains("latency") || name.starts_with("multinode") => None,
        _ if name.starts_with("device_to_device") => Some(Traffic::Peer),
        _ if name.starts_with("all_to_one") || name.starts_with("one_to_all") => {
            Some(Traffic::OneWithAll)
        }
        _ if name.starts_with("all_to_host") || name.starts_with("host_to_all") => {
            Some(Traffic::HostContended)
        }
        _ => name.contains("host").then_some(Traffic::Host),
    }
}

fn directions(name: &str, title: &str) -> Directions {
    let between_gpus = name.starts_with("device_to_device");
    match name {
        _ if !name.contains("bidirectional") && !title.contains("<->") => Directions::One,
        _ if name.ends_with("_total") || title.contains("Total") => Directions::Sum,
        _ if name.ends_with(['1', '2']) || title.contains(['1', '2']) => Directions::One,
        // Before the directions got a matrix each, kernel copies between GPUs printed the sum.
        _ if between_gpus && name.ends_with("_sm") => Directions::Sum,
        _ => Directions::ProbablyOne,
    }
}

pub fn tests(lines: &[&str]) -> Result<Vec<Test>, ImportError> {
    let sum = |line: &'_ str| {
        let (name, figure) = line
            .strip_prefix("SUM ")?
            .trim()
            .split_once(char::is_whitespace)?;
        Some((name.to_owned(), rate(figure.trim())?))
    };
    let (mut tests, mut running, mut position) = (Vec::new(), String::new(), 0);
    while let Some(line) = lines.get(position).filter(|_| tests.len() <= TEST_LIMIT) {
        position += 1;
        let mut add = |name: String, values| {
            let directions = directions(&name, if line.starts_with("memcpy") { line } else { "" });
            tests.extend(traffic(&name).map(|traffic| Test {
                name,
                traffic,
                directions,
                values,
            }));
        };
        if let Some(name) = line.strip_prefix("Running ") {
            running = name.trim_end_matches('.').to_owned();
        } else if let Some((name, total)) = sum(line) {
            add(name, Values::Total(total));
        } else if line.starts_with("memcpy")
            && line.contains("GB/s")
            && line.contains("(column)")
            && !running.starts_with("multinode")
            && !running.contains("local")
        {
            let square = line.contains("GPU(row)");
            let (values, end) = matrix(lines, position - 1, square)?;
            // The SUM line names each of a test's matrices; an excerpt may have neither name.
            let next = (end..lines.len())
                .find(|line| !lines[*line].is_empty())
                .unwrap_or(end);
            let named = lines.get(next).and_then(|line| sum(line)).map(|sum| sum.0);
            position = if named.is_some() { next + 1 } else { end };
            let by_title = if square {
                "device_to_device"
            } else if line.contains("CPU") {
                "host_and_device"
            } else {
                "one_to_all"
            };
            add(
                named.unwrap_or_else(|| {
                    if running.is_empty() {
                        by_title.to_owned()
                    } else {
                        running.clone()
                    }
                }),
                values,
            );
        }
    }
    Ok(tests)
}
