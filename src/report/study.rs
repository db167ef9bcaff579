//! A study's page.

use std::path::PathBuf;

use anyhow::Result;
use factorflow_report::{Chart, Page};

use super::{
    PAGE,
    curves::{Curve, curves},
};
use crate::study::{Outcome, Results, statistics::rank_correlation, tables};

/// Fewer runs than this have no rank correlation worth showing.
const FEWEST_RUNS: usize = 3;

/// Writes the page and the tables into the study's folder.
pub(crate) fn report_study(results: &Results) -> Result<PathBuf> {
    tables::write(results)?;
    let plan = &results.plan;
    let mut page = Page::new(&plan.title);
    for table in tables::typeset(results) {
        page.text(&table.caption);
        page.table(&table.header(), &table.rows);
        table.notes.iter().for_each(|note| page.text(note));
    }

    page.heading("Each seed");
    let labels: Vec<String> = plan.rows.iter().map(|row| row.label()).collect();
    let strips = |(dataset, score): (usize, &String)| {
        let values = |row| results.cell(row, dataset, score).into_iter().map(|(_, value)| value).collect();
        let groups: Vec<_> = labels.iter().cloned().zip((0..labels.len()).map(values)).collect();
        Chart::points(&format!("{} {score}", plan.datasets[dataset]), &groups)
    };
    page.charts(&plan.columns().map(strips).collect::<Vec<_>>());

    let main =
        |name: &str| curves(&results.folder.run(name)).into_iter().filter(|curve| curve.stage == "main").collect();
    let logs: Vec<Vec<Curve>> = plan.runs.iter().map(|run| main(&run.name)).collect();
    page.heading("Losses");
    page.text("Against steps, with a curve for each run. Each term is shown before its weight.");
    page.legend(&labels);
    for (dataset, name) in plan.datasets.iter().enumerate() {
        let runs: Vec<usize> = (0..logs.len()).filter(|&run| plan.runs[run].dataset == dataset).collect();
        // Methods give one name to terms of different sizes, so each has charts of its own.
        for method in distinct(plan.rows.iter().map(|row| &row.method)) {
            let runs: Vec<_> =
                runs.iter().copied().filter(|&run| plan.rows[plan.runs[run].row].method == *method).collect();
            let overlaid = |term: &String| {
                let curve = |&run: &usize| Some((plan.runs[run].row, &find(&logs[run], term)?.points[..]));
                Chart::curves(term, &runs.iter().filter_map(curve).collect::<Vec<_>>())
            };
            page.subheading(&format!("{method} on {name}"));
            page.charts(&terms(&logs, &runs).into_iter().map(overlaid).collect::<Vec<_>>());
        }
    }
    add_correlations(&mut page, results, &logs);

    page.heading("Runs");
    let link = |(run, outcome): (&crate::study::Run, &Outcome)| {
        let (path, remark) = match outcome {
            Outcome::Scored(_) => (Some(format!("runs/{}/{PAGE}", run.name)), ""),
            Outcome::Failed => (Some(format!("logs/{}.log", run.name)), "failed"),
            Outcome::Unfinished => (None, "is not finished"),
        };
        (format!("{}, {}, seed {}", labels[run.row], plan.datasets[run.dataset], run.seed), path, remark.to_owned())
    };
    page.links(&plan.runs.iter().zip(&results.outcomes).map(link).collect::<Vec<_>>());
    super::write(&page, results.folder.path())
}

/// The manifold paper's Figure 7, for each method and dataset.
fn add_correlations(page: &mut Page, results: &Results, logs: &[Vec<Curve>]) {
    let plan = &results.plan;
    page.heading("Losses against scores");
    page.text(&format!(
        "Spearman's rank correlation, over a method's runs, between a term's mean in the last tenth of training and a \
         score. It needs {FEWEST_RUNS} runs, and says little with fewer than ten."
    ));
    let header: Vec<_> = ["term".to_owned()].into_iter().chain(plan.scores.iter().cloned()).collect();
    for (dataset, name) in plan.datasets.iter().enumerate() {
        for method in distinct(plan.rows.iter().map(|row| &row.method)) {
            let belongs = |&run: &usize| {
                let (scored, run) = (matches!(results.outcomes[run], Outcome::Scored(_)), &plan.runs[run]);
                scored && run.dataset == dataset && plan.rows[run.row].method == *method
            };
            let runs: Vec<usize> = (0..logs.len()).filter(belongs).collect();
            let cell = |term: &String, score: &String| {
                let pair = |&run: &usize| Some((find(&logs[run], term)?.last(), results.outcomes[run].score(score)?));
                let pairs: Vec<_> = runs.iter().filter_map(pair).collect();
                let value = rank_correlation(&pairs).filter(|_| pairs.len() >= FEWEST_RUNS);
                value.map_or("-".to_owned(), |value| format!("{value:+.2}"))
            };
            let row = |term: &String| {
                [term.clone()].into_iter().chain(plan.scores.iter().map(|score| cell(term, score))).collect()
            };
            if runs.len() >= FEWEST_RUNS {
                page.subheading(&format!("{method} on {name}, {} runs", runs.len()));
                page.table(&header, &terms(logs, &runs).into_iter().map(row).collect::<Vec<_>>());
            }
        }
    }
}

fn find<'a>(log: &'a [Curve], term: &str) -> Option<&'a Curve> {
    log.iter().find(|curve| curve.term == term)
}

fn terms<'a>(logs: &'a [Vec<Curve>], runs: &[usize]) -> Vec<&'a String> {
    distinct(runs.iter().flat_map(|&run| &logs[run]).map(|curve| &curve.term))
}

/// In the order of first appearance.
fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
