//! Imports run one way and never in a circle, and only the edges touch the outside world.

use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::{fs, path::Path};
use syn::visit::{self, Visit};

/// Each may use only those before it.
const FOLDERS: [&str; 16] = [
    "units",
    "hardware",
    "capture",
    "probe",
    "import",
    "examples",
    "host",
    "words",
    "compare",
    "findings",
    "rules",
    "placement",
    "fabric",
    "render",
    "commands",
    "cli",
];

type Words = Vec<String>;

/// One file, without its tests.
#[derive(Default)]
struct Module {
    /// Every path that it names, as written.
    paths: Vec<Words>,
    imports: BTreeMap<String, Words>,
    /// A `pub use` passes a name on, and is no use of it.
    exports: BTreeMap<String, Words>,
    /// Every name in it, fields and methods too.
    names: BTreeSet<String>,
}

fn leaves(tree: &syn::UseTree, above: &[String]) -> Vec<(String, Words)> {
    let below = |name: &syn::Ident| match name == "self" {
        true => above.to_vec(),
        false => [above, &[name.to_string()]].concat(),
    };
    match tree {
        syn::UseTree::Path(path) => leaves(&path.tree, &below(&path.ident)),
        syn::UseTree::Name(name) => {
            let path = below(&name.ident);
            vec![(path.last().unwrap().clone(), path)]
        }
        syn::UseTree::Rename(name) => vec![(name.rename.to_string(), below(&name.ident))],
        syn::UseTree::Group(group) => group
            .items
            .iter()
            .flat_map(|item| leaves(item, above))
            .collect(),
        syn::UseTree::Glob(_) => Vec::new(),
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let leaves = leaves(&item.tree, &[]);
        if matches!(item.vis, syn::Visibility::Inherited) {
            self.paths.extend(leaves.iter().map(|leaf| leaf.1.clone()));
            self.imports.extend(leaves);
        } else {
            self.exports.extend(leaves);
        }
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_ident(&mut self, name: &syn::Ident) {
        self.names.insert(name.to_string());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let words: Words = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string())
            .collect();
        if words.len() > 1 || words[0].starts_with(char::is_uppercase) {
            self.paths.push(words);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        static CODE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(r#""(?:\\[\s\S]|[^"\\])*"|\w+(?: ?:: ?\w+)*"#).unwrap()
        });
        self.visit_path(&call.path);
        let text = call.tokens.to_string();
        for found in CODE.find_iter(&text) {
            if let Ok(path) = syn::parse_str::<syn::Path>(found.as_str()) {
                self.visit_path(&path);
            }
        }
    }
}

struct Crate(BTreeMap<Words, Module>);

/// Parsed once, for all the tests.
static SOURCE: LazyLock<Crate> = LazyLock::new(Crate::read);

impl Crate {
    fn read() -> Self {
        let mut this = Self(BTreeMap::new());
        for folder in FOLDERS {
            this.add(&Path::new("src").join(folder));
        }
        this
    }

    fn add(&mut self, path: &Path) {
        if path.file_stem().unwrap() == "tests" {
        } else if path.is_dir() {
            (fs::read_dir(path).unwrap()).for_each(|entry| self.add(&entry.unwrap().path()));
        } else if let Some(name) = path.to_str().unwrap().strip_suffix(".rs") {
            let name = name.trim_start_matches("src/").trim_end_matches("/mod");
            self.add_code(name, &fs::read_to_string(path).unwrap());
        }
    }

    fn add_code(&mut self, name: &str, code: &str) {
        let module = self.0.entry(name.split('/').map(String::from).collect());
        module
            .or_default()
            .visit_file(&syn::parse_file(code).unwrap());
    }

    /// The file that defines what a path names. Nothing for another crate's item, or a bare module.
    fn home(&self, mut at: Words, path: &[String]) -> Option<Words> {
        for (position, word) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(word)].concat();
            let named = (self.0.get(&at))
                .and_then(|module| module.imports.get(word).or(module.exports.get(word)));
            match word.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ => match named.filter(|target| target[0] != *word) {
                    Some(target) => {
                        return self.home(at, &[target, &path[position + 1..]].concat());
                    }
                    None => return (position > 0).then_some(at),
                },
            }
        }
        None
    }

    fn uses(&self) -> BTreeSet<(String, String)> {
        let of = |(name, module): (&Words, &Module)| -> Vec<_> {
            let homes = module
                .paths
                .iter()
                .filter_map(|path| self.home(name.clone(), path));
            homes.map(|home| (name.join("/"), home.join("/"))).collect()
        };
        self.0.iter().flat_map(of).filter(|(a, b)| a != b).collect()
    }

    fn circles(&self) -> Vec<String> {
        let uses = self.uses();
        let graph = DiGraphMap::<&str, ()>::from_edges(uses.iter().map(|(a, b)| (&**a, &**b)));
        let sets = tarjan_scc(&graph).into_iter().filter(|set| set.len() > 1);
        sets.map(|set| Vec::from_iter(BTreeSet::from_iter(set)).join(" "))
            .collect()
    }
}

fn rank(module: &str) -> usize {
    let folder = module.split('/').next().unwrap();
    FOLDERS.iter().position(|known| *known == folder).unwrap()
}

#[test]
fn a_folder_uses_only_those_before_it() {
    let uses = SOURCE.uses();
    assert!(uses.contains(&("host/classify".into(), "host/graph/topology".into())));
    let upward: Vec<_> = uses.iter().filter(|(a, b)| rank(a) < rank(b)).collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn every_folder_has_its_place_in_the_order() {
    let entries = fs::read_dir("src").unwrap().map(Result::unwrap);
    let names = entries.map(|entry| entry.file_name().into_string().unwrap());
    let others = BTreeSet::from_iter(names.filter(|name| !FOLDERS.contains(&&**name)));
    assert_eq!(Vec::from_iter(others), ["lib.rs", "main.rs", "testing"]);
}

/// The folder of the command that a file belongs to. What commands share is in plain files.
fn command_of(module: &str) -> Option<String> {
    let folders = Path::new(module).ancestors();
    let mut commands = folders.filter(|folder| {
        let parent = folder.parent().and_then(Path::to_str);
        matches!(parent, Some("commands" | "commands/fabric"))
            && Path::new("src").join(folder).is_dir()
    });
    Some(commands.next()?.display().to_string())
}

#[test]
fn no_command_imports_another() {
    assert_eq!(command_of("commands/show/text").unwrap(), "commands/show");
    let crosses = |(user, used): &(String, String)| {
        let (own, other) = (command_of(user), command_of(used));
        // `topo fabric` runs its subcommands, and they share its plain files.
        let is_family = used.starts_with("commands/fabric")
            && user.starts_with("commands/fabric")
            && (user == "commands/fabric" || other.as_deref() == Some("commands/fabric"));
        user.starts_with("commands") && other.is_some() && own != other && !is_family
    };
    let crossing = Vec::from_iter(SOURCE.uses().into_iter().filter(crosses));
    assert!(crossing.is_empty(), "{crossing:#?}");
}

#[test]
fn no_files_import_each_other() {
    let circles = SOURCE.circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_seen_through_a_re_export_and_inside_a_macro() {
    let mut made_up = Crate(BTreeMap::new());
    made_up.add_code("host", "pub use a::A;");
    made_up.add_code("host/a", "fn f() { vec![super::b::B]; }");
    made_up.add_code("host/b", "use crate::host::A;");
    assert_eq!(made_up.circles(), ["host/a host/b"]);
}

#[test]
fn only_probe_and_cli_touch_the_outside_world() {
    for (name, module) in &SOURCE.0 {
        let outside = ["fs", "env", "process"];
        let in_std = |path: &&Words| path[0] == "std" && outside.contains(&&*path[1]);
        let calls = [
            "println", "eprintln", "stdin", "stdout", "stderr", "is_dir", "is_file",
        ];
        let touches = module.paths.iter().any(|path| in_std(&path))
            || calls.iter().any(|call| module.names.contains(*call));
        assert!(
            !touches || ["probe", "cli"].contains(&&*name[0]),
            "{name:?}"
        );
    }
}

#[test]
fn nothing_after_the_join_asks_what_kind_of_source_there_was() {
    // These read or store a part, give it its meaning, or say in words where it came from.
    let may_ask = [
        "host/join",
        "host/facts",
        "render/machine",
        "words/about",
        "commands/sources",
        "commands/capture",
        "commands/check/run_files",
        "commands/examples",
        "commands/outside",
        "cli",
    ];
    for (name, module) in &SOURCE.0 {
        let file = name.join("/");
        if rank(&file) < rank("host") || may_ask.iter().any(|start| file.starts_with(start)) {
            continue;
        }
        for word in ["Source", "Origin", "origins", "Capture"] {
            assert!(!module.names.contains(word), "{file} names {word}");
        }
    }
}
