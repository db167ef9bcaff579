//! From a file or a preset, and overrides, to checked [`Settings`].

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use factorflow_base::{
    During, Error,
    rules::{Broken, Checked},
};
use factorflow_data::{DataTable, Selection};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::{Table, Value};

use super::{Keys, Registry, Settings, keys};
use crate::method::Common;

const MAX_BYTES: u64 = 1 << 20;

/// A config's text, and what messages call it.
pub struct Source {
    name: String,
    text: String,
    /// The folder that its paths are relative to.
    base: PathBuf,
}

impl Source {
    /// TOML whose paths are relative to the working directory.
    pub fn text(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned(), base: PathBuf::new() }
    }

    pub fn file(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).during("read", path)?;
        let refuse = |problem: &str| Error::Config { place: name.clone(), problem: problem.to_owned() };
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refuse("a config is a TOML file of at most 1 MiB. Data is named by the key data.source"));
        }
        let text = String::from_utf8(bytes).map_err(|_| refuse("this is not UTF-8 text. Save the config as UTF-8"))?;
        let base = std::path::absolute(path).during("find", path)?.with_file_name("");
        Ok(Self { name, text, base })
    }

    fn preset((name, text): (&str, &str)) -> Self {
        Self::text(&format!("preset {name}"), text)
    }

    /// The file of this name, or else the preset.
    pub fn find(registry: &Registry, name: &str) -> Result<Self, Error> {
        match registry.preset(name) {
            _ if Path::new(name).is_file() => Self::file(Path::new(name)),
            Some(preset) => Ok(Self::preset(preset)),
            None if Path::new(name).is_dir() => Err(Error::Config {
                place: name.to_owned(),
                problem: "this is a folder. To resume a run, train its config.toml into the same folder".to_owned(),
            }),
            None => Err(Error::Config {
                place: name.to_owned(),
                problem: format!(
                    "there is no such file or preset. The nearest preset is `{}`",
                    registry.nearest_preset(name).unwrap_or_default().0
                ),
            }),
        }
    }

    /// The text's table, over that of the preset which it `extends`.
    fn table(&self, registry: &Registry) -> Result<Table, Error> {
        let refuse = |problem: String| Error::Config { place: self.name.clone(), problem };
        let mut table = self.text.parse::<Table>().map_err(|error| refuse(error.to_string().trim_end().to_owned()))?;
        let Some(name) = table.remove("extends") else { return Ok(table) };
        let preset = name.as_str().and_then(|name| registry.preset(name)).ok_or_else(|| {
            let (nearest, _) = registry.nearest_preset(name.as_str().unwrap_or_default()).unwrap_or_default();
            refuse(format!("`extends` is {name}, which is no preset. The nearest is `{nearest}`"))
        })?;
        let mut base = Self::preset(preset).table(registry)?;
        overlay(&mut base, table);
        Ok(base)
    }

    /// Applies `(dotted key, value)` overrides in order. The result has to pass the caller's `check` too.
    pub fn resolve(
        &self,
        registry: &Registry,
        overrides: &[(String, String)],
        check: fn(&Settings) -> Checked,
    ) -> Result<Settings, Error> {
        let settings = build(registry, self.table(registry)?, &self.base, overrides);
        settings.and_then(|settings| check(&settings).map(|()| settings)).map_err(|Broken { key, problem }| {
            let place = match (overrides.iter().rfind(|(set, _)| *set == key), keys::line_of(&key, &self.text)) {
                (Some((key, value)), _) => format!("override {key}={value}"),
                (None, Some(line)) => format!("{}, line {line}", self.name),
                (None, None) => self.name.clone(),
            };
            Error::Config { place, problem }
        })
    }
}

/// A `[data]` table with `(dotted key, value)` overrides, for using data outside training.
pub fn load_data(base: &DataTable, overrides: &[(String, String)]) -> Result<DataTable, Error> {
    let mut valid = keys::flatten(&Common::default());
    valid.retain(|key, _| key.starts_with("data."));
    let build = || {
        let mut table = Table::from_iter([("data".to_owned(), data_table(base)?)]);
        overrides.iter().try_for_each(|(key, text)| set(&mut table, key, text, &valid))?;
        parse_data(&table["data"])
    };
    let mut data = build().map_err(|broken| Error::Config { place: "override".to_owned(), problem: broken.problem })?;
    data.config.resolve_paths(Path::new(""));
    Ok(data)
}

fn build(
    registry: &Registry,
    mut table: Table,
    base: &Path,
    overrides: &[(String, String)],
) -> Result<Settings, Broken> {
    let chosen = overrides.iter().rfind(|(key, _)| key == "method").map(|(_, name)| name.trim_matches('"').to_owned());
    let stated = table.get("method").map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned));
    let mut settings = registry.defaults(chosen.or(stated).as_deref())?;
    let valid = settings.keys();
    check_keys(&mut table, "", &valid)?;

    if let Some(data) = table.get_mut("data") {
        let mut stated = parse_data(data)?;
        stated.config.resolve_paths(base);
        *data = data_table(&stated)?;
    }
    if let Some(Value::String(from)) = table.get_mut("from") {
        *from = base.join(&from).to_string_lossy().into_owned();
    }
    for (key, text) in overrides {
        set(&mut table, key, text, &valid)?;
    }
    check_keys(&mut table, "", &valid)?;

    table.get("data").map(parse_data).transpose()?;
    table.remove("method");
    let shared = keys::flatten(&Common::default());
    let is_shared = |name: &str| shared.keys().any(|key| key.split('.').next() == Some(name));
    let (common, own): (Table, Table) = table.into_iter().partition(|(name, _)| is_shared(name));
    settings.common = parse_over(&settings.common, common)?;
    settings.recipe = settings.recipe.changed(own)?;
    let Common { data, from, supervise, .. } = &mut settings.common;
    data.config.resolve_paths(Path::new(""));
    data.selection.label_gaps |= supervise.is_used();
    *from = from.take().and_then(|from| Some(std::path::absolute(from).ok()?.components().collect()));
    settings.overridden = overrides.iter().map(|(key, _)| key.clone()).collect();
    settings.check()?;
    Ok(settings)
}

/// Each half by itself, since an error in a flattened struct does not know its key.
fn parse_data(data: &Value) -> Result<DataTable, Broken> {
    #[derive(Deserialize)]
    struct Under<T> {
        data: T,
    }
    let (chooses, mut config) = (keys::flatten(&Selection::default()), data.clone());
    config.as_table_mut().into_iter().for_each(|table| table.retain(|key, _| !chooses.contains_key(key)));
    let under = |data: Value| Table::from_iter([("data".to_owned(), data)]);
    let config = parse::<Under<_>>(under(config))?.data;
    Ok(DataTable { config, selection: parse::<Under<_>>(under(data.clone()))?.data })
}

fn data_table(data: &DataTable) -> Result<Value, Broken> {
    Value::try_from(data).map_err(|error| Broken { key: "data".into(), problem: error.to_string() })
}

fn unknown(key: &str, valid: &Keys) -> Broken {
    let problem = format!("unknown key `{key}`. The nearest valid key is `{}`", keys::nearest(key, valid));
    Broken { key: key.to_owned(), problem }
}

/// Refuses unknown keys, and lets a count be written as `3e4`.
fn check_keys(table: &mut Table, prefix: &str, valid: &Keys) -> Result<(), Broken> {
    for (name, value) in table {
        let key = format!("{prefix}{name}");
        let inside = format!("{key}.");
        let is_table = valid.keys().any(|valid| valid.starts_with(&inside));
        match (valid.get(&key), &mut *value) {
            (Some(default), Value::Float(number)) if default.is_u64() && number.fract() == 0.0 => {
                *value = Value::Integer(*number as i64);
            }
            (Some(_), _) => {}
            (None, Value::Table(inner)) if is_table || !inner.is_empty() => check_keys(inner, &inside, valid)?,
            (None, _) => return Err(unknown(&key, valid)),
        }
    }
    Ok(())
}

/// Applies one override. The value is TOML, but text needs no quotes and a list no brackets.
fn set(table: &mut Table, key: &str, text: &str, valid: &Keys) -> Result<(), Broken> {
    let literal = |text: &str| text.parse::<Value>().unwrap_or_else(|_| Value::String(text.to_owned()));
    let entry = keys::open_parent(key).filter(|(parent, _)| valid.contains_key(*parent));
    let default = entry.map(|_| serde_json::json!([])).or_else(|| valid.get(key).cloned());
    let value = match (default.ok_or_else(|| unknown(key, valid))?, literal(text)) {
        (_, value @ Value::String(_)) if text.starts_with(['"', '\'']) => value,
        (serde_json::Value::String(_), _) => Value::String(text.to_owned()),
        (serde_json::Value::Array(_), value) if !value.is_array() => {
            let items = text.trim_matches(['[', ']']).split(',').map(str::trim);
            Value::Array(items.filter(|item| !item.is_empty()).map(literal).collect())
        }
        // A key that is unset by default does not show its type, but numbers with commas can only be a list.
        (serde_json::Value::Null, Value::String(_)) => format!("[{text}]").parse().unwrap_or(literal(text)),
        (_, value) => value,
    };
    let (tables, name) = entry.or(key.rsplit_once('.')).unwrap_or(("", key));
    let table = tables.split('.').filter(|name| !name.is_empty()).fold(table, |table, name| {
        let inner = table.entry(name).or_insert_with(|| Table::new().into());
        // An entry of `data.holdout` takes the place of a share.
        if !inner.is_table() {
            *inner = Table::new().into();
        }
        inner.as_table_mut().expect("it is one now")
    });
    table.insert(name.to_owned(), value);
    Ok(())
}

/// Sets each key of `changes`, and leaves the others in its tables.
fn overlay(base: &mut Table, changes: Table) {
    for (name, value) in changes {
        match (base.get_mut(&name), value) {
            (Some(Value::Table(base)), Value::Table(changes)) => overlay(base, changes),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

/// The `defaults`, with each key that `table` sets replaced.
pub(super) fn parse_over<T: DeserializeOwned + Serialize>(defaults: &T, table: Table) -> Result<T, Broken> {
    let mut merged = Table::try_from(defaults).expect("settings are plain data");
    overlay(&mut merged, table);
    parse(merged)
}

/// Gives a table its type; an error names the key.
fn parse<T: DeserializeOwned>(table: Table) -> Result<T, Broken> {
    serde_path_to_error::deserialize(table).map_err(|error| {
        let path = error.path().to_string();
        let key = path.split('[').next().unwrap_or_default().to_owned();
        let cause =
            ["usize", "u64", "u32"].iter().fold(error.inner().message().replace("f64", "a number"), |cause, name| {
                cause.replace(name, "a whole number, 0 or more")
            });
        Broken { problem: format!("`{key}` has an {cause}"), key }
    })
}
