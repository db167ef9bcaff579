//! Results on stdout; logs and progress on stderr, as a bar on a terminal and as plain lines elsewhere.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use factorflow_data::Progress;
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressState, ProgressStyle};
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
    /// What was already done when the bar began.
    first: u64,
    last_line: Instant,
}

/// The time to go at the mean pace so far. The bar's own estimate forgets in seconds, and a study's runs take hours.
fn time_left(elapsed: Duration, first: u64, done: u64, total: u64) -> String {
    let share = total.saturating_sub(done) as f64 / done.saturating_sub(first) as f64;
    Duration::try_from_secs_f64(elapsed.as_secs_f64() * share)
        .map_or_else(|_| "some time".to_owned(), |left| HumanDuration(left).to_string())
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
    pub(crate) fn print(&self, text: impl fmt::Display) -> Result<()> {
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
                    (ProgressBar::new(total), "{prefix} {wide_bar} {human_pos}/{human_len}, {left} left {msg}")
                }
                None => (ProgressBar::no_length(), "{prefix} {spinner} {human_pos}"),
            };
            let left = move |state: &ProgressState, out: &mut dyn fmt::Write| {
                let _ = out.write_str(&time_left(state.elapsed(), done, state.pos(), total.unwrap_or(0)));
            };
            let style = ProgressStyle::with_template(template).expect("the templates are valid").with_key("left", left);
            let bar = self.bars.add(bar.with_style(style).with_prefix(name.to_owned()).with_position(done));
            *self.task() = Some(Task { name: name.to_owned(), bar, first: done, last_line: Instant::now() });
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
        let Some(Task { name, bar, first, last_line }) = &mut *task else { return };
        bar.set_position(done);
        if !io::stderr().is_terminal() && last_line.elapsed() >= INTERVAL {
            *last_line = Instant::now();
            match bar.length() {
                Some(total) => {
                    let left = time_left(bar.elapsed(), *first, done, total);
                    tracing::info!("{name} {done}/{total}, {left} left {}", bar.message());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_mean_pace_since_the_bar_began() {
        let after_ten_minutes = |first, done| time_left(Duration::from_secs(600), first, done, 20);
        assert_eq!(after_ten_minutes(0, 4), "40 minutes");
        assert_eq!(after_ten_minutes(10, 15), "10 minutes");
        assert_eq!(after_ten_minutes(0, 20), "0 seconds");
        assert_eq!([after_ten_minutes(3, 3), after_ten_minutes(20, 20)], ["some time"; 2]);
    }
}
