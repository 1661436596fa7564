//! `topo export svg`, `dot` and `html`. All machines here are reconstructed.

use crate::common::{EXAMPLES, Run, capture, piped, run, topo};
use serde_json::{Value, json};
use std::process::Command;

/// A name that would break out of SVG, HTML and DOT. It is short enough to be shown whole in a box.
const HOSTILE: &str = "</svg><img src=x>\"];x--y &lt;\\N'\u{1b}\\";
/// That name as a picture must show it.
const SHOWN: &str = "</svg><img src=x>\"];x--y &lt;\\N'\\u{1b}\\";

fn export(format: &str, capture: &Value) -> Run {
    piped(&["export", format, "-"], capture.to_string())
}

fn example(format: &str, name: &str) -> String {
    topo(&["export", format, &format!("example:{name}")]).ok()
}

/// A DGX H100 with this name in each place from which a picture takes text.
fn named(name: &str) -> Value {
    let mut host = capture("dgx-h100");
    host["host"]["name"] = name.into();
    host["host"]["product"] = name.into();
    host["gpus"][0]["name"] = name.into();
    host["gaps"] = json!([{"topic": "input", "devices": [name], "reason": name}]);
    let functions = host["pci"].as_array_mut().unwrap();
    let nic = functions
        .iter_mut()
        .find(|function| function["rdma"].is_array())
        .unwrap();
    nic["rdma"][0]["name"] = name.into();
    nic["rdma"][0]["ports"][0]["link_layer"] = name.into();
    host
}

/// A capture that has labels and no wires.
fn paste() -> Value {
    json!({
        "schema": "topo.capture/1",
        "origin": {"source": "paste"},
        "gpus": [{"index": 0}, {"index": 1}],
        "stated": {
            "nics": ["mlx5_0"],
            "labels": {
                "GPU0": {"GPU1": "NV4", "NIC0": "PIX"},
                "GPU1": {"GPU0": "NV4", "NIC0": "SYS"},
            },
        },
    })
}

/// What each text element of an SVG says.
fn texts(svg: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    let texts = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    texts
        .filter_map(|node| Some(node.text()?.to_owned()))
        .collect()
}

#[test]
fn the_readme_picture_is_what_topo_draws() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/dgx-h100.svg");
    let same = std::fs::read_to_string(path).unwrap() == example("svg", "dgx-h100");
    assert!(
        same,
        "run: cargo run -- export svg example:dgx-h100 -o docs/dgx-h100.svg"
    );
}

#[test]
fn links_and_memory_carry_their_published_rates() {
    for (machine, text, count) in [
        ("dgx-h100", "450 GB/s", 8),
        ("dgx-h100", "GPU memory 3350 GB/s", 8),
        ("dgx-h100", "▼ 63.0 GB/s", 0),
        ("dgx-h100", "between sockets", 1),
        ("dgx-a100", "between NUMA nodes", 1),
        ("dgx2", "150 GB/s", 16),
        ("dgx1-v100", "NV2", 8),
        ("desktop", "▼ 7.9 GB/s", 1),
        ("gb200", "5 C2C links", 4),
        ("cloud-vm", "NUMA node unknown", 1),
    ] {
        let found = texts(&example("svg", machine))
            .iter()
            .filter(|found| *found == text)
            .count();
        assert_eq!(found, count, "{machine}: {text}");
    }
}

#[test]
fn all_adds_what_the_picture_says_it_left_out() {
    assert!(
        texts(&example("svg", "desktop"))
            .join(" ")
            .contains("Left out: NIC0, NVME0")
    );
    let all = texts(&topo(&["export", "svg", "example:desktop", "--all"]).ok()).join(" ");
    assert!(
        all.contains("NIC0 eth0") && all.contains("NVME0 nvme0") && !all.contains("Left out"),
        "{all}"
    );
}

#[test]
fn unseen_nvlink_is_said_in_every_picture() {
    let mut host = capture("dgx-h100");
    host["gpus"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|gpu| gpu["nvlinks"] = Value::Null);
    for format in ["svg", "dot", "html"] {
        assert!(
            export(format, &host)
                .ok()
                .contains("NVLINK NOT OBSERVED: GPU0-7"),
            "{format}"
        );
    }
}

#[test]
fn a_paste_gets_a_matrix_and_nothing_else() {
    for format in ["svg", "dot", "gres", "nccl-xml"] {
        assert!(
            export(format, &paste())
                .refused()
                .contains("shows no links"),
            "{format}"
        );
    }
    let page = export("html", &paste()).ok();
    assert_eq!(page.matches("<button").count(), 4);
    assert!(page.contains("GPU1 to NIC0 (SYS): no ceiling") && !page.contains("<svg"));
}

#[test]
fn a_host_of_which_nothing_is_known_is_still_drawn() {
    let host = json!({"schema": "topo.capture/1", "origin": {"source": "probe"}});
    assert_eq!(
        texts(&export("svg", &host).ok())[0],
        "Unnamed host (live probe)"
    );
    assert!(export("html", &host).ok().contains("No GPU was found"));
}

#[test]
fn names_stay_text_in_svg_and_html() {
    let svg = export("svg", &named(HOSTILE)).ok();
    assert!(texts(&svg).contains(&format!("GPU0 {SHOWN}")), "{svg}");
    for text in [svg, export("html", &named(HOSTILE)).ok()] {
        assert_eq!(text.matches("</svg>").count(), 1);
        assert!(!text.contains("<img") && !text.contains("\"];") && !text.contains('\u{1b}'));
    }
}

#[test]
fn names_stay_inside_their_quotes_in_dot() {
    let string = regex::Regex::new(r#""([^"\\]|\\.)*""#).unwrap();
    let outside = |name| {
        let dot = export("dot", &named(name)).ok();
        assert!(!dot.contains('\u{1b}'));
        string.replace_all(&dot, "S").into_owned()
    };
    // Both sort before mlx5_1, so the NICs keep their numbers.
    assert_eq!(outside(HOSTILE), outside("harmless"));
}

#[test]
fn the_page_refers_to_nothing_outside_itself() {
    let page = example("html", "dgx-h100").replace("http://www.w3.org/2000/svg", "");
    for reference in ["://", "href=", "src=", "url(", "@import"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

/// The texts of the picture that Graphviz draws, which it must do without a warning.
fn graphviz(dot: &str) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dot).unwrap();
    let done = run(Command::new("dot").arg("-Tsvg").arg(file.path()));
    assert_eq!(done.stderr, "");
    texts(&done.ok())
}

#[test]
#[ignore = "needs dot (Graphviz)"]
fn graphviz_accepts_every_example_and_hostile_names() {
    for name in EXAMPLES {
        assert!(
            graphviz(&example("dot", name))
                .iter()
                .any(|text| text.starts_with("GPU0 ")),
            "{name}"
        );
    }
    assert!(graphviz(&export("dot", &named(HOSTILE)).ok()).contains(&format!("GPU0 {SHOWN}")));

    // A GPU's name has a limit of 1,024 bytes; the other names have none.
    let mut long = named(&"é&".repeat(20_000));
    long["gpus"][0]["name"] = "é&".repeat(341).into();
    assert!(graphviz(&export("dot", &long).ok()).len() > 100);
}

/// Loads a page with `script` added, and returns the value of that expression.
fn in_chromium(page: &str, script: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("page.html");
    let probe = format!(
        "<script>document.body.textContent = 'RESULT' + JSON.stringify({script}) + 'RESULT'\
         </script></body>"
    );
    std::fs::write(&path, page.replace("</body>", &probe)).unwrap();
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--dump-dom",
    ]);
    if rustix::process::geteuid().is_root() {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!(
        "--user-data-dir={}",
        folder.path().join("profile").display()
    ));
    let dom = run(chromium.arg(format!("file://{}", path.display()))).ok();
    serde_json::from_str(dom.split("RESULT").nth(1).unwrap())
        .unwrap_or_else(|_| panic!("the script failed: {dom}"))
}

#[test]
#[ignore = "needs chromium"]
fn choosing_a_cell_lights_up_its_path() {
    let script = r#"(() => {
        const cell = (pair) => document.querySelector(`[data-pair="${pair}"]`);
        const bright = (kind) => [...document.querySelectorAll(`svg g[id^=${kind}]`)]
            .filter((group) => getComputedStyle(group).opacity == 1);
        const after = (act) => (act(), {
            boxes: bright("p")
                .map((box) => box.querySelector("text").textContent.split(" ")[0]).join(" "),
            widths: bright("w")
                .map((wire) => getComputedStyle(wire.querySelector("polyline")).strokeWidth),
            words: document.getElementById("chosen").textContent,
            pressed: document.querySelectorAll("[aria-pressed=true]").length,
        });
        return [
            after(() => {}),
            after(() => cell("GPU0 GPU7").click()),
            after(() => cell("GPU1 NIC5").firstChild.click()),
            after(() => cell("GPU1 NIC5").click()),
            after(() => {
                cell("GPU0 HOST").click();
                document.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
            }),
        ];
    })()"#;
    let seen = in_chromium(&example("html", "dgx-h100"), script);
    assert_eq!(seen[1]["boxes"], "GPU0 GPU7 NVSwitch");
    assert_eq!(seen[1]["widths"], json!(["7px", "4px"]));
    assert!(
        seen[1]["words"]
            .as_str()
            .unwrap()
            .starts_with("GPU0 to GPU7 (NV18): 450 GB/s")
    );
    assert_eq!(
        seen[2]["boxes"],
        "CPUs root PCIe GPU1 CPUs root PCIe NIC5 between"
    );
    assert_eq!(
        (&seen[0]["pressed"], &seen[2]["pressed"]),
        (&json!(0), &json!(1))
    );
    assert_eq!((&seen[3], &seen[4]), (&seen[0], &seen[0]));
}

#[test]
#[ignore = "needs chromium"]
fn no_text_overlaps_other_text_or_a_line_or_leaves_its_box() {
    let script = r#"[...document.querySelectorAll("svg")].map((svg) => {
        const box = (element) => element.getBoundingClientRect();
        const meet = (a, b) =>
            a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1;
        const within = (a, b) =>
            a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
        const texts = [...svg.querySelectorAll("text")];
        const others = [...svg.querySelectorAll("text, polyline, g[id^=p] rect")]
            .map((other) => [other, box(other)]);
        const faults = texts.filter((text) => {
            const [own, frame] = [box(text), text.parentNode.querySelector("rect")];
            const overlaps = ([other, place]) =>
                other != text && other != frame && meet(own, place);
            return !within(own, box(frame ?? svg)) || others.some(overlaps);
        });
        return [texts.length, faults.map((text) => text.textContent)];
    })"#;
    let mut pictures: Vec<_> = EXAMPLES.iter().map(|name| example("svg", name)).collect();
    pictures.push(export("svg", &named(&"W".repeat(300))).ok());
    // As they ask, and in the widest font that they may be given.
    let wide: Vec<_> = pictures
        .iter()
        .map(|svg| svg.replace("Helvetica, Arial, 'Liberation Sans', ", ""))
        .collect();
    let page = format!(
        "<meta charset=utf-8><body>{}{}</body>",
        pictures.concat(),
        wide.concat()
    );
    let seen = in_chromium(&page, script);
    assert_eq!(seen.as_array().unwrap().len(), 2 * pictures.len());
    for (number, picture) in seen.as_array().unwrap().iter().enumerate() {
        assert!(picture[0].as_u64() > Some(20));
        assert_eq!(picture[1], json!([]), "picture {number}");
    }
}
