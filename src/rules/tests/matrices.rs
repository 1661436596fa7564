//! Sources that give NV# labels and no link states.

use super::*;
use crate::host::arrangement::link_counts;
use crate::rules::nvlink::matrix::{Beside, Uneven};
use crate::rules::nvlink::nvlink_uneven;
use crate::testing::sweeps;
use crate::units::Label;

/// A pasted matrix, in which row `a` gives `links(a, b)` NVLinks to GPU `b`.
fn pasted(gpus: usize, model: Option<&str>, links: impl Fn(usize, usize) -> usize) -> Capture {
    let mut paste = Capture::new(Source::Paste);
    let mut stated = capture::Stated::default();
    for a in 0..gpus {
        let (index, name) = (Some(a as u32), model.map(str::to_owned));
        paste.gpus.push(capture::GpuRecord {
            index,
            name,
            ..Default::default()
        });
        let cell = |b| match links(a, b) {
            0 => (format!("GPU{b}"), Label::Sys),
            count => (format!("GPU{b}"), Label::Nv(count as u8)),
        };
        let row = (0..gpus).filter(|b| *b != a).map(cell);
        stated.labels.insert(format!("GPU{a}"), row.collect());
    }
    paste.stated = Some(stated);
    paste
}

/// A matrix of bridged pairs, each with its count of links.
fn pairs(counts: &[usize]) -> Capture {
    let links = |a, b| if a / 2 == b / 2 { counts[a / 2] } else { 0 };
    pasted(counts.len() * 2, None, links)
}

fn short(gpus: impl IntoIterator<Item = usize>, now: usize, due: usize, beside: Beside) -> Uneven {
    let gpus = gpu_ids(gpus);
    Uneven::Short {
        gpus,
        now,
        due,
        beside,
    }
}

/// Pairs that all have one count of links, which is lower than the others'.
fn low_pairs(low: Vec<PairId>, are_whole_rows: bool) -> Beside {
    Beside::OtherPairs {
        low,
        are_whole_rows,
        are_equal: true,
    }
}

#[test]
fn each_short_bridge_is_named() {
    let paste = pairs(&[18, 17, 18, 18]);
    assert_eq!(alarms(&paste), ["warning nvlink-uneven GPU2-3"]);
    let bridge = short(2..4, 17, 18, low_pairs(pairs_among(2..4), false));
    assert_eq!(faults(&paste, nvlink_uneven::find), [bridge]);
    wording!(&paste, "nvlink-uneven");

    let expected = [
        "warning nvlink-uneven GPU4-5",
        "warning nvlink-uneven GPU6-7",
    ];
    assert_eq!(alarms(&pairs(&[8, 8, 6, 4])), expected);
    assert_eq!(ending(&pairs(&[12, 12, 0]), "nvlink-uneven"), "passed");
}

#[test]
fn a_short_row_is_one_gpus_fault() {
    let with = |count| move |a, b| if a == 3 || b == 3 { count } else { 18 };
    let paste = pasted(8, Some("H100 SXM"), with(16));
    assert_eq!(alarms(&paste), ["warning nvlink-uneven GPU3"]);
    let mut row = pairs_among(0..8);
    row.retain(|pair| pair.contains(&DeviceId(3)));
    let two_short = short([3], 16, 18, low_pairs(row, true));
    assert_eq!(faults(&paste, nvlink_uneven::find), [two_short]);
    assert_eq!(impact(&paste, "nvlink-uneven"), ["warning GPU3 -50.0 GB/s"]);
    wording!(&paste, "nvlink-uneven");

    let paste = pasted(8, None, with(0));
    assert_eq!(alarms(&paste), ["warning nvlink-uneven GPU3"]);
    let left_out = short([3], 0, 18, Beside::Board(gpu_ids([0, 1, 2, 4, 5, 6, 7])));
    assert_eq!(faults(&paste, nvlink_uneven::find), [left_out]);
    wording!(&paste, "nvlink-uneven");
}

#[test]
fn a_display_card_beside_a_quad_is_no_fault() {
    assert_quiet(&pasted(5, None, |a, b| if a.max(b) < 4 { 4 } else { 0 }));
}

#[test]
fn a_matrix_that_disagrees_with_itself_is_reported() {
    let paste = pasted(4, None, |a, _| if a == 2 { 0 } else { 6 });
    let lopsided = Uneven::Lopsided {
        gpus: gpu_ids([2]),
        pairs: [[0, 2], [1, 2], [2, 3]]
            .map(|pair| pair.map(DeviceId))
            .into(),
    };
    assert_eq!(faults(&paste, nvlink_uneven::find), [lopsided]);
    assert_eq!(impact(&paste, "nvlink-uneven"), ["warning GPU2"]);
    wording!(&paste, "nvlink-uneven");
}

#[test]
fn the_model_decides_whether_few_links_are_too_few() {
    assert_blind(&pasted(8, None, |_, _| 0), "nvlink-uneven", "--gpu-model");
    assert_quiet(&pasted(8, Some("A100 PCIe 80GB"), |_, _| 0));
    let paste = pasted(8, Some("A100 SXM"), |_, _| 0);
    let unlinked = Uneven::Unlinked {
        gpus: gpu_ids(0..8),
        wired: 12,
    };
    assert_eq!(faults(&paste, nvlink_uneven::find), [unlinked]);
    wording!(&paste, "nvlink-uneven");

    assert_quiet(&pasted(4, Some("H100 SXM"), |_, _| 6));
    let paste = pasted(4, Some("A100 SXM"), |_, _| 6);
    let halved = short(0..4, 6, 12, Beside::Switches);
    assert_eq!(faults(&paste, nvlink_uneven::find), [halved]);
    wording!(&paste, "nvlink-uneven");
}

#[test]
fn a_bridge_may_have_a_count_that_its_cards_are_never_built_with() {
    assert_quiet(&pasted(2, Some("RTX 3090"), |_, _| 4));
    let paste = pasted(2, Some("RTX 3090"), |_, _| 3);
    let half_seated = short(0..2, 3, 4, Beside::Model);
    assert_eq!(faults(&paste, nvlink_uneven::find), [half_seated]);
    assert_eq!(
        impact(&paste, "nvlink-uneven"),
        ["warning GPU0-1 -14.1 GB/s"]
    );
    wording!(&paste, "nvlink-uneven");
}

#[test]
fn a_baseboard_that_is_joined_only_in_pairs_is_split() {
    let in_pairs = |a, b| if a / 2 == b / 2 { 12 } else { 0 };
    let paste = pasted(8, Some("A100 SXM"), in_pairs);
    let split = Uneven::Split {
        gpus: gpu_ids(0..8),
        linked_pairs: 4,
        pairs: 28,
    };
    assert_eq!(faults(&paste, nvlink_uneven::find), [split]);
    assert_eq!(impact(&paste, "nvlink-uneven"), ["warning GPU0-7"]);
    wording!(&paste, "nvlink-uneven");
}

#[test]
fn no_part_of_a_healthy_cube_mesh_is_uneven() {
    for (name, model) in [("dgx1-v100", "V100 SXM2"), ("dgx1-p100", "P100 SXM2")] {
        let mesh = link_counts(&testing::topology(&example(name)));
        for subset in sweeps::sample(1..256) {
            let kept: Vec<usize> = (0..8).filter(|gpu| subset >> gpu & 1 == 1).collect();
            for model in [None, Some(model)] {
                let paste = pasted(kept.len(), model, |a, b| mesh[kept[a]][kept[b]]);
                assert_eq!(alarms(&paste), [""; 0], "{name} {kept:?}");
            }
        }
    }
}

#[test]
fn a_whole_cube_mesh_that_lacks_a_link_is() {
    let mut mesh = link_counts(&testing::topology(&example("dgx1-v100")));
    (mesh[0][3], mesh[3][0]) = (1, 1);
    let paste = pasted(8, None, |a, b| mesh[a][b]);
    assert_eq!(alarms(&paste), ["warning nvlink-uneven GPU0,3"]);
    let both_ends = short([0, 3], 5, 6, Beside::Mesh);
    assert_eq!(faults(&paste, nvlink_uneven::find), [both_ends]);
    wording!(&paste, "nvlink-uneven");
}

#[test]
fn xml_proves_no_link_down() {
    let mut file = example("dgx-h100");
    file.origin.source = Source::NcclXml;
    file.gpus[4].nvlinks.as_mut().unwrap().pop();
    assert_eq!(alarms(&file), ["warning nvlink-uneven GPU4"]);
    file.gpus[4].nvlinks = None;
    assert_blind(&file, "nvlink-uneven", "NVLink labels (GPU4)");
}
