//! Files to captures. A file's format is told from its content.

mod error;
pub mod fabric;
pub mod text;

pub use error::ImportError;
