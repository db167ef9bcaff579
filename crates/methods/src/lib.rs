//! The methods that are built in. Each paper has a folder, with its config, losses, tests and presets.

pub mod autoencoder;
mod closed_form;
mod dava;
mod disco;
mod disdiff;
mod dyga;
mod encdiff;
mod fdae;
mod flow;
mod flow_pmp;
mod gan;
mod ganspace;
mod pmp;
mod stage_training;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod vae;

use factorflow_train::Registry;

/// The name and text of each file in a method's `presets/`.
#[doc(hidden)]
pub const PRESETS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// Every built-in method, with its published settings, and every preset.
pub fn registry() -> Registry {
    let methods = Registry::default()
        .with("flow", flow::FlowConfig::default())
        .with("pmp", pmp::PmpConfig::default())
        .with("flow-pmp", flow_pmp::FlowPmpConfig::default())
        .with("encdiff", encdiff::EncDiffConfig::default())
        .with("beta-vae", vae::BetaVaeConfig::default())
        .with("beta-tcvae", vae::BetaTcvaeConfig::default())
        .with("factor-vae", vae::FactorVaeConfig::default())
        .with("ada-gvae", vae::AdaGvaeConfig::default())
        .with("dava", dava::DavaConfig::default())
        .with("dyga", dyga::DygaConfig::default())
        .with("disdiff", disdiff::DisDiffConfig::default())
        .with("fdae", fdae::FdaeConfig::default())
        .with("closed-form", gan::RegressionConfig::<closed_form::ClosedForm>::default())
        .with("ganspace", gan::RegressionConfig::<ganspace::GanSpace>::default())
        .with("disco", disco::DiscoConfig::default());
    PRESETS.iter().fold(methods, |registry, (name, text)| registry.with_preset(name, text))
}
