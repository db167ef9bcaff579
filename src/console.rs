//! Results on stdout; logs and progress on stderr, as a bar on a terminal and as plain lines elsewhere.

use std::{
    io::{self, IsTerminal, Write},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use factorflow_data::Progress;
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{STOPPED, hints::explain, screen::Screen};

/// The time between plain lines of progress.
const INTERVAL: Duration = Duration::from_secs(10);

/// Whose lines are shown. The last two repeat at length a failed allocation or compilation, which becomes an error.
const LOGGED: [(&str, Level); 5] = [
    ("factorflow", Level::INFO),
    ("burn", Level::WARN),
    ("cubecl", Level::WARN),
    ("cubecl_server::command", Level::ERROR),
    ("cubecl_runtime::logging::server", Level::ERROR),
];

/// The one task whose progress is being shown.
struct Task {
    name: String,
    bar: ProgressBar,
    last_line: Instant,
}

pub(crate) struct Console {
    bars: MultiProgress,
    task: Mutex<Option<Task>>,
}

/// Writes log lines above the bar.
struct AboveBars(MultiProgress);

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

impl Console {
    /// Also routes the logs.
    pub(crate) fn start() -> Self {
        let bars = MultiProgress::new();
        let shared = bars.clone();
        let lines = tracing_subscriber::fmt::layer()
            .without_time()
            .with_ansi(false)
            .with_target(false)
            .log_internal_errors(false);
        let _ = tracing_subscriber::registry()
            .with(lines.with_writer(move || AboveBars(shared.clone())))
            .with(Targets::new().with_targets(LOGGED))
            .try_init();
        Self { bars, task: Mutex::new(None) }
    }

    fn task(&self) -> std::sync::MutexGuard<'_, Option<Task>> {
        self.task.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn clear(&self) {
        if let Some(task) = self.task().take() {
            task.bar.finish_and_clear();
            self.bars.remove(&task.bar);
        }
    }

    /// Prints a result, and a newline. A reader that has stopped listening is no failure.
    pub(crate) fn print(&self, text: impl std::fmt::Display) -> Result<()> {
        self.clear();
        match writeln!(io::stdout(), "{}", text.to_string().trim_end_matches('\n')) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to stdout"),
        }
    }
}

impl Progress for Console {
    fn update(&self, name: &str, done: u64, total: Option<u64>) {
        if self.task().as_ref().is_none_or(|task| task.name != name || task.bar.length() != total) {
            self.clear();
            let (bar, template) = match total {
                Some(total) => {
                    (ProgressBar::new(total), "{prefix} {wide_bar} {human_pos}/{human_len}, {eta} left {msg}")
                }
                None => (ProgressBar::no_length(), "{prefix} {spinner} {human_pos}"),
            };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = self.bars.add(bar.with_style(style).with_prefix(name.to_owned()).with_position(done));
            bar.reset_eta();
            *self.task() = Some(Task { name: name.to_owned(), bar, last_line: Instant::now() });
        }
        self.advance(done);
    }
}

impl Screen for Console {
    fn annotate(&self, text: String) {
        self.task().iter().for_each(|task| task.bar.set_message(text.clone()));
    }

    fn advance(&self, done: u64) {
        let mut task = self.task();
        let Some(Task { name, bar, last_line }) = &mut *task else { return };
        bar.set_position(done);
        if !io::stderr().is_terminal() && last_line.elapsed() >= INTERVAL {
            *last_line = Instant::now();
            match bar.length() {
                Some(total) => {
                    tracing::info!("{name} {done}/{total}, {} left {}", HumanDuration(bar.eta()), bar.message())
                }
                None => tracing::info!("{name} {done}"),
            }
        }
    }

    fn abandon(&self) -> ! {
        self.clear();
        tracing::info!("{}", explain(&factorflow_core::Error::Stopped.into()));
        std::process::exit(STOPPED.into())
    }
}
