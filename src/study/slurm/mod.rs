//! Handing a study to Slurm: job arrays for the first stages and the runs, and then a job for the table.

mod settings;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use factorflow_core::{Config, DeviceName, write_atomically};

use self::settings::Settings;
use super::{Results, Run};

/// What a job needs for being requeued: two minutes' warning to its shell, and a log that is kept.
const REQUEUED: [&str; 3] = ["--requeue", "--signal=B:USR1@120", "--open-mode=append"];

/// Submits what is missing, and says what was submitted.
pub(crate) fn submit(results: &Results, device: DeviceName) -> Result<String> {
    let study = std::path::absolute(results.folder.path())?;
    let text = |path: &Path| path.to_str().filter(|text| !text.contains('\\')).map(str::to_owned);
    let (Some(program), Some(study)) = (text(&std::env::current_exe()?), text(&study)) else {
        bail!("Slurm cannot take a path that has a backslash or is not UTF-8. Choose another --out");
    };
    let settings = Settings::new(&results.plan.slurm)?;
    settings.require_usable(device)?;

    let mut queue = Queue { program, study, device, settings, submitted: Vec::new() };
    queue.require_idle()?;
    let _lock = results.folder.store(&results.plan)?;
    let (mut stages, mut staged, mut plain, mut seen) = (Vec::new(), Vec::new(), Vec::new(), HashSet::new());
    for run in results.missing() {
        let Some(key) = Config::from_toml(&run.name, &run.config)?.first_stage_key() else {
            plain.push(run);
            continue;
        };
        stages.extend(seen.insert(key).then_some(run));
        staged.push(run);
    }
    let submitted = (|| {
        let mut ids = queue.arrays("first-stages", &stages, &[])?;
        ids = queue.arrays("runs-after-first-stages", &staged, &ids)?;
        ids.extend(queue.arrays("runs", &plain, &[])?);
        let script = format!("exec {}\n", shlex::try_join([&queue.program, "report", &queue.study])?);
        queue.sbatch("table", &script, &queue.settings.table.clone(), &ids)
    })();
    let ids: Vec<&str> = queue.submitted.iter().map(|(_, id)| id.as_str()).collect();
    if submitted.is_err() && !ids.is_empty() {
        // Half a study would never get its table.
        let _ = Command::new("scancel").args(&ids).status();
    }
    submitted?;
    write_atomically(&queue.folder().join("jobs"), ids.join("\n").as_bytes())?;
    let jobs: String = queue.submitted.iter().map(|(name, id)| format!("{name}: job {id}\n")).collect();
    Ok(format!("{jobs}The last job writes the tables and report.html in {}", results.folder.path().display()))
}

struct Queue {
    program: String,
    study: String,
    device: DeviceName,
    settings: Settings,
    /// The name and id of each job.
    submitted: Vec<(String, String)>,
}

impl Queue {
    fn folder(&self) -> PathBuf {
        Path::new(&self.study).join("slurm")
    }

    /// Refuses to submit again while jobs of the last submission are in the queue.
    fn require_idle(&self) -> Result<()> {
        let queued = ask(Command::new("squeue").args(["--me", "--noheader", "--format=%F"]))?;
        let last = fs::read_to_string(self.folder().join("jobs")).unwrap_or_default();
        let alive: Vec<_> = last.lines().filter(|id| queued.lines().any(|line| line.trim() == *id)).collect();
        ensure!(
            alive.is_empty(),
            "the study is still in Slurm's queue. Wait for it, or run: scancel {}",
            alive.join(" ")
        );
        Ok(())
    }

    fn arrays(&mut self, name: &str, runs: &[&Run], after: &[String]) -> Result<Vec<String>> {
        let stage = if name == "first-stages" { " --first-stage" } else { "" };
        let Settings { max_array, max_running, max_requeues, .. } = self.settings;
        let throttle = max_running.map_or_else(String::new, |count| format!("%{count}"));
        let array = |(index, runs): (usize, &[&Run])| {
            let script = format!(
                "program={}\nstudy={}\nflags=(--device {}{stage})\nruns=({})\nmax_requeues={max_requeues}\n\n{}",
                shlex::try_quote(&self.program)?,
                shlex::try_quote(&self.study)?,
                self.device,
                shlex::try_join(runs.iter().map(|run| run.name.as_str()))?,
                include_str!("job.sh")
            );
            let tasks = format!("--array=0-{}{throttle}", runs.len() - 1);
            let options = [&REQUEUED.map(str::to_owned)[..], &[tasks], &self.settings.runs].concat();
            // Slurm throttles each array by itself, so they take turns.
            let previous = self.submitted.last().filter(|_| max_running.is_some()).map(|(_, id)| vec![id.clone()]);
            let name = if index == 0 { name.to_owned() } else { format!("{name}-{}", index + 1) };
            self.sbatch(&name, &script, &options, previous.as_deref().unwrap_or(after))
        };
        runs.chunks(max_array).enumerate().map(array).collect()
    }

    /// The job waits until those of `after` have ended, well or not: one failure does not hold up the rest.
    fn sbatch(&mut self, name: &str, script: &str, options: &[String], after: &[String]) -> Result<String> {
        let path = self.folder().join(format!("{name}.sh"));
        write_atomically(&path, format!("#!/usr/bin/env bash\n{script}").as_bytes())?;
        let mut command = Command::new("sbatch");
        command.args(["--parsable", &format!("--job-name=factorflow-{name}")]);
        command.arg(format!("--output={}/slurm/{name}-%j.log", self.study.replace('%', "%%")));
        command.args((!after.is_empty()).then(|| format!("--dependency=afterany:{}", after.join(":"))));
        let printed = ask(command.args(options).arg(&path))?;
        // On a federation the id is followed by `;cluster`.
        let id = printed.lines().last().unwrap_or_default().split(';').next().unwrap_or_default().trim().to_owned();
        self.submitted.push((name.to_owned(), id.clone()));
        Ok(id)
    }
}

/// What one of Slurm's commands prints.
fn ask(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output =
        command.output().with_context(|| format!("cannot run {name}. --slurm works on a cluster's login node"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{name} failed: {}\nThe study's [slurm] table has the jobs' options",
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
