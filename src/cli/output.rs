//! Standard output, standard error and files that topo writes.

use super::destination::Destination;
use super::signals::HeldSignals;
use crate::render::escape;
use crate::render::page::Screen;
use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use indicatif::{ProgressBar, ProgressStyle};
use std::env;
use std::fs::Permissions;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use terminal_size::Width;

/// The width of output that goes to no terminal. It is fixed, so that this is the same everywhere.
const PIPE_WIDTH: usize = 100;
/// The narrowest layout, below which wrapped text would be a word or two a line.
const NARROWEST: usize = 40;
/// A bound on `COLUMNS`, which can hold any number.
const WIDEST: usize = 1000;

/// How wide standard output is, and whether it takes colour.
pub fn screen() -> Screen {
    let stdout = io::stdout();
    let asked = env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok());
    let actual = || terminal_size::terminal_size_of(&stdout).map(|(Width(width), _)| width.into());
    let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|term| term == "dumb");
    Screen {
        width: asked
            .filter(|width| *width > 0)
            .or_else(actual)
            .unwrap_or(PIPE_WIDTH)
            .clamp(NARROWEST, WIDEST),
        colour: stdout.is_terminal() && !refused,
    }
}

/// Writes text to standard output.
pub fn print(text: &str) -> Result<()> {
    send(io::stdout().lock(), text).context("cannot write to standard output")
}

/// Writes and flushes. A reader that has gone away is no error, and leaves the exit status as it
/// would have been.
fn send(mut stream: impl Write, text: &str) -> io::Result<()> {
    match stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a line to standard error, with control characters made harmless.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "topo: {}", escape::terminal(message));
}

/// Writes text to the file if one is named, else to standard output.
pub fn deliver(text: &str, file: Option<&Path>) -> Result<()> {
    match file.filter(|path| *path != Path::new("-")) {
        Some(path) => write(path, text).with_context(|| format!("cannot write {}", path.display())),
        None => print(text),
    }
}

/// Writes a new file. False if the name is taken, even by another host in the same instant.
pub fn create(text: &str, file: &Path) -> Result<bool> {
    match store_new(file, text) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        result => result
            .map(|()| true)
            .with_context(|| format!("cannot write {}", file.display())),
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    match Destination::of(path)? {
        Destination::Stream(stream) => send(stream, text),
        Destination::File(file) => replace(&file, text),
    }
}

/// Replaces a file whole or not at all, and keeps its permissions.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let _held = HeldSignals::new();
    let mut file = AtomicWriteFile::open(path)?;
    file.write_all(text.as_bytes())?;
    // NFS reports a full disk only now, and a commit that fails leaves its hidden file behind.
    file.sync_all()?;
    file.commit()
}

/// Makes a file whole or not at all, unless its name is taken.
fn store_new(path: &Path, text: &str) -> io::Result<()> {
    let _held = HeldSignals::new();
    let mut file = tempfile::Builder::new()
        .prefix(".topo-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        // Its own message names the hidden file, which means nothing to a reader.
        .map_err(|error| io::Error::from(error.kind()))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

/// A bar for reading this many hosts. It draws only on a terminal.
pub fn progress(hosts: usize) -> ProgressBar {
    /// Fewer are read before a bar could be.
    const FEWEST: usize = 64;
    match ProgressStyle::with_template("Reading hosts {wide_bar} {pos}/{len}") {
        Ok(style) if hosts >= FEWEST => ProgressBar::new(hosts as u64).with_style(style),
        _ => ProgressBar::hidden(),
    }
}

/// A bar for the copies of `topo measure`. Its clock runs on while a copy hangs.
pub fn copying() -> ProgressBar {
    const TICK: std::time::Duration = std::time::Duration::from_millis(250);
    let Ok(style) = ProgressStyle::with_template("{msg:13} {wide_bar} {elapsed}") else {
        return ProgressBar::hidden();
    };
    let bar = ProgressBar::new(1).with_style(style);
    bar.enable_steady_tick(TICK);
    bar
}
