//! Gauges in Prometheus's text format. They have no timestamps, which node_exporter refuses.

use crate::render::escape;
use crate::report::Severity;
use crate::report::check::{Check, Checked};
use crate::units::Rate;
use std::collections::BTreeSet;

/// Labels, and the value.
type Sample = (String, u64);

fn gauge(name: &str, help: &str, samples: impl Iterator<Item = Sample>) -> String {
    let lines: String = samples
        .map(|(labels, value)| format!("{name}{{{labels}}} {value}\n"))
        .collect();
    if lines.is_empty() {
        return lines;
    }
    format!("# HELP {name} {help}\n# TYPE {name} gauge\n{lines}")
}

pub fn text(check: &Check) -> String {
    let verdicts = &check.verdicts;
    let skipped = verdicts.not_checked.iter().chain(&verdicts.not_applicable);
    let rules: BTreeSet<_> = (verdicts.findings.iter().map(|finding| finding.rule))
        .chain(verdicts.passed.iter().copied())
        .chain(skipped.map(|skipped| skipped.rule))
        .collect();
    // Zeros are written too, so that an alert resolves and a series does not come and go.
    let findings = rules.iter().flat_map(|rule| {
        Severity::WORST_FIRST.map(|severity| {
            let all = verdicts.findings.iter();
            let count = all.filter(|found| (found.rule, found.severity) == (rule, severity));
            let labels = format!("rule=\"{rule}\",severity=\"{}\"", severity.name());
            (labels, count.count() as u64)
        })
    });
    let blind = rules.iter().map(|rule| {
        let is_blind = verdicts.not_checked.iter().any(|own| own.rule == *rule);
        (format!("rule=\"{rule}\""), u64::from(is_blind))
    });
    let rates = |rate: fn(&Checked) -> Option<Rate>| {
        check.devices.iter().filter_map(move |device| {
            let labels = format!("device={}", escape::quoted(&device.name));
            Some((labels, (rate(device)?.gbytes() * 1e9).round() as u64))
        })
    };
    [
        gauge("topo_findings", "Findings of topo check.", findings),
        gauge(
            "topo_check_skipped",
            "1 if the rule could not look at all that it covers.",
            blind,
        ),
        gauge(
            "topo_link_ceiling_bytes_per_second",
            "Upper bound, one way, from the device to host memory. Absent if unknown.",
            rates(|device| Some(device.host_ceiling?.rate)),
        ),
        gauge(
            "topo_nvlink_ceiling_bytes_per_second",
            "Upper bound, one way, of the GPU's active NVLinks together. Absent if unknown.",
            rates(|device| device.nvlink_rate),
        ),
    ]
    .concat()
}
