//! `topo export`.

mod canvas;
pub mod dot;
pub mod gres;
pub mod html;
mod layout;
mod legend;
mod lettering;
pub mod nccl;
mod style;
pub mod svg;
#[cfg(test)]
mod tests;
mod words;
