//! The report of `topo check`, for people and for monitoring systems.

use super::report::Check;
use super::seen;
use crate::commands::check_options::Report;
use crate::findings::Verdicts;
use crate::render::findings::text as findings;
use crate::render::page::{Page, Screen, Tone};
use crate::render::summary;

impl Report for Check {
    fn verdicts(&self) -> &Verdicts {
        &self.verdicts
    }

    fn text(&self, verbose: bool, screen: Screen) -> String {
        let mut page = Page::new(screen);
        findings::head(
            &mut page,
            &summary::title(&self.subject),
            self.verdicts.verdict,
        );
        findings::findings(&mut page, &self.verdicts, verbose);
        page.gap();
        page.item("Seen: ", Tone::Strong, "  ", &self.seen.line);
        findings::of_a_kind(&mut page, "Left out: ", &self.seen.left_out);
        let open = seen::open(&self.verdicts).into_iter().filter(|_| !verbose);
        let (next, doubts): (Vec<_>, Vec<_>) = open.partition(|line| line.lead == seen::NEXT);
        let doubts = doubts.iter().map(|line| &line.words);
        let doubts = Vec::from_iter(self.seen.assumed.iter().chain(doubts));
        findings::of_a_kind(&mut page, "Not sure: ", &doubts);
        for line in next {
            let words = line.words.clone() + &seen::all_at_once(&line, &self.verdicts);
            page.item(line.lead, Tone::Strong, "  ", &words);
        }
        if verbose {
            findings::endings(&mut page, &self.verdicts, true);
        }
        page.heading(&findings::summary(&self.verdicts));
        page.finish()
    }

    fn host(&self) -> (&str, Option<&str>) {
        (
            self.subject.host.as_deref().unwrap_or_default(),
            self.serial.as_deref(),
        )
    }

    fn gauges(&self) -> String {
        self.series.clone()
    }
}
