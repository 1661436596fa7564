//! Files to captures. A file's format is told from its content.

mod error;
pub mod fabric;
mod hwloc;
mod json;
pub mod measurement;
mod nccl;
pub mod text;
mod xml;

pub use error::ImportError;

use crate::capture::Capture;

const FORMATS: &str = "topo reads its own captures, hwloc XML and NCCL topology XML";

/// Reads one host from decoded text.
pub fn host(text: &str) -> Result<Capture, ImportError> {
    let capture = if json::looks_like(text) {
        json::capture(text)?
    } else if xml::looks_like(text) {
        let document = xml::parse(text)?;
        let root = document.root_element();
        match root.tag_name().name() {
            "topology" => hwloc::read(root)?,
            "system" => nccl::read(root)?,
            other => {
                return Err(xml::fault(
                    root,
                    format!("<{other}> starts no topology file; {FORMATS}"),
                ));
            }
        }
    } else {
        return Err(ImportError::at_line(
            1,
            format!("not a format that topo knows; {FORMATS}"),
        ));
    };
    capture.validate().map_err(ImportError::new)?;
    Ok(capture)
}
