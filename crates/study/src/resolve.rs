//! From a study's file to its plan: every run's config is resolved and checked before any starts.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use factorflow_data::DataConfig;
use sha2::{Digest, Sha256};

use crate::{
    Cause, Changes, Experiments, Plan, PlannedRun, Resolved, StudyFile,
    error::{During, Error, Result, require},
    file::{MethodEntry, as_overrides, dotted, typed},
    plan::{Overrides, Variant},
};

const MAX_RUNS: usize = 10_000;
/// Bytes of a run's name. File systems allow 255, and some are needed for endings.
const MAX_NAME: usize = 200;
/// The keys that the study sets itself.
const FIXED: [&str; 2] = ["seed", "evaluate.metrics"];

/// An entry of the file, with one value for each key that it sweeps.
struct Combination<'a> {
    entry: &'a MethodEntry,
    name: String,
    overrides: Overrides,
}

struct Resolver<'a> {
    file: &'a StudyFile,
    experiments: &'a dyn Experiments,
    plan: Plan,
    /// The keys that any of the methods has.
    known_keys: HashSet<String>,
}

impl Plan {
    /// Resolves and checks every run of the study.
    pub fn new(file: &StudyFile, changes: Changes, experiments: &dyn Experiments) -> Result<Self> {
        let seeds = if changes.seeds.is_empty() { file.seeds.clone() } else { changes.seeds.clone() };
        require(!file.datasets.is_empty(), "`datasets` is empty")?;
        require(!seeds.is_empty(), "`seeds` is empty")?;
        require(!file.scores.is_empty(), "`scores` is empty")?;
        require(!file.methods.is_empty(), "`methods` is empty")?;
        let mut combinations = Vec::new();
        for entry in &file.methods {
            combinations.extend(combinations_of(entry, &changes)?);
            let count = combinations.len() * seeds.len() * file.datasets.len();
            require(count <= MAX_RUNS, format!("the study has more than the limit of {MAX_RUNS} runs. Split it"))?;
        }

        let plan = Self::without_runs(file, changes, experiments)?;
        let mut resolver = Resolver { file, experiments, plan, known_keys: HashSet::new() };
        for combination in &combinations {
            resolver.add_row(combination, &seeds)?;
        }
        resolver.check_shared_keys()?;

        let mut plan = resolver.plan;
        plan.runs.sort_by_key(|run| (run.seed, run.dataset, run.row));
        plan.check_names()?;
        for [a, b] in &file.compare {
            plan.compare.push([plan.compared_row(a)?, plan.compared_row(b)?]);
        }
        Ok(plan)
    }

    fn without_runs(file: &StudyFile, changes: Changes, experiments: &dyn Experiments) -> Result<Self> {
        let datasets: Vec<_> = file.datasets.iter().map(|source| stem(source)).collect();
        let mut evaluate = file.evaluate.clone();
        if let Some(model) = evaluate.model.as_mut().filter(|model| !experiments.is_feature_network(model)) {
            let path = file.base.join(&model);
            *model = std::path::absolute(&path).during("find", &path)?.to_string_lossy().into_owned();
        }
        experiments.check_evaluate(&evaluate).map_err(Error::invalid)?;
        for published in &file.published {
            published.check(&datasets, file.scores.len())?;
        }
        Ok(Self {
            format: Self::FORMAT,
            title: file.title.clone().unwrap_or_else(|| file.name().to_owned()),
            datasets,
            scores: file.scores.iter().map(|score| score_key(score, experiments)).collect::<Result<_>>()?,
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

    fn compared_row(&self, name: &str) -> Result<usize> {
        let row = self.rows.iter().position(|variant| variant.name == name);
        row.ok_or_else(|| Error::invalid(format!("`compare` names `{name}`, which is no row")))
    }

    fn check_names(&self) -> Result<()> {
        let advice = "Give each method a `name` of its own, and list each dataset, seed and swept value once";
        let mut seen = HashSet::new();
        for PlannedRun { name, .. } in &self.runs {
            require(name.len() <= MAX_NAME, format!("the run `{name}` has too long a name for a folder. Shorten it"))?;
            let is_new = seen.insert(name.to_lowercase());
            require(is_new, format!("two runs would share the folder `{name}`. {advice}"))?;
        }
        Ok(())
    }
}

impl Resolver<'_> {
    /// Adds a row, and its run for each dataset and seed.
    fn add_row(&mut self, combination: &Combination, seeds: &[u64]) -> Result<()> {
        let Combination { entry, name, .. } = combination;
        let row = self.plan.rows.len();
        for (mark, count) in [("{seed}", seeds.len()), ("{dataset}", self.file.datasets.len())] {
            let has_own = count == 1 || entry.codes.as_ref().is_none_or(|pattern| pattern.contains(mark));
            require(
                has_own,
                format!("the `codes` of `{name}` would be one file for several runs. Put {mark} in the name"),
            )?;
        }
        for (dataset, source) in self.file.datasets.iter().enumerate() {
            for &seed in seeds {
                let codes = entry.codes.as_ref().map(|pattern| self.codes(pattern, source, seed));
                let config =
                    self.config(combination, source, seed).and_then(|config| of_codes(config, codes.as_deref()));
                let config =
                    config.map_err(|cause| Error::within(format!("the method `{name}` on {source}"), cause))?;
                if self.plan.rows.len() == row {
                    self.plan.rows.push(Variant {
                        name: name.clone(),
                        method: config.method,
                        pairs: config.uses_pairs || entry.pairs,
                        labels: config.uses_labels || entry.labels,
                        representation: entry.representation.clone(),
                    });
                    self.experiments.check_evaluate(&self.plan.evaluate_of_row(row)).map_err(Error::invalid)?;
                }
                let name = format!("{}-{}-seed{seed}", slug(name), slug(&self.plan.datasets[dataset]));
                self.plan.runs.push(PlannedRun { name, row, dataset, seed, config: config.toml, codes });
            }
        }
        Ok(())
    }

    /// The preset, changed by the study's keys, the row's own, and the caller's. The first and the last apply only
    /// where the method has the key.
    fn config(&mut self, combination: &Combination, source: &str, seed: u64) -> Result<Resolved, Cause> {
        let preset = self.preset(combination.entry, source);
        let method: Overrides = combination.overrides.iter().filter(|(key, _)| key == "method").cloned().collect();
        let keys = self.load(preset.as_deref(), &method)?.keys;
        let applies = |(key, _): &(String, String)| keys.iter().any(|own| is_within(key, own));

        let mut written = vec![("data.source".to_owned(), source.to_owned())];
        written.extend(as_overrides(&self.file.set).into_iter().filter(applies));
        written.extend(combination.overrides.iter().cloned());
        let mut overrides: Overrides = written.into_iter().map(|written| in_place(&self.file.base, written)).collect();
        overrides.extend(self.plan.changes.overrides.iter().filter(|change| applies(change)).cloned());
        if let Some((key, _)) = overrides.iter().find(|(key, _)| FIXED.contains(&key.as_str())) {
            return Err(Error::FixedKey { key: key.clone() }.into());
        }
        if preset.is_some() {
            overrides.push(("seed".to_owned(), seed.to_string()));
            overrides.push(("evaluate.metrics".to_owned(), self.plan.metrics().join(",")));
        }
        self.known_keys.extend(keys);
        self.load(preset.as_deref(), &overrides)
    }

    /// A rival has no preset, and only the keys of the data.
    fn load(&self, preset: Option<&str>, overrides: &[(String, String)]) -> Result<Resolved, Cause> {
        preset.map_or_else(|| self.experiments.load_data(overrides), |preset| self.experiments.load(preset, overrides))
    }

    /// A rival's file for one run.
    fn codes(&self, pattern: &str, source: &str, seed: u64) -> PathBuf {
        self.file.base.join(pattern.replace("{dataset}", &stem(source)).replace("{seed}", &seed.to_string()))
    }

    /// Refuses a key that is set for every method that has it, and that none has.
    fn check_shared_keys(&self) -> Result<()> {
        let mut shared = as_overrides(&self.file.set).into_iter().chain(self.plan.changes.overrides.iter().cloned());
        if let Some(unknown) = shared.find(|(key, _)| !self.known_keys.iter().any(|own| is_within(key, own))) {
            // The loader knows the nearest valid key.
            let preset = self.preset(&self.file.methods[0], &self.file.datasets[0]);
            self.load(preset.as_deref(), &[unknown]).map_err(Error::invalid)?;
        }
        Ok(())
    }

    /// A built-in preset, or else a file beside the study.
    fn preset(&self, entry: &MethodEntry, source: &str) -> Option<String> {
        let name = entry.preset.as_ref()?.replace("{dataset}", &stem(source));
        let path = self.file.base.join(&name);
        Some(if !self.experiments.is_preset(&name) && path.exists() {
            path.to_string_lossy().into_owned()
        } else {
            name
        })
    }
}

fn combinations_of<'a>(entry: &'a MethodEntry, changes: &Changes) -> Result<Vec<Combination<'a>>> {
    let name = match (&entry.preset, &entry.codes, &entry.name) {
        (Some(_), None, Some(name)) | (None, Some(_), Some(name)) => name.clone(),
        (Some(preset), None, None) => stem(&preset.replace("-{dataset}", "")),
        _ => return Err(Error::invalid("each of the `methods` needs a `preset`, or else `codes` and a `name`")),
    };
    let mut combinations = vec![Combination { entry, name, overrides: as_overrides(&entry.set) }];
    for (key, values) in dotted(&entry.sweep) {
        let values = values.as_array().filter(|values| !values.is_empty());
        let values = values.ok_or_else(|| Error::invalid(format!("`sweep` needs a list of values for `{key}`")))?;
        let is_changed = changes.overrides.iter().any(|(changed, _)| *changed == key);
        require(!is_changed, format!("`{key}` is swept, so it cannot be overridden"))?;
        let count = combinations.len() * values.len();
        require(count <= MAX_RUNS, format!("the sweep makes more than the limit of {MAX_RUNS} runs"))?;

        let with = |earlier: &Combination, value: String| {
            let name = format!("{}, {key}={value}", earlier.name);
            let mut overrides = earlier.overrides.clone();
            overrides.push((key.clone(), value));
            Combination { entry, name, overrides }
        };
        combinations =
            combinations.iter().flat_map(|earlier| values.iter().map(|value| with(earlier, typed(value)))).collect();
    }
    Ok(combinations)
}

/// Whether `key` is `own`, or an entry of that, as `data.holdout.person` is.
fn is_within(key: &str, own: &str) -> bool {
    key.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Heads a rival's config with the hash of its `codes`, so that other codes are scored anew.
fn of_codes(mut config: Resolved, codes: Option<&Path>) -> Result<Resolved, Cause> {
    if let Some(path) = codes {
        let hash = Sha256::digest(std::fs::read(path).during("read", path)?);
        config.toml = format!("# codes: {}\n{}", hex::encode(hash), config.toml);
    }
    Ok(config)
}

/// Makes a key's path relative to the study's file.
fn in_place(base: &Path, (key, value): (String, String)) -> (String, String) {
    let is_path = match key.as_str() {
        "data.labels" | "data.pairs" | "from" => true,
        "data.source" => !DataConfig::is_name(&value),
        _ => false,
    };
    (key, if is_path { base.join(value).to_string_lossy().into_owned() } else { value })
}

/// A name as it is, or a path without its folders and its ending.
fn stem(name_or_path: &str) -> String {
    Path::new(name_or_path).file_stem().map_or(name_or_path.into(), |stem| stem.to_string_lossy()).into_owned()
}

/// One of a score's keys. A score's name stands for its first.
fn score_key(text: &str, experiments: &dyn Experiments) -> Result<String> {
    let (name, part) = text.split_once('.').map_or((text, None), |(name, part)| (name, Some(part.to_lowercase())));
    let keys = experiments.score_keys(name).map_err(|problem| Error::invalid(format!("`scores` has an {problem}")))?;
    let is_meant = |key: &&&str| part.is_none() || key.split_once('.').map(|(_, own)| own) == part.as_deref();
    match keys.iter().find(is_meant) {
        Some(&key) => Ok(key.to_owned()),
        None => Err(Error::invalid(format!("`scores` has `{text}`, but {name} gives {}", keys.join(", ")))),
    }
}

/// Letters, digits and a few signs, which are safe in a file's name and on a command line.
fn slug(name: &str) -> String {
    let parts = name.split(|letter: char| !letter.is_alphanumeric() && !"._=".contains(letter));
    let slug = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-");
    if slug.starts_with(char::is_alphanumeric) { slug } else { format!("x{slug}") }
}
