//! A study's `[slurm]` table: the options of sbatch, and the limits that the study keeps to itself.

use anyhow::{Context, Result, bail, ensure};
use factorflow_core::DeviceName;
use toml::{Table, Value};

use crate::study::file::typed;

/// The options that say where jobs may run, which the table's job needs too.
const PLACES: [&str; 4] = ["account", "partition", "qos", "reservation"];
const OURS: [&str; 5] = ["dependency", "wrap", "wait", "chdir", "clusters"];
/// The options that can ask for GPUs, and the variables that sbatch reads in their place.
const FOR_GPUS: [(&str, &str); 6] = [
    ("--gres", "SBATCH_GRES"),
    ("--tres-per-task", "SBATCH_TRES_PER_TASK"),
    ("--gpus", "SBATCH_GPUS"),
    ("--gpus-per-node", "SBATCH_GPUS_PER_NODE"),
    ("--gpus-per-socket", "SBATCH_GPUS_PER_SOCKET"),
    ("--gpus-per-task", "SBATCH_GPUS_PER_TASK"),
];

pub(super) struct Settings {
    /// The options of the runs' jobs, and of the table's.
    pub(super) runs: Vec<String>,
    pub(super) table: Vec<String>,
    /// Tasks in one array.
    pub(super) max_array: usize,
    /// Tasks of the study that run at once.
    pub(super) max_running: Option<usize>,
    /// Restarts after which a task no longer requeues itself.
    pub(super) max_requeues: usize,
}

impl Settings {
    pub(super) fn new(written: &Table) -> Result<Self> {
        let mut runs = hyphenated(written.clone());
        let mut limit = |key: &str, least: usize| {
            let count = |value: Value| value.try_into().ok().filter(|&count: &usize| count >= least);
            let rule = || format!("`slurm.{key}` must be a whole number of at least {least}");
            runs.remove(&key.replace('_', "-")).map(|value| count(value).with_context(rule)).transpose()
        };
        // Slurm allows arrays of 1,000 unless it is told otherwise.
        let max_array = limit("max_array", 1)?.unwrap_or(1000);
        let (max_running, max_requeues) = (limit("max_running", 1)?, limit("max_requeues", 0)?.unwrap_or(20));

        let own = runs.remove("table").map(Value::try_into).transpose().context("`slurm.table` must be a table")?;
        let mut table: Table = runs.clone().into_iter().filter(|(name, _)| PLACES.contains(&name.as_str())).collect();
        table.extend([("time".to_owned(), "30".into())].into_iter().chain(hyphenated(own.unwrap_or_default())));
        Ok(Self { runs: options(&runs)?, table: options(&table)?, max_array, max_running, max_requeues })
    }

    /// Refuses jobs that would fail, or hold a GPU and train on the CPU, after all their time in the queue.
    pub(super) fn require_usable(&self, device: DeviceName) -> Result<()> {
        let (has_cuda, has_wgpu) = (cfg!(feature = "cuda"), cfg!(feature = "wgpu"));
        let lacking = match device {
            DeviceName::Cuda(_) if !has_cuda => Some("cuda"),
            DeviceName::Wgpu(_) if !has_wgpu => Some("wgpu"),
            _ => None,
        };
        if let Some(feature) = lacking {
            bail!("this binary cannot use {device}. Install it with `--features {feature}`, or change --devices");
        }
        let Some(request) = self.request_for_gpus() else { return Ok(()) };
        ensure!(
            has_cuda || has_wgpu,
            "the jobs would ask for GPUs ({request}), but this binary was built without GPU support. Install it with \
             `--features cuda`, or take that request out; `factorflow presets NAME` prints a built-in study to edit"
        );
        if device == DeviceName::Cpu {
            tracing::warn!("the jobs ask for GPUs ({request}), which --devices cpu leaves idle");
        }
        Ok(())
    }

    fn request_for_gpus(&self) -> Option<String> {
        FOR_GPUS.into_iter().find_map(|(option, variable)| {
            let written = self.runs.iter().find_map(|given| given.strip_prefix(option)?.strip_prefix('='));
            let (name, value) = match written {
                Some(value) => (option, value.to_owned()),
                None => (variable, std::env::var(variable).ok()?),
            };
            // Each item is `[gres/][NAME:][TYPE:]COUNT`, or ends before the count if that is 1.
            let is_gpu = |item: &str| option.starts_with("--gpus") || item.contains("gpu");
            let is_some = |item: &str| !matches!(item.rsplit([':', '=']).next(), Some("" | "0"));
            value.split(',').any(|item| is_gpu(item) && is_some(item)).then(|| format!("{name}={value}"))
        })
    }
}

fn hyphenated(table: Table) -> Table {
    table.into_iter().map(|(name, value)| (name.replace('_', "-"), value)).collect()
}

fn options(table: &Table) -> Result<Vec<String>> {
    let option = |(name, value): (&String, &Value)| {
        ensure!(name != "array", "`slurm.array` cannot be set: use `slurm.max_running` and `slurm.max_array`");
        ensure!(!OURS.contains(&name.as_str()), "`slurm.{name}` cannot be set: the study arranges its own jobs");
        match value {
            Value::Boolean(set) => Ok(set.then(|| format!("--{name}"))),
            Value::Array(_) | Value::Table(_) => {
                bail!("`slurm.{name}` must be text, a number or true, as sbatch takes it")
            }
            value => Ok(Some(format!("--{name}={}", typed(value)))),
        }
    };
    table.iter().filter_map(|entry| option(entry).transpose()).collect()
}
