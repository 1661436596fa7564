//! Bytes to text, however the file was saved.

use super::ImportError;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use std::io::{self, BufRead, BufReader, Read};

/// A regular expression, compiled when first used.
macro_rules! pattern {
    ($source:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a fixed pattern"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// What stands for bytes that are not text.
pub const UNDECODED: char = char::REPLACEMENT_CHARACTER;

/// Marks a stored capture, whose own words about failures are not new ones.
pub const CAPTURE: &str = "\"topo.capture/";

/// The most text that is kept of a file. The largest real description of one host is under 1 MiB.
pub const LIMIT_MIB: u64 = 32;

/// The message for a file with nothing in it.
pub const EMPTY: &str = "the input is empty";
/// How much is read at a time, before the rest of the last line.
const PIECE_BYTES: u64 = 1 << 20;
/// Room for a server's capture, so that most files are read without being moved.
const FIRST_BYTES: usize = 120 << 10;

/// The whole text of a file, which must not be empty.
pub fn read(source: impl Read, limit_mib: u64) -> Result<String, ImportError> {
    let text = read_or_nothing(source, limit_mib)?;
    match text.trim() {
        "" => Err(ImportError::new(EMPTY)),
        _ => Ok(text),
    }
}

/// Likewise, for a file that may be empty.
pub fn read_or_nothing(source: impl Read, limit_mib: u64) -> Result<String, ImportError> {
    sift(source, limit_mib, |piece, kept| {
        kept.push_str(piece.text);
        Ok(())
    })
}

/// Some whole lines of a file.
pub struct Piece<'a> {
    pub text: &'a str,
    /// Whether the file has no others.
    pub is_all: bool,
}

/// Hands `keep` whole lines, a piece at a time. The limit is on what it keeps.
///
/// The file is UTF-8, or UTF-16 by its byte order mark, and may be gzipped. Every line is given
/// with a bare line feed.
pub fn sift(
    source: impl Read,
    limit_mib: u64,
    mut keep: impl FnMut(Piece, &mut String) -> Result<(), ImportError>,
) -> Result<String, ImportError> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let decoder = decoder.utf8_passthru(true).strip_bom(true);
    let mut source = BufReader::new(decoder.build(unpacked(source)?));
    let (mut kept, mut bytes) = (String::new(), Vec::with_capacity(FIRST_BYTES));
    loop {
        let is_first = bytes.is_empty();
        bytes.clear();
        let mut piece = source.by_ref().take(PIECE_BYTES);
        piece.read_to_end(&mut bytes).map_err(unreadable)?;
        piece.set_limit(limit_mib << 20);
        piece.read_until(b'\n', &mut bytes).map_err(unreadable)?;
        let (mut text, _) = encoding_rs::UTF_8.decode_without_bom_handling(&bytes);
        if memchr::memchr(b'\r', &bytes).is_some() {
            // A terminal log can end a line with two carriage returns.
            let ended = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
            text = ended.replace('\r', "\n").into();
        }
        let is_last = (bytes.len() as u64) < PIECE_BYTES;
        let (text, is_all) = (&*text, is_first && is_last);
        keep(Piece { text, is_all }, &mut kept)?;
        if kept.len() as u64 > limit_mib << 20 {
            let cause = format!("larger than the limit of {limit_mib} MiB");
            return Err(ImportError::new(cause));
        } else if is_last {
            return Ok(kept);
        }
    }
}

/// The file's bytes, unpacked if they start as gzip's do.
fn unpacked<'a>(source: impl Read + 'a) -> Result<Box<dyn Read + 'a>, ImportError> {
    let mut source = BufReader::new(source);
    match source.fill_buf().map_err(unreadable)? {
        [0x1f, 0x8b, ..] => Ok(Box::new(MultiGzDecoder::new(source))),
        // bzip2, zip, xz and zstd.
        [b'B', b'Z', b'h', ..]
        | [b'P', b'K', 3, 4, ..]
        | [0xfd, b'7', b'z', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..] => Err(ImportError::new(
            "the file is compressed, and not with gzip; unpack it first",
        )),
        _ => Ok(Box::new(source)),
    }
}

/// A failed read as a message, with advice where the unpacking failed.
fn unreadable(error: io::Error) -> ImportError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => ImportError::new(
            "the gzip data is cut off or damaged; `zcat FILE | topo check -` reads what is there",
        ),
        _ => ImportError::new(error),
    }
}

/// A product's name from a line, cut at a length that no real one reaches.
pub fn name(text: &str) -> String {
    const MOST_CHARS: usize = 200;
    text.chars().take(MOST_CHARS).collect()
}

/// Adds the line breaks of a piece that was taken out, so that later lines keep their numbers.
pub fn blank(kept: &mut String, taken: &str) {
    kept.extend(taken.matches('\n'));
}

#[cfg(test)]
mod tests {
    fn decode(bytes: &[u8]) -> String {
        super::read(bytes, 1).unwrap()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let windows = "\u{feff}GPU0 é\r\nGPU1\r\n";
        let little: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [windows.into(), little, big] {
            assert_eq!(decode(&bytes), "GPU0 é\nGPU1\n");
        }
        assert_eq!(decode(b"GPU0 \xe9\rGPU1\r"), "GPU0 \u{fffd}\nGPU1\n");
    }
}
