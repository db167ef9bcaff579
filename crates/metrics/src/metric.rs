//! The names of the scores.

use crate::Error;
use std::str::FromStr;

/// A score, or a family of scores that are computed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// Can a linear classifier tell which factor pairs of rows share?
    BetaVae,
    /// Does the code that varies least tell which factor a batch of rows shares?
    FactorVae,
    /// Disentanglement, completeness and informativeness, from gradient-boosted trees.
    Dci,
    /// The mutual information gap between each factor's two best codes.
    Mig,
    /// The gap between units, each reduced to its first principal component.
    MigPca,
    /// The gap between units, each clustered by k-means.
    MigKm,
    /// The gap in how well single codes predict each factor.
    Sap,
    /// Does each code have information about one factor only?
    Modularity,
    /// The area under the ROC curve of a linear classifier on all codes.
    Explicitness,
    /// Modularity, compactness and explicitness, without bins.
    Infomec,
    /// The accuracy of gradient-boosted trees from 100, 1,000 and all training rows.
    Downstream,
    /// Total AUROC difference, for two-valued attributes.
    Tad,
    /// DCI from trees whose steps are bounded, so that the boosting cannot diverge.
    DciStable,
    /// Interventional robustness: how little a code moves while its own factor is held.
    Irs,
    /// How far the prediction of one factor moves when another is changed. Lower is better.
    Unfairness,
    /// How much the codes depend on each other, whatever the factors. Lower is better.
    Unsupervised,
}

impl Metric {
    /// Every metric, in the order that scores are reported.
    pub const ALL: &'static [Metric] = &[
        Self::BetaVae,
        Self::FactorVae,
        Self::Dci,
        Self::DciStable,
        Self::Mig,
        Self::MigPca,
        Self::MigKm,
        Self::Sap,
        Self::Modularity,
        Self::Explicitness,
        Self::Infomec,
        Self::Downstream,
        Self::Tad,
        Self::Irs,
        Self::Unfairness,
        Self::Unsupervised,
    ];

    /// The part of its scores' keys before the dot.
    pub fn name(self) -> &'static str {
        let key = self.keys()[0];
        key.split_once('.').map_or(key, |(name, _)| name)
    }

    /// The keys of its scores.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::BetaVae => &["beta_vae"],
            Self::FactorVae => &["factor_vae"],
            Self::Dci => &["dci.disentanglement", "dci.completeness", "dci.informativeness"],
            Self::DciStable => &["dci_stable.disentanglement", "dci_stable.completeness", "dci_stable.informativeness"],
            Self::Mig => &["mig"],
            Self::MigPca => &["mig_pca"],
            Self::MigKm => &["mig_km"],
            Self::Sap => &["sap", "sap.continuous"],
            Self::Modularity => &["modularity"],
            Self::Explicitness => &["explicitness"],
            Self::Infomec => &["infomec.modularity", "infomec.compactness", "infomec.explicitness"],
            Self::Downstream => &[
                "downstream.acc",
                "downstream.acc100",
                "downstream.acc1000",
                "downstream.efficiency100",
                "downstream.efficiency1000",
            ],
            Self::Tad => &["tad", "tad.captured"],
            Self::Irs => &["irs"],
            Self::Unfairness => &["unfairness", "unfairness.max"],
            Self::Unsupervised => &[
                "unsupervised.total_correlation",
                "unsupervised.wasserstein",
                "unsupervised.wasserstein_norm",
                "unsupervised.mutual_information",
            ],
        }
    }
}

impl std::fmt::Display for Metric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose("metric", text, Self::ALL, Self::name)
    }
}

/// The choice that `text` names, whatever its letter case, hyphens and underscores.
pub(crate) fn choose<T: Copy>(
    kind: &'static str,
    text: &str,
    choices: &[T],
    name: fn(T) -> &'static str,
) -> Result<T, Error> {
    let plain = |text: &str| text.trim().to_lowercase().replace(['-', '_'], "");
    choices.iter().copied().find(|&choice| plain(name(choice)) == plain(text)).ok_or_else(|| Error::UnknownName {
        kind,
        name: text.to_owned(),
        known: choices.iter().map(|&choice| name(choice)).collect::<Vec<_>>().join(", "),
    })
}
