//! A study's table: our cells, the published figures beside them, and differences over paired seeds.

mod differences;
mod latex;
mod long;
mod notes;

use factorflow_report::Typeset;

use self::{differences::differences, notes::notes};
use crate::{
    Plan, Results,
    error::Result,
    file::Statistic,
    plan::marked,
    statistics::{deviation, mean, median},
    write::write_whole,
};

/// A way to write a study's table.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum TableFormat {
    /// With the differences, and the notes below.
    Markdown,
    /// For a paper, with the package booktabs.
    Latex,
    /// One line for each cell, at full precision.
    Csv,
}

const FILES: [(&str, TableFormat); 3] =
    [("table.md", TableFormat::Markdown), ("table.tex", TableFormat::Latex), ("table.csv", TableFormat::Csv)];

/// What a line of the table shows.
enum Subject<'a> {
    /// A row of the plan.
    Ours(usize),
    /// The number of its source, and its name there.
    Published(usize, &'a str),
}

impl Results<'_> {
    /// The table of what has been scored.
    pub fn table(&self, format: TableFormat) -> String {
        match format {
            TableFormat::Markdown => self.typeset().iter().map(Typeset::to_markdown).collect::<Vec<_>>().join("\n"),
            TableFormat::Latex => latex::latex(self),
            TableFormat::Csv => long::csv(self),
        }
    }

    /// Writes the table into the study's folder, in every format.
    pub(crate) fn write_tables(&self) -> Result<()> {
        for (name, format) in FILES {
            write_whole(&self.folder.path().join(name), self.table(format).as_bytes())?;
        }
        Ok(())
    }

    /// The table, and one of differences if the study compares rows.
    pub(crate) fn typeset(&self) -> Vec<Typeset> {
        let plan = self.plan;
        let statistic = if plan.statistic == Statistic::Mean { "mean ± standard deviation" } else { "median" };
        let mut columns = vec![(String::new(), "Method".to_owned())];
        columns.extend(plan.columns().map(|(dataset, score)| (plan.datasets[dataset].clone(), score.clone())));
        let line = |subject| match subject {
            Subject::Ours(row) => self.our_line(row, None),
            Subject::Published(source, name) => published_line(plan, source, name),
        };
        let rows = subjects(plan).into_iter().map(line).collect();
        let caption = format!("{}: {statistic} of n seeds.", plan.title);

        let mut tables = vec![Typeset { caption, columns, rows, notes: notes(self) }];
        if !plan.compare.is_empty() {
            tables.push(differences(self, |dataset, score| format!("{dataset} {score}")));
        }
        tables
    }

    /// A cell gives its number of seeds, unless that is the one which is `said` elsewhere.
    fn our_line(&self, row: usize, said: Option<usize>) -> Vec<String> {
        let mut line = vec![self.plan.rows[row].label()];
        line.extend(self.plan.columns().map(|(dataset, score)| self.our_cell(row, dataset, score, said)));
        line
    }

    /// The mean or the median of a cell.
    fn centre(&self, row: usize, dataset: usize, score: &str) -> Option<f64> {
        let values = self.values(row, dataset, score);
        if self.plan.statistic == Statistic::Mean { mean(&values) } else { median(&values) }
    }

    fn our_cell(&self, row: usize, dataset: usize, score: &str, said: Option<usize>) -> String {
        let values = self.values(row, dataset, score);
        let summary = match (self.centre(row, dataset, score), deviation(&values)) {
            (Some(mean), Some(deviation)) if self.plan.statistic == Statistic::Mean => {
                format!("{} ± {}", number(mean), like(mean, deviation))
            }
            (centre, _) => centre.map_or("-".to_owned(), number),
        };
        let unsound = self.unsound(row, dataset, score);
        let remarks = [
            (said != Some(values.len())).then(|| format!("n={}", values.len())),
            (unsound > 0).then(|| format!("{unsound} unsound")),
        ];
        let remarks = remarks.into_iter().flatten().reduce(|count, unsound| format!("{count}, {unsound}"));
        summary + &remarks.map(|remarks| format!(" ({remarks})")).unwrap_or_default()
    }
}

fn published_line(plan: &Plan, source: usize, name: &str) -> Vec<String> {
    let published = &plan.published[source];
    let mut line = vec![format!("{}, published ({})", marked(name, published.uses_pairs(name)), source + 1)];
    for dataset in &plan.datasets {
        for score in 0..plan.scores.len() {
            let figure = published.figure(name, dataset, score);
            line.push(figure.map_or("-", |figure| figure.text).to_owned());
        }
    }
    line
}

/// Each of our rows, followed by the published ones of its name. Methods that are only published come last.
fn subjects(plan: &Plan) -> Vec<Subject<'_>> {
    let published = |is_wanted: &dyn Fn(&str) -> bool| {
        let mut subjects = Vec::new();
        for (source, published) in plan.published.iter().enumerate() {
            let names = published.rows.keys().filter(|name| is_wanted(name));
            subjects.extend(names.map(|name| Subject::Published(source, name)));
        }
        subjects
    };
    let mut subjects = Vec::new();
    for (row, variant) in plan.rows.iter().enumerate() {
        subjects.push(Subject::Ours(row));
        subjects.extend(published(&|name| name == variant.name));
    }
    subjects.extend(published(&|name| plan.rows.iter().all(|variant| variant.name != name)));
    subjects
}

/// Three decimals, or as many digits for a small number.
fn number(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.01 { format!("{value:.2e}") } else { format!("{value:.3}") }
}

/// A companion of `value`, such as its deviation, in the same form.
fn like(value: f64, companion: f64) -> String {
    if number(value).contains('e') { format!("{companion:.1e}") } else { format!("{companion:.3}") }
}
