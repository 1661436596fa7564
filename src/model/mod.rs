//! The typed graphs, and the table of hardware figures.

pub mod fabric;
