//! The pictures and tables that `train` and `evaluate` make unasked.

use std::path::Path;

use anyhow::Result;
use factorflow_core::{Model, Sampler, Solver, Spread, random_pair, score::Report};
use factorflow_data::Dataset;
use factorflow_report::{Picture, Sheet, draw_heat_map, scatter, text_table};
use ndarray::Axis;

use crate::{
    figure_flags::{FigureFlags, Titles},
    output::write_figure,
    swaps::{Group, Swapper, sheet},
};

/// Euler steps for a picture that nobody asked for. The run's own solver may take minutes.
const QUICK_STEPS: usize = 10;
/// Rows in a plot of subspaces.
pub(crate) const SPREAD_ROWS: usize = 2000;
/// Pixels a side of one such plot, and the most factors that it is drawn for.
const PLOT_SIZE: usize = 120;
const PLOTTED_FACTORS: usize = 12;

pub(crate) fn quick_sampler(model: &Model) -> Sampler {
    let mut sampler = model.config().sampler();
    if sampler.solver == Solver::Dopri5 {
        sampler.solver = Solver::Euler;
        sampler.steps = QUICK_STEPS;
    }
    sampler.steps = sampler.steps.min(2 * QUICK_STEPS);
    sampler
}

/// A column for each unit, and a row for each factor, which colours the points. All plots have one scale.
pub(crate) fn subspace_sheet(model: &Model, dataset: &Dataset, spread: &Spread) -> Sheet {
    let reach = spread.points.iter().fold(0.0, |reach: f32, value| reach.max(value.abs()));
    let plots = |values: Vec<f64>| -> Vec<_> {
        spread.points.axis_iter(Axis(1)).map(|points| scatter(points, &values, reach, PLOT_SIZE)).collect()
    };
    let mut rows = vec![(String::new(), plots(vec![0.0; spread.rows.len()]))];
    if let Some(labels) = dataset.labels() {
        let values = labels.values().select(Axis(0), &spread.rows);
        let factors = labels.names().iter().zip(values.columns()).take(PLOTTED_FACTORS);
        rows = factors.map(|(name, values)| (name.clone(), plots(values.to_vec()))).collect();
    }
    let columns = spread.deviations.iter().enumerate().map(|(unit, deviation)| format!("unit {unit}\n{deviation:.1e}"));
    let title = format!(
        "Subspaces at step {}\nEach unit's first two principal components, at one scale, under its standard deviation. \
         Colours run from a factor's lowest value (dark blue) to its highest (red).",
        model.step()
    );
    Sheet { title, columns: columns.collect(), rows }
}

/// Draws the swaps of the same few pairs, whatever the step, so that a run's sheets can be compared.
pub(crate) fn swap_sheet(model: &Model, dataset: &Dataset, groups: &[Group], pairs: usize) -> Result<Picture> {
    let sampler = quick_sampler(model);
    let rows: Vec<usize> =
        (0..pairs).flat_map(|index| <[usize; 2]>::from(random_pair(0, index, dataset.len()))).collect();
    let items = model.try_rows(dataset, &rows)?;
    let swapped = Swapper::new(model, sampler, 0).swap(&items, &vec![groups; pairs], 0)?;
    Ok(sheet(model, &swapped, groups).render())
}

/// Draws codes against factors, if a score made such a matrix.
pub(crate) fn write_heat_map(report: &Report, flags: &FigureFlags, path: &Path) -> Result<()> {
    let Some(matrix) = &report.matrix else { return Ok(()) };
    let mut titles =
        Titles { title: matrix.title.to_owned(), rows: matrix.codes.clone(), columns: matrix.factors.clone() };
    let values = matrix.values.select(Axis(0), &flags.apply(&mut titles, matrix.factors.len())?);
    write_figure(&draw_heat_map(&titles.title, values.view(), &titles.rows, &titles.columns), path)
}

pub(crate) fn number(value: f64) -> String {
    if value == 0.0 || value.abs() >= 0.01 { format!("{value:.4}") } else { format!("{value:.6}") }
}

/// Each score, with those of the other columns that any score has.
fn score_table(report: &Report) -> String {
    type Cell<'a> = &'a dyn Fn(&str) -> Option<String>;
    let find = |values: &[(&str, f64)], key: &str| values.iter().find(|own| own.0 == key).map(|own| number(own.1));
    let spread = |key: &str, part: usize| report.spread(key).map(|spread| number(spread[part]));
    let all: [(&str, Cell); 8] = [
        ("score", &|key| Some(key.to_owned())),
        (if report.repeats.is_empty() { "value" } else { "mean" }, &|key| find(&report.scores, key)),
        ("deviation", &|key| spread(key, 0)),
        ("lowest", &|key| spread(key, 1)),
        ("highest", &|key| spread(key, 2)),
        ("chance", &|key| find(&report.chance.as_ref()?.levels, key)),
        ("shuffled", &|key| find(&report.chance.as_ref()?.shuffled, key)),
        ("remark", &|key| report.unsound.iter().any(|own| own.0 == key).then(|| "unsound".to_owned())),
    ];
    let columns: Vec<_> =
        all.iter().filter(|(_, cell)| report.scores.iter().any(|(key, _)| cell(key).is_some())).collect();
    let row = |(key, _): &(&str, f64)| columns.iter().map(|(_, cell)| cell(key).unwrap_or_default()).collect();
    let header: Vec<&str> = columns.iter().map(|(name, _)| *name).collect();
    text_table(&header, &report.scores.iter().map(row).collect::<Vec<_>>())
}

/// The scores, then each factor's part in them, then what was left out and why.
pub(crate) fn score_tables(report: &Report) -> String {
    let mut parts = Vec::new();
    if !report.scores.is_empty() {
        parts.push(score_table(report));
    }
    let shown = [
        "dci.completeness",
        "dci.informativeness",
        "dci_stable.completeness",
        "dci_stable.informativeness",
        "mig",
        "swap.success",
        "swap.preservation",
        "swap.judge_accuracy",
    ];
    let columns: Vec<_> = report.per_factor.iter().filter(|(key, _)| shown.contains(key)).collect();
    if !columns.is_empty() {
        let header: Vec<&str> = ["factor"].into_iter().chain(columns.iter().map(|(key, _)| *key)).collect();
        let row = |(factor, name): (usize, &String)| {
            let values =
                columns.iter().map(|(_, values)| values[factor].map_or("-".to_owned(), |value| format!("{value:.3}")));
            [name.clone()].into_iter().chain(values).collect()
        };
        parts.push(text_table(&header, &report.factors.iter().enumerate().map(row).collect::<Vec<_>>()));
    }
    let skipped = report.skipped.iter().map(|(key, reason)| format!("{key} is left out: {reason}\n"));
    parts.push(skipped.chain(report.notes.iter().map(|note| format!("Note: {note}\n"))).collect());
    parts.join("\n")
}
