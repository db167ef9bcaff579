//! The main memory that training takes, estimated before anything is allocated.

use factorflow_base::Error;
use factorflow_data::{Dataset, Shape};
use factorflow_nn::{Device, tensors::dims};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tracing::subscriber::{NoSubscriber, with_default};

use crate::{
    config::Settings,
    method::{Experiment, MAIN, Stage},
    run::Run,
};

/// Names the memory that there is, in GiB, in place of what the system says.
const LIMIT: &str = "FACTORFLOW_MEMORY";
const GIB: f64 = (1u64 << 30) as f64;
/// The program, and its working space.
const BASE_BYTES: f64 = 64e6;
/// Weights, their gradient, two moments, the moving average, and the copies made for an update or a save.
const COPIES_OF_WEIGHTS: f64 = 8.0;
/// Batches that are being prepared, queued or used.
const COPIES_OF_BATCH: f64 = 5.0;

/// The peak, in bytes, with this `train.micro_batch`. A GPU holds the feature maps itself.
fn estimate(experiment: &Experiment, shape: Shape, on_cpu: bool, micro_batch: usize) -> f64 {
    let item: f64 = dims(shape).iter().map(|&length| length as f64).product();
    let values = |stage: &Stage| {
        let (objective, settings) = stage.descent()?;
        let samples = settings.batch * experiment.members(stage);
        let at_once = if micro_batch == 0 { samples } else { micro_batch.min(samples) };
        let learned = objective.layout().entries.iter().filter(|entry| entry.learned());
        let parameters: usize = learned.map(|entry| entry.values()).sum();
        let maps = objective.maps();
        let held = samples as f64 * maps.whole + at_once as f64 * maps.in_parts + COPIES_OF_WEIGHTS * parameters as f64;
        Some(samples as f64 * COPIES_OF_BATCH * item + if on_cpu { held } else { 0.0 })
    };
    BASE_BYTES + 4.0 * experiment.stages().filter_map(values).fold(0.0, f64::max)
}

/// The bytes that this process may have: the machine's, or its container's or job's. `None` if that is unknown.
fn limit() -> Result<Option<f64>, Error> {
    if let Some(text) = std::env::var_os(LIMIT) {
        let stated = text.to_str().and_then(|text| text.trim().parse().ok()).filter(|&gib: &f64| gib > 0.0);
        let problem = format!("is {text:?}, but must be a number of GiB above 0");
        return stated.map(|gib| Some(gib * GIB)).ok_or(Error::Config { place: LIMIT.to_owned(), problem });
    }
    let mut system = System::new();
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let group = own.or_else(|| system.cgroup_limits()).map(|limits| limits.total_memory + limits.free_swap);
    let bytes = group.unwrap_or(system.total_memory() + system.total_swap());
    Ok((bytes > 0).then_some(bytes as f64))
}

fn amount(bytes: f64) -> String {
    if bytes < GIB { format!("{:.0} MiB", bytes / GIB * 1024.0) } else { format!("{:.1} GiB", bytes / GIB) }
}

/// The estimate, and the error that training would end with if it does not fit.
fn check(settings: &Settings, shape: Shape, on_cpu: bool) -> Result<(f64, Option<Error>), Error> {
    let shape = settings.seen(&settings.common.data.source, shape)?;
    let experiment = settings.build(shape);
    let needed = estimate(&experiment, shape, on_cpu, settings.common.train.micro_batch);
    let Some(limit) = limit()?.filter(|&limit| needed > limit) else { return Ok((needed, None)) };
    // With room to spare, since the estimate is rough.
    let fits = |&parts: &usize| estimate(&experiment, shape, on_cpu, parts) <= 0.8 * limit;
    let earlier = experiment.stages().filter(|stage| stage.name != MAIN && stage.shared && stage.descent().is_some());
    let batches: String = earlier.map(|stage| format!("{}.batch, ", stage.name)).collect();
    let remedy = match (0..15).rev().map(|power| 1 << power).find(fits) {
        Some(parts) => format!("Set train.micro_batch={parts}, which does not change the experiment"),
        None => format!("Lower train.batch, {batches}data.size or the model's widths"),
    };
    let remedy = format!("{remedy}. If the estimate is wrong, set {LIMIT} to a larger number of GiB");
    Ok((needed, Some(Error::Memory { needed: amount(needed), limit: amount(limit), remedy })))
}

/// A line on the memory that training on data of this shape takes on a CPU, and what to do if there is too little.
pub fn describe_memory(settings: &Settings, shape: Shape) -> Result<String, Error> {
    let (needed, refusal) = check(settings, shape, true)?;
    let refusal = refusal.map(|error| format!(". It would be refused here: {error}")).unwrap_or_default();
    Ok(format!("about {} on a CPU{refusal}", amount(needed)))
}

/// Refuses to train what cannot fit, unless the `run` has no step left to take.
pub(super) fn require(settings: &Settings, run: Option<&Run>, device: &Device) -> Result<(), Error> {
    let done = run.is_some_and(|run| run.checkpoints().steps().first() >= Some(&settings.common.train.steps));
    if done {
        return Ok(());
    }
    // Whatever there is to say of the data is said when it is opened.
    let shape = with_default(NoSubscriber::new(), || Dataset::peek_table(&settings.common.data));
    let shape = shape.ok().filter(|&shape| settings.accept(shape).is_ok());
    let checked = shape.map(|shape| check(settings, shape, !device.is_gpu())).transpose()?;
    checked.and_then(|(_, refusal)| refusal).map_or(Ok(()), Err)
}
