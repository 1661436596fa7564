//! The rules in docs/checks.md are the text of `topo check --explain`.

mod common;

use common::{topo, unwrapped};
use serde_json::Value;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/checks.md");
const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test --test check_docs -->\n";
const SECTIONS: [(&str, &str); 5] = [
    ("finds", "What it finds"),
    ("matters", "Why it matters"),
    ("spares", "What it leaves alone"),
    ("needs", "What it needs"),
    ("fix", "What to do"),
];

fn rules() -> Vec<Value> {
    let pages = topo(&["check", "--explain", "--json"]).json();
    pages["rules"].as_array().unwrap().clone()
}

fn text<'a>(rule: &'a Value, key: &str) -> &'a str {
    rule[key].as_str().unwrap()
}

fn markdown() -> String {
    let mut index = "\n| Rule | Finds |\n|---|---|\n".to_owned();
    let mut pages = String::new();
    for rule in rules() {
        let (name, summary) = (text(&rule, "rule"), text(&rule, "summary"));
        index += &format!("| [`{name}`](#{name}) | {summary} |\n");
        pages += &format!("\n### {name}\n\n{summary}.\n\n");
        for (key, heading) in SECTIONS {
            pages += &format!("- **{heading}.** {}\n", text(&rule, key));
        }
    }
    index + &pages
}

#[test]
fn the_manual_has_every_rule_as_explain_words_it() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (written, generated) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, [written, MARK, &markdown()].concat()).unwrap();
    }
    assert!(generated == markdown(), "docs/checks.md is stale. {MARK}");
}

#[test]
fn explain_prints_every_section_of_every_rule() {
    let list = topo(&["check", "--explain"]).ok();
    for rule in rules() {
        let name = text(&rule, "rule");
        assert!(list.lines().any(|line| line.starts_with(name)), "{name}");
        let page = unwrapped(&topo(&["check", "--explain", name]).ok());
        for (key, heading) in SECTIONS {
            assert!(text(&rule, key).ends_with('.'), "{name}: {key}");
            assert!(
                page.contains(&format!("{heading} {}", text(&rule, key))),
                "{name}: {key}"
            );
        }
    }
}
