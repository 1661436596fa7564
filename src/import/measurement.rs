//! The output of nvbandwidth, p2pBandwidthLatencyTest and nccl-tests.

use super::ImportError;
use super::paste::clean::clean;
use super::text::pattern;
use crate::capture::limits;
use crate::capture::measurement::{Directions, MeasuredGpu, Measurements, Test, Traffic, Values};
use crate::units::Rate;
use std::collections::{BTreeMap, BTreeSet};

const TEST_LIMIT: usize = 1000;

pub fn read(text: &str) -> Result<Measurements, ImportError> {
    // Mail quoting, then the tag that `srun -l` or `mpirun --tag-output` puts on each line.
    let prefix = pattern!(r"^[> \t]*(?:[0-9]+: |\[[0-9A-Za-z@.,-]+\] ?<stdout>:)?");
    let text = clean(text);
    let lines: Vec<_> = text
        .lines()
        .map(|line| line[prefix.find(line).map_or(0, |found| found.end())..].trim())
        .collect();
    let (tool, tests, gpus) =
        if text.contains("Bandwidth Matrix") || text.contains("(P2P Writes) Matrix (GB/s)") {
            (
                "p2pBandwidthLatencyTest",
                p2p_tests(&lines)?,
                devices(&lines),
            )
        } else if text.contains("busbw") {
            let (test, gpus) = nccl_test(&lines)?;
            ("nccl-tests", vec![test], gpus)
        } else if lines.iter().any(|line| {
            line.starts_with("SUM ")
                || line.starts_with("memcpy ")
                || line.starts_with("nvbandwidth Version")
        }) {
            ("nvbandwidth", nvbandwidth_tests(&lines)?, devices(&lines))
        } else {
            return Err(ImportError::at_line(
                1,
                "not the text output of nvbandwidth, p2pBandwidthLatencyTest or nccl-tests",
            ));
        };
    match tests.len() {
        0 => Err(ImportError::at_line(
            lines.len(),
            format!("this {tool} output ends with no bandwidth figure between devices"),
        )),
        count if count > TEST_LIMIT => Err(ImportError::new(format!(
            "{count} tests; the limit is {TEST_LIMIT}"
        ))),
        _ => Ok(Measurements { tool, gpus, tests }),
    }
}

fn rate(word: &str) -> Option<Rate> {
    word.parse()
        .ok()
        .filter(|figure: &f64| figure.is_finite() && *figure >= 0.0)
        .map(Rate::from_gbytes)
}

fn gpu_number(word: &str) -> Option<usize> {
    word.trim()
        .parse()
        .ok()
        .filter(|number| *number < limits::GPUS)
}

/// `0x07`, `07` or `0000:07:00`.
fn located(name: &str, place: &str) -> MeasuredGpu {
    let parts: Vec<_> = place
        .trim()
        .trim_start_matches("0x")
        .split(':')
        .map(|part| u32::from_str_radix(part, 16).ok())
        .collect();
    let (domain, bus) = if let [domain, bus, _] = parts[..] {
        (domain, bus)
    } else {
        (None, parts[0])
    };
    MeasuredGpu {
        name: name.trim().to_owned(),
        domain,
        bus: bus.and_then(|bus| bus.try_into().ok()),
    }
}

/// `Device: 0, NAME, pciBusID: c2, pciDeviceID: 0, pciDomainID:0` or `Device 0: NAME (00000000:18:00)`.
fn devices(lines: &[&str]) -> BTreeMap<usize, MeasuredGpu> {
    let device = |line: &&str| {
        let (number, rest) = line
            .strip_prefix("Device")?
            .trim_start_matches(':')
            .split_once([',', ':'])?;
        let value = |key| {
            rest.split(',')
                .find_map(|part| part.trim().strip_prefix(key))
                .map(str::trim)
        };
        let gpu = match (value("pciBusID:"), rest.rsplit_once(" (")) {
            (Some(bus), _) => located(
                rest.split(',').next()?,
                &format!("{}:{bus}:0", value("pciDomainID:").unwrap_or("0")),
            ),
            (None, Some((name, place))) => located(name, place.trim_end_matches(')')),
            (None, None) => located(rest, ""),
        };
        Some((gpu_number(number)?, gpu))
    };
    lines.iter().filter_map(device).collect()
}

/// The matrix under the title at `title`: a line of column numbers, then numbered rows. Also gives the line after it.
fn matrix(lines: &[&str], title: usize, square: bool) -> Result<(Values, usize), ImportError> {
    let start = (title + 1..lines.len())
        .find(|line| !lines[*line].is_empty())
        .unwrap_or(lines.len());
    let header = lines
        .get(start)
        .unwrap_or(&"")
        .split_whitespace()
        .filter(|word| !word.starts_with("D\\"));
    let columns = header
        .map(gpu_number)
        .collect::<Option<Vec<_>>>()
        .filter(|columns| (1..=limits::GPUS).contains(&columns.len()));
    let columns = columns.ok_or_else(|| {
        ImportError::at_line(
            start + 1,
            "the matrix is cut off: a line of GPU numbers should be here",
        )
    })?;
    let (mut cells, mut rows, mut end) = (Vec::new(), 0, start + 1);
    while let Some(line) = lines.get(end).filter(|_| rows < columns.len()) {
        end += 1;
        let words: Vec<_> = line.split_whitespace().collect();
        let Some(first) = words.first() else { continue };
        let Some(row) = gpu_number(first) else {
            end -= 1;
            break;
        };
        if words.len() != columns.len() + 1 {
            return Err(ImportError::at_line(
                end,
                format!(
                    "row {row} has {} figures, and the header has {} GPUs",
                    words.len() - 1,
                    columns.len()
                ),
            ));
        }
        for (column, word) in columns
            .iter()
            .zip(&words[1..])
            .filter(|cell| *cell.1 != "N/A")
        {
            cells.push((
                row,
                *column,
                rate(word).ok_or_else(|| {
                    ImportError::at_line(end, format!("\"{word:.40}\" is not a figure"))
                })?,
            ));
        }
        rows += 1;
    }
    if rows < if square { columns.len() } else { 1 } {
        return Err(ImportError::at_line(
            end,
            format!("the matrix is cut off after {rows} rows"),
        ));
    }
    // The diagonal is a GPU's own memory, or a zero.
    cells.retain(|cell| !square || cell.0 != cell.1);
    Ok((Values::Cells(cells), end))
}

fn p2p_tests(lines: &[&str]) -> Result<Vec<Test>, ImportError> {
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

fn nvbandwidth_traffic(name: &str) -> Option<Traffic> {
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

fn nvbandwidth_directions(name: &str, title: &str) -> Directions {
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

fn nvbandwidth_tests(lines: &[&str]) -> Result<Vec<Test>, ImportError> {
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
            let directions =
                nvbandwidth_directions(&name, if line.starts_with("memcpy") { line } else { "" });
            tests.extend(nvbandwidth_traffic(&name).map(|traffic| Test {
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

fn nccl_test(lines: &[&str]) -> Result<(Test, BTreeMap<usize, MeasuredGpu>), ImportError> {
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
