//! The flags that several commands share.

use std::{
    fmt::Debug,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use factorflow_core::{Config, Device, DeviceName, Model, Sampler, Solver, WeightSet, best_checkpoint};
use factorflow_data::{Cache, Dataset, Progress};

use crate::Usage;

/// The most images that one command is asked for.
pub const COUNTS: RangeInclusive<usize> = 1..=10_000_000;

/// A parser for a number in a range.
pub(crate) fn within<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + Debug + Clone,
{
    move |text| {
        let value = text.parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("expected a number from {:?} to {:?}", range.start(), range.end()))
    }
}

#[derive(Args)]
pub(crate) struct DeviceFlag {
    /// Where networks run: auto, cpu, cuda[:N] or wgpu[:N]
    #[arg(long, default_value = "auto")]
    device: DeviceName,
}

impl DeviceFlag {
    pub(crate) fn open(&self) -> Result<Device> {
        let device = Device::open(self.device)?;
        tracing::info!("device: {device} ({})", device.description());
        Ok(device)
    }
}

#[derive(Args)]
pub(crate) struct ConfigFlags {
    /// Change one key of the config, such as train.steps=2000; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    overrides: Vec<(String, String)>,
    /// The seed, in place of the config's
    #[arg(long, value_name = "N", value_parser = within(0..=i64::MAX))]
    seed: Option<i64>,
}

pub(crate) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as train.steps=2000")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl ConfigFlags {
    /// Sets a key to text that is not to be read as TOML.
    pub(crate) fn set_text(&mut self, key: &str, text: &str) {
        self.overrides.push((key.to_owned(), serde_json::Value::from(text).to_string()));
    }

    pub(crate) fn load(&self, file_or_preset: &str) -> Result<Config> {
        let seed = self.seed.map(|seed| ("seed".to_owned(), seed.to_string()));
        Ok(Config::load(file_or_preset, &self.overrides.iter().cloned().chain(seed).collect::<Vec<_>>())?)
    }
}

#[derive(Args)]
pub(crate) struct DataFlags {
    /// Where the training data now is, or other data: a name or a path
    #[arg(long)]
    data: Option<String>,
    /// Change one key of the run's [data], such as data.labels=new.csv; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    overrides: Vec<(String, String)>,
}

impl DataFlags {
    pub(crate) fn open(&self, model: &Model, progress: &dyn Progress) -> Result<Dataset> {
        Ok(model.dataset(self.data.as_deref(), &self.overrides, &Cache::locate()?, progress)?)
    }

    /// Whether the run's own settings for the data are changed.
    pub(crate) fn overrides_any(&self) -> bool {
        self.data.is_some() || !self.overrides.is_empty()
    }

    /// The data's place, if it is a path.
    pub(crate) fn path<'a>(&'a self, model: &'a Model) -> &'a Path {
        Path::new(self.data.as_ref().unwrap_or(&model.config().data().source))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum WeightsName {
    /// Their moving average
    Ema,
    /// As the last step left them
    Raw,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CheckpointName {
    /// The newest
    Last,
    /// That with the lowest held-out loss
    Best,
}

#[derive(Args)]
pub(crate) struct CheckpointFlag {
    /// Which of a run's checkpoints to use
    #[arg(long, default_value = "last", ignore_case = true)]
    checkpoint: CheckpointName,
}

impl CheckpointFlag {
    /// What to open.
    pub(crate) fn of(&self, run: &Path) -> Result<PathBuf> {
        Ok(if self.checkpoint == CheckpointName::Best { best_checkpoint(run)? } else { run.to_owned() })
    }
}

#[derive(Args)]
pub(crate) struct ModelFlags {
    #[command(flatten)]
    checkpoint: CheckpointFlag,
    /// Which of the checkpoint's weights to use [default: ema, where there is one]
    #[arg(long, ignore_case = true)]
    weights: Option<WeightsName>,
    #[command(flatten)]
    device: DeviceFlag,
}

impl ModelFlags {
    pub(crate) fn open(&self, run: &Path) -> Result<Model> {
        self.opener()?(run)
    }

    /// Opens any number of runs on one device.
    pub(crate) fn opener(&self) -> Result<impl Fn(&Path) -> Result<Model>> {
        let set = self.weights.map(|name| match name {
            WeightsName::Ema => WeightSet::Ema,
            WeightsName::Raw => WeightSet::Raw,
        });
        let device = self.device.open()?;
        Ok(move |run: &Path| Ok(Model::open(&self.checkpoint.of(run)?, &device, set)?))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum SolverName {
    Dopri5,
    Euler,
    Midpoint,
    Rk4,
    Ddim,
}

#[derive(Args)]
pub(crate) struct SolverFlags {
    /// How to integrate [default: the run's sample.solver]
    #[arg(long, ignore_case = true)]
    solver: Option<SolverName>,
    /// Steps of a fixed-step solver
    #[arg(long, value_name = "N", value_parser = within(Sampler::STEPS), conflicts_with = "tolerance")]
    solver_steps: Option<usize>,
    /// Tolerance of dopri5
    #[arg(long, value_parser = within(Sampler::TOLERANCES))]
    tolerance: Option<f64>,
}

impl SolverFlags {
    /// The run's sampler, changed by the flags. Steps or a tolerance alone choose a solver that uses them.
    pub(crate) fn sampler(&self, model: &Model) -> Result<Sampler> {
        let mut sampler = model.config().sampler();
        sampler.solver = match self.solver {
            Some(SolverName::Dopri5) => Solver::Dopri5,
            Some(SolverName::Euler) => Solver::Euler,
            Some(SolverName::Midpoint) => Solver::Midpoint,
            Some(SolverName::Rk4) => Solver::Rk4,
            Some(SolverName::Ddim) => Solver::Ddim,
            None if self.tolerance.is_some() => Solver::Dopri5,
            None if self.solver_steps.is_some() && sampler.solver == Solver::Dopri5 => Solver::Euler,
            None => sampler.solver,
        };
        match (sampler.solver == Solver::Dopri5, self.solver_steps, self.tolerance) {
            (true, Some(_), _) => bail!(Usage("dopri5 chooses its own steps: give it --tolerance".to_owned())),
            (false, _, Some(_)) => bail!(Usage("only dopri5 has a tolerance: give --solver-steps".to_owned())),
            _ => {}
        }
        sampler.steps = self.solver_steps.unwrap_or(sampler.steps);
        sampler.tolerance = self.tolerance.unwrap_or(sampler.tolerance);
        Ok(sampler)
    }
}

/// The flags of every command that generates from a run.
#[derive(Args)]
pub(crate) struct GenerateFlags {
    #[command(flatten)]
    pub(crate) data: DataFlags,
    #[command(flatten)]
    solver: SolverFlags,
    #[command(flatten)]
    model: ModelFlags,
}

impl GenerateFlags {
    pub(crate) fn open(&self, run: &Path) -> Result<(Model, Sampler)> {
        let model = self.model.open(run)?;
        self.solver.sampler(&model).map(|sampler| (model, sampler))
    }
}
