//! Reports as text, pictures and other programs' files.

pub mod bandwidth;
pub mod check;
pub mod diff;
pub mod escape;
pub mod export;
pub mod fabric;
pub mod findings;
pub mod grid;
mod measured;
pub mod page;
pub mod path;
pub mod place;
pub mod show;
pub mod smi;
pub mod summary;
pub mod tree;
