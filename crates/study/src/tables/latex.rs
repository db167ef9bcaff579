//! The tables as a paper has them.

use factorflow_report::{Manuscript, Typeset};

use super::{Subject, differences::differences, notes, published_line, subjects};
use crate::{Results, file::Statistic};

/// The usual name of each score. One that is not here is called by its key.
const NAMES: [(&str, &str); 39] = [
    ("beta_vae", "β-VAE"),
    ("factor_vae", "FactorVAE"),
    ("dci.disentanglement", "DCI"),
    ("dci.completeness", "DCI completeness"),
    ("dci.informativeness", "DCI informativeness"),
    ("dci_stable.disentanglement", "Stable DCI"),
    ("dci_stable.completeness", "Stable DCI completeness"),
    ("dci_stable.informativeness", "Stable DCI informativeness"),
    ("mig", "MIG"),
    ("mig_pca", "MIG-PCA"),
    ("mig_km", "MIG-KM"),
    ("sap", "SAP"),
    ("modularity", "Modularity"),
    ("explicitness", "Explicitness"),
    ("tad", "TAD"),
    ("tad.captured", "Attributes captured"),
    ("sap.continuous", "SAP (continuous)"),
    ("infomec.modularity", "InfoM"),
    ("infomec.compactness", "InfoC"),
    ("infomec.explicitness", "InfoE"),
    ("downstream.acc", "Accuracy"),
    ("downstream.acc100", "Accuracy (100)"),
    ("downstream.acc1000", "Accuracy (1,000)"),
    ("downstream.efficiency100", "Efficiency (100)"),
    ("downstream.efficiency1000", "Efficiency (1,000)"),
    ("irs", "IRS"),
    ("unfairness", "Unfairness"),
    ("unfairness.max", "Unfairness (max)"),
    ("unsupervised.total_correlation", "Total correlation"),
    ("unsupervised.wasserstein", "Wasserstein correlation"),
    ("unsupervised.wasserstein_norm", "Wasserstein correlation (normalised)"),
    ("unsupervised.mutual_information", "Mutual information"),
    ("swap.success", "Swap success"),
    ("swap.preservation", "Swap preservation"),
    ("reconstruction", "MSE"),
    ("lpips", "LPIPS"),
    ("frechet", "Fréchet distance"),
    ("kid", "KID"),
    ("fid", "FID"),
];
const LOWER_IS_BETTER: [&str; 7] = ["unfairness", "unsupervised", "reconstruction", "lpips", "frechet", "kid", "fid"];
const DATASETS: [(&str, &str); 9] = [
    ("cars3d", "Cars3D"),
    ("celeba", "CelebA"),
    ("dsprites", "dSprites"),
    ("faust", "FAUST"),
    ("mpi3d-real", "MPI3D-real"),
    ("mpi3d-realistic", "MPI3D-realistic"),
    ("mpi3d-toy", "MPI3D-toy"),
    ("shapes3d", "Shapes3D"),
    ("smallnorb", "SmallNORB"),
];

fn is_lower_better(key: &str) -> bool {
    key.split('.').next().is_some_and(|metric| LOWER_IS_BETTER.contains(&metric))
}

fn named(names: &[(&str, &str)], key: &str) -> String {
    names.iter().find(|(own, _)| *own == key).map_or(key, |(_, name)| name).to_owned()
}

pub(super) fn latex(results: &Results) -> String {
    let plan = results.plan;
    let folder = std::path::absolute(results.folder.path()).unwrap_or_default();
    let label = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut text = scores(results, label.clone()).to_latex();
    if !plan.compare.is_empty() {
        let title = |dataset: &str, score: &str| format!("{} {}", named(&DATASETS, dataset), named(&NAMES, score));
        let (table, label) = (differences(results, title), format!("{label}-differences"));
        text += &format!("\n{}", Manuscript { table, label, ..Manuscript::default() }.to_latex());
    }
    text
}

fn scores(results: &Results, label: String) -> Manuscript {
    let plan = results.plan;
    let ours = || 0..plan.rows.len();
    let counts =
        plan.columns().flat_map(|(dataset, score)| ours().map(move |row| results.values(row, dataset, score).len()));
    let seeds = counts.max().unwrap_or(0);

    let mut columns = vec![(String::new(), "Method".to_owned())];
    columns.extend(plan.columns().map(|(dataset, score)| {
        let arrow = if is_lower_better(score) { '↓' } else { '↑' };
        (named(&DATASETS, &plan.datasets[dataset]), format!("{} {arrow}", named(&NAMES, score)))
    }));
    let (mut rows, mut bold) = (Vec::new(), Vec::new());
    for subject in subjects(plan) {
        match subject {
            Subject::Published(source, name) => rows.push(published_line(plan, source, name)),
            Subject::Ours(row) => {
                let best =
                    (1..).zip(plan.columns()).filter(|&(_, (dataset, score))| is_best(results, row, dataset, score));
                bold.extend(best.map(|(column, _)| (rows.len(), column)));
                rows.push(results.our_line(row, Some(seeds)));
            }
        }
    }
    let caption = match (seeds, plan.statistic) {
        (0, _) => format!("{}.", plan.title),
        (1, _) => format!("{}. One seed.", plan.title),
        (_, Statistic::Mean) => format!("{}. Mean ± standard deviation of {seeds} seeds.", plan.title),
        (_, Statistic::Median) => format!("{}. Median of {seeds} seeds.", plan.title),
    };
    let mut notes = notes::on_marks(plan);
    match plan.evaluate.on.as_deref().map(str::to_lowercase).as_deref() {
        Some("holdout") => notes.push("Scored on held-out rows.".to_owned()),
        Some("train") => notes.push("Scored on the training rows.".to_owned()),
        _ => {}
    }
    Manuscript { table: Typeset { caption, columns, rows, notes }, label, bold, remarks: notes::on_runs(results) }
}

/// Among the measured rows, if several have the score. Rows that print the same figure are all the best.
fn is_best(results: &Results, row: usize, dataset: usize, score: &str) -> bool {
    let sign = if is_lower_better(score) { -1.0 } else { 1.0 };
    let printed = |row: usize| Some(sign * super::number(results.centre(row, dataset, score)?).parse::<f64>().ok()?);
    let all: Vec<f64> = (0..results.plan.rows.len()).filter_map(printed).collect();
    all.len() > 1 && printed(row).is_some_and(|own| all.iter().all(|&other| other <= own))
}
