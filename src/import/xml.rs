//! What the XML importers share.

use super::ImportError;
use roxmltree::{Document, Node, ParsingOptions};
use std::{fmt::Display, str::FromStr};

const NODE_LIMIT: u32 = 2_000_000;
const DEPTH_LIMIT: usize = 128;
const ATTRIBUTE_LIMIT: usize = 256;

/// A bug report can start with `<details>` or a comment, and is no XML file.
pub fn looks_like(text: &str) -> bool {
    let mut rest = text.trim_start();
    while let Some(comment) = rest.strip_prefix("<!--") {
        let Some((_, after)) = comment.split_once("-->") else {
            return true;
        };
        rest = after.trim_start();
    }
    ["<?xml", "<!DOCTYPE topology", "<topology", "<system"]
        .iter()
        .any(|start| rest.starts_with(start))
}

pub fn parse(text: &str) -> Result<Document<'_>, ImportError> {
    check_shape(text)?;
    let options = ParsingOptions {
        allow_dtd: true,
        nodes_limit: NODE_LIMIT,
        ..Default::default()
    };
    // A declaration must be the very first thing, so blank lines before it are left out.
    let body = if text.trim_start().starts_with("<?xml") {
        text.trim_start()
    } else {
        text
    };
    Document::parse_with_options(body, options).map_err(|error| match error {
        roxmltree::Error::UnexpectedEndOfStream
        | roxmltree::Error::UnclosedRootNode
        | roxmltree::Error::NoRootNode => {
            ImportError::at_line(text.lines().count(), "the XML is cut off")
        }
        roxmltree::Error::NodesLimitReached => {
            ImportError::new(format!("more than the limit of {NODE_LIMIT} XML nodes"))
        }
        _ => ImportError::at_line(
            error.pos().row as usize,
            format!("the XML is damaged or cut off: {:.200}", error.to_string()),
        ),
    })
}

/// The parser recurses on nesting, expands entities and compares every two attributes.
fn check_shape(text: &str) -> Result<(), ImportError> {
    let refuse = |offset: usize, cause: String| {
        Err(ImportError::at_line(
            text[..offset].matches('\n').count() + 1,
            cause,
        ))
    };
    if let Some(offset) = text.find("<!ENTITY") {
        return refuse(
            offset,
            "XML entities are not accepted; no topology file has them".to_owned(),
        );
    }
    let (mut depth, mut offset) = (0usize, 0);
    while let Some(start) = text[offset..].find('<').map(|found| offset + found) {
        let rest = &text[start..];
        let skipped = [
            ("<!--", "-->"),
            ("<![CDATA[", "]]>"),
            ("<?", "?>"),
            ("<!", ">"),
        ];
        if let Some((open, close)) = skipped.iter().find(|pair| rest.starts_with(pair.0)) {
            offset = rest[open.len()..]
                .find(close)
                .map_or(text.len(), |end| start + open.len() + end);
            continue;
        }
        let (mut quote, mut attributes) = (None, 0);
        let end = rest.bytes().position(|byte| {
            match (quote, byte) {
                (None, b'"' | b'\'') => (quote, attributes) = (Some(byte), attributes + 1),
                (Some(open), _) if open == byte => quote = None,
                _ => {}
            }
            quote.is_none() && byte == b'>'
        });
        if attributes > ATTRIBUTE_LIMIT {
            return refuse(
                start,
                format!("an element has more than the limit of {ATTRIBUTE_LIMIT} attributes"),
            );
        }
        let Some(end) = end else { break };
        if rest.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !rest[..end].ends_with('/') {
            depth += 1;
        }
        if depth > DEPTH_LIMIT {
            return refuse(
                start,
                format!("elements nest deeper than the limit of {DEPTH_LIMIT}"),
            );
        }
        offset = start + end;
    }
    Ok(())
}

pub fn fault(node: Node, cause: impl ToString) -> ImportError {
    ImportError::at_line(
        node.document().text_pos_at(node.range().start).row as usize,
        cause,
    )
}

pub fn children<'a, 'i>(
    node: Node<'a, 'i>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children()
        .filter(move |child| child.has_tag_name(name))
}

/// An attribute that may be absent or empty, but not wrong.
pub fn read<T, E: Display>(
    node: Node,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, ImportError> {
    let text = node
        .attribute(name)
        .map(str::trim)
        .filter(|text| !text.is_empty());
    text.map(parse)
        .transpose()
        .map_err(|error| fault(node, format!("attribute {name}: {error}")))
}

pub fn optional<T: FromStr<Err: Display>>(
    node: Node,
    name: &str,
) -> Result<Option<T>, ImportError> {
    read(node, name, str::parse)
}

pub fn required<T: FromStr<Err: Display>>(node: Node, name: &str) -> Result<T, ImportError> {
    optional(node, name)?
        .ok_or_else(|| fault(node, format!("<{}> has no {name}", node.tag_name().name())))
}

pub fn text(node: Node, name: &str) -> Option<String> {
    node.attribute(name)
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}
