//! Training as the user sees it: the bar, the sheets, TensorBoard's events, and the scores and report at the end.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use factorflow_core::{
    Config, Device, Model, Observer, Record, Representation, Spread, Trained,
    score::{Matches, Report, Request, log_scores, score_model, stored_scores, unfinished_losses},
    train,
};
use factorflow_data::{Cache, Dataset, Progress};
use factorflow_report::{Events, PAGE_FILE};
use signal_hook::consts::signal;

use crate::{
    figure_flags::FigureFlags,
    figures::{SPREAD_ROWS, score_tables, subspace_sheet, swap_sheet, write_heat_map},
    hints::explain,
    output::write_png,
    page::report_run,
    screen::Screen,
    swaps::Group,
};

/// A flag that SIGINT, SIGTERM and SIGUSR1 raise. A second SIGINT ends the process at once.
pub(crate) fn stop_flag() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    let listen = || {
        signal_hook::flag::register_conditional_default(signal::SIGINT, Arc::clone(&flag))?;
        signal_hook::flag::register(signal::SIGINT, Arc::clone(&flag))?;
        #[cfg(unix)]
        signal_hook::flag::register(signal::SIGUSR1, Arc::clone(&flag))?;
        signal_hook::flag::register(signal::SIGTERM, Arc::clone(&flag))
    };
    listen().context("cannot listen for signals")?;
    Ok(flag)
}

/// Where a run of the config file or preset `name` goes, unless it is told.
pub(crate) fn default_folder(name: &str, config: &Config) -> PathBuf {
    let name = Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
    Path::new("runs").join(format!("{name}-seed{}", config.seed()))
}

/// Shows training as it goes.
pub(crate) struct Watcher<'a> {
    screen: &'a dyn Screen,
    pub(crate) device: Device,
    run: &'a Path,
    stop: Arc<AtomicBool>,
    /// Those of the stage under way.
    events: Mutex<Option<Events<File>>>,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(screen: &'a dyn Screen, device: Device, run: &'a Path, stop: Arc<AtomicBool>) -> Self {
        Self { screen, device, run, stop, events: Mutex::new(None) }
    }

    /// Trains what is left, and makes the scores, the sheets and the page. Gives the model, and the text that tells of it.
    pub(crate) fn train(&self, config: &Config) -> Result<(Model, String)> {
        unfinished_losses(config, config.steps()).iter().for_each(|warning| tracing::warn!("{warning}"));
        let (cache, out, page) = (Cache::locate()?, self.run.display(), self.run.join(PAGE_FILE));
        let mut changed = train(config, self.run, &self.device, &cache, self)? != Trained::Already;
        match changed {
            true => tracing::info!("{out} is done"),
            false => tracing::info!("{out} is already done. A larger train.steps continues it"),
        }
        let (model, request) = (Model::open(self.run, &self.device, None)?, Request::of(config));
        let mut summary = String::new();
        if !request.scores.is_empty() {
            let sheet = model.figures().join("swap.png");
            let scores = match stored_scores(&model, &request.scores).filter(|_| sheet.exists() && page.exists()) {
                Some(scores) => format!("scores: {}", scores.display()),
                None => {
                    changed = true;
                    score_tables(&self.score(&model, &request, &cache)?).trim_end().to_owned() + "\n"
                }
            };
            summary = format!("{scores}\nswaps: {}\n", sheet.display());
        }
        if changed || !page.exists() {
            report_run(&model)?;
        }
        Ok((model, format!("{summary}report: {}\nrun: {out}", page.display())))
    }

    /// Scores the finished model, and draws the sheets that the scores name.
    pub(crate) fn score(&self, model: &Model, request: &Request, cache: &Cache) -> Result<Report> {
        let dataset = Dataset::open_table(model.config().data_table(), cache, self)?;
        let figures = model.figures();
        let report = self.score_on(model, &dataset, request)?;
        log_scores(model)?;
        let matches = Matches::stored(model);
        if let Some(matches) = &matches {
            let factors = Group::of_factors(matches.factors(), matches)?;
            write_png(&swap_sheet(model, &dataset, &factors, 8)?, &figures.join("swap-factors.png"))?;
        }
        if model.representation() == Representation::Sum {
            let sheet = subspace_sheet(model, &dataset, &Spread::new(model, &dataset, SPREAD_ROWS, 0)?);
            write_png(&sheet.render(), &figures.join("subspaces.png"))?;
        }
        let units = Group::each_subspace(model, matches.as_ref());
        write_png(&swap_sheet(model, &dataset, &units, 8)?, &figures.join("swap.png"))?;
        Ok(report)
    }

    fn score_on(&self, model: &Model, dataset: &Dataset, request: &Request) -> Result<Report> {
        let report = score_model(model, dataset, request, self)?;
        report.heat_map.iter().try_for_each(|path| write_heat_map(&report, &FigureFlags::default(), path))?;
        self.reopen_events(model.step());
        let scores = report.scores.iter().map(|&(key, value)| (format!("scores/{key}"), value as f32));
        let unsound = report.unsound.iter().map(|(key, _)| (format!("scores/{key} is unsound"), 1.0));
        self.add_events(|events| events.scalars(model.step(), scores.chain(unsound)));
        Ok(report)
    }

    /// Scores a checkpoint if that is due, and draws its sheet. The sheet comes last, so it shows that all was done.
    fn show(&self, checkpoint: &Path, dataset: &Dataset) {
        let show = || {
            let model = Model::open(checkpoint, &self.device, None)?;
            let (step, config) = (model.step(), model.config());
            if step == config.steps() {
                // Any page is of an earlier step. Without one, `train` knows that the last scores and sheets are due.
                let _ = fs::remove_file(self.run.join(PAGE_FILE));
            }
            if config.scores_at(step) && stored_scores(&model, &config.final_scores()).is_none() {
                let scored = self.score_on(&model, dataset, &Request::of(config));
                if let Err(error) = scored {
                    tracing::warn!("the checkpoint is saved, but not scored: {}", explain(&error));
                }
                self.screen.update("main", step, Some(config.steps()));
            }
            log_scores(&model)?;
            let sheet = swap_sheet(&model, dataset, &Group::each_subspace(&model, None), 4)?;
            self.reopen_events(step);
            self.add_events(|events| events.image(step, "swaps", &sheet));
            write_png(&sheet, &self.sheet(step))
        };
        if let Err(error) = show() {
            tracing::warn!("the checkpoint is saved, but not drawn or scored: {}", explain(&error));
        }
    }

    fn sheet(&self, step: u64) -> PathBuf {
        self.run.join("figures").join(format!("swap-{step:08}.png"))
    }

    /// For what is added to a step that an earlier process took.
    fn reopen_events(&self, step: u64) {
        if self.events().is_none() {
            self.open_events("main", step + 1);
        }
    }

    fn events(&self) -> std::sync::MutexGuard<'_, Option<Events<File>>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open_events(&self, stage: &str, first_step: u64) {
        let folder = self.run.join("tensorboard").join(stage);
        let file =
            fs::create_dir_all(&folder).and_then(|()| File::create_new(folder.join(Events::<File>::file_name())));
        let events = file.and_then(|file| Events::start(file, first_step));
        *self.events() =
            events.inspect_err(|error| tracing::warn!("cannot write in {}: {error}", folder.display())).ok();
    }

    /// The log has all that matters, so training goes on without events that cannot be written.
    fn add_events(&self, add: impl FnOnce(&mut Events<File>) -> std::io::Result<()>) {
        let mut events = self.events();
        if let Some(Err(error)) = events.as_mut().map(add) {
            tracing::warn!("TensorBoard's events end here: {error}");
            *events = None;
        }
    }
}

impl Progress for Watcher<'_> {
    /// Fetching, importing and scoring have no state that is not on the disk, so a signal ends them on the spot.
    fn update(&self, task: &str, done: u64, total: Option<u64>) {
        if self.should_stop() {
            self.screen.abandon();
        }
        self.screen.update(task, done, total);
    }
}

impl Observer for Watcher<'_> {
    fn started(&self, stage: &str, step: u64, steps: u64) {
        tracing::info!("training the {stage} stage to step {steps}");
        self.screen.update(stage, step, Some(steps));
        self.open_events(stage, step + 1);
    }

    fn stepped(&self, step: u64) {
        self.screen.advance(step);
    }

    fn logged(&self, record: &Record) {
        let terms: Vec<_> = record.terms.iter().map(|(name, value)| format!("{name} {value:.4}")).collect();
        self.screen.annotate(format!("({})", terms.join(", ")));
        let terms = [("total", record.loss)].into_iter().chain(record.terms.iter().copied());
        let values = terms.map(|(name, value)| (format!("loss/{name}"), value));
        let rate = ("learning_rate".to_owned(), record.learning_rate);
        let holdout = record.holdout.iter().map(|&(name, value)| (format!("holdout/{name}"), value));
        self.add_events(|events| events.scalars(record.step, values.chain(holdout).chain([rate])));
    }

    fn saved(&self, checkpoint: &Path, dataset: &Dataset) {
        // After a signal there may be only seconds left.
        if !self.should_stop() {
            self.show(checkpoint, dataset);
        }
    }

    fn resumed(&self, checkpoint: &Path, step: u64, steps: u64, dataset: &Dataset) {
        if !self.sheet(step).exists() {
            // After a signal this ends the process, while the checkpoint is still the newest.
            self.update("main", step, Some(steps));
            self.show(checkpoint, dataset);
        }
    }

    fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
