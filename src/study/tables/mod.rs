//! A study's table: our cells, the published figures beside them, and differences over paired seeds.

mod differences;
mod long;

use std::collections::BTreeSet;

use anyhow::Result;
use factorflow_core::write_atomically;
use factorflow_report::Typeset;

use self::{differences::differences, long::csv};
use super::{
    Outcome, Results,
    file::{Published, Statistic},
    plan::marked,
    statistics::{deviation, mean, median},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Markdown,
    /// For the package booktabs
    Latex,
    /// One line for each cell
    Csv,
}

pub(crate) fn text(results: &Results, format: Format) -> Result<String> {
    let joined = |one: fn(&Typeset) -> String| typeset(results).iter().map(one).collect::<Vec<_>>().join("\n");
    match format {
        Format::Markdown => Ok(joined(Typeset::to_markdown)),
        Format::Latex => Ok(joined(Typeset::to_latex)),
        Format::Csv => csv(results),
    }
}

/// Writes the table into the study's folder, in every format.
pub(crate) fn write(results: &Results) -> Result<()> {
    for (name, format) in [("table.md", Format::Markdown), ("table.tex", Format::Latex), ("table.csv", Format::Csv)] {
        write_atomically(&results.folder.path().join(name), text(results, format)?.as_bytes())?;
    }
    Ok(())
}

enum Line<'a> {
    Ours(usize),
    /// The number of its source, and its name there.
    Published(usize, &'a str),
}

/// Each of our rows, followed by the published ones of its name. Methods that are only published come last.
fn lines(results: &Results) -> Vec<Line<'_>> {
    let plan = &results.plan;
    let published = |keep: &dyn Fn(&str) -> bool| -> Vec<_> {
        let all =
            plan.published.iter().enumerate().flat_map(|(source, own)| own.rows.keys().map(move |name| (source, name)));
        all.filter(|(_, name)| keep(name)).map(|(source, name)| Line::Published(source, name)).collect()
    };
    let ours = plan.rows.iter().enumerate();
    let ours = ours.flat_map(|(index, row)| [Line::Ours(index)].into_iter().chain(published(&|name| name == row.name)));
    ours.chain(published(&|name| plan.rows.iter().all(|row| row.name != name))).collect()
}

/// Three decimals, or as many digits for a small number.
fn number(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.01 { format!("{value:.2e}") } else { format!("{value:.3}") }
}

/// A companion of `value`, such as its deviation, in the same form.
fn like(value: f64, companion: f64) -> String {
    if number(value).contains('e') { format!("{companion:.1e}") } else { format!("{companion:.3}") }
}

fn values(results: &Results, row: usize, dataset: usize, score: &str) -> Vec<f64> {
    results.cell(row, dataset, score).into_iter().map(|(_, value)| value).collect()
}

/// The table, and one of differences if the study compares rows.
pub(crate) fn typeset(results: &Results) -> Vec<Typeset> {
    let plan = &results.plan;
    let ours = |row: usize, (dataset, score): (usize, &String)| {
        let values = values(results, row, dataset, score);
        let cell = match (plan.statistic, mean(&values), deviation(&values)) {
            (Statistic::Mean, Some(mean), Some(deviation)) => format!("{} ± {}", number(mean), like(mean, deviation)),
            _ => median(&values).map_or("-".to_owned(), number),
        };
        match results.unsound(row, dataset, score) {
            0 => format!("{cell} (n={})", values.len()),
            unsound => format!("{cell} (n={}, {unsound} unsound)", values.len()),
        }
    };
    let row = |line: Line| -> Vec<String> {
        match line {
            Line::Ours(row) => {
                [plan.rows[row].label()].into_iter().chain(plan.columns().map(|column| ours(row, column))).collect()
            }
            Line::Published(source, name) => {
                let own = &plan.published[source];
                let label = format!("{}, published ({})", marked(name, has_pairs(own, name)), source + 1);
                let figure =
                    |dataset, score| own.figure(name, dataset, score).map_or("-", |figure| figure.text).to_owned();
                let cells = plan
                    .datasets
                    .iter()
                    .flat_map(|dataset| (0..plan.scores.len()).map(move |score| figure(dataset, score)));
                [label].into_iter().chain(cells).collect()
            }
        }
    };
    let columns = plan.columns().map(|(dataset, score)| (plan.datasets[dataset].clone(), score.clone()));
    let statistic = if plan.statistic == Statistic::Mean { "mean ± standard deviation" } else { "median" };
    let table = Typeset {
        caption: format!("{}: {statistic} of n seeds.", plan.title),
        columns: [(String::new(), "Method".to_owned())].into_iter().chain(columns).collect(),
        rows: lines(results).into_iter().map(row).collect(),
        notes: notes(results),
    };
    [table].into_iter().chain((!plan.compare.is_empty()).then(|| differences(results))).collect()
}

fn has_pairs(published: &Published, name: &str) -> bool {
    published.pairs.iter().any(|paired| paired == name)
}

fn notes(results: &Results) -> Vec<String> {
    let (plan, mut notes) = (&results.plan, Vec::new());
    if plan.rows.iter().any(|row| row.pairs) || plan.published.iter().any(|published| !published.pairs.is_empty()) {
        notes.push("† Weakly supervised: it learns from pairs that differ in few factors.".to_owned());
    }
    notes.extend(
        plan.published.iter().zip(1..).map(|(own, number)| format!("({number}) Not measured here: {}.", own.source)),
    );
    if !plan.changes.overrides.is_empty() {
        let keys: Vec<_> = plan.changes.overrides.iter().map(|(key, value)| format!("{key}={value}")).collect();
        notes.push(format!("Our runs depart from the study's file: {}.", keys.join(", ")));
    }
    let (mut remarks, mut failed) = (BTreeSet::new(), Vec::new());
    for (run, outcome) in plan.runs.iter().zip(&results.outcomes) {
        match outcome {
            Outcome::Scored(scored) => {
                remarks.extend(scored.notes.iter().map(|note| format!("Note: {}.", note.trim_end_matches('.'))));
                let (used, column) = (&scored.protocol["dataset"]["name"], &plan.datasets[run.dataset]);
                let other = used.as_str().filter(|used| !used.starts_with(column.as_str()));
                remarks.extend(other.map(|used| format!("Our figures under {column} are from {used}.")));
            }
            Outcome::Failed => failed.push(run.name.as_str()),
            Outcome::Unfinished => {}
        }
    }
    notes.extend(remarks);
    notes.extend((!failed.is_empty()).then(|| format!("Failed, as their logs tell: {}.", failed.join(", "))));
    let unfinished = results.missing().len() - failed.len();
    notes.extend((unfinished > 0).then(|| format!("{unfinished} of {} runs are not finished.", plan.runs.len())));
    notes
}
