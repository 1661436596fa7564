//! `topo check`.
