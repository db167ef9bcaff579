//! Core's configs, runs and scores, as a study asks for them.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use factorflow_core::{
    Config, FeatureModel, Preset, require_resumable,
    score::{Report, Request, Score},
};
use factorflow_data::DataTable;
use factorflow_study::{Cause, Evaluate, Experiments, Resolved, RunScores};

use crate::flags::COUNTS;

pub(crate) struct Core;

impl Experiments for Core {
    fn is_preset(&self, name: &str) -> bool {
        Preset::named(name).is_some()
    }

    fn load(&self, file_or_preset: &str, overrides: &[(String, String)]) -> Result<Resolved, Cause> {
        Ok(resolved(&Config::load(file_or_preset, overrides)?))
    }

    fn load_data(&self, overrides: &[(String, String)]) -> Result<Resolved, Cause> {
        let data = Config::load_data_table(&DataTable::default(), overrides)?;
        let mut resolved = Resolved::default();
        resolved.method = "codes".to_owned();
        resolved.keys =
            serde_json::json!(data).as_object().into_iter().flatten().map(|(key, _)| format!("data.{key}")).collect();
        resolved.toml = toml::to_string(&data)?;
        Ok(resolved)
    }

    fn read(&self, name: &str, toml: &str) -> Result<Resolved, Cause> {
        Ok(resolved(&Config::from_toml(name, toml)?))
    }

    fn require_resumable(&self, name: &str, toml: &str, run: &Path) -> Result<(), Cause> {
        Ok(require_resumable(&Config::from_toml(name, toml)?, run)?)
    }

    fn score_keys(&self, score: &str) -> Result<Vec<&'static str>, String> {
        score.parse().map(Score::keys)
    }

    fn is_feature_network(&self, name: &str) -> bool {
        name.parse() == Ok(FeatureModel::default())
    }

    fn check_evaluate(&self, evaluate: &Evaluate) -> Result<(), Cause> {
        Ok(apply(evaluate, &mut Request::default())?)
    }
}

fn resolved(config: &Config) -> Resolved {
    let mut resolved = Resolved::default();
    resolved.method = config.method();
    resolved.uses_pairs = config.uses_pairs();
    resolved.uses_labels = config.uses_labels();
    resolved.keys = config.keys();
    resolved.toml = config.to_toml();
    resolved.first_stage_key = config.first_stage_key();
    resolved
}

/// Puts a study's `[evaluate]` table into a request.
pub(crate) fn apply(evaluate: &Evaluate, request: &mut Request) -> Result<()> {
    ensure!(evaluate.count.is_none_or(|count| COUNTS.contains(&count)), "`evaluate.count` must be in {COUNTS:?}");
    let representation = evaluate.representation.as_deref().map(str::parse).transpose();
    let on = evaluate.on.as_deref().map(str::parse).transpose();
    request.on = on.map_err(|rule: String| anyhow!("`evaluate.on`: {rule}"))?.unwrap_or_default();
    request.count = evaluate.count;
    request.representation = representation.map_err(|rule: String| anyhow!(rule))?;
    request.feature_model = evaluate.model.as_deref().map(str::parse).transpose()?;
    Ok(())
}

pub(crate) fn run_scores(report: &Report) -> Result<RunScores> {
    let mut json: serde_json::Value = serde_json::from_str(&report.to_json())?;
    let mut scored = RunScores::default();
    scored.scores = report.scores.iter().map(|&(key, value)| (key.to_owned(), value)).collect();
    scored.skipped = report.skipped.iter().map(|(key, reason)| ((*key).to_owned(), reason.clone())).collect();
    scored.notes = report.notes.iter().chain(&report.warnings).cloned().collect();
    scored.protocol = json["protocol"].take();
    Ok(scored)
}
