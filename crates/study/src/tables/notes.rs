//! What a reader of the table must know.

use std::collections::BTreeSet;

use crate::{Plan, Results, results::Standing};

pub(super) fn notes(results: &Results) -> Vec<String> {
    [on_marks(results.plan), on_runs(results)].concat()
}

/// What the marks in the lines' labels mean.
pub(super) fn on_marks(plan: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    if plan.rows.iter().any(|row| row.pairs) || plan.published.iter().any(|published| !published.pairs.is_empty()) {
        notes.push("† Weakly supervised: it learns from pairs that differ in few factors.".to_owned());
    }
    if plan.rows.iter().any(|row| row.labels) {
        notes.push("‡ Semi-supervised: it learns from some labels.".to_owned());
    }
    for (number, published) in (1..).zip(&plan.published) {
        notes.push(format!("({number}) Not measured here: {}.", published.source));
    }
    notes
}

/// How our runs depart from the study and from the scores' protocols, and which are missing.
pub(super) fn on_runs(results: &Results) -> Vec<String> {
    let plan = results.plan;
    let mut remarks = BTreeSet::new();
    let mut failed = Vec::new();
    let mut unfinished = 0;
    for (run, standing) in results.runs() {
        match standing {
            Standing::Scored(stored) => {
                remarks.extend(stored.notes.iter().map(|note| format!("Note: {}.", note.trim_end_matches('.'))));
                let column = plan.datasets[run.dataset].as_str();
                let used = stored.protocol["dataset"]["name"].as_str().unwrap_or(column);
                if !used.starts_with(column) {
                    remarks.insert(format!("Our figures under {column} are from {used}."));
                }
            }
            Standing::Failed => failed.push(run.name.as_str()),
            Standing::Unfinished => unfinished += 1,
        }
    }

    let mut notes = Vec::new();
    if !plan.changes.overrides.is_empty() {
        let keys: Vec<_> = plan.changes.overrides.iter().map(|(key, value)| format!("{key}={value}")).collect();
        notes.push(format!("Our runs depart from the study's file: {}.", keys.join(", ")));
    }
    notes.extend(remarks);
    if !failed.is_empty() {
        notes.push(format!("Failed, as their logs tell: {}.", failed.join(", ")));
    }
    if unfinished > 0 {
        notes.push(format!("{unfinished} of {} runs are not finished.", plan.runs.len()));
    }
    notes
}
