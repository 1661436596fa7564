//! The report of `topo check`, for people and for monitoring systems.

pub mod explain;
pub mod nagios;
pub mod prometheus;

use super::page::{Page, Screen};
use super::{findings, summary};
use crate::report::check::Check;

pub fn text(check: &Check, verbose: bool, screen: Screen) -> String {
    let mut page = Page::new(screen);
    page.heading(&summary::title(&check.subject));
    findings::verdicts(&mut page, &check.verdicts, verbose);
    page.finish()
}
