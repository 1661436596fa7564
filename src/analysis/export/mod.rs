//! What pictures and exported files hold.
