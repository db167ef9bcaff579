//! Dotted keys: which exist, which is nearest to a misspelt one, and where one stands in a file.

use serde::Serialize;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

/// Dotted keys with their values; an unset one is null.
pub(crate) type Keys = serde_json::Map<String, Value>;

/// Keys whose value may be a table with names of the user's. Each is one value, whose entries can be set one by one.
const OPEN: [&str; 2] = ["data.holdout", "supervise.units"];

/// The key that `key` is an entry of, and the entry's name.
pub(super) fn open_parent(key: &str) -> Option<(&'static str, &str)> {
    OPEN.into_iter().find_map(|parent| Some((parent, key.strip_prefix(parent)?.strip_prefix('.')?)))
}

pub(super) fn flatten(settings: &impl Serialize) -> Keys {
    fn walk(prefix: &str, value: Value, keys: &mut Keys) {
        match value {
            Value::Object(table) if !OPEN.contains(&prefix.trim_start_matches('.')) => {
                table.into_iter().for_each(|(name, value)| walk(&format!("{prefix}.{name}"), value, keys))
            }
            value => drop(keys.insert(prefix.trim_start_matches('.').to_owned(), value)),
        }
    }
    let mut keys = Keys::new();
    walk("", serde_json::to_value(settings).expect("settings are plain data"), &mut keys);
    keys
}

/// The key of `valid` that `key` most likely means: a typing slip, a shortened name, or the right name in the wrong table.
pub(super) fn nearest<'a>(key: &str, valid: &'a Keys) -> &'a str {
    let key = key.to_lowercase().replace('-', "_");
    let (table, name) = key.rsplit_once('.').unwrap_or(("train", &key));
    let likeness = |candidate: &str| {
        let (its_table, its_name) = candidate.rsplit_once('.').unwrap_or(("train", candidate));
        let initials: String = its_name.split('_').filter_map(|word| word.get(..1)).collect();
        let of_name = if initials.len() > 1 && initials == name { 1.0 } else { strsim::jaro_winkler(name, its_name) };
        of_name + 0.3 * strsim::normalized_damerau_levenshtein(table, its_table)
    };
    valid.keys().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).map_or("", String::as_str)
}

/// The line, counted from 1, on which `text` sets `key`.
pub(super) fn line_of(key: &str, text: &str) -> Option<usize> {
    let root = DeTable::parse(text).ok()?;
    let (mut table, mut offset) = (Some(root.get_ref()), 0);
    for part in key.split('.') {
        let (name, value) = table?.iter().find(|(name, _)| name.get_ref() == part)?;
        offset = name.span().start;
        table = match value.get_ref() {
            DeValue::Table(inner) => Some(inner),
            _ => None,
        };
    }
    Some(text[..offset].matches('\n').count() + 1)
}
