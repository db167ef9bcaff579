//! Handing a study to Slurm: job arrays for the first stages and the runs, and then a job for the table.

mod options;
mod queue;

use std::{collections::HashSet, path::Path};

use self::{options::JobOptions, queue::Queue};
use crate::{
    Experiments, Plan, PlannedRun, Results,
    error::{During, Error, Result},
};

/// What a job needs for being requeued: two minutes' warning to its shell, and a log that is kept.
const REQUEUED: [&str; 3] = ["--requeue", "--signal=B:USR1@120", "--open-mode=append"];

/// Starts a study's runs as jobs on a Slurm cluster.
pub struct Slurm {
    program: String,
    device: String,
    options: JobOptions,
}

/// A job, or an array of them, that was submitted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// What it does, such as `runs` or `table`.
    pub name: String,
    /// Slurm's number for it.
    pub id: String,
}

/// The missing runs, by what they wait for.
#[derive(Default)]
struct Backlog<'a> {
    /// One of the runs that share each first stage.
    first_stages: Vec<&'a PlannedRun>,
    after_first_stages: Vec<&'a PlannedRun>,
    independent: Vec<&'a PlannedRun>,
}

/// How much of a run a task does.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    FirstStage,
    Whole,
}

impl Slurm {
    /// Checks the plan's `[slurm]` table. `program` has factorflow's command line, and each job gives it `device`.
    pub fn new(plan: &Plan, program: &Path, device: &str) -> Result<Self> {
        Ok(Self { program: path_text(program)?, device: device.to_owned(), options: JobOptions::new(&plan.slurm)? })
    }

    /// The option of `sbatch`, or the variable in its place, by which the runs' jobs would ask for GPUs.
    pub fn request_for_gpus(&self) -> Option<String> {
        self.options.request_for_gpus()
    }

    /// Stores the plan, and submits what is missing. The last job writes the tables and the page.
    pub fn submit(&self, results: &Results, experiments: &dyn Experiments) -> Result<Vec<Job>> {
        let folder = results.folder.path();
        let study = std::path::absolute(folder).during("find", folder)?;
        let mut queue = Queue::new(path_text(&study)?);
        queue.require_idle()?;
        let _lock = results.folder.store(results.plan)?;
        let backlog = Backlog::of(results, experiments)?;
        if let Err(error) = self.submit_backlog(&mut queue, &backlog) {
            // Half a study would never get its table.
            queue.cancel();
            return Err(error);
        }
        queue.finish()
    }

    fn submit_backlog(&self, queue: &mut Queue, backlog: &Backlog) -> Result<()> {
        let stages = self.arrays(queue, "first-stages", Extent::FirstStage, &backlog.first_stages, &[])?;
        let staged =
            self.arrays(queue, "runs-after-first-stages", Extent::Whole, &backlog.after_first_stages, &stages)?;
        let independent = self.arrays(queue, "runs", Extent::Whole, &backlog.independent, &[])?;
        let script = format!("exec {}\n", quoted([&self.program, "report", queue.study()])?);
        queue.sbatch("table", &script, &self.options.table, &[staged, independent].concat())?;
        Ok(())
    }

    /// Submits as many arrays as the runs need, and gives their ids.
    fn arrays(
        &self,
        queue: &mut Queue,
        name: &str,
        extent: Extent,
        runs: &[&PlannedRun],
        after: &[String],
    ) -> Result<Vec<String>> {
        let JobOptions { max_array, max_running, .. } = self.options;
        let throttle = max_running.map_or_else(String::new, |count| format!("%{count}"));
        let mut ids = Vec::new();
        for (index, runs) in runs.chunks(max_array).enumerate() {
            let name = if index == 0 { name.to_owned() } else { format!("{name}-{}", index + 1) };
            let script = self.script(queue.study(), extent, runs)?;
            let tasks = format!("--array=0-{}{throttle}", runs.len() - 1);
            let options = [&REQUEUED.map(str::to_owned)[..], &[tasks], &self.options.runs].concat();
            // Slurm throttles each array by itself, so they take turns.
            let after = match queue.last() {
                Some(previous) if max_running.is_some() => vec![previous.id.clone()],
                _ => after.to_vec(),
            };
            ids.push(queue.sbatch(&name, &script, &options, &after)?);
        }
        Ok(ids)
    }

    fn script(&self, study: &str, extent: Extent, runs: &[&PlannedRun]) -> Result<String> {
        let program = quoted([self.program.as_str()])?;
        let study = quoted([study])?;
        let stage = (extent == Extent::FirstStage).then_some("--first-stage");
        let flags = quoted(["--device", &self.device].into_iter().chain(stage))?;
        let runs = quoted(runs.iter().map(|run| run.name.as_str()))?;
        let max_requeues = self.options.max_requeues;
        let body = include_str!("job.sh");
        Ok(format!(
            "program={program}\nstudy={study}\nflags=({flags})\nruns=({runs})\nmax_requeues={max_requeues}\n\n{body}"
        ))
    }
}

impl<'a> Backlog<'a> {
    fn of(results: &'a Results, experiments: &dyn Experiments) -> Result<Self> {
        let mut backlog = Self::default();
        let mut seen = HashSet::new();
        for run in results.missing() {
            let config = run.codes.is_none().then(|| experiments.read(&run.name, &run.config)).transpose();
            let config = config.map_err(|cause| Error::within("a run cannot be submitted", cause))?;
            let Some(key) = config.and_then(|config| config.first_stage_key) else {
                backlog.independent.push(run);
                continue;
            };
            if seen.insert(key) {
                backlog.first_stages.push(run);
            }
            backlog.after_first_stages.push(run);
        }
        Ok(backlog)
    }
}

fn path_text(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) if !text.contains('\\') => Ok(text.to_owned()),
        _ => Err(Error::SlurmPath { path: path.to_owned() }),
    }
}

/// The words as a shell reads them.
fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    shlex::try_join(words).map_err(Error::invalid)
}
