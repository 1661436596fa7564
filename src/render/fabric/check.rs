//! `topo fabric check`.

use crate::render::findings;
use crate::render::page::{Page, Screen};
use crate::report::fabric::{Check, RulePage};

pub fn text(report: &Check, screen: Screen, verbose: bool) -> String {
    let mut page = Page::new(screen);
    super::gaps(&mut page, &report.source);
    findings::verdicts(&mut page, &report.verdicts, verbose);
    if verbose {
        for finding in report
            .verdicts
            .findings
            .iter()
            .filter(|it| it.devices.len() > 4)
        {
            page.heading(&format!(
                "All devices of {} {}",
                finding.severity.name(),
                finding.rule
            ));
            page.item("  ", Default::default(), "  ", &finding.devices.join(", "));
        }
    }
    page.finish()
}

pub fn explain(rule: &RulePage, screen: Screen) -> String {
    let mut page = Page::new(screen);
    page.heading(rule.name);
    for paragraph in [&rule.summary].into_iter().chain(rule.paragraphs) {
        page.gap();
        page.paragraph(paragraph);
    }
    page.finish()
}
