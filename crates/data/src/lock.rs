//! Locks that die with their process, on the file systems that have them.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::error::{At, Result};

/// Set once a lock has been found unsupported, to a name that no other process has.
static UNLOCKED: OnceLock<String> = OnceLock::new();

/// [`File::try_lock`] for the file at `path`. Where there are no locks it warns, once, and succeeds.
#[doc(hidden)]
pub fn try_lock(file: &File, path: &Path) -> Result<(), TryLockError> {
    match file.try_lock() {
        Err(TryLockError::Error(cause)) if is_unsupported(&cause) => {
            UNLOCKED.get_or_init(|| {
                let advice = "going on without. Nothing now stops two processes from writing one run or study";
                tracing::warn!("{}: this file system has no locks ({cause}); {advice}", path.display());
                format!("{:016x}", RandomState::new().hash_one(std::process::id()))
            });
            Ok(())
        }
        result => result,
    }
}

/// Whether [`try_lock`] has gone on without a lock, so that its caller may not be the only writer.
#[doc(hidden)]
pub fn lacks_locks() -> bool {
    UNLOCKED.get().is_some()
}

/// Lustre gives `ENOSYS`, some FUSE mounts `EOPNOTSUPP`, NFS without its lock daemon `ENOLCK`, and Cray's DVS the
/// kernel's own `ENOTSUPP`.
fn is_unsupported(cause: &io::Error) -> bool {
    const ENOLCK: i32 = 37;
    const EOPNOTSUPP: i32 = 95;
    const ENOTSUPP: i32 = 524;
    cause.kind() == io::ErrorKind::Unsupported
        || (cfg!(target_os = "linux") && matches!(cause.raw_os_error(), Some(ENOLCK | EOPNOTSUPP | ENOTSUPP)))
}

/// Creates the file at `path`, with its folders, and waits for an exclusive lock on it.
pub(crate) fn wait_for(path: &Path) -> Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).at(folder)?;
    }
    let file = File::options().create(true).truncate(false).write(true).open(path).at(path)?;
    match try_lock(&file, path) {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            tracing::info!("waiting for the process that holds {}", path.display());
            file.lock().at(path)?;
        }
        Err(TryLockError::Error(cause)) => return Err(cause).at(path),
    }
    Ok(file)
}

/// Where the holder of a lock keeps unfinished work: at `path`, or without locks beside it, under a name of its own.
pub(crate) fn private(path: PathBuf) -> PathBuf {
    UNLOCKED.get().map(|name| path.with_added_extension(name)).unwrap_or(path)
}
