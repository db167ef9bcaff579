//! Runs the scores that were asked for.

mod beta_vae;
mod chance;
mod dci;
pub(crate) mod draws;
mod explicitness;
mod factor_vae;
mod infomec;
mod irs;
mod mig;
mod sap;
mod tad;
mod unfairness;
mod units;
mod unsupervised;

pub use units::{assign_units, match_units};

use crate::evaluation::{Evaluation, Options, Protocol};
use crate::inputs::Inputs;
use crate::{Factors, Metric, Result};
use mig::Information;
use ndarray::{Array2, ArrayView2, ArrayView3};

/// Scores `codes`, `[rows, codes]`, against `factors`.
///
/// MIG-PCA and MIG-KM score `units`, `[rows, units, width]`; without them, each code is a unit of width 1. A score that
/// is undefined for these inputs is listed in [`Evaluation::skipped`], and the others are still given. The result is
/// the same on any number of threads, and no score depends on which others were asked for.
///
/// # Errors
///
/// If the inputs are empty, too wide, not finite or of different lengths, or if the split does not fit the rows.
pub fn evaluate(
    codes: ArrayView2<f32>,
    units: Option<ArrayView3<f32>>,
    factors: &Factors,
    options: &Options,
) -> Result<Evaluation> {
    let inputs = &Inputs::new(codes.view(), units.as_ref().map(|units| units.view()), factors, options)?;
    let evaluation = score(inputs, options);
    Ok(Evaluation { chance: chance::chance(inputs, options, &evaluation), ..evaluation })
}

/// [`Metric::Unsupervised`], for rows that have no factors.
#[doc(hidden)]
pub fn evaluate_unlabelled(codes: ArrayView2<f32>, seed: u64) -> Result<Evaluation> {
    let constant = Factors::from_classes(Array2::zeros((codes.nrows(), 1)).view(), vec![String::new()])?;
    let options = Options { metrics: vec![Metric::Unsupervised], seed, ..Options::default() };
    let mut evaluation = score(&Inputs::new(codes.view(), None, &constant, &options)?, &options);
    evaluation.protocol.departures.retain(|note| constant.notes(false).all(|own| own != *note));
    Ok(evaluation)
}

fn score(inputs: &Inputs, options: &Options) -> Evaluation {
    let mut evaluation = nothing_yet(inputs, options);
    let out = &mut evaluation;
    // Each of these serves two metrics.
    let (mut fits, mut information) = (None, None);

    for &metric in Metric::ALL.iter().filter(|metric| options.metrics.contains(metric)) {
        let key = metric.name();
        let whole = match metric {
            Metric::BetaVae => beta_vae::beta_vae(inputs, out).map(|score| out.record(key, Ok(score))),
            Metric::FactorVae => factor_vae::factor_vae(inputs, out).map(|score| out.record(key, Ok(score))),
            Metric::Dci | Metric::Downstream => {
                let fits = fits.get_or_insert_with(|| dci::fit(inputs, metric, out)).as_ref().map_err(String::clone);
                fits.map(|fits| match metric {
                    Metric::Dci => dci::dci(fits, metric, out),
                    _ => dci::downstream(inputs, fits, out),
                })
            }
            Metric::DciStable => dci::fit(inputs, metric, out).map(|fits| dci::dci(&fits, metric, out)),
            Metric::Mig | Metric::Modularity => {
                let information = information.get_or_insert_with(|| Information::binned(inputs, inputs.codes, out));
                if metric == Metric::Mig {
                    information.gaps("codes").map(|gaps| out.record_mean(key, Ok(gaps)))
                } else {
                    information.modularity().map(|score| out.record(key, Ok(score)))
                }
            }
            Metric::MigPca => mig::mig_pca(inputs, out).map(|gaps| out.record_mean(key, Ok(gaps))),
            Metric::MigKm => mig::mig_km(inputs, out).map(|gaps| out.record_mean(key, Ok(gaps))),
            Metric::Sap => sap::sap(inputs, out),
            Metric::Explicitness => {
                explicitness::explicitness(inputs, out).map(|areas| out.record_mean(key, Ok(areas)))
            }
            Metric::Infomec => infomec::infomec(inputs, out),
            Metric::Tad => tad::tad(inputs, out),
            Metric::Irs => irs::irs(inputs, out).map(|score| out.record(key, Ok(score))),
            Metric::Unfairness => unfairness::unfairness(inputs, out),
            Metric::Unsupervised => unsupervised::unsupervised(inputs, out),
        };
        if let Err(reason) = whole {
            out.skipped.extend(metric.keys().iter().map(|&key| (key, reason.clone())));
        }
    }
    evaluation.mutual_information = information.map(|information| information.matrix);
    evaluation
}

fn nothing_yet(inputs: &Inputs, options: &Options) -> Evaluation {
    Evaluation {
        scores: Vec::new(),
        skipped: Vec::new(),
        protocol: protocol(inputs, options),
        importance: None,
        stable_importance: None,
        mutual_information: None,
        per_factor: Vec::new(),
        unsound: Vec::new(),
        chance: None,
    }
}

fn protocol(inputs: &Inputs, options: &Options) -> Protocol {
    let names = inputs.factors.names().iter().enumerate();
    let continuous = names.filter(|&(factor, _)| inputs.factors.is_continuous(factor));
    let treatment = if options.bin_continuous { "bins" } else { "regression" };
    Protocol {
        seed: options.seed,
        rows: inputs.codes.nrows(),
        codes: inputs.codes.ncols(),
        factors: inputs.factors.names().to_vec(),
        factor_sizes: inputs.factors.sizes(),
        continuous: continuous.map(|(_, name)| (name.clone(), treatment)).collect(),
        full_grid: inputs.factors.is_full_grid(),
        split: options.split,
        train_rows: inputs.train.len(),
        test_rows: inputs.test.len(),
        sample_rows: inputs.sample.len(),
        bins: mig::BINS,
        settings: Default::default(),
        departures: inputs.factors.notes(options.bin_continuous).collect(),
    }
}
