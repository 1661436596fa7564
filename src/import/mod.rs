//! Text to parts. Formats are told from the content, and one text may hold many.

mod amd_smi;
mod amd_xgmi;
pub mod block;
mod bug_report;
pub mod clean;
mod environment;
mod error;
mod excerpt;
pub mod failures;
mod hwloc;
mod json;
mod lscpu;
mod lspci;
pub mod measurement;
mod nccl;
pub mod nccl_log;
mod numactl;
mod rdma;
pub mod readers;
mod senders;
mod sieve;
mod smi;
pub mod text;
mod xml;

use crate::capture::{Capture, Cause, Topic};
use clean::streams;
use clean::tags::Tag;
use error::Found;
pub use error::ImportError;
use readers::{READERS, Read, Reader};
use std::io;
pub use text::LIMIT_MIB;

/// The message for a text in which no reader finds anything.
const UNKNOWN: &str = "not a format that topo knows; paste the output of `nvidia-smi topo -m` \
    (or `rocm-smi --showtopo`) and `sudo lspci -vvv`, or a failed program's whole output";

/// Likewise, for the output of `ibnetdiscover`.
const A_FABRIC: &str = "this is a fabric, and not a host; give it to `topo fabric check`";

/// A capture names its format within this many bytes.
const CAPTURE_HEAD_BYTES: usize = 64;

/// Every part in a file.
pub fn read(source: impl io::Read) -> Result<Vec<Capture>, ImportError> {
    let (mut sieve, mut stored) = (sieve::Sieve::default(), None);
    let text = text::sift(source, LIMIT_MIB, |piece, kept| {
        // A fleet is thousands of files that hold a capture alone, with nothing to sift out.
        if piece.is_all && json::looks_like(piece.text) {
            stored = json::parts(piece.text).ok();
        }
        match stored {
            Some(_) => Ok(()),
            None => sieve.add(piece.text, kept),
        }
    })?;
    stored.map_or_else(|| with_parts_of(&text, sieve.finish()?), Ok)
}

/// Adds the parts in a text to those that were sifted out of it. A broken output is refused, unless
/// another shows some wiring or a failure: then it costs only itself, and leaves a gap.
fn with_parts_of(text: &str, mut sifted: sieve::Sifted) -> Result<Vec<Capture>, ImportError> {
    let logs = std::mem::take(&mut sifted.logs).into_iter().map(validated);
    let mut parts = logs.collect::<Result<Vec<_>, _>>()?;
    if sifted.is_blank {
        return Err(ImportError::new(text::EMPTY));
    }
    // topo expands no entities, so XML that declares one is refused whole.
    if text.contains("<!ENTITY")
        && let Some(error) = xml::foreign(text)
    {
        return Err(error);
    }
    let as_a_capture = json::looks_like(text).then(|| json::parts(text));
    if let Some(Ok(stored)) = as_a_capture {
        parts.extend(stored);
        sifted.add_failures(&mut parts, text);
        return Ok(parts);
    }
    let mut errors = Vec::new();
    for found in find(text)? {
        match found.and_then(validated) {
            Ok(part) => parts.push(part),
            Err(error) => errors.push(error),
        }
    }
    let is_of_use = sifted.has_failures() || parts.iter().any(Capture::has_wiring);
    if !is_of_use && !errors.is_empty() {
        return Err(errors.swap_remove(0));
    }
    sifted.add_failures(&mut parts, text);
    if parts.is_empty() {
        // JSON or XML of another kind gets a message that says so.
        let foreign = as_a_capture
            .and_then(Result::err)
            .or_else(|| xml::foreign(text))
            .or_else(|| {
                text.contains("switchguid=")
                    .then(|| ImportError::new(A_FABRIC))
            });
        return Err(foreign.unwrap_or_else(|| ImportError::new(UNKNOWN)));
    }
    if let Some(first) = errors.first() {
        let reason = match errors.len() {
            1 => format!("another output is left out ({first})"),
            count => format!("{count} other outputs are left out (the first, {first})"),
        };
        parts[0].add_gap(Topic::Input, Cause::Damaged, None, reason);
    }
    Ok(parts)
}

/// Refuses a part that breaks the format's limits, or contradicts itself.
fn validated(part: Capture) -> Result<Capture, ImportError> {
    part.validate().map_err(ImportError::new)?;
    Ok(part)
}

/// Every part, with the name of its host where a tag gives that.
fn find(text: &str) -> Result<Found, ImportError> {
    let mut tagged = Vec::new();
    for stream in streams::split(text, &readers::SIGNS)? {
        // A stored part's line is of the text that it was first read from, and stays.
        let mut stored = Vec::new();
        let text = block::take(json::take(&stream.text, &mut stored), &mut stored);
        for found in stored {
            tagged.push((
                stream.tag.clone(),
                found.map_err(|error| stream.locate(error)),
            ));
        }
        for found in find_in(text) {
            let found = found.map_err(|error| stream.locate(error)).map(|mut part| {
                part.origin.line = part.origin.line.map(|line| stream.line(line));
                part
            });
            tagged.push((stream.tag.clone(), found));
        }
    }
    let kinds = senders::that_are_hosts(&tagged);
    let name = |(tag, found): (Option<Tag>, Result<Capture, _>)| {
        let name = tag.filter(|tag| kinds.contains(&tag.kind));
        found.map(|mut part| {
            part.host.name = part.host.name.or(name.map(|tag| tag.name));
            part
        })
    };
    Ok(tagged.into_iter().map(name).collect())
}

/// Has every reader look through the text of one sender.
fn find_in(text: String) -> Found {
    let mut found = Vec::new();
    // Documents are read as they are, and then hidden from the readers of plain text.
    let mut runs = Vec::new();
    let text = measurement::nccl_json::take(text, &mut runs);
    let as_a_benchmark = |part| marked(part, readers::named("benchmark"));
    found.extend(runs.into_iter().map(|part| part.map(as_a_benchmark)));
    let roots = READERS.iter().filter_map(|reader| match reader.read {
        Read::Xml(root, read) => Some((root, (reader, read))),
        _ => None,
    });
    let text = xml::take(&text, &Vec::from_iter(roots), |(reader, read), document| {
        let part = xml::parse(document).and_then(|parsed| read(parsed.root_element()));
        found.push(part.map(|part| marked(part, reader)));
    });
    let text = match text {
        Ok(text) => clean::without_markup(&text),
        Err(error) => return vec![Err(error)],
    };
    for reader in READERS {
        if let Read::Text(read) = reader.read {
            let parts = read(&text).into_iter();
            found.extend(parts.map(|part| Ok(marked(part?, reader))));
        }
    }
    found
}

/// Records which reader gave a part, unless its source already says so.
fn marked(mut part: Capture, reader: &Reader) -> Capture {
    if readers::of(&part.origin).format != reader.format {
        part.origin.format = Some(reader.format.to_owned());
    }
    part
}

/// What a file's first MiB has.
#[derive(Default)]
pub struct Opening {
    pub has_a_log: bool,
    pub has_a_benchmark: bool,
}

/// Looks into a file without reading it all. A capture is neither, whatever it quotes.
pub fn opening(source: impl io::Read) -> Opening {
    let mut source = io::BufReader::with_capacity(CAPTURE_HEAD_BYTES, source);
    let head = io::BufRead::fill_buf(&mut source).unwrap_or_default();
    let mut opening = Opening::default();
    if memchr::memmem::find(head, text::CAPTURE.as_bytes()).is_some() {
        return opening;
    }
    // An error is the only way to stop the reading after its first piece.
    let _ = text::sift(source, LIMIT_MIB, |piece, rest| {
        let mut log = nccl_log::Reader::default();
        opening.has_a_log = log.add(piece.text, rest).is_ok() && log.has_begun();
        opening.has_a_benchmark = measurement::is_in(piece.text);
        Err(ImportError::new(""))
    });
    opening
}
