//! Running a study on this machine: one process on each device.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use factorflow_data::Progress;

use crate::{
    PlannedRun, Results, StudyFolder,
    error::{During, Result, require},
};

/// The exit code of a process that saved its state and stopped.
const STOPPED: i32 = 75;
/// Lines of a failed run's log that are shown.
const LAST_LINES: usize = 4;
const POLL: Duration = Duration::from_millis(20);

/// Starts a study's runs as processes on this machine.
#[derive(Clone, Debug)]
pub struct Local {
    program: PathBuf,
    devices: Vec<String>,
    threads: usize,
}

/// A run under way.
struct Process<'a> {
    run: &'a PlannedRun,
    child: Child,
}

impl Local {
    /// `program` has factorflow's command line. Each of the `devices` has one run at a time, and they share `threads`.
    pub fn new(program: &Path, devices: Vec<String>, threads: usize) -> Self {
        Self { program: program.to_owned(), devices, threads }
    }

    /// Trains and scores what is missing. Once `stop` is raised, the runs under way save, and no more begin.
    ///
    /// The plan has to be [stored](StudyFolder::store) first. A run that fails is logged, and the others go on.
    pub fn run(&self, results: &Results, stop: &AtomicBool, progress: &dyn Progress) -> Result<()> {
        require(!self.devices.is_empty(), "there is no device to run on")?;
        let is_stopping = || stop.load(Ordering::Relaxed);
        let runs = results.missing();
        let mut waiting = runs.iter();
        let mut slots: Vec<Option<Process>> = self.devices.iter().map(|_| None).collect();
        let mut ended = 0;
        progress.update("runs", ended, Some(runs.len() as u64));
        loop {
            for (slot, device) in slots.iter_mut().zip(&self.devices) {
                if let Some(process) = slot {
                    if is_stopping() {
                        process.ask_to_stop();
                    }
                    let status = process.child.try_wait().during("wait for", &self.program)?;
                    let Some(status) = status else { continue };
                    record_end(results.folder, process.run, status, is_stopping());
                    ended += 1;
                    progress.update("runs", ended, Some(runs.len() as u64));
                }
                *slot = match waiting.next() {
                    Some(run) if !is_stopping() => Some(self.start(results.folder, run, device)?),
                    _ => None,
                };
            }
            if slots.iter().all(Option::is_none) {
                return Ok(());
            }
            thread::sleep(POLL);
        }
    }

    fn start<'a>(&self, folder: &StudyFolder, run: &'a PlannedRun, device: &str) -> Result<Process<'a>> {
        let path = folder.log(run);
        tracing::info!("starting {} on {device}, with the log {}", run.name, path.display());
        let _ = fs::remove_file(folder.failure(run));
        let stdout = File::options().create(true).append(true).open(&path).during("write", &path)?;
        let stderr = stdout.try_clone().during("write", &path)?;
        let threads = (self.threads / self.devices.len()).max(1);

        let mut command = Command::new(&self.program);
        command.args(["study-job", "--tethered", "--device", device, "--"]).arg(folder.path()).arg(&run.name);
        command.env("RAYON_NUM_THREADS", threads.to_string());
        command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr);
        let child = command.spawn().during("start", &self.program)?;
        Ok(Process { run, child })
    }
}

impl Process<'_> {
    /// A tethered job saves and stops when its stdin closes.
    fn ask_to_stop(&mut self) {
        self.child.stdin = None;
    }
}

/// Logs how a run's process ended, and marks the run if it failed.
fn record_end(folder: &StudyFolder, run: &PlannedRun, status: ExitStatus, is_stopping: bool) {
    match (status.code(), is_stopping) {
        (Some(0), _) => tracing::info!("{} is done", run.name),
        (Some(STOPPED), _) | (None, true) => tracing::info!("{} has stopped", run.name),
        _ => {
            let _ = File::create(folder.failure(run));
            let log = folder.log(run);
            tracing::warn!("{} failed ({status}). The end of {}:\n    {}", run.name, log.display(), last_lines(&log));
        }
    }
}

fn last_lines(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n    ")
}
