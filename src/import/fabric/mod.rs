//! The switch fabric between hosts.
