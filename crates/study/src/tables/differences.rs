//! Rows compared seed by seed.

use std::collections::HashMap;

use factorflow_report::Typeset;

use crate::{
    Results,
    statistics::{interval, mean},
};

const COLUMNS: [&str; 5] = ["Rows", "Score", "Difference", "Interval", "Verdict"];

/// `title` names a dataset and a score.
pub(super) fn differences(results: &Results, title: fn(&str, &str) -> String) -> Typeset {
    let mut rows = Vec::new();
    for &compared in &results.plan.compare {
        rows.extend(results.plan.columns().map(|(dataset, score)| line(results, compared, dataset, score, title)));
    }
    Typeset {
        caption: "Mean differences over n paired seeds, with Student's 95% interval.".to_owned(),
        columns: COLUMNS.map(|name| (String::new(), name.to_owned())).to_vec(),
        rows,
        notes: Vec::new(),
    }
}

/// Row `a` minus row `b`.
fn line(
    results: &Results,
    [a, b]: [usize; 2],
    dataset: usize,
    score: &str,
    title: fn(&str, &str) -> String,
) -> Vec<String> {
    let plan = results.plan;
    let of_a = results.by_seed(a, dataset, score);
    let of_b: HashMap<u64, f64> = results.by_seed(b, dataset, score).into_iter().collect();
    let paired: Vec<f64> = of_a.iter().filter_map(|(seed, value)| Some(value - of_b.get(seed)?)).collect();
    let interval = interval(&paired);
    let verdict = match interval {
        Some([low, _]) if low > 0.0 => "higher",
        Some([_, high]) if high < 0.0 => "lower",
        Some(_) => "not distinguishable",
        None => "too few seeds",
    };
    let is_sound = [a, b].iter().all(|&row| results.unsound(row, dataset, score) == 0);
    vec![
        format!("{} minus {}", plan.rows[a].label(), plan.rows[b].label()),
        title(&plan.datasets[dataset], score),
        format!("{} (n={})", mean(&paired).map_or("-".to_owned(), signed), paired.len()),
        interval.map_or("-".to_owned(), |[low, high]| format!("{} to {}", signed(low), signed(high))),
        if is_sound { verdict.to_owned() } else { format!("{verdict} (unsound)") },
    ]
}

/// Three decimals, unless those would show nothing.
fn signed(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.001 { format!("{value:+.1e}") } else { format!("{value:+.3}") }
}
