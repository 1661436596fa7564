//! How machines differ.
