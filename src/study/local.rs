//! Running a study on this machine: one process on each device.

use std::{
    fs::{self, File},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use factorflow_core::DeviceName;
use factorflow_data::Progress;

use super::{Run, StudyFolder};
use crate::{STOPPED, console::Console};

/// Lines of a failed run's log that are shown.
const LAST_LINES: usize = 4;

/// Trains and scores the `runs`. Once `stop` is raised, those under way save, and no more begin.
pub(crate) fn run(
    folder: &StudyFolder,
    runs: &[&Run],
    devices: &[DeviceName],
    stop: &AtomicBool,
    console: &Console,
) -> Result<()> {
    let threads = (rayon::current_num_threads() / devices.len()).max(1);
    let mut slots: Vec<Option<(&Run, Child)>> = devices.iter().map(|_| None).collect();
    let (mut waiting, mut ended) = (runs.iter(), 0);
    loop {
        let stopping = stop.load(Ordering::Relaxed);
        for (slot, &device) in slots.iter_mut().zip(devices) {
            if let Some((run, child)) = slot {
                // Closing its stdin is what tells a job to save and stop.
                child.stdin.take_if(|_| stopping);
                let Some(status) = child.try_wait()? else { continue };
                (ended, _) = (ended + 1, tell(folder, run, status, stop.load(Ordering::Relaxed)));
                console.update("runs", ended, Some(runs.len() as u64));
            }
            let next = waiting.next().filter(|_| !stop.load(Ordering::Relaxed));
            *slot = next.map(|&run| start(folder, run, device, threads).map(|child| (run, child))).transpose()?;
        }
        if slots.iter().all(Option::is_none) {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(20));
    }
}

fn start(folder: &StudyFolder, run: &Run, device: DeviceName, threads: usize) -> Result<Child> {
    let path = folder.log(&run.name);
    tracing::info!("starting {} on {device}, with the log {}", run.name, path.display());
    let _ = fs::remove_file(folder.failure(&run.name));
    let log = File::options().create(true).append(true).open(&path);
    let log = log.with_context(|| format!("cannot write {}", path.display()))?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["study-job", "--tethered", "--device", &device.to_string(), "--"]).arg(folder.path()).arg(&run.name);
    command.env("RAYON_NUM_THREADS", threads.to_string()).stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
    command.spawn().context("cannot start a run's process")
}

fn tell(folder: &StudyFolder, run: &Run, status: ExitStatus, stopping: bool) {
    match status.code() {
        Some(0) => tracing::info!("{} is done", run.name),
        code if code == Some(STOPPED.into()) || (code.is_none() && stopping) => {
            tracing::info!("{} has stopped", run.name)
        }
        _ => {
            let _ = File::create(folder.failure(&run.name));
            let path = folder.log(&run.name);
            let log = fs::read_to_string(&path).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n    ");
            tracing::warn!("{} failed ({status}). The end of {}:\n    {last}", run.name, path.display());
        }
    }
}
