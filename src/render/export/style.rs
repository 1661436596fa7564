//! Colours and strokes. Each kind also has its own stroke or words, so none relies on colour.

use crate::report::Severity;
use crate::report::export::{Part, PartKind, Wire, WireKind};

pub const INK: &str = "#1b1f24";
pub const MUTED: &str = "#4a525c";
pub const HOME_FILL: &str = "#f6f7f9";
pub const HOME_EDGE: &str = "#9aa3ad";

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stroke {
    pub colour: &'static str,
    pub width: f32,
    pub dashes: Option<&'static str>,
}

const fn solid(colour: &'static str, width: f32) -> Stroke {
    Stroke {
        colour,
        width,
        dashes: None,
    }
}

pub const PCIE: Stroke = solid("#0b62a4", 1.5);
pub const PCIE_UNRATED: Stroke = Stroke {
    dashes: Some("2 3"),
    ..PCIE
};
pub const NVLINK: Stroke = solid("#17753c", 3.5);
pub const C2C: Stroke = Stroke {
    dashes: Some("14 3"),
    ..solid("#8a5a00", 3.5)
};
pub const INTERCONNECT: Stroke = Stroke {
    dashes: Some("7 4"),
    ..solid("#8a3d9c", 2.5)
};

pub fn wire(wire: &Wire) -> Stroke {
    match wire.kind {
        WireKind::Pcie if wire.ceiling.is_none() => PCIE_UNRATED,
        WireKind::Pcie => PCIE,
        WireKind::Nvlink { .. } => NVLINK,
        WireKind::C2c => C2C,
        WireKind::Interconnect => INTERCONNECT,
    }
}

pub fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "#b3121c",
        Severity::Warning => "#9a4d00",
        Severity::Note => MUTED,
    }
}

/// The fill and the outline.
pub fn part(part: &Part) -> (&'static str, Stroke) {
    let (fill, outline) = match part.kind {
        PartKind::Interconnect => (
            "#f5eaf8",
            Stroke {
                width: 1.5,
                ..INTERCONNECT
            },
        ),
        PartKind::Cpu => ("#e4e7ec", solid(MUTED, 1.0)),
        PartKind::RootBus => ("#eef0f3", solid(MUTED, 1.0)),
        PartKind::Switch => ("#e1effa", solid(PCIE.colour, 1.0)),
        PartKind::Gpu => ("#dff3e4", solid(NVLINK.colour, 1.5)),
        PartKind::Peripheral => ("#ffffff", solid(MUTED, 1.0)),
        PartKind::Nvswitch => ("#c6e8d0", solid(NVLINK.colour, 1.5)),
    };
    (
        fill,
        part.marks
            .first()
            .map_or(outline, |worst| solid(severity(worst.0), 3.0)),
    )
}
