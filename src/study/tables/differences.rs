//! Rows compared seed by seed.

use std::collections::HashMap;

use factorflow_report::Typeset;

use crate::study::{
    Results,
    statistics::{interval, mean},
};

pub(super) fn differences(results: &Results) -> Typeset {
    let plan = &results.plan;
    let row = |[a, b]: [usize; 2], (dataset, score): (usize, &String)| {
        let others: HashMap<u64, f64> = results.cell(b, dataset, score).into_iter().collect();
        let paired =
            results.cell(a, dataset, score).into_iter().filter_map(|(seed, value)| Some(value - others.get(&seed)?));
        let paired: Vec<f64> = paired.collect();
        let (range, verdict) = match interval(&paired) {
            Some([low, high]) if low > 0.0 => (format!("{} to {}", signed(low), signed(high)), "higher"),
            Some([low, high]) if high < 0.0 => (format!("{} to {}", signed(low), signed(high)), "lower"),
            Some([low, high]) => (format!("{} to {}", signed(low), signed(high)), "not distinguishable"),
            None => ("-".to_owned(), "too few seeds"),
        };
        let is_sound = [a, b].iter().all(|&row| results.unsound(row, dataset, score) == 0);
        vec![
            format!("{} minus {}", plan.rows[a].label(), plan.rows[b].label()),
            format!("{} {score}", plan.datasets[dataset]),
            format!("{} (n={})", mean(&paired).map_or("-".to_owned(), signed), paired.len()),
            range,
            if is_sound { verdict.to_owned() } else { format!("{verdict} (unsound)") },
        ]
    };
    Typeset {
        caption: "Mean differences over n paired seeds, with Student's 95% interval.".to_owned(),
        columns: ["Rows", "Score", "Difference", "Interval", "Verdict"]
            .map(|name| (String::new(), name.to_owned()))
            .to_vec(),
        rows: plan.compare.iter().flat_map(|&rows| plan.columns().map(move |column| row(rows, column))).collect(),
        notes: Vec::new(),
    }
}

/// Three decimals, unless those would show nothing.
fn signed(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.001 { format!("{value:+.1e}") } else { format!("{value:+.3}") }
}
