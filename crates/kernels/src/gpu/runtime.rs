//! CubeCL's runtime: where it keeps compiled kernels, and what it says of a failure.

use std::path::Path;

use burn::tensor::Tensor;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig};
use cubecl::server::{IoError, LaunchError, ServerError};

use super::buffer::{Buffer, raw};
use crate::bridge::operand;

/// Lines of a cause that are kept. A compiler's log ends with the kernel's whole source.
const LINES: usize = 12;

/// Why a device has no result, with the runtime's words for it.
#[derive(Clone, Debug)]
pub enum Failure {
    /// A buffer could not be allocated.
    Memory(String),
    /// A kernel could not be compiled.
    Compilation(String),
    /// Anything else, such as a lost device.
    Other(String),
}

impl From<ServerError> for Failure {
    fn from(error: ServerError) -> Self {
        let kind = match error {
            ServerError::Unwritten { root, .. } => return Self::from(*root),
            ServerError::Several { mut errors, .. } if !errors.is_empty() => return errors.swap_remove(0).into(),
            ServerError::Io(
                IoError::BufferTooBig { .. } | IoError::OutOfMemory { .. } | IoError::PageSizesExhausted { .. },
            )
            | ServerError::Launch(LaunchError::OutOfMemory { .. }) => Self::Memory,
            ServerError::Launch(LaunchError::CompilationError(_) | LaunchError::TooManyResources(_)) => {
                Self::Compilation
            }
            _ => Self::Other,
        };
        let text = error.to_string();
        let cause = text.rsplit("Caused by:").next().unwrap_or_default().lines().map(str::trim);
        let lines = cause.take_while(|line| !line.starts_with("Backtrace") && !line.starts_with("[Source]"));
        kind(
            lines
                .filter(|line| !line.is_empty() && !line.contains("backtrace"))
                .take(LINES)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

/// Keeps compiled kernels in the file `name` of `folder`. It acts only before the first device is opened.
pub fn cache_kernels_in(folder: &Path, name: &str) {
    let mut config = CubeClRuntimeConfig::from_current_dir();
    config.compilation.cache = true;
    config.environment.path = CacheConfig::Directory(folder.to_owned());
    config.environment.name = name.to_owned();
    CubeClRuntimeConfig::try_set(config.override_from_env());
}

/// Whether all that leads to a tensor could be allocated, compiled and launched. It does not wait for the device.
pub fn check<const D: usize>(tensor: &Tensor<D>) -> Result<(), Failure> {
    raw(operand(tensor)).map_or(Ok(()), |tensor| Ok(tensor.client.check([&tensor.handle])?))
}

pub(super) fn check_buffer(buffer: &Buffer) -> Result<(), Failure> {
    Ok(buffer.client().check([buffer.handle()])?)
}
