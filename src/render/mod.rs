//! Reports as text, pictures and other programs' files.

pub mod escape;
pub mod fabric;
pub mod findings;
pub mod page;
