//! Names, plurals and sizes in few words.

use crate::units::CpuSet;
pub use crate::units::names::{natural, short_host};
use indexmap::IndexMap;
use std::collections::{BTreeMap, BTreeSet};

/// Numbers as runs: `0-3,6`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().collect::<CpuSet>().to_string()
}

/// `8 x A` and `2 x B`, in order of first appearance.
pub fn tally(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts: IndexMap<String, usize> = IndexMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
        .iter()
        .map(|(item, count)| format!("{count} x {item}"))
        .collect()
}

/// A count with its thousands set apart: `12,186`.
pub fn number(value: impl ToString) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join(",")
}

/// A count and its noun, whose plural is regular or "leaves": `1 GPU`, `2 switches`, `12,186
/// links`.
pub fn count(how_many: usize, noun: &str) -> String {
    let many = match noun.strip_suffix("leaf") {
        Some(kind) => format!("{kind}leaves"),
        None if noun.ends_with("ch") || noun.ends_with('s') => format!("{noun}es"),
        None => format!("{noun}s"),
    };
    counted(how_many, noun, &many)
}

/// A count and the words that agree with it: `1 leaf has`, `2 leaves have`.
pub fn counted(how_many: usize, one: &str, many: &str) -> String {
    format!(
        "{} {}",
        number(how_many),
        if how_many == 1 { one } else { many }
    )
}

/// The word that agrees with a count: `is` or `are`.
pub fn agree<'a>(how_many: usize, one: &'a str, many: &'a str) -> &'a str {
    if how_many == 1 { one } else { many }
}

/// The words for something that may be unknown, or no words.
pub fn clause<T>(value: Option<T>, words: impl FnOnce(T) -> String) -> String {
    value.map(words).unwrap_or_default()
}

/// A size of memory: `64 KiB`, `23.5 GiB`, `2016 GiB`.
pub fn size(bytes: u64) -> String {
    /// From 100 GiB up, a tenth is noise.
    const WHOLE_FROM_MIB: u64 = 100 * 1024;
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mebibytes @ ..1024 => format!("{mebibytes} MiB"),
        mebibytes @ ..WHOLE_FROM_MIB => {
            let tenths = (mebibytes as f64 / 102.4).round();
            format!("{} GiB", tenths / 10.0)
        }
        mebibytes => format!("{} GiB", (mebibytes + 512) / 1024),
    }
}

/// The first `most` items, and how many are left out.
pub fn some_of<S: AsRef<str>>(items: &[S], most: usize) -> String {
    let shown: Vec<_> = items.iter().take(most).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// A name that ends in a number, such as `gpu007`.
#[derive(Clone, Copy)]
struct Numbered<'a> {
    stem: &'a str,
    /// As they are written, with any zeros in front.
    digits: &'a str,
    number: u32,
}

/// Splits a name before its final digits.
fn numbered(name: &str) -> Option<Numbered<'_>> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &name[stem.len()..];
    let number = digits.parse().ok()?;
    Some(Numbered {
        stem,
        digits,
        number,
    })
}

/// A time in whole units of the largest that it has two of: the seconds in those, and `3 hours`.
pub fn rounded_duration(seconds: u64) -> (u64, String) {
    let mut units = [(86_400, "day"), (3600, "hour"), (60, "minute")].into_iter();
    let unit = units.find(|(length, _)| seconds >= 2 * length || seconds == *length);
    let (length, noun) = unit.unwrap_or((1, "second"));
    (
        seconds / length * length,
        count((seconds / length) as usize, noun),
    )
}

/// `3 hours`
pub fn duration(seconds: u64) -> String {
    rounded_duration(seconds).1
}

/// `24.1-25.3` for figures in rising order, one figure if the ends are the same, `?` for none.
pub fn span(mut texts: impl DoubleEndedIterator<Item = String>) -> String {
    match (texts.next(), texts.next_back()) {
        (Some(low), Some(high)) if low != high => format!("{low}-{high}"),
        (low, _) => low.unwrap_or("?".to_owned()),
    }
}

/// `a`, `a and b`, `a, b and c`
pub fn joined(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => {
            // A comma keeps this "and" apart from one inside an item.
            let comma = if items.iter().any(|item| item.contains(" and ")) {
                ","
            } else {
                ""
            };
            format!("{}{comma} and {last}", first.join(", "))
        }
        _ => items.concat(),
    }
}

/// Whether `next` is `name` with the next number.
pub fn follows(name: &str, next: &str) -> bool {
    numbered(name)
        .zip(numbered(next))
        .is_some_and(|(a, b)| a.stem == b.stem && a.number.checked_add(1) == Some(b.number))
}

/// Device names in few words: `GPU0-3,6, NIC1`. Only the names that topo gives are folded.
pub fn devices<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let is_ours = |name: &Numbered| matches!(name.stem, "GPU" | "NIC" | "NVME" | "NUMA");
    let mut groups: IndexMap<String, Vec<u32>> = IndexMap::new();
    for name in names {
        let split = numbered(name.as_ref()).filter(is_ours);
        let stem = split.map_or(name.as_ref(), |split| split.stem);
        let numbers = groups.entry(stem.to_owned()).or_default();
        numbers.extend(split.map(|split| split.number));
    }
    let groups: Vec<_> = groups
        .into_iter()
        .map(|(stem, numbers)| stem + &ranges(numbers))
        .collect();
    groups.join(", ")
}

/// Host names as Slurm writes them: `gpu[001-004,007],login`.
pub fn host_ranges<S: AsRef<str>>(names: &[S]) -> String {
    folded(names).join(",")
}

/// Names with their numbers folded: `mlx5_[0-3]` and `eth0`.
pub fn folded<S: AsRef<str>>(names: &[S]) -> Vec<String> {
    let split: Vec<_> = names
        .iter()
        .map(|name| (name.as_ref(), numbered(name.as_ref())))
        .collect();
    // `gpu100` is written at the width of `gpu099`, if there is such a name.
    let padded: BTreeSet<_> = (split.iter().filter_map(|(_, parts)| *parts))
        .filter(|name| name.digits.len() > 1 && name.digits.starts_with('0'))
        .map(|name| (name.stem, name.digits.len()))
        .collect();
    let mut groups: BTreeMap<(&str, Option<usize>), Vec<u32>> = BTreeMap::new();
    for (name, parts) in split {
        match parts {
            Some(Numbered {
                stem,
                digits,
                number,
            }) => {
                let width = if padded.contains(&(stem, digits.len())) {
                    digits.len()
                } else {
                    0
                };
                groups.entry((stem, Some(width))).or_default().push(number);
            }
            None => drop(groups.entry((name, None)).or_default()),
        }
    }
    let mut folded: Vec<_> = (groups.into_iter())
        .map(|((stem, width), numbers)| fold(stem, width.unwrap_or(0), numbers))
        .collect();
    folded.sort_by(|a, b| natural(a, b));
    folded
}

/// `gpu[001-004,007]`, with each number padded to `width`.
fn fold(stem: &str, width: usize, mut numbers: Vec<u32>) -> String {
    numbers.sort_unstable();
    numbers.dedup();
    let runs: Vec<_> = (numbers.chunk_by(|a, b| b - a == 1))
        .map(|run| match run {
            [low, .., high] => format!("{low:0width$}-{high:0width$}"),
            _ => format!("{:0width$}", run[0]),
        })
        .collect();
    match numbers.len() {
        0 | 1 => format!("{stem}{}", runs.concat()),
        _ => format!("{stem}[{}]", runs.join(",")),
    }
}

/// `slot 3`. A place in a rack, such as `tray 3, slot 12`, already says what it is.
pub fn slot(name: &str) -> String {
    match name.contains("slot") {
        true => name.to_owned(),
        false => format!("slot {name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nics_sort_as_nvidia_smi_lists_them() {
        let mut names = ["mlx5_bond_0", "mlx5_10", "mlx5_9", "ibp1s0"];
        names.sort_by(|a, b| natural(a, b));
        assert_eq!(names, ["ibp1s0", "mlx5_9", "mlx5_10", "mlx5_bond_0"]);
    }

    #[test]
    fn hosts_fold_as_slurm_folds_them() {
        let names = ["gpu099", "gpu100", "gpu007", "login", "n9", "n10", "solo1"];
        assert_eq!(host_ranges(&names), "gpu[007,099-100],login,n[9-10],solo1");
    }

    #[test]
    fn devices_fold_by_kind() {
        let names = ["GPU0", "GPU1", "GPU2", "GPU6", "NIC1", "mlx5_1"];
        assert_eq!(devices(names), "GPU0-2,6, NIC1, mlx5_1");
    }
}
