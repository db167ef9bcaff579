//! The table for programs to read: CSV with a line for each cell.

use factorflow_report::spreadsheet_text;

use super::{Subject, notes::on_runs, subjects};
use crate::{
    Results,
    file::Statistic,
    published::Published,
    statistics::{deviation, mean, median},
};

const HEADER: [&str; 9] =
    ["method", "uses_pairs", "dataset", "score", "value", "deviation", "count", "source", "notes"];

struct Cell<'a> {
    method: &'a str,
    uses_pairs: bool,
    value: Option<f64>,
    deviation: Option<f64>,
    count: Option<usize>,
    source: String,
    notes: String,
}

pub(super) fn csv(results: &Results) -> String {
    let plan = results.plan;
    let notes = on_runs(results).join(" ");
    let mut lines = vec![HEADER.map(str::to_owned)];
    for subject in subjects(plan) {
        for (column, (dataset, score)) in plan.columns().enumerate() {
            let dataset_name = &plan.datasets[dataset];
            let cell = match subject {
                Subject::Ours(row) => Some(Cell::measured(results, row, dataset, score, &notes)),
                Subject::Published(source, name) => {
                    Cell::published(&plan.published[source], name, dataset_name, column % plan.scores.len())
                }
            };
            lines.extend(cell.map(|cell| cell.line(dataset_name, score)));
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    lines.iter().try_for_each(|line| writer.write_record(line)).expect("the lines are alike, and go to memory");
    let bytes = writer.into_inner().expect("they go to memory");
    String::from_utf8(bytes).expect("the cells are text")
}

impl<'a> Cell<'a> {
    fn measured(results: &'a Results, row: usize, dataset: usize, score: &str, notes: &str) -> Self {
        let variant = &results.plan.rows[row];
        let values = results.values(row, dataset, score);
        let (value, deviation) = match results.plan.statistic {
            Statistic::Mean => (mean(&values), deviation(&values)),
            Statistic::Median => (median(&values), None),
        };
        let notes = match results.unsound(row, dataset, score) {
            0 => notes.to_owned(),
            unsound => format!("{unsound} unsound. {notes}"),
        };
        let notes = if variant.labels { format!("Learns from some labels. {notes}") } else { notes };
        let (count, source) = (Some(values.len()), "measured".to_owned());
        Self { method: &variant.name, uses_pairs: variant.pairs, value, deviation, count, source, notes }
    }

    fn published(published: &Published, name: &'a str, dataset: &str, score: usize) -> Option<Self> {
        let figure = published.figure(name, dataset, score)?;
        Some(Self {
            method: name,
            uses_pairs: published.uses_pairs(name),
            value: Some(figure.value),
            deviation: figure.deviation,
            count: None,
            source: format!("published: {}", published.source),
            notes: String::new(),
        })
    }

    /// In the order of [`HEADER`].
    fn line(&self, dataset: &str, score: &str) -> [String; 9] {
        let fields = [
            self.method,
            &self.uses_pairs.to_string(),
            dataset,
            score,
            &or_empty(self.value),
            &or_empty(self.deviation),
            &or_empty(self.count),
            &self.source,
            &self.notes,
        ];
        fields.map(spreadsheet_text)
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
