//! Lists the presets: each `src/FOLDER/presets/NAME.toml`. The list is a constant, as `Preset::ALL` is.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    let mut presets = Vec::new();
    // The paths are relative, because checkouts that share a target folder also share this list.
    for folder in fs::read_dir("src")? {
        for file in fs::read_dir(folder?.path().join("presets")).into_iter().flatten() {
            let path = file?.path();
            if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
                presets.push((name.to_owned(), path.clone()));
            }
        }
    }
    // Those that are named after no method and dataset, such as `quickstart`, come first.
    presets.sort_by_key(|(name, _)| (name.contains('-'), name.clone()));
    let text = |path| format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))"#);
    let entries: String = presets.iter().map(|(name, path)| format!("({name:?}, {}),", text(path))).collect();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("presets.rs"), format!("&[{entries}]"))?)
}
