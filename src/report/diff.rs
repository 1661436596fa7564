//! `topo diff`.
