//! `log.jsonl`: one line per logged step.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use factorflow_base::{During, Error};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// The losses of one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// `main`, or the name of an earlier stage, such as `autoencoder`.
    pub stage: &'static str,
    /// Steps taken in this stage.
    pub step: u64,
    /// The time that they took, without saving and drawing.
    pub seconds: f64,
    /// The rate of this step.
    pub learning_rate: f32,
    /// The weighted sum of the terms.
    pub loss: f32,
    /// Each term, before its weight.
    #[serde(flatten, serialize_with = "as_keys")]
    pub terms: Vec<(&'static str, f32)>,
    /// The `loss` and its terms on the held-out rows, if the run has some and the step is due to be saved.
    #[serde(serialize_with = "as_keys", skip_serializing_if = "Vec::is_empty")]
    pub holdout: Vec<(&'static str, f32)>,
}

fn as_keys<S: Serializer>(terms: &[(&'static str, f32)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(terms.iter().copied())
}

pub(crate) struct Log {
    pub(crate) path: PathBuf,
    file: File,
}

impl Log {
    /// Opens the log to carry on after `step` of `stage`. Later lines, whose steps will be taken again, are dropped.
    pub(crate) fn resume(path: &Path, stage: &str, step: u64) -> Result<Self, Error> {
        let file = File::options().create(true).read(true).append(true).open(path).during("open", path)?;
        let (mut reader, mut line, mut kept) = (BufReader::new(&file), Vec::new(), 0);
        while reader.read_until(b'\n', &mut line).during("read", path)? > 0 {
            let record: Value = serde_json::from_slice(&line).unwrap_or_default();
            if !line.ends_with(b"\n") || (record["stage"] == stage && record["step"].as_u64() > Some(step)) {
                break;
            }
            kept += line.len() as u64;
            line.clear();
        }
        File::options().write(true).open(path).and_then(|file| file.set_len(kept)).during("write", path)?;
        Ok(Self { path: path.to_owned(), file })
    }

    pub(crate) fn append(&mut self, record: &Record) -> Result<(), Error> {
        let line = serde_json::to_string(record).expect("a record is plain data") + "\n";
        self.file.write_all(line.as_bytes()).during("write", &self.path)
    }

    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().during("write", &self.path)
    }
}

/// That of the `steps` of a stage at which the held-out loss was lowest, if any has one.
pub(crate) fn lowest_holdout(path: &Path, stage: &str, steps: &[u64]) -> Option<u64> {
    let lines = BufReader::new(File::open(path).ok()?).lines().map_while(Result::ok);
    let losses = lines.filter(|line| line.contains("\"holdout\"")).filter_map(|line| {
        let record: Value = serde_json::from_str(&line).ok()?;
        let step = record["step"].as_u64().filter(|step| record["stage"] == stage && steps.contains(step))?;
        Some((step, record["holdout"]["loss"].as_f64()?))
    });
    losses.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(step, _)| step)
}

/// Adds `scores` to the last line, if that is of this step of the stage and has none.
///
/// A line of their own would lack the keys that readers expect of every line.
pub(crate) fn add_scores(path: &Path, stage: &str, step: u64, scores: &Value) -> Result<(), Error> {
    let log = fs::read(path).during("read", path)?;
    let last = log.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let record: Value = serde_json::from_slice(last).unwrap_or_default();
    if record["stage"] != stage || record["step"] != step || record.get("scores").is_some() || !log.ends_with(b"}\n") {
        return Ok(());
    }
    // In place and in one write, since the trainer holds the file open.
    let write = || {
        let mut file = File::options().write(true).open(path)?;
        file.seek(SeekFrom::Start(log.len() as u64 - 2))?;
        file.write_all(format!(",\"scores\":{scores}}}\n").as_bytes())
    };
    write().during("write", path)
}
