//! From a study's file to its plan: every run's config is resolved and checked before any starts.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, bail, ensure};
use factorflow_core::{Config, FeatureModel, Preset, score::Score};
use factorflow_data::DataConfig;

use super::{
    file::{Entry, StudyFile, dotted, typed},
    plan::{Changes, Overrides, Plan, Row, Run},
};

const MAX_RUNS: usize = 10_000;
/// Bytes of a run's name. File systems allow 255, and some are needed for endings.
const MAX_NAME: usize = 200;

impl Plan {
    pub(crate) fn new(file: &StudyFile, changes: Changes) -> Result<Self> {
        let seeds = if changes.seeds.is_empty() { file.seeds.clone() } else { changes.seeds.clone() };
        let lists = [("datasets", file.datasets.len()), ("seeds", seeds.len()), ("scores", file.scores.len())];
        for (key, len) in lists.into_iter().chain([("methods", file.methods.len())]) {
            ensure!(len > 0, "`{key}` is empty");
        }
        let mut rows = Vec::new();
        for entry in &file.methods {
            rows.extend(swept(entry, &changes)?.into_iter().map(|(name, own)| (entry, name, own)));
            let count = rows.len() * seeds.len() * file.datasets.len();
            ensure!(count <= MAX_RUNS, "the study has more than the limit of {MAX_RUNS} runs. Split it");
        }

        let mut plan = Self::without_runs(file, changes)?;
        let mut used = HashSet::new();
        for (entry, name, own) in rows {
            let row = plan.rows.len();
            for (dataset, source) in file.datasets.iter().enumerate() {
                for &seed in &seeds {
                    let config = plan.config(file, entry, source, &own, seed, &mut used);
                    let config = config.with_context(|| format!("the method `{name}` on {source}"))?;
                    if row == plan.rows.len() {
                        let (method, pairs) = (config.method(), config.uses_pairs());
                        let representation = entry.representation.clone();
                        plan.rows.push(Row { name: name.clone(), method, pairs, representation });
                        plan.evaluate_of(row).apply(Default::default())?;
                    }
                    let name = format!("{}-{}-seed{seed}", slug(&name), slug(&plan.datasets[dataset]));
                    plan.runs.push(Run { name, row, dataset, seed, config: config.to_toml() });
                }
            }
        }
        let shared = dotted(&file.set).into_iter().map(|(key, _)| key);
        if let Some(key) =
            shared.chain(plan.changes.overrides.iter().map(|(key, _)| key.clone())).find(|key| !used.contains(key))
        {
            // The loader knows the nearest valid key.
            Config::load(&preset(file, &file.methods[0], &file.datasets[0]), &[(key, String::new())])?;
        }
        plan.runs.sort_by_key(|run| (run.seed, run.dataset, run.row));
        plan.check_names()?;
        let row = |name: &String| {
            plan.rows
                .iter()
                .position(|row| row.name == *name)
                .with_context(|| format!("`compare` names `{name}`, which is no row"))
        };
        plan.compare = file.compare.iter().map(|[a, b]| Ok([row(a)?, row(b)?])).collect::<Result<_>>()?;
        Ok(plan)
    }

    fn without_runs(file: &StudyFile, changes: Changes) -> Result<Self> {
        let datasets: Vec<_> = file.datasets.iter().map(|source| dataset_name(source)).collect();
        let mut evaluate = file.evaluate.clone();
        if let Some(model) = evaluate.model.as_mut().filter(|model| model.parse() != Ok(FeatureModel::default())) {
            *model = std::path::absolute(file.base.join(&model))?.to_string_lossy().into_owned();
        }
        evaluate.apply(Default::default())?;
        file.published.iter().try_for_each(|published| published.check(&datasets, file.scores.len()))?;
        Ok(Self {
            format: Self::FORMAT,
            title: file.title.clone().unwrap_or_else(|| file.name.clone()),
            datasets,
            scores: file.scores.iter().map(|score| score_key(score)).collect::<Result<_>>()?,
            statistic: file.statistic,
            compare: Vec::new(),
            evaluate,
            slurm: file.slurm.clone(),
            changes,
            published: file.published.clone(),
            rows: Vec::new(),
            runs: Vec::new(),
        })
    }

    /// The preset, changed by the study's keys, the row's `own`, and the command line's. The first and the last apply
    /// only where the method has the key. Its keys are added to `used`.
    fn config(
        &self,
        file: &StudyFile,
        entry: &Entry,
        source: &str,
        own: &Overrides,
        seed: u64,
        used: &mut HashSet<String>,
    ) -> Result<Config> {
        let preset = preset(file, entry, source);
        let method: Overrides = own.iter().filter(|(key, _)| key == "method").cloned().collect();
        let keys = Config::load(&preset, &method)?.keys();
        let applies = |(key, _): &(String, String)| keys.contains(key);
        used.extend(keys.iter().cloned());

        let shared: Overrides =
            dotted(&file.set).into_iter().map(|(key, value)| (key, typed(value))).filter(applies).collect();
        let written = [("data.source".to_owned(), source.to_owned())].into_iter().chain(shared).chain(own.clone());
        let mut overrides: Overrides = written.map(|(key, value)| in_place(&file.base, key, value)).collect();
        overrides.extend(self.changes.overrides.iter().filter(|change| applies(change)).cloned());
        let fixed = |(key, _): &&(String, String)| ["seed", "evaluate.metrics"].contains(&key.as_str());
        if let Some((key, _)) = overrides.iter().find(fixed) {
            bail!(
                "`{key}` follows from the study's `seeds` and `scores`, and cannot be set. --seeds replaces the seeds"
            );
        }
        let mut metrics: Vec<_> = self.scores.iter().filter_map(|key| key.split('.').next()).collect();
        metrics.sort_unstable();
        metrics.dedup();
        overrides.extend([("seed".to_owned(), seed.to_string()), ("evaluate.metrics".to_owned(), metrics.join(","))]);
        Ok(Config::load(&preset, &overrides)?)
    }

    fn check_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for Run { name, .. } in &self.runs {
            ensure!(name.len() <= MAX_NAME, "the run `{name}` has too long a name for a folder. Shorten it");
            let advice = "Give each method a `name` of its own, and list each dataset, seed and swept value once";
            ensure!(seen.insert(name.to_lowercase()), "two runs would share the folder `{name}`. {advice}");
        }
        Ok(())
    }
}

/// An entry's rows: each one's name, and the keys that it sets.
fn swept(entry: &Entry, changes: &Changes) -> Result<Vec<(String, Overrides)>> {
    let name = entry.name.clone().unwrap_or_else(|| dataset_name(&entry.preset.replace("-{dataset}", "")));
    let mut rows =
        vec![(name, dotted(&entry.set).into_iter().map(|(key, value)| (key, typed(value))).collect::<Overrides>())];
    for (key, values) in dotted(&entry.sweep) {
        let values = values.as_array().filter(|values| !values.is_empty());
        let values = values.with_context(|| format!("`sweep` needs a list of values for `{key}`"))?;
        ensure!(changes.overrides.iter().all(|(set, _)| *set != key), "`{key}` is swept, so --set cannot change it");
        ensure!(rows.len() * values.len() <= MAX_RUNS, "the sweep makes more than the limit of {MAX_RUNS} runs");
        let with = |(name, set): &(String, Overrides), value: String| {
            (format!("{name}, {key}={value}"), [&set[..], &[(key.clone(), value)]].concat())
        };
        rows = rows.iter().flat_map(|row| values.iter().map(|value| with(row, typed(value)))).collect();
    }
    Ok(rows)
}

/// A built-in preset, or else a file beside the study.
fn preset(file: &StudyFile, entry: &Entry, source: &str) -> String {
    let name = entry.preset.replace("{dataset}", &dataset_name(source));
    let path = file.base.join(&name);
    if Preset::named(&name).is_none() && path.exists() { path.to_string_lossy().into_owned() } else { name }
}

/// Makes a key's path relative to the study's file.
fn in_place(base: &Path, key: String, value: String) -> (String, String) {
    let is_path =
        ["data.labels", "data.pairs"].contains(&key.as_str()) || (key == "data.source" && !DataConfig::is_name(&value));
    (key, if is_path { base.join(value).to_string_lossy().into_owned() } else { value })
}

fn dataset_name(source: &str) -> String {
    Path::new(source).file_stem().map_or(source.into(), |stem| stem.to_string_lossy()).into_owned()
}

/// A key of `evaluate --json`. A score's name stands for its first key.
fn score_key(text: &str) -> Result<String> {
    let (name, part) = text.split_once('.').map_or((text, None), |(name, part)| (name, Some(part.to_lowercase())));
    let score: Score = name.parse().map_err(|problem: String| anyhow::anyhow!("`scores` has an {problem}"))?;
    let keys = score.keys();
    let key = keys.iter().find(|key| part.is_none() || key.split_once('.').map(|key| key.1) == part.as_deref());
    Ok((*key.with_context(|| format!("`scores` has `{text}`, but {name} gives {}", keys.join(", ")))?).to_owned())
}

/// Letters, digits and a few signs, which are safe in a file's name and on a command line.
fn slug(name: &str) -> String {
    let parts = name.split(|letter: char| !letter.is_alphanumeric() && !"._=".contains(letter));
    let slug = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-");
    if slug.starts_with(char::is_alphanumeric) { slug } else { format!("x{slug}") }
}
