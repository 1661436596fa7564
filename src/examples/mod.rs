//! The built-in machines. Each short description in fixtures/ becomes a sysfs tree in memory,
//! which the real probe then reads.

mod description;
mod driver;
mod host;
mod kfd;
mod sysfs;

use crate::capture::{Capture, Source};
use description::Description;

/// Pairs each name with the text of its file.
macro_rules! fixtures {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../fixtures/", $name, ".toml")))),*]
    };
}

const FIXTURES: &[(&str, &str)] = fixtures!(
    "dgx-h100",
    "dgx-a100",
    "dgx2",
    "dgx1-v100",
    "dgx1-p100",
    "power8-p100",
    "gb200",
    "gb300",
    "b300",
    "h20",
    "h800-bonded",
    "mi300x",
    "mi250x",
    "rtx-pro-5000",
    "desktop",
    "cloud-vm"
);

/// Why there is no machine to give.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no example \"{0}\"; the machines are {names}",
        names = Vec::from_iter(names()).join(", ")
    )]
    Unknown(String),
    #[error("the description is wrong: {0}")]
    Description(String),
}

/// The names that `example:NAME` takes.
pub fn names() -> impl Iterator<Item = &'static str> {
    FIXTURES.iter().map(|(name, _)| *name)
}

/// The built-in machine of this name, in any case.
pub fn capture(name: &str) -> Result<Capture, Error> {
    let found = FIXTURES
        .iter()
        .find(|(own, _)| own.eq_ignore_ascii_case(name));
    let (name, text) = found.ok_or_else(|| Error::Unknown(name.to_owned()))?;
    from_description(name, text)
}

/// What a probe would find on the machine that a text in the form of fixtures/ describes.
pub fn from_description(name: &str, text: &str) -> Result<Capture, Error> {
    let description: Description =
        toml::from_str(text).map_err(|error| Error::Description(error.to_string()))?;
    let mut machine = sysfs::build(name, &description).map_err(Error::Description)?;
    if let Some(xgmi) = &description.xgmi {
        kfd::write(&description, xgmi, &mut machine);
    }
    let (mut capture, ()) = crate::probe::read_sysfs(&machine.files, Source::Example, || ());
    capture.origin.reconstructed = description.reconstructed;
    capture.origin.description = Some(description.about.clone());
    if description.xgmi.is_none() {
        driver::answer(&description, &machine, &mut capture);
    }
    Ok(capture)
}
