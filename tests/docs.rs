//! The README and the manual, against the real binary.
//!
//! `UPDATE_DOCS=1 cargo test --test cli docs::` rewrites the console blocks and the list of rules.

use crate::common;
use crate::common::{command, topo, unwrapped};
use crate::sweeps;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use textwrap::WordSplitter::NoHyphenation;

const RULES: &str = "docs/rules.md";
const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test --test cli docs:: -->\n";
const ELISION: &str = "...";
const SECTIONS: [(&str, &str); 5] = [
    ("finds", "What it finds"),
    ("matters", "Why it matters"),
    ("spares", "What it leaves alone"),
    ("needs", "What it needs"),
    ("fix", "What to do"),
];

/// Each rule of hosts and of fabrics, with the command that runs it.
fn rules() -> Vec<(&'static str, Value)> {
    let of = |command| {
        let pages = run(command, "--json").json()["rules"]
            .as_array()
            .unwrap()
            .clone();
        pages.into_iter().map(move |page| (command, page))
    };
    of("check").chain(of("fabric check")).collect()
}

fn run(command: &str, word: &str) -> common::Run {
    topo(
        &command
            .split(' ')
            .chain(["--explain"])
            .chain(word.split_whitespace())
            .collect::<Vec<_>>(),
    )
}

fn text<'a>(rule: &'a Value, key: &str) -> &'a str {
    rule[key].as_str().unwrap()
}

fn list_of_rules() -> String {
    let (rules, mut list) = (rules(), String::new());
    for rules in rules.chunk_by(|one, next| one.0 == next.0) {
        let (command, _) = rules[0];
        let names = rules.iter().map(|(_, rule)| text(rule, "rule"));
        let names = format!("`{}`", Vec::from_iter(names).join("`, `"));
        let whole_names = textwrap::Options::new(110).word_splitter(NoHyphenation);
        let names = textwrap::fill(&names, whole_names);
        list += &format!("\n## Rules of `topo {command}`\n\n{names}\n");
    }
    list
}

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut pages = Vec::from_iter(files.filter(|file| file.extension() == Some("md".as_ref())));
    pages.sort();
    pages.push("README.md".into());
    pages
}

/// What `cat FILE` or `topo ARGUMENTS [< FILE]` prints. Quotes may surround a word with no space.
fn output(line: &str) -> String {
    let words = Vec::from_iter(line.split(' ').map(|word| word.trim_matches('\'')));
    let (arguments, input) = match &words[..] {
        ["cat", file] => return fs::read_to_string(file).unwrap(),
        ["topo", arguments @ .., "<", file] => (arguments, Some(file)),
        ["topo", arguments @ ..] => (arguments, None),
        _ => panic!("a console block runs only topo and cat: {line}"),
    };
    let mut topo = command(arguments);
    if let Some(file) = input {
        topo.stdin(fs::File::open(file).unwrap());
    }
    let done = common::run(topo.env("COLUMNS", "96"));
    assert!(matches!(done.status, 0 | 1), "{line}: {}", done.stderr);
    done.stdout + &done.stderr
}

/// The lines of `real` that `shown` stands for, with its elisions kept. A passage that is no longer
/// there becomes the one between the lines that are most like its first and its last, with any
/// lines that the last wraps onto.
fn excerpt(shown: &[&str], real: &str) -> String {
    let real = Vec::from_iter(real.lines());
    let most_like = |line: &str, from: usize| {
        let likeness = |at: &usize| strsim::normalized_levenshtein(line, real[*at]);
        let lines = (from..real.len()).rev();
        lines.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    };
    let passages = Vec::from_iter(shown.split(|line| *line == ELISION));
    let (mut lines, mut next) = (Vec::<&str>::new(), 0);
    for (number, passage) in passages.iter().enumerate() {
        let (is_first, is_last) = (number == 0, number + 1 == passages.len());
        if !is_first {
            lines.push(ELISION);
        }
        if passage.is_empty() && !(is_first && is_last) {
            continue;
        }
        let stands_at = |at: &usize| real[*at..].starts_with(passage);
        let start = if is_first {
            0
        } else {
            let found = (next..real.len()).find(stands_at);
            let found = found.or_else(|| most_like(passage[0], next));
            found.unwrap_or(real.len())
        };
        next = if is_last {
            real.len()
        } else if stands_at(&start) {
            start + passage.len()
        } else {
            let end = most_like(passage[passage.len() - 1], start).map_or(start, |at| at + 1);
            let wrapped = real[end..].iter().take_while(|line| line.starts_with(' '));
            end + wrapped.count()
        };
        lines.extend(&real[start..next]);
    }
    lines.iter().flat_map(|line| [*line, "\n"]).collect()
}

/// The page, with what each command of its console blocks prints now.
fn with_real_output(page: &str) -> String {
    let mut pieces = page.split("```console\n");
    let mut fresh = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (block, after) = piece.split_once("```").unwrap();
        fresh += "```console\n";
        // A pasted report has prompts of its own, so a block holds one command.
        let lines = Vec::from_iter(block.lines());
        let line = lines[0].strip_prefix("$ ").expect("a prompt");
        fresh += &format!(
            "$ {line}\n{}```{after}",
            excerpt(&lines[1..], &output(line))
        );
    }
    fresh
}

#[test]
fn console_blocks_and_the_list_of_rules_are_what_topo_prints() {
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let mut fresh = with_real_output(&page);
        assert_eq!(
            page.matches("$ topo ").count(),
            page.matches("```console\n$ topo ").count(),
            "{path:?} shows a run that does not start a console block"
        );
        if path == Path::new(RULES) {
            fresh = [fresh.split_once(MARK).unwrap().0, MARK, &list_of_rules()].concat();
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, fresh).unwrap();
        } else {
            let change = page.lines().zip(fresh.lines()).find(|(a, b)| a != b);
            assert!(page == fresh, "{path:?} is stale: {change:#?}\n{MARK}");
        }
    }
}

#[test]
fn an_excerpt_keeps_its_elisions_and_follows_reworded_lines() {
    let real = "host\n\nerror: a narrow link\n  fix: reseat it\n\n1 error\n";
    for (shown, fresh) in [
        ("", real),
        ("host", real),
        ("host\n...", "host\n...\n"),
        ("...\n1 error", "...\n1 error\n"),
        (
            "...\nerror: a slow link\n  fix: replace it\n...",
            "...\nerror: a narrow link\n  fix: reseat it\n...\n",
        ),
    ] {
        assert_eq!(excerpt(&Vec::from_iter(shown.lines()), real), fresh);
    }
}

/// The lines outside code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    words.replace(' ', "-").chars().filter(is_kept).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    for path in pages().into_iter().chain(["fixtures/README.md".into()]) {
        let page = fs::read_to_string(&path).unwrap();
        let links = prose(&page).flat_map(|line| line.split("](").skip(1));
        let links = links.map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.parent().unwrap().join(file),
            };
            assert!(target.exists(), "{path:?}: no file for {link}");
            if !wanted.is_empty() {
                let target = fs::read_to_string(target).unwrap();
                let found =
                    prose(&target).any(|line| line.starts_with('#') && anchor(line) == wanted);
                assert!(found, "{path:?}: no heading for {link}");
            }
        }
    }
}

#[test]
fn explain_prints_every_section_of_every_rule() {
    for (command, rule) in sweeps::sample(rules()) {
        let name = text(&rule, "rule");
        let list = run(command, "").ok();
        assert!(list.lines().any(|line| line.starts_with(name)), "{name}");
        let page = unwrapped(&run(command, name).ok());
        for (key, heading) in SECTIONS {
            assert!(text(&rule, key).ends_with('.'), "{name}: {key}");
            assert!(
                page.contains(&format!("{heading} {}", text(&rule, key))),
                "{name}: {key}"
            );
        }
    }
}
