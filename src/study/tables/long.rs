//! The table for programs to read: CSV with a line for each cell.

use anyhow::Result;

use super::{Line, has_pairs, lines, notes, values};
use crate::{
    output::as_text,
    study::{
        Results,
        file::Statistic,
        statistics::{deviation, mean, median},
    },
};

pub(super) fn csv(results: &Results) -> Result<String> {
    let (plan, mut writer) = (&results.plan, csv::Writer::from_writer(Vec::new()));
    writer.write_record([
        "method",
        "uses_pairs",
        "dataset",
        "score",
        "value",
        "deviation",
        "count",
        "source",
        "notes",
    ])?;
    let (shown, notes) =
        (|value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default(), notes(results));
    let notes = notes.iter().filter(|note| !note.starts_with(['†', '('])).cloned().collect::<Vec<_>>().join(" ");
    for line in lines(results) {
        for (column, (dataset, score)) in plan.columns().enumerate() {
            let (name, pairs, numbers, count, source, notes) = match line {
                Line::Ours(row) => {
                    let values = values(results, row, dataset, score);
                    let numbers = match plan.statistic {
                        Statistic::Mean => [mean(&values), deviation(&values)],
                        Statistic::Median => [median(&values), None],
                    };
                    let notes = match results.unsound(row, dataset, score) {
                        0 => notes.clone(),
                        unsound => format!("{unsound} unsound. {notes}"),
                    };
                    let row = &plan.rows[row];
                    (row.name.as_str(), row.pairs, numbers, values.len().to_string(), "measured".to_owned(), notes)
                }
                Line::Published(source, name) => {
                    let own = &plan.published[source];
                    let Some(figure) = own.figure(name, &plan.datasets[dataset], column % plan.scores.len()) else {
                        continue;
                    };
                    let numbers = [Some(figure.value), figure.deviation];
                    (
                        name,
                        has_pairs(own, name),
                        numbers,
                        String::new(),
                        format!("published: {}", own.source),
                        String::new(),
                    )
                }
            };
            let [value, deviation] = numbers.map(shown);
            let cells =
                [name, &pairs.to_string(), &plan.datasets[dataset], score, &value, &deviation, &count, &source, &notes];
            writer.write_record(cells.map(as_text))?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
