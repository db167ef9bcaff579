//! `FILE:SUFFIX`, which picks one array of a file, or states how a table is written.

use std::path::Path;

/// The file, and what follows its colon. A path that exists as it is has no suffix.
pub(crate) fn split(path: &Path) -> (&Path, Option<&str>) {
    let parts = path.to_str().and_then(|text| text.rsplit_once(':'));
    let parts = parts.filter(|(file, _)| !path.exists() && Path::new(file).is_file());
    parts.map_or((path, None), |(file, suffix)| (Path::new(file), Some(suffix)))
}
