//! A study's page.

use std::{collections::HashSet, path::PathBuf};

use factorflow_report::{Chart, Curve, PAGE_FILE, Page};

use crate::{PlannedRun, Results, error::Result, results::Standing, statistics::rank_correlation, write::write_whole};

/// Fewer runs than this have no rank correlation worth showing.
const FEWEST_RUNS: usize = 3;

/// A run with the losses of its main stage.
struct LoggedRun<'a> {
    row: usize,
    standing: &'a Standing,
    curves: Vec<Curve>,
}

/// The runs of one method on one dataset. Methods give one name to terms of different sizes, so they are kept apart.
struct Cohort<'a> {
    title: String,
    runs: Vec<LoggedRun<'a>>,
}

impl Results<'_> {
    /// Writes the tables and the page into the study's folder, and gives the page's path.
    pub fn write_report(&self) -> Result<PathBuf> {
        self.write_tables()?;
        let labels: Vec<String> = self.plan.rows.iter().map(|row| row.label()).collect();
        let cohorts = self.cohorts();

        let mut page = Page::new(&self.plan.title);
        for table in self.typeset() {
            page.text(&table.caption);
            page.table(&table.header(), &table.rows);
            table.notes.iter().for_each(|note| page.text(note));
        }
        self.add_seeds(&mut page, &labels);
        add_losses(&mut page, &cohorts, &labels);
        add_correlations(&mut page, &cohorts, &self.plan.scores);
        self.add_links(&mut page, &labels);

        let path = self.folder.path().join(PAGE_FILE);
        write_whole(&path, page.to_html().as_bytes())?;
        Ok(path)
    }

    fn cohorts(&self) -> Vec<Cohort<'_>> {
        let plan = self.plan;
        let mut cohorts = Vec::new();
        for (dataset, name) in plan.datasets.iter().enumerate() {
            for method in distinct(plan.rows.iter().map(|row| &row.method)) {
                let belongs = |run: &PlannedRun| run.dataset == dataset && plan.rows[run.row].method == *method;
                let runs = self.runs().filter(|(run, _)| belongs(run));
                let runs = runs.map(|(run, standing)| LoggedRun { row: run.row, standing, curves: self.curves(run) });
                cohorts.push(Cohort { title: format!("{method} on {name}"), runs: runs.collect() });
            }
        }
        cohorts.retain(|cohort| cohort.runs.iter().any(|run| !run.curves.is_empty()));
        cohorts
    }

    fn curves(&self, run: &PlannedRun) -> Vec<Curve> {
        let mut curves = Curve::of_run(&self.folder.run(run));
        curves.retain(|curve| curve.stage == "main");
        for curve in &mut curves {
            curve.term = curve.part.map_or_else(|| curve.term.clone(), |part| format!("{part}: {}", curve.term));
        }
        curves
    }

    fn add_seeds(&self, page: &mut Page, labels: &[String]) {
        let chart = |(dataset, score): (usize, &String)| {
            let values = (0..labels.len()).map(|row| self.values(row, dataset, score));
            let strips: Vec<_> = labels.iter().cloned().zip(values).collect();
            Chart::points(&format!("{} {score}", self.plan.datasets[dataset]), &strips)
        };
        page.heading("Each seed");
        page.charts(&self.plan.columns().map(chart).collect::<Vec<_>>());
    }

    fn add_links(&self, page: &mut Page, labels: &[String]) {
        let link = |(run, standing): (&PlannedRun, &Standing)| {
            let text = format!("{}, {}, seed {}", labels[run.row], self.plan.datasets[run.dataset], run.seed);
            let (path, remark) = match standing {
                Standing::Scored(_) if run.codes.is_some() => (None, "is another program's codes"),
                Standing::Scored(_) => (Some(format!("runs/{}/{PAGE_FILE}", run.name)), ""),
                Standing::Failed => (Some(format!("logs/{}.log", run.name)), "failed"),
                Standing::Unfinished => (None, "is not finished"),
            };
            (text, path, remark.to_owned())
        };
        page.heading("Runs");
        page.links(&self.runs().map(link).collect::<Vec<_>>());
    }
}

fn add_losses(page: &mut Page, cohorts: &[Cohort], labels: &[String]) {
    page.heading("Losses");
    page.text("Against steps, with a curve for each run. Each term is shown before its weight.");
    page.legend(labels);
    for Cohort { title, runs } in cohorts {
        let chart = |term: &String| {
            let curves: Vec<_> = runs.iter().filter_map(|run| Some((run.row, &run.curve(term)?.points[..]))).collect();
            Chart::curves(term, &curves)
        };
        page.subheading(title);
        page.charts(&terms(runs).into_iter().map(chart).collect::<Vec<_>>());
    }
}

/// The manifold paper's Figure 7, for each method and dataset.
fn add_correlations(page: &mut Page, cohorts: &[Cohort], scores: &[String]) {
    page.heading("Losses against scores");
    page.text(&format!(
        "Spearman's rank correlation, over a method's runs, between a term's mean in the last tenth of training and a \
         score. It needs {FEWEST_RUNS} runs, and says little with fewer than ten."
    ));
    let header = [&["term".to_owned()], scores].concat();
    for Cohort { title, runs } in cohorts {
        let scored: Vec<_> = runs.iter().filter(|run| run.standing.scored().is_some()).collect();
        if scored.len() < FEWEST_RUNS {
            continue;
        }
        let line = |term: &String| {
            let mut line = vec![term.clone()];
            line.extend(scores.iter().map(|score| correlation(&scored, term, score)));
            line
        };
        page.subheading(&format!("{title}, {} runs", scored.len()));
        page.table(
            &header,
            &terms(scored.iter().copied())
                .into_iter()
                .filter(|term| !term.starts_with(Curve::SCORES))
                .map(line)
                .collect::<Vec<_>>(),
        );
    }
}

fn correlation(runs: &[&LoggedRun], term: &str, score: &str) -> String {
    let pair = |run: &&LoggedRun| Some((run.curve(term)?.last(), run.standing.score(score)?));
    let pairs: Vec<_> = runs.iter().filter_map(pair).collect();
    match rank_correlation(&pairs) {
        Some(value) if pairs.len() >= FEWEST_RUNS => format!("{value:+.2}"),
        _ => "-".to_owned(),
    }
}

impl LoggedRun<'_> {
    fn curve(&self, term: &str) -> Option<&Curve> {
        self.curves.iter().find(|curve| curve.term == term)
    }
}

fn terms<'a>(runs: impl IntoIterator<Item = &'a LoggedRun<'a>>) -> Vec<&'a String> {
    distinct(runs.into_iter().flat_map(|run| &run.curves).map(|curve| &curve.term))
}

/// In the order of first appearance.
fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
