//! `topo export`.
