//! What the methods' tests share.

use burn::tensor::{Device, FloatDType, Tensor};
use factorflow_data::Shape;
use factorflow_nn::tensors::{download, upload};
use factorflow_train::{case::Case, config::Settings};

pub(crate) const IMAGE: Shape = Shape::Image { height: 64, width: 64, channels: 3 };

pub(crate) fn config(name: &str, sets: &[(&str, &str)]) -> Settings {
    let sets: Vec<_> = sets.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    crate::registry().load(name, &sets).unwrap()
}

/// The learned values of each of a preset's networks.
pub(crate) fn counts(preset: &str, shape: Shape) -> Vec<usize> {
    let settings = config(preset, &[]);
    let experiment = settings.build(settings.seen("", shape).unwrap());
    experiment.parameter_counts().into_iter().map(|(_, count)| count).collect()
}

/// The values in layers of `kernel` taps with a bias, from each width to the next.
pub(crate) fn chain(kernel: usize, widths: &[usize]) -> usize {
    widths.windows(2).map(|pair| (kernel * pair[0] + 1) * pair[1]).sum()
}

/// Whether any parameter whose name starts so has a gradient that is not zero.
pub(crate) fn learns(settings: &Settings, prefix: &str) -> bool {
    let findings = Case::new(settings, Some(6)).findings(&Device::flex(), 0, FloatDType::F32).unwrap();
    let prefix = format!("gradient.{prefix}");
    let own: Vec<_> = findings.into_iter().filter(|(name, _)| name.starts_with(&prefix)).collect();
    assert!(!own.is_empty(), "there is no {prefix}");
    own.iter().flat_map(|(_, values)| values).any(|&value| value != 0.0)
}

pub(crate) fn tensor<const D: usize>(values: &[f32], shape: [usize; D]) -> Tensor<D> {
    upload(values.to_vec(), shape, &Device::flex())
}

#[track_caller]
pub(crate) fn assert_close<const D: usize>(found: Tensor<D>, expected: &[f32]) {
    let found = download(found);
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() < 2e-5 * b.abs().max(1.0);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?}, not {expected:?}");
}

/// Which of the `networks` learn, if the `term` is the only one of the preset's main stage that has a weight.
pub(crate) fn trained_by<const N: usize>(preset: &str, term: &str, networks: [&str; N]) -> [bool; N] {
    let keys = config(preset, &[]).keys();
    let terms = keys.keys().filter(|key| key.starts_with("loss."));
    let sets: Vec<_> = terms.map(|key| (key.as_str(), if key[5..] == *term { "1" } else { "0" })).collect();
    networks.map(|network| learns(&config(preset, &sets), network))
}
