//! The output of a Nagios plugin: a status line with its metrics after `|`, then the details.

use super::text as findings;
use crate::findings::{Finding, Severity, Verdict, Verdicts};
use crate::render::escape;

/// Numbered as a plugin's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum State {
    Ok = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

impl State {
    /// OK is a pass, so a check that could not judge every link is UNKNOWN.
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Passed => Self::Ok,
            Verdict::Unchecked => Self::Unknown,
            Verdict::Warned => Self::Warning,
            Verdict::Failed => Self::Critical,
        }
    }

    fn name(self) -> &'static str {
        self.into()
    }
}

/// A `|` on any line would start the metrics.
fn plain(text: &str) -> String {
    escape::terminal(text).replace('|', "/")
}

/// The whole output of a check that could not run.
pub fn unknown(reason: &str) -> String {
    format!("TOPO {} - {}\n", State::Unknown.name(), plain(reason))
}

/// Whether a file holds only such output, or nothing.
pub fn is_a_result(text: &str) -> bool {
    text.is_empty() || text.starts_with("TOPO ")
}

/// The whole output of a check.
pub fn text(verdicts: &Verdicts) -> String {
    let (state, mut headline) = (State::of(verdicts.verdict), findings::tally(verdicts));
    if let Some(worst) = verdicts
        .findings
        .first()
        .filter(|_| verdicts.verdict >= Verdict::Warned)
    {
        headline += &format!("; {}: {}", worst.rule, worst.message);
    }
    let counts = Severity::WORST_FIRST
        .map(|severity| format!("{}s={};;;0", severity.name(), verdicts.count(severity)));
    let mut text = format!(
        "TOPO {} - {} | {} passed={};;;0 not_checked={};;;0 waived={};;;0 ignored={};;;0 \
         not_judged={};;;0\n",
        state.name(),
        plain(&headline),
        counts.join(" "),
        verdicts.passed.len(),
        verdicts.not_checked.len(),
        verdicts.waived.len(),
        verdicts.ignored.len(),
        verdicts.basis.not_judged.len()
    );
    let found = verdicts.findings.iter().map(|finding| {
        let (severity, rule) = (finding.severity.name(), finding.rule);
        format!(
            "{severity} {rule}: {}; fix: {}",
            finding.message, finding.fix
        )
    });
    let skipped = (verdicts.not_checked.iter())
        .map(|skipped| format!("not checked {}: {}", skipped.rule, skipped.reason));
    let waived = verdicts.waived.iter().map(|waived| {
        let Finding { rule, message, .. } = &waived.finding;
        format!("waived {rule}: {message}; reason: {}", waived.terms())
    });
    let unused = verdicts
        .unused_waivers
        .iter()
        .map(|waiver| waiver.message.clone());
    let ignored = verdicts
        .ignored
        .iter()
        .map(|rule| format!("ignored {rule}"));
    for line in found
        .chain(waived)
        .chain(unused)
        .chain(ignored)
        .chain(skipped)
    {
        text += &plain(&line);
        text.push('\n');
    }
    text
}
