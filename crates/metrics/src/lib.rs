//! Disentanglement scores over [`ndarray`] arrays, by their published protocols.
//!
//! Give [`evaluate`] the codes of any model and the true factors of the same rows:
//!
//! ```
//! use factorflow_metrics::{Factors, Metric, Options, evaluate};
//! use ndarray::Array2;
//!
//! // Every combination of 5 sizes and 4 hues, 30 times over, and a model that gives each factor a code.
//! let classes = Array2::from_shape_fn((600, 2), |(row, factor)| [row % 5, row / 5 % 4][factor] as u32);
//! let codes = classes.mapv(|class| 0.3 * class as f32);
//! let factors = Factors::from_classes(classes.view(), vec!["size".into(), "hue".into()])?;
//!
//! let mut options = Options::default();
//! options.metrics = vec![Metric::Dci, Metric::Mig];
//! let evaluation = evaluate(codes.view(), None, &factors, &options)?;
//! assert!(evaluation.score("dci.disentanglement").unwrap() > 0.99);
//! assert!(evaluation.score("mig").unwrap() > 0.99);
//! # Ok::<(), factorflow_metrics::Error>(())
//! ```
//!
//! Work runs on the current [`rayon`] pool, and the results do not depend on its size.

#![deny(unsafe_code)]

mod dependence;
mod distance;
mod error;
mod evaluation;
mod factors;
mod inputs;
#[doc(hidden)]
pub mod interrupt;
mod learn;
mod limits;
mod metric;
mod moments;
mod random;
mod represent;
mod scores;
mod stats;
mod swap;
mod udr;
mod vector;

pub use dependence::dependence;
pub use distance::{Moments, frechet_distance, kernel_distance};
pub use error::{Error, Input, Result};
pub use evaluation::{Chance, Evaluation, Options, Protocol};
pub use factors::Factors;
pub use metric::Metric;
pub use represent::{Representation, represent};
pub use scores::{assign_units, evaluate, evaluate_unlabelled, match_units};
pub use swap::{FactorSwapScores, NearestImage, SwapScores, SwapTally, swap_pairs};
#[doc(hidden)]
pub use udr::udr;
