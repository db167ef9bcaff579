//! A run's log, as one curve for each term of each stage.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde_json::{Map, Value};

/// The numbers in a line of the log that are no terms of the loss.
const OTHERS: [&str; 3] = ["step", "seconds", "learning_rate"];

/// One term of one stage's loss, or one score.
#[derive(Clone, Debug)]
pub struct Curve {
    /// The stage's name.
    pub stage: String,
    /// The table in the log's lines that it is from. None for the loss in training.
    pub part: Option<&'static str>,
    /// The term's name.
    pub term: String,
    /// Steps and values. There is at least one.
    pub points: Vec<(f64, f64)>,
}

impl Curve {
    /// The part that has the losses on held-out rows.
    pub const HOLDOUT: &str = "holdout";
    /// The part that has the scores of `evaluate.every`.
    pub const SCORES: &str = "scores";

    /// Those of a run folder; none if it has no log. A line that is being written is passed over.
    pub fn of_run(run: &Path) -> Vec<Self> {
        let Ok(log) = File::open(run.join("log.jsonl")) else { return Vec::new() };
        let mut curves: Vec<Self> = Vec::new();
        for line in BufReader::new(log).lines().map_while(Result::ok) {
            let Ok(record) = serde_json::from_str::<Map<String, Value>>(&line) else { continue };
            let Some(stage) = record.get("stage").and_then(Value::as_str) else { continue };
            let Some(step) = record.get("step").and_then(Value::as_f64) else { continue };
            for part in [None, Some(Self::HOLDOUT), Some(Self::SCORES)] {
                let values = part.map_or(Some(&record), |name| record.get(name)?.as_object());
                for (term, value) in values.into_iter().flatten().filter(|(key, _)| !OTHERS.contains(&key.as_str())) {
                    let Some(value) = value.as_f64() else { continue };
                    match curves.iter_mut().find(|own| own.stage == stage && own.part == part && own.term == *term) {
                        Some(curve) => curve.points.push((step, value)),
                        None => {
                            let (stage, term) = (stage.into(), term.clone());
                            curves.push(Self { stage, part, term, points: vec![(step, value)] });
                        }
                    }
                }
            }
        }
        curves
    }

    /// The mean of the last tenth, since one batch's loss is noisy.
    pub fn last(&self) -> f64 {
        let tail = &self.points[self.points.len() * 9 / 10..];
        tail.iter().map(|(_, value)| value).sum::<f64>() / tail.len() as f64
    }
}
