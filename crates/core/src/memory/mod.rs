//! The main memory that training takes, estimated before anything is allocated.

mod maps;

use factorflow_data::{Cache, Dataset, Shape};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tracing::subscriber::{NoSubscriber, with_default};

use self::maps::Maps;
use crate::{Config, Device, Error, medium::dims, run::Run};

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
fn estimate(config: &Config, shape: Shape, on_cpu: bool, micro_batch: usize) -> Result<f64, Error> {
    let counts = config.parameter_counts(&config.data().source, shape)?;
    let parameters = |first_stage: bool| -> f64 {
        counts.iter().filter(|(name, _)| (name == "autoencoder") == first_stage).map(|&(_, count)| count as f64).sum()
    };
    let shape = config.method.sees(shape);
    let item: f64 = dims(shape).iter().map(|&length| length as f64).product();
    let stage = |samples: usize, maps: Maps, parameters: f64| {
        let at_once = if micro_batch == 0 { samples } else { micro_batch.min(samples) };
        let held = samples as f64 * maps.whole + at_once as f64 * maps.in_parts + COPIES_OF_WEIGHTS * parameters;
        BASE_BYTES + 4.0 * (samples as f64 * COPIES_OF_BATCH * item + if on_cpu { held } else { 0.0 })
    };
    let samples = config.common.train.batch * if config.method.pairs().is_some() { 2 } else { 1 };
    let first = config.method.first_stage().map(|own| stage(own.batch, Maps::first_stage(config), parameters(true)));
    Ok(stage(samples, Maps::main(config, shape), parameters(false)).max(first.unwrap_or(0.0)))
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
fn check(config: &Config, shape: Shape, on_cpu: bool) -> Result<(f64, Option<Error>), Error> {
    let needed = estimate(config, shape, on_cpu, config.common.train.micro_batch)?;
    let Some(limit) = limit()?.filter(|&limit| needed > limit) else { return Ok((needed, None)) };
    // With room to spare, since the estimate is rough.
    let fits = |&parts: &usize| estimate(config, shape, on_cpu, parts).is_ok_and(|bytes| bytes <= 0.8 * limit);
    let batches = if config.method.first_stage().is_some() { "train.batch, autoencoder.batch" } else { "train.batch" };
    let remedy = match (0..15).rev().map(|power| 1 << power).find(fits) {
        Some(parts) => format!("Set train.micro_batch={parts}, which does not change the experiment"),
        None => format!("Lower {batches}, data.size or the model's widths"),
    };
    let remedy = format!("{remedy}. If the estimate is wrong, set {LIMIT} to a larger number of GiB");
    Ok((needed, Some(Error::Memory { needed: amount(needed), limit: amount(limit), remedy })))
}

/// A line on the memory that training on data of this shape takes on a CPU, and what to do if there is too little.
#[doc(hidden)]
pub fn describe_memory(config: &Config, shape: Shape) -> Result<String, Error> {
    let (needed, refusal) = check(config, shape, true)?;
    let refusal = refusal.map(|error| format!(". It would be refused here: {error}")).unwrap_or_default();
    Ok(format!("about {} on a CPU{refusal}", amount(needed)))
}

/// Refuses to train what cannot fit, unless the `run` has no step left to take.
pub(crate) fn require(config: &Config, run: Option<&Run>, device: &Device, cache: &Cache) -> Result<(), Error> {
    let done = run.is_some_and(|run| run.checkpoints().steps().first() >= Some(&config.steps()));
    if done {
        return Ok(());
    }
    // Whatever there is to say of the data is said when it is opened.
    let shape = with_default(NoSubscriber::new(), || Dataset::peek(config.data(), cache));
    let shape = shape.ok().filter(|&shape| config.accepts(shape).is_ok());
    let checked = shape.map(|shape| check(config, shape, !device.is_gpu())).transpose()?;
    checked.and_then(|(_, refusal)| refusal).map_or(Ok(()), Err)
}
