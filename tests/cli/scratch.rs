//! A folder to run the binary in.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use factorflow_data::NpyWriter;
use serde_json::Value;

pub(crate) struct Scratch(tempfile::TempDir);

/// What a finished command printed.
pub(crate) struct Printed {
    pub(crate) out: String,
    pub(crate) log: String,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `shapes`, a folder of 48 labelled images: a square of 3 colours, at 4 x 4 places.
    pub(crate) fn with_shapes() -> Self {
        Self::with_pictures(
            |is_lit, [x, y], [column, line]| if is_lit && column / 4 == x && line / 4 == y { 255 } else { 40 },
        )
    }

    /// The same files and factors, but each picture is one plain colour. A tiny model learns these, and generalises.
    pub(crate) fn with_tints() -> Self {
        Self::with_pictures(|is_lit, [x, y], _| if is_lit { 120 + 40 * x } else { 20 * y } as u8)
    }

    /// A value follows from whether its channel is the picture's colour, from the factors `x` and `y`, and from its place.
    fn with_pictures(value: fn(bool, [u32; 2], [u32; 2]) -> u8) -> Self {
        let scratch = Self::new();
        let mut labels = "file,colour,x,y\n".to_owned();
        fs::create_dir(scratch.path("shapes")).unwrap();
        for row in 0..48 {
            let (colour, x, y) = (row / 16, row / 4 % 4, row % 4);
            let pixel =
                |column, line| image::Rgb([0, 1, 2].map(|channel| value(channel == colour, [x, y], [column, line])));
            image::RgbImage::from_fn(16, 16, pixel).save(scratch.path(&format!("shapes/{row:02}.png"))).unwrap();
            labels += &format!("{row:02}.png,{},{x},{y}\n", ["red", "green", "blue"][colour as usize]);
        }
        scratch.write("shapes/labels.csv", labels);
        scratch
    }

    /// With `run`, the smoke preset trained on `shapes`.
    pub(crate) fn trained() -> Self {
        let scratch = Self::with_shapes();
        scratch.ok(&train("run", ""));
        scratch
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The arguments are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_factorflow"), arguments)
    }

    pub(crate) fn program(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env("FACTORFLOW_CACHE", self.path("cache"));
        command
    }

    /// Starts the binary, and leaves it running.
    pub(crate) fn start(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// A file's text, which is empty if there is no such file.
    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn exits(&self, code: i32, arguments: &str) -> Printed {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let printed = Printed { out: String::from_utf8(stdout).unwrap(), log: String::from_utf8(stderr).unwrap() };
        assert_eq!(status.code(), Some(code), "{arguments}\n{}{}", printed.out, printed.log);
        printed
    }

    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> Printed {
        self.exits(0, arguments)
    }

    /// The command ends with `code`, and its message has each of the `parts`.
    #[track_caller]
    pub(crate) fn refuses(&self, code: i32, arguments: &str, parts: &[&str]) {
        let log = self.exits(code, arguments).log;
        assert!(parts.iter().all(|part| log.contains(part)), "{arguments}\n{log}");
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        String::from_utf8(self.read(name)).unwrap().lines().map(str::to_owned).collect()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The lines of a run's log for the main stage.
    pub(crate) fn log(&self, run: &str) -> Vec<Value> {
        let lines =
            self.lines(&format!("{run}/log.jsonl")).into_iter().map(|line| serde_json::from_str(&line).unwrap());
        lines.filter(|line: &Value| line["stage"] == "main").collect()
    }

    /// What a command prints as JSON.
    #[track_caller]
    pub(crate) fn printed(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json")).out).unwrap()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn write_npy(&self, name: &str, shape: &[usize], values: &[f32]) {
        let mut writer = NpyWriter::new(Vec::new(), shape).unwrap();
        writer.push(values).unwrap();
        self.write(name, writer.finish().unwrap());
    }

    /// The names in a folder, sorted.
    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub(crate) fn remove(&self, name: &str) {
        fs::remove_dir_all(self.path(name)).unwrap();
    }

    pub(crate) fn pixels(&self, name: &str) -> Vec<u8> {
        image::open(self.path(name)).unwrap().into_bytes()
    }

    /// Every tensor that a run has learned by its newest checkpoint, and its log without the times.
    pub(crate) fn learned(&self, run: &str) -> (Vec<Vec<u8>>, Vec<Value>) {
        let newest = self.list(&format!("{run}/checkpoints")).pop().unwrap();
        let folders = [format!("{run}/checkpoints/{newest}"), format!("{run}/autoencoder")];
        let files =
            folders.iter().flat_map(|folder| self.list(folder).into_iter().map(move |name| format!("{folder}/{name}")));
        let log = self.lines(&format!("{run}/log.jsonl")).into_iter().map(|line| {
            let mut record: Value = serde_json::from_str(&line).unwrap();
            record["seconds"] = Value::Null;
            record
        });
        (files.filter(|name| name.ends_with(".safetensors")).map(|name| self.read(&name)).collect(), log.collect())
    }

    pub(crate) fn copy_in(&self, from: &Path, name: &str) {
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let name = format!("{name}/{}", entry.file_name().to_str().unwrap());
            if entry.path().is_dir() {
                self.copy_in(&entry.path(), &name)
            } else {
                self.write(&name, fs::read(entry.path()).unwrap())
            }
        }
    }
}

/// The arguments that train the smoke preset on `shapes`.
pub(crate) fn train(out: &str, more: &str) -> String {
    format!("train smoke --device cpu --set data.source=shapes --out {out} {more}")
}

/// Waits for something that another process is about to do.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1).max(start.elapsed() / 50));
    }
}

/// The largest difference between two images.
pub(crate) fn largest_difference(a: &[u8], b: &[u8]) -> u8 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, &b)| a.abs_diff(b)).max().unwrap()
}

/// The folder of real data, for the tests that are ignored without it.
pub(crate) fn real_data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("FACTORFLOW_TEST_DATA").expect("FACTORFLOW_TEST_DATA names the real data"))
        .join(name)
}
