//! A picture as SVG.

use super::canvas::{Anchor, Canvas, Font, HEADING, LINE, PLAIN, Rect, SMALL, STRONG};
use super::layout::{self, Course, MARGIN};
use super::legend::Column;
use super::lettering::{self, PADDING};
use super::style::{self, Stroke};
use super::words;
use crate::report::export::{Part, PartId, PartKind, Picture, Wire, WireId, WireKind};

/// Leaves a small machine's notes room to be read.
const LEAST_WIDTH: i32 = 640;

pub fn part_id(part: PartId) -> String {
    format!("p{part}")
}

pub fn wire_id(wire: WireId) -> String {
    format!("w{wire}")
}

/// A file that stands alone, with its title and findings.
pub fn document(picture: &Picture) -> String {
    draw(picture, true)
}

/// For a page that has the title and the findings itself.
pub fn embedded(picture: &Picture) -> String {
    draw(picture, false)
}

fn draw(picture: &Picture, alone: bool) -> String {
    let mut canvas = Canvas::default();
    // The heading wraps to the width, and the boxes start under the heading.
    let width = (layout::layout(picture, 0).right - MARGIN).max(LEAST_WIDTH);
    let mut column = Column {
        canvas: &mut canvas,
        y: PADDING,
        width,
    };
    if alone {
        column.heading(picture, HEADING);
    }
    let layout = layout::layout(picture, column.y + PADDING);
    for (home, rect) in picture.homes.iter().zip(&layout.homes) {
        canvas.rect(
            *rect,
            style::HOME_FILL,
            Stroke {
                colour: style::HOME_EDGE,
                width: 1.0,
                dashes: None,
            },
        );
        canvas.text(
            (rect.x + PADDING, rect.y + LINE + 1),
            Anchor::Start,
            STRONG,
            &words::home(home),
        );
    }
    for (id, (own, course)) in picture.wires.iter().zip(&layout.wires).enumerate() {
        canvas.group(&wire_id(id), |canvas| wire(canvas, own, course));
    }
    for (id, (own, rect)) in picture.parts.iter().zip(&layout.parts).enumerate() {
        canvas.group(&part_id(id), |canvas| part(canvas, own, *rect));
    }
    let mut column = Column {
        canvas: &mut canvas,
        y: layout.bottom + PADDING,
        width,
    };
    column.key(picture, &layout);
    if alone {
        column.findings(picture);
    }
    let height = column.y + PADDING;
    canvas.finish(&words::title(picture), width + 2 * MARGIN, height)
}

fn part(canvas: &mut Canvas, part: &Part, rect: Rect) {
    let (fill, outline) = style::part(part);
    canvas.rect(rect, fill, outline);
    let (x, y) = rect.middle();
    if part.kind == PartKind::Interconnect {
        return canvas.text((x + 4, y), Anchor::Upright, STRONG, &part.title);
    }
    let (x, anchor) = match part.kind {
        PartKind::Gpu | PartKind::Peripheral => (rect.x + PADDING, Anchor::Start),
        _ => (x, Anchor::Middle),
    };
    let lines = lettering::contents(part);
    let first = y - lines.len() as i32 * LINE / 2 + 11;
    for (row, (font, text)) in (0..).zip(&lines) {
        canvas.text((x, first + row * LINE), anchor, *font, text);
    }
}

fn wire(canvas: &mut Canvas, wire: &Wire, course: &Course) {
    let stroke = style::wire(wire);
    match *course {
        Course::Level { from, to, y, label } => {
            canvas.line(&[(from, y), (to, y)], stroke);
            if wire.kind != WireKind::Interconnect {
                let font = if wire.limits { STRONG } else { PLAIN };
                canvas.text((label, y - 6), Anchor::Middle, font, &words::rate(wire));
                canvas.text((label, y + 14), Anchor::Middle, SMALL, &wire.detail);
            }
        }
        Course::Bracket {
            edge,
            lane,
            top,
            bottom,
        } => {
            canvas.line(&[(lane, top), (lane, bottom)], stroke);
            for y in [top, bottom] {
                canvas.line(
                    &[(edge, y), (lane, y)],
                    Stroke {
                        width: 1.0,
                        ..stroke
                    },
                );
                canvas.dot((lane, y), stroke.colour);
            }
            for (row, line) in (0..).zip(lettering::lane_label(wire)) {
                canvas.text(
                    (lane + 6, top + 18 + row * 14),
                    Anchor::Start,
                    Font {
                        colour: style::INK,
                        ..SMALL
                    },
                    &line,
                );
            }
        }
    }
}
