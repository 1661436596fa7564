//! `topo export`.

mod canvas;
pub mod dot;
pub mod gres;
pub mod html;
mod layout;
mod legend;
pub mod nccl;
mod style;
pub mod svg;
mod words;
