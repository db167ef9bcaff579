//! A run's groups as the user sees them: a table, JSON and a sheet.

use anyhow::Result;
use factorflow_core::{Effect, Groups, Model, score::Matches};
use factorflow_data::Progress;
use factorflow_report::{Sheet, shade};
use serde_json::{Value, json};

use crate::{
    figures::quick_sampler,
    swaps::{Group, Swapper, ranges, sheet},
};

pub(crate) const GROUP_COLUMNS: [&str; 3] = ["group", "effect", "units"];
const DRAWN_PAIRS: usize = 8;

pub(crate) struct Measured<'a> {
    model: &'a Model,
    /// The largest effect first.
    groups: Vec<(Group, Effect)>,
    dead: Vec<usize>,
}

impl<'a> Measured<'a> {
    pub(crate) fn new(model: &'a Model, found: Groups, progress: &dyn Progress) -> Result<Self> {
        let matches = Matches::stored(model);
        let effects = found.effects(model, &quick_sampler(model), progress)?;
        let groups = found.groups.iter().map(|group| Group::of_group(group, matches.as_ref()));
        let mut groups: Vec<_> = groups.zip(effects).collect();
        groups.sort_by(|a, b| b.1.size.total_cmp(&a.1.size));
        Ok(Self { model, groups, dead: found.dead })
    }

    /// Under [`GROUP_COLUMNS`].
    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let row = |(group, effect): &(Group, Effect)| {
            vec![group.name.clone().unwrap_or_default(), format!("{:.3}", effect.size), ranges(&group.units)]
        };
        let dead = (!self.dead.is_empty()).then(|| vec!["(dead)".to_owned(), "-".to_owned(), ranges(&self.dead)]);
        self.groups.iter().map(row).chain(dead).collect()
    }

    pub(crate) fn to_json(&self) -> Value {
        let group = |(group, effect): &(Group, Effect)| json!({ "name": group.name, "units": group.units, "effect": effect.size });
        json!({ "groups": self.groups.iter().map(group).collect::<Vec<_>>(), "dead": self.dead })
    }

    /// Swaps between items that the checkpoint remembers, and for images, where each group changes them.
    pub(crate) fn sheet(&self) -> Result<Sheet> {
        let model = self.model;
        let groups: Vec<Group> = self.groups.iter().map(|(group, _)| group.clone()).collect();
        let swapper = Swapper::new(model, quick_sampler(model), 0);
        let mut sheet = sheet(model, &swapper.swap_remembered(&groups, DRAWN_PAIRS)?, &groups);
        sheet.title = format!(
            "Groups at step {}\nEach row is the source, with one group taken from the target. All are generated.",
            model.step()
        );
        for ((_, pictures), (_, effect)) in sheet.rows.iter_mut().rev().zip(self.groups.iter().rev()) {
            let Some(map) = &effect.map else { continue };
            pictures.push(shade(map.view(), map.fold(f32::MIN_POSITIVE, |top, &change| top.max(change))));
            sheet.columns = [vec![String::new(); DRAWN_PAIRS], vec!["where it acts".to_owned()]].concat();
        }
        Ok(sheet)
    }
}
