//! Swaps as the user names and sees them: groups of units, and the pictures of each pair.

use anyhow::{Result, anyhow, bail, ensure};
use factorflow_core::{Groups, Model, Sampler, Swap, UnitGroup, score::Matches};
use factorflow_data::{Items, whole_number};
use factorflow_report::{Picture, Sheet};
use ndarray::ArrayView3;

use crate::shown::Shown;

/// Units that are swapped together, to make one output.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub(crate) units: Vec<usize>,
    /// The factor that they stand for, if that is known.
    pub(crate) factor: Option<String>,
    /// Their name in the run's `groups.toml`, if they come from there.
    pub(crate) name: Option<String>,
    pub(crate) label: String,
}

impl Group {
    pub(crate) fn of_units(units: Vec<usize>, matches: Option<&Matches>) -> Self {
        let factor_of = |unit: &usize| matches?.factor_of(*unit);
        let is_shared = |factor: &&str| units.iter().all(|unit| factor_of(unit) == Some(factor));
        let factor = units.first().and_then(factor_of).filter(is_shared);
        let named = factor.map(|factor| format!(": {factor}")).unwrap_or_default();
        let label = format!("unit{} {}{named}", if units.len() == 1 { "" } else { "s" }, ranges(&units));
        Self { factor: factor.map(str::to_owned), name: None, label, units }
    }

    pub(crate) fn each_subspace(model: &Model, matches: Option<&Matches>) -> Vec<Self> {
        model.subspaces().into_iter().map(|units| Self::of_units(units, matches)).collect()
    }

    pub(crate) fn of_group(UnitGroup { name, units, .. }: &UnitGroup, matches: Option<&Matches>) -> Self {
        Self { name: Some(name.clone()), label: counted(name, units), ..Self::of_units(units.clone(), matches) }
    }

    /// The run's groups that are in the `lists`, which are as those of [`Self::of_factors`].
    pub(crate) fn of_names(lists: &[String], groups: &Groups, matches: Option<&Matches>) -> Result<Vec<Self>> {
        let known: Vec<String> = groups.groups.iter().map(|group| group.name.clone()).collect();
        let places = lists.iter().map(|list| named("group", list, &known)).collect::<Result<Vec<_>>>()?.concat();
        Ok(places.into_iter().map(|place| Self::of_group(&groups.groups[place], matches)).collect())
    }

    /// Unit numbers and ranges with anything between them, such as `0+3` or `0-7 12`, or `all` or `none`.
    pub(crate) fn parse(text: &str, model: &Model, matches: Option<&Matches>) -> Result<Self> {
        for (word, count, label) in [("all", model.units(), "all units"), ("none", 0, "no units")] {
            if text.eq_ignore_ascii_case(word) {
                return Ok(Self { units: (0..count).collect(), factor: None, name: None, label: label.to_owned() });
            }
        }
        let unit = |part: &str| {
            let unit = whole_number(part).filter(|&unit| unit < model.units());
            unit.ok_or_else(|| anyhow!("there is no unit `{part}`: the model has units 0 to {}", model.units() - 1))
        };
        let range = |part: &str| {
            let ends = part.split_once('-').filter(|(first, last)| !first.is_empty() && !last.is_empty());
            let (first, last) = ends.unwrap_or((part, part));
            let (first, last) = (unit(first)?, unit(last)?);
            ensure!(first <= last, "the range `{part}` runs backwards: write {last}-{first}");
            Ok((first..=last).collect())
        };
        let parts = text.split(['+', ',', ';', '|', ' ', '[', ']']).filter(|part| !part.is_empty());
        let units = parts.map(range).collect::<Result<Vec<Vec<usize>>>>()?.concat();
        ensure!(!units.is_empty(), "`{text}` names no unit");
        Ok(Self::of_units(units, matches))
    }

    /// One group for each factor in the `lists`, which have commas between names; `all` names every one.
    pub(crate) fn of_factors(lists: &[String], matches: &Matches) -> Result<Vec<Self>> {
        let known = matches.factors();
        let factors = lists.iter().map(|list| named("factor", list, known)).collect::<Result<Vec<_>>>()?.concat();
        let group = |factor: usize| {
            let (units, name) = (matches.units_of(factor), &known[factor]);
            Self { factor: Some(name.clone()), name: None, label: counted(name, &units), units }
        };
        Ok(factors.into_iter().map(group).collect())
    }
}

/// What [`Group::each_subspace`] has one of in each row.
pub(crate) fn least_mover(model: &Model) -> &'static str {
    if model.subspaces().len() < model.units() { "subspace" } else { "unit" }
}

fn counted(name: &str, units: &[usize]) -> String {
    match units.len() {
        0 => format!("{name} (no unit)"),
        1 => format!("{name} (1 unit)"),
        count => format!("{name} ({count} units)"),
    }
}

/// The places among the `known` names of a `kind` of those in the list.
///
/// A name may have commas of its own, so the longest stretch of the list that is a name is taken each time.
fn named(kind: &str, list: &str, known: &[String]) -> Result<Vec<usize>> {
    let parts: Vec<&str> = list.split(',').collect();
    let mut places = Vec::new();
    let mut rest = &parts[..];
    while let Some(first) = rest.first().map(|part| part.trim()) {
        let longest = (1..=rest.len()).rev().find_map(|count| {
            let name = rest[..count].join(",");
            let exact = known.iter().position(|known| known == name.trim());
            Some((count, exact.or_else(|| known.iter().position(|known| known.eq_ignore_ascii_case(name.trim())))?))
        });
        match longest {
            Some((_, place)) => places.push(place),
            None if first.eq_ignore_ascii_case("all") => places.extend(0..known.len()),
            None => {
                let quoted = |name: &String| if name.contains(',') { format!("\"{name}\"") } else { name.clone() };
                let known: Vec<_> = known.iter().map(quoted).collect();
                bail!("there is no {kind} `{first}`. The {kind}s are {}", known.join(", "))
            }
        }
        rest = &rest[longest.map_or(1, |(count, _)| count)..];
    }
    Ok(places)
}

/// As `--units` takes them: `0-7+9+10`.
pub(crate) fn ranges(units: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => list(run, "+"),
    };
    units.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join("+")
}

pub(crate) fn list(units: &[usize], separator: &str) -> String {
    units.iter().map(usize::to_string).collect::<Vec<_>>().join(separator)
}

/// One pair's pictures.
pub(crate) struct Swapped {
    pub(crate) source: Picture,
    pub(crate) target: Picture,
    /// The source and the target, each decoded from its own units, if that was asked for.
    pub(crate) reconstructions: Vec<Picture>,
    /// One for each of the pair's groups.
    pub(crate) outputs: Vec<Shown>,
}

pub(crate) struct Swapper<'a> {
    pub(crate) model: &'a Model,
    pub(crate) sampler: Sampler,
    pub(crate) seed: u64,
    pub(crate) reconstructs: bool,
    /// Each output starts from its source's own noise.
    pub(crate) inverts: bool,
}

impl<'a> Swapper<'a> {
    pub(crate) fn new(model: &'a Model, sampler: Sampler, seed: u64) -> Self {
        Self { model, sampler, seed, reconstructs: false, inverts: false }
    }

    /// `items` has each pair's source and then its target. Pair `i` swaps `groups[i]`, from noise number `first + i`.
    pub(crate) fn swap(&self, items: &Items, groups: &[&[Group]], first: usize) -> Result<Vec<Swapped>> {
        self.swap_scalars(self.model.encode(items)?.view(), items, groups, first)
    }

    /// Swaps within pairs of the items that the checkpoint remembers, which are shown as they are generated.
    pub(crate) fn swap_remembered(&self, groups: &[Group], pairs: usize) -> Result<Vec<Swapped>> {
        let scalars = self.model.remembered_rows(0..2 * pairs);
        let noise: Vec<usize> = (0..2 * pairs).map(|row| row / 2).collect();
        let items = self.model.generate(scalars.view(), &noise, self.seed, &self.sampler)?;
        self.swap_scalars(scalars.view(), &items, &vec![groups; pairs], 0)
    }

    fn swap_scalars(
        &self,
        scalars: ArrayView3<f32>,
        items: &Items,
        groups: &[&[Group]],
        first: usize,
    ) -> Result<Vec<Swapped>> {
        let reconstructed = if self.reconstructs { 2 } else { 0 };
        let mut swaps = Vec::new();
        for (pair, groups) in groups.iter().enumerate() {
            let swap = |group: &Group| Swap::new(2 * pair, 2 * pair + 1, group.units.clone()).with_noise(first + pair);
            let unchanged = |row: usize| Swap::new(row, row, Vec::new()).with_noise(first + pair);
            swaps.extend((2 * pair..).take(reconstructed).map(unchanged));
            swaps.extend(groups.iter().map(swap));
        }
        let outputs = match self.inverts {
            true => self.model.swap_inverted(items, &swaps, &self.sampler)?,
            false => self.model.swap(scalars, &swaps, self.seed, &self.sampler)?,
        };

        let mut outputs = Shown::of(self.model, &outputs).into_iter();
        let inputs = Shown::of(self.model, items);
        let swapped = inputs.chunks(2).zip(groups).map(|(pair, groups)| Swapped {
            source: pair[0].picture.clone(),
            target: pair[1].picture.clone(),
            reconstructions: outputs.by_ref().take(reconstructed).map(|shown| shown.picture).collect(),
            outputs: outputs.by_ref().take(groups.len()).collect(),
        });
        Ok(swapped.collect())
    }
}

pub(crate) const RECONSTRUCTIONS: [&str; 2] = ["source, reconstructed", "target, reconstructed"];

/// The paper's figure: a column for each pair, with the source, the target, and a row for each group.
pub(crate) fn sheet(model: &Model, swapped: &[Swapped], groups: &[Group]) -> Sheet {
    let row = |label: &str, pick: &dyn Fn(&Swapped) -> &Picture| {
        (label.to_owned(), swapped.iter().map(pick).cloned().collect())
    };
    let mut rows = vec![row("source", &|pair| &pair.source), row("target", &|pair| &pair.target)];
    let reconstructed = swapped.first().map_or(0, |pair| pair.reconstructions.len());
    rows.extend((0..reconstructed).map(|index| row(RECONSTRUCTIONS[index], &|pair| &pair.reconstructions[index])));
    rows.extend(
        groups.iter().enumerate().map(|(index, group)| row(&group.label, &|pair| &pair.outputs[index].picture)),
    );
    let title =
        format!("Swaps at step {}\nEach row is the source, with the named units taken from the target.", model.step());
    Sheet { title, columns: Vec::new(), rows }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_neighbours_or_more_are_a_range() {
        assert_eq!(ranges(&[0, 1, 2, 4, 6, 7, 3]), "0-2+4+6+7+3");
    }

    #[test]
    fn a_name_may_have_commas() {
        let known = ["size", "size, in mm", "x,y", "y"].map(str::to_owned);
        let named = |list| named("factor", list, &known).map_err(|error| error.to_string());
        assert_eq!(named("Size, in mm,size, y,x,y"), Ok(vec![1, 0, 3, 2]));
        assert_eq!(named("y,all"), Ok(vec![3, 0, 1, 2, 3]));
        assert_eq!(
            named("y,x").unwrap_err(),
            r#"there is no factor `x`. The factors are size, "size, in mm", "x,y", y"#
        );
    }
}
