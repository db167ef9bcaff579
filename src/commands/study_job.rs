//! `factorflow study-job`: one run of a study, as `study` starts it here or on a cluster.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use factorflow_core::{
    Config, Error, Model, Observer,
    score::{Report, Request, score_codes_on},
    train, train_first_stage,
};
use factorflow_data::{Cache, DataTable, Dataset};
use factorflow_study::{Plan, PlannedRun, StudyFolder};

use crate::{
    console::Console,
    experiments::{apply, run_scores},
    flags::DeviceFlag,
    page::report_run,
    training::{Watcher, stop_flag},
};

/// Seconds to wait for the run's previous process, which may still be saving.
const PATIENCE: usize = 60;

#[derive(clap::Args)]
pub(crate) struct Args {
    study: PathBuf,
    run: String,
    /// End once the first stage is in the cache
    #[arg(long)]
    first_stage: bool,
    /// Save and stop when stdin closes, as it does if the parent is killed
    #[arg(long)]
    tethered: bool,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let stop = stop_flag()?;
        let folder = StudyFolder::at(&self.study);
        let cache = Cache::locate()?;
        if self.tethered {
            let stop = Arc::clone(&stop);
            thread::spawn(move || {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                stop.store(true, Ordering::Relaxed);
            });
        }
        let plan = folder.stored()?.with_context(|| format!("{} is not a study's folder", self.study.display()))?;
        let run = plan.runs().iter().find(|run| run.name == self.run);
        let run = run.with_context(|| format!("{} is no longer in the study", self.run))?;
        if let Some(codes) = &run.codes {
            return Ok(folder.store_scores(
                &plan,
                run,
                run_scores(&score_rival(codes, &plan, run, &cache, console)?)?,
            )?);
        }
        let config = Config::from_toml(&run.name, &run.config)?;
        let out = folder.run(run);

        let watcher = Watcher::new(console, self.device.open()?, &out, stop);
        for waited in 0.. {
            let trained = match self.first_stage {
                true => train_first_stage(&config, &out, &watcher.device, &cache, &watcher),
                false => train(&config, &out, &watcher.device, &cache, &watcher).map(drop),
            };
            match trained {
                Err(Error::Locked { .. }) if waited < PATIENCE && !watcher.should_stop() => {
                    thread::sleep(Duration::from_secs(1))
                }
                Err(error) => return Err(error.into()),
                Ok(()) => break,
            }
        }
        if self.first_stage {
            return Ok(());
        }
        let model = Model::open(&out, &watcher.device, None)?;
        let mut request = Request::of(&config);
        apply(&plan.evaluate_of(run), &mut request)?;
        let report = watcher.score(&model, &request, &cache)?;
        report_run(&model)?;
        Ok(folder.store_scores(&plan, run, run_scores(&report)?)?)
    }
}

fn score_rival(codes: &Path, plan: &Plan, run: &PlannedRun, cache: &Cache, console: &Console) -> Result<Report> {
    let data: DataTable = toml::from_str(&run.config)?;
    let dataset = Dataset::open_table(&data, cache, console)?;
    let held_out = data.selection.holdout.iter().map(|holdout| holdout.rows(&dataset)).next().transpose()?;
    let mut request = Request::default();
    request.scores = plan.metrics().into_iter().filter_map(|name| name.parse().ok()).collect();
    apply(&plan.evaluate_of(run), &mut request)?;
    Ok(score_codes_on(codes, &dataset, &held_out.unwrap_or_default(), &request)?)
}
