//! `factorflow study`

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use anyhow::{Context, Result, bail, ensure};
use factorflow_core::{Device, DeviceName, Error};
use factorflow_study::{Changes, Local, Plan, Results, Slurm, StudyFile, StudyFolder, TableFormat};

use crate::{
    Usage,
    console::Console,
    experiments::Core,
    flags::{key_and_value, within},
    hints::explain,
    host::program,
    training::stop_flag,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    Markdown,
    /// For the package booktabs
    Latex,
    /// One line for each cell
    Csv,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A TOML file, a name from `factorflow presets`, or a study's folder
    study: String,
    /// The study's folder [default: studies/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Change one key in every run whose method has it, such as train.steps=2000; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    overrides: Vec<(String, String)>,
    /// The seeds, in place of the study's
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = within(0..=i64::MAX as u64))]
    seeds: Vec<u64>,
    /// Keep one run on each of these, such as cuda:0,cuda:1 or cpu,cpu
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "auto")]
    devices: Vec<DeviceName>,
    /// Submit what is missing to Slurm, and return
    #[arg(long, conflicts_with = "table")]
    slurm: bool,
    /// Only print the table of what has been scored
    #[arg(long)]
    table: bool,
    /// How to print the table. The folder gets all three
    #[arg(long, default_value = "markdown", ignore_case = true)]
    format: FormatName,
    /// List the runs, and write nothing
    #[arg(long, conflicts_with = "table")]
    dry_run: bool,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let (plan, folder) = self.plan()?;
        folder.require_room(&plan, &Core)?;
        let results = Results::read(&plan, &folder, &Core);
        if self.table {
            return console.print(results.table(self.format()));
        }
        let (missing, total) = (results.missing(), plan.runs().len());
        let count = format!("{total} runs: {} done, and {} to train or score", total - missing.len(), missing.len());
        if self.dry_run {
            let names: String = missing.iter().map(|run| format!("{}\n", run.name)).collect();
            return console.print(names + &count);
        }
        tracing::info!("{count}");
        if self.slurm {
            let jobs = self.cluster(&plan)?.submit(&results, &Core)?;
            let jobs: String = jobs.iter().map(|job| format!("{}: job {}\n", job.name, job.id)).collect();
            let folder = folder.path().display();
            return console.print(format!("{jobs}The last job writes the tables and report.html in {folder}"));
        }

        let local = self.local()?;
        let stop = stop_flag()?;
        let _lock = folder.store(&plan)?;
        local.run(&results, &stop, console)?;

        let results = Results::read(&plan, &folder, &Core);
        let page = results.write_report()?;
        tracing::info!("report: {}", page.display());
        console.print(results.table(self.format()))?;
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Stopped.into());
        }
        match results.missing().len() {
            0 => Ok(()),
            left => bail!("{left} of {total} runs failed or were stopped. Repeating the command tries them again"),
        }
    }

    fn plan(&self) -> Result<(Plan, StudyFolder)> {
        let mut changes = Changes::new(self.overrides.clone(), self.seeds.clone());
        let given = StudyFolder::at(Path::new(&self.study));
        if let Some(plan) = given.stored()? {
            let rule = "a study's folder holds its settings. To change them or the folder, give the study's file";
            ensure!(changes.is_empty() && self.out.is_none(), Usage(rule.to_owned()));
            return Ok((plan, given));
        }
        let usage = |error: anyhow::Error| Usage(explain(&error));
        let file = StudyFile::find(&self.study).map_err(|error| usage(error.into()))?;
        let out = self.out.clone().unwrap_or_else(|| Path::new("studies").join(file.name()));
        let folder = StudyFolder::at(&out);
        // A table is of what was run, so the changes need not be typed again.
        if self.table
            && changes.is_empty()
            && let Some(stored) = folder.stored()?
        {
            changes = stored.changes().clone();
        }
        let plan = Plan::new(&file, changes, &Core).with_context(|| self.study.clone());
        Ok((plan.map_err(usage)?, folder))
    }

    fn format(&self) -> TableFormat {
        match self.format {
            FormatName::Markdown => TableFormat::Markdown,
            FormatName::Latex => TableFormat::Latex,
            FormatName::Csv => TableFormat::Csv,
        }
    }

    fn local(&self) -> Result<Local> {
        // So that a device which is not there fails once, and not once for each run.
        for &name in self.devices.iter().filter(|&&name| name != DeviceName::Auto) {
            Device::open(name)?;
        }
        let devices = self.devices.iter().map(DeviceName::to_string).collect();
        Ok(Local::new(&program()?, devices, rayon::current_num_threads()))
    }

    fn cluster(&self, plan: &Plan) -> Result<Slurm> {
        let [device] = self.devices[..] else {
            bail!(Usage("each Slurm job has one device: give --devices one name".to_owned()));
        };
        let slurm = Slurm::new(plan, &program()?, &device.to_string())?;
        require_usable(device, slurm.request_for_gpus())?;
        Ok(slurm)
    }
}

/// Refuses jobs that would fail, or hold a GPU and train on the CPU, after all their time in the queue.
fn require_usable(device: DeviceName, request_for_gpus: Option<String>) -> Result<()> {
    let (has_cuda, has_wgpu) = (cfg!(feature = "cuda"), cfg!(feature = "wgpu"));
    let lacking = match device {
        DeviceName::Cuda(_) if !has_cuda => Some("cuda"),
        DeviceName::Wgpu(_) if !has_wgpu => Some("wgpu"),
        _ => None,
    };
    if let Some(feature) = lacking {
        bail!("this binary cannot use {device}. Install it with `--features {feature}`, or change --devices");
    }
    let Some(request) = request_for_gpus else { return Ok(()) };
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
