//! Long work runs on threads of its own. The caller's thread waits without the GIL, shows progress, and listens for Ctrl-C
//! through Python's own handler.

use std::{
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{RecvTimeoutError, channel},
    },
    time::Duration,
};

use factorflow::host::{self, Screen};
use factorflow_core::Error;
use factorflow_data::Progress;
use factorflow_metrics::interrupt::{self, Interrupted};
use pyo3::{
    exceptions::{PyOSError, PyRuntimeError, PyValueError},
    prelude::*,
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

const POLL: Duration = Duration::from_millis(100);
/// Twice what a main thread has on Linux.
const STACK: usize = 16 << 20;

/// Lines that were logged, each with its level first, and that no caller has passed on yet.
static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logged;

impl Write for Logged {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        locked(&LINES).push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn route_logs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let lines = tracing_subscriber::fmt::layer().without_time().with_ansi(false).with_target(false);
        let ours = Targets::new().with_target("factorflow", Level::INFO);
        let _ = tracing_subscriber::registry().with(lines.with_writer(|| Logged)).with(ours).try_init();
    });
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A task's name, how much of it is done, its size, and a remark.
type Status = (String, u64, Option<u64>, String);

/// What the work and its caller share.
#[derive(Default)]
pub(crate) struct Call {
    status: Mutex<Status>,
    pub(crate) stop: Arc<AtomicBool>,
}

impl Progress for Call {
    fn update(&self, task: &str, done: u64, total: Option<u64>) {
        if self.stop.load(Ordering::Relaxed) {
            self.abandon();
        }
        *locked(&self.status) = (task.to_owned(), done, total, String::new());
    }
}

impl Screen for Call {
    fn advance(&self, done: u64) {
        locked(&self.status).1 = done;
    }

    fn annotate(&self, text: String) {
        locked(&self.status).3 = text;
    }

    /// Unwinding removes unfinished files and gives back locks.
    fn abandon(&self) -> ! {
        resume_unwind(Box::new(Interrupted))
    }
}

/// After a first exception from a signal's handler, it waits for the work to save and stop. After a second it does not.
///
/// Each call has a new pool, so it also works in a forked process, which has none of its parent's threads.
pub(crate) fn call<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&Call) -> anyhow::Result<T> + Send + 'static,
) -> PyResult<T> {
    route_logs();
    let display = py.import("factorflow._display")?.call_method0("Display")?;
    let (shared, (sender, mut receiver)) = (Arc::new(Call::default()), channel());
    let (own, stop) = (shared.clone(), shared.stop.clone());
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK).start_handler(move |_| interrupt::watch(stop.clone()));
    let pool = pool.build().map_err(|error| PyOSError::new_err(format!("cannot start threads: {error}")))?;
    pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(&own))))));

    let mut interruption = None;
    let outcome = loop {
        let waiting = &mut receiver;
        let outcome = py.detach(move || waiting.recv_timeout(POLL));
        let (lines, status) = (std::mem::take(&mut *locked(&LINES)), locked(&shared.status).clone());
        let is_over = !matches!(outcome, Err(RecvTimeoutError::Timeout));
        let shown = display.call_method1("show", (lines, (!is_over).then_some(status)));
        if let Err(error) = shown.and_then(|_| py.check_signals()) {
            shared.stop.store(true, Ordering::Relaxed);
            if let Some(first) = interruption.replace(error) {
                return Err(first);
            }
        }
        if is_over {
            break outcome;
        }
    };
    match (interruption, outcome) {
        (Some(error), _) => Err(error),
        (None, Ok(Ok(result))) => result.map_err(exception),
        (None, _) => Err(PyRuntimeError::new_err("factorflow has a fault, which stderr describes. Please report it")),
    }
}

/// With the library's message.
pub(crate) fn exception(error: impl Into<anyhow::Error>) -> PyErr {
    let error = error.into();
    let message = format!("{error:#}");
    match (error.downcast_ref(), error.downcast_ref()) {
        _ if host::is_usage(&error) => PyValueError::new_err(message),
        (Some(Error::Data(factorflow_data::Error::Io { cause, .. }) | Error::Io { cause, .. }), _)
        | (_, Some(factorflow_data::Error::Io { cause, .. })) => io::Error::new(cause.kind(), message).into(),
        (
            Some(
                Error::Device { .. }
                | Error::DeviceFailed { .. }
                | Error::DeviceMemory { .. }
                | Error::Diverged { .. }
                | Error::Locked { .. }
                | Error::Memory { .. }
                | Error::NotFinite
                | Error::SolverStalled { .. },
            ),
            _,
        ) => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
