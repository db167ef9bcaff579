//! A run's log, as one curve for each term of each stage.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use serde_json::{Map, Value};

pub(super) struct Curve {
    pub(super) stage: String,
    pub(super) term: String,
    /// Steps and values. There is at least one.
    pub(super) points: Vec<(f64, f64)>,
}

impl Curve {
    /// The mean of the last tenth, since one batch's loss is noisy.
    pub(super) fn last(&self) -> f64 {
        let tail = &self.points[self.points.len() * 9 / 10..];
        tail.iter().map(|point| point.1).sum::<f64>() / tail.len() as f64
    }
}

/// None for a run without a log. A line that is being written is passed over.
pub(super) fn curves(run: &Path) -> Vec<Curve> {
    let lines = File::open(run.join("log.jsonl"))
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut curves: Vec<Curve> = Vec::new();
    for line in lines.filter_map(|line| serde_json::from_str::<Map<String, Value>>(&line).ok()) {
        let (Some(Value::String(stage)), Some(step)) = (line.get("stage"), line.get("step").and_then(Value::as_f64))
        else {
            continue;
        };
        let terms = line.iter().filter(|(key, _)| !["step", "seconds", "learning_rate"].contains(&key.as_str()));
        for (term, value) in terms.filter_map(|(term, value)| Some((term, value.as_f64()?))) {
            match curves.iter_mut().find(|curve| curve.stage == *stage && curve.term == *term) {
                Some(curve) => curve.points.push((step, value)),
                None => curves.push(Curve { stage: stage.clone(), term: term.clone(), points: vec![(step, value)] }),
            }
        }
    }
    curves
}
