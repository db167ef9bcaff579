//! `factorflow train`

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use factorflow_core::{
    Config, Device, Model, Observer, Record, Trained,
    score::{Matches, Request, score_model, stored_scores},
    train,
};
use factorflow_data::{Cache, Dataset, Progress};
use signal_hook::consts::signal;

use crate::{
    STOPPED,
    console::Console,
    figures::{score_tables, swap_sheet, write_heat_map},
    flags::{ConfigFlags, DeviceFlag},
    swaps::Group,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A TOML file, or a name from `factorflow presets`
    #[arg(value_name = "CONFIG|PRESET")]
    config: String,
    /// The run folder [default: runs/NAME-seedN]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: ConfigFlags,
    #[command(flatten)]
    device: DeviceFlag,
    /// Print the resolved config and the parameter counts, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let (config, cache) = (self.flags.load(&self.config)?, Cache::locate()?);
        if self.dry_run {
            return console.print(dry_run(&config, &cache)?);
        }
        let name = Path::new(&self.config).file_stem().unwrap_or_default().to_string_lossy();
        let out = self.out.unwrap_or_else(|| Path::new("runs").join(format!("{name}-seed{}", config.seed())));
        let stop = stop_flag().context("cannot listen for signals")?;
        let watcher = Watcher { console, device: self.device.open()?, stop };

        match train(&config, &out, &watcher.device, &cache, &watcher)? {
            Trained::Already => tracing::info!("{} is already done. A larger train.steps continues it", out.display()),
            _ => tracing::info!("{} is done", out.display()),
        }
        watcher.score(&config, &out, &cache)?;
        console.print(format!("run: {}", out.display()))
    }
}

/// The resolved config, with the parameter counts as comments, so that it can be trained as it is.
fn dry_run(config: &Config, cache: &Cache) -> Result<String> {
    let counts = config.parameter_counts(&config.data().source, Dataset::peek(config.data(), cache)?)?;
    let total: usize = counts.iter().map(|(_, count)| count).sum();
    let lines: String = counts.iter().map(|(network, count)| format!("#   {network}: {count}\n")).collect();
    Ok(format!("{}\n# parameters: {total}\n{lines}", config.to_toml()))
}

/// A flag that SIGINT, SIGTERM and SIGUSR1 raise. A second SIGINT ends the process at once.
fn stop_flag() -> std::io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(signal::SIGINT, Arc::clone(&flag))?;
    signal_hook::flag::register(signal::SIGINT, Arc::clone(&flag))?;
    signal_hook::flag::register(signal::SIGTERM, Arc::clone(&flag))?;
    #[cfg(unix)]
    signal_hook::flag::register(signal::SIGUSR1, Arc::clone(&flag))?;
    Ok(flag)
}

/// Shows training as it goes.
struct Watcher<'a> {
    console: &'a Console,
    device: Device,
    stop: Arc<AtomicBool>,
}

impl Watcher<'_> {
    /// Prints the config's scores and draws the sheets that they name, unless these weights have been scored.
    fn score(&self, config: &Config, out: &Path, cache: &Cache) -> Result<()> {
        let mut request = Request::default();
        request.scores = config.final_scores();
        if request.scores.is_empty() {
            return Ok(());
        }
        let model = Model::open(out, &self.device, None)?;
        let sheet = model.figures().join("swap.png");
        if let Some(scores) = stored_scores(&model, &request.scores).filter(|_| sheet.exists()) {
            return self.console.print(format!("scores: {}\nswaps: {}", scores.display(), sheet.display()));
        }
        let dataset = Dataset::open(config.data(), cache, self)?;
        let report = score_model(&model, &dataset, &request, self)?;
        write_heat_map(&report, &model.figures().join("heatmap.png"))?;
        let matches = Matches::stored(&model);
        if let Some(matches) = &matches {
            let factors = Group::of_factors(matches.factors(), matches)?;
            swap_sheet(&model, &dataset, &factors, 8, &model.figures().join("swap-factors.png"))?;
        }
        swap_sheet(&model, &dataset, &Group::each_unit(&model, matches.as_ref()), 8, &sheet)?;
        self.console.print(format!("{}\n\nswaps: {}", score_tables(&report).trim_end(), sheet.display()))
    }
}

impl Progress for Watcher<'_> {
    /// Fetching, importing and scoring have no state that is not on the disk, so a signal ends them on the spot.
    fn update(&self, task: &str, done: u64, total: Option<u64>) {
        if self.should_stop() {
            self.console.clear();
            tracing::info!("{}", factorflow_core::Error::Stopped);
            std::process::exit(STOPPED.into());
        }
        self.console.update(task, done, total);
    }
}

impl Observer for Watcher<'_> {
    fn started(&self, stage: &str, step: u64, steps: u64) {
        tracing::info!("training the {stage} stage to step {steps}");
        self.console.update(stage, step, Some(steps));
    }

    fn stepped(&self, step: u64) {
        self.console.advance(step);
    }

    fn logged(&self, record: &Record) {
        let terms: Vec<_> = record.terms.iter().map(|(name, value)| format!("{name} {value:.4}")).collect();
        self.console.annotate(format!("({})", terms.join(", ")));
    }

    fn saved(&self, checkpoint: &Path, dataset: &Dataset) {
        // After a signal there may be only seconds left.
        if self.should_stop() {
            return;
        }
        let draw = || {
            let model = Model::open(checkpoint, &self.device, None)?;
            let path = model.figures().join(format!("swap-{:08}.png", model.step()));
            swap_sheet(&model, dataset, &Group::each_unit(&model, None), 4, &path)
        };
        if let Err(error) = draw() {
            tracing::warn!("the swap sheet was not drawn: {error:#}");
        }
    }

    fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
