//! Pairs of rows for the weakly supervised methods: from a table, or drawn so that they differ in few factors.

use std::ops::Range;

use ndarray::ArrayView1;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::{Dataset, Labels};

/// The `[pairs]` table of a config: how pairs are drawn when `data.pairs` lists none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PairConfig {
    changes: Changes,
    /// Factors that change as one, with `+` between their names.
    groups: Vec<String>,
    /// Whether a redrawn factor always gets another value.
    distinct: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Changes {
    #[default]
    One,
    /// One in half of the pairs. In the others, from one to all but one.
    Several,
}

/// A source of pairs. It gives rows, and nothing about how they differ.
pub struct Pairs {
    source: Source,
    fingerprint: String,
}

enum Source {
    Listed(Vec<(usize, usize)>),
    Drawn { axes: Vec<Axis>, changes: Changes, distinct: bool },
}

impl Pairs {
    /// The dataset's table of pairs if it has one, and otherwise pairs drawn by its labels.
    pub fn new(dataset: &Dataset, config: &PairConfig) -> Result<Self> {
        let mut hash = Sha256::new();
        let source = match (dataset.pairs(), dataset.labels()) {
            (Some([]), _) => return Err(refuse("pairs", "the table lists no pair".into())),
            (Some(_), _) if config.changes != Changes::One || !config.groups.is_empty() => {
                let problem = "the table gives the pairs, so pairs.changes and pairs.groups cannot apply. Leave out \
                               those keys, or the table";
                return Err(refuse("pairs", problem.into()));
            }
            (Some(listed), _) => {
                listed.iter().flat_map(|&(a, b)| [a, b]).for_each(|row| hash.update((row as u64).to_le_bytes()));
                Source::Listed(listed.to_vec())
            }
            (None, Some(labels)) => {
                labels.values().iter().for_each(|value| hash.update(value.to_le_bytes()));
                Source::drawn(labels, config)?
            }
            (None, None) => {
                let problem = "this method learns from pairs that differ in few factors. Give a table of them, or \
                               labels to draw them by as data.labels";
                return Err(refuse("pairs", problem.into()));
            }
        };
        Ok(Self { source, fingerprint: hex::encode(hash.finalize()) })
    }

    /// 64 hex digits that stand for the table or the labels.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// One pair. `below(n)` is a uniform draw from `0..n`.
    pub fn draw(&self, below: &mut dyn FnMut(usize) -> usize) -> (usize, usize) {
        self.source.draw(below)
    }
}

fn refuse(key: &'static str, problem: String) -> Error {
    Error::Setting { key, problem }
}

impl Source {
    fn drawn(labels: &Labels, config: &PairConfig) -> Result<Self> {
        let groups = groups(labels.names(), &config.groups)?;
        let axes: Vec<_> = groups.iter().filter_map(|group| Axis::new(labels, group)).collect();
        if axes.len() < 2 {
            let problem = format!(
                "pairs need two factors or groups that each vary while the others stay, and these labels have {}. Leave \
                 out columns that name or number the rows, or list the pairs in data.pairs",
                axes.len()
            );
            return Err(refuse("labels", problem));
        }
        Ok(Self::Drawn { axes, changes: config.changes, distinct: config.distinct })
    }

    fn draw(&self, below: &mut dyn FnMut(usize) -> usize) -> (usize, usize) {
        let (axes, changes, distinct) = match self {
            Self::Listed(pairs) => return pairs[below(pairs.len())],
            Self::Drawn { axes, changes, distinct } => (axes, *changes, *distinct),
        };
        let count = if changes == Changes::Several && below(2) == 0 { 1 + below(axes.len() - 1) } else { 1 };
        let mut unused: Vec<&Axis> = axes.iter().collect();
        let chosen: Vec<_> = (0..count).map(|_| unused.swap_remove(below(unused.len()))).collect();
        let first = chosen[0].rows[below(chosen[0].rows.len())] as usize;
        // One factor at a time, so that every step ends on a row that exists.
        (first, chosen.iter().fold(first, |row, axis| axis.redraw(row, distinct, below)))
    }
}

/// The columns of each named group, and every other column alone.
fn groups(names: &[String], named: &[String]) -> Result<Vec<Vec<usize>>> {
    let mut free = vec![true; names.len()];
    let mut column = |name: &str| {
        let found = names.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
        found.filter(|&column| std::mem::take(&mut free[column])).ok_or_else(|| {
            let (name, names) = (name.trim(), names.join(", "));
            refuse("labels", format!("pairs.groups names `{name}` twice, or it is no factor. The factors are {names}"))
        })
    };
    let named = named.iter().map(|group| group.split('+').map(&mut column).collect());
    let mut groups = named.collect::<Result<Vec<Vec<_>>>>()?;
    groups.extend((0..names.len()).filter(|&column| free[column]).map(|column| vec![column]));
    Ok(groups)
}

/// The lines of the grid along one factor or group: sets of rows that agree in all the other factors.
struct Axis {
    /// The rows of every line along which the factor varies, a line after another, and in each by the factor's value.
    rows: Vec<u32>,
    /// Where each line starts in `rows`, and each value within a line. Both end with the length of `rows`.
    lines: Vec<u32>,
    values: Vec<u32>,
    /// Where each row of the dataset is in `rows`.
    places: Vec<u32>,
}

impl Axis {
    const NOWHERE: u32 = u32::MAX;

    /// None if no two rows differ in these columns alone.
    fn new(labels: &Labels, group: &[usize]) -> Option<Self> {
        let values = labels.values();
        let keys = |row| (key(values.row(row), group, false), key(values.row(row), group, true), row as u32);
        let mut keys: Vec<_> = (0..values.nrows()).into_par_iter().map(keys).collect();
        keys.par_sort_unstable();
        let places = vec![Self::NOWHERE; keys.len()];
        let mut axis = Self { rows: Vec::new(), lines: vec![0], values: vec![0], places };
        for line in keys.chunk_by(|a, b| a.0 == b.0).filter(|line| line[0].1 != line[line.len() - 1].1) {
            for value in line.chunk_by(|a, b| a.1 == b.1) {
                for &(.., row) in value {
                    axis.places[row as usize] = axis.rows.len() as u32;
                    axis.rows.push(row);
                }
                axis.values.push(axis.rows.len() as u32);
            }
            axis.lines.push(axis.rows.len() as u32);
        }
        (!axis.rows.is_empty()).then_some(axis)
    }

    /// A row on the line of `row`, or `row` itself if it is on none.
    fn redraw(&self, row: usize, distinct: bool, below: &mut dyn FnMut(usize) -> usize) -> usize {
        let place = self.places[row];
        if place == Self::NOWHERE {
            return row;
        }
        let around = |starts: &[u32]| -> Range<usize> {
            let next = starts.partition_point(|&start| start <= place);
            starts[next - 1] as usize..starts[next] as usize
        };
        let (line, barred) = (around(&self.lines), if distinct { around(&self.values) } else { 0..0 });
        let place = line.start + below(line.len() - barred.len());
        self.rows[if place < barred.start { place } else { place + barred.len() }] as usize
    }
}

/// A hash of the values inside a group of columns, or outside it. It is written out because the order of the rows,
/// and so every batch, follows from it.
fn key(row: ArrayView1<f64>, group: &[usize], inside: bool) -> u64 {
    let values = row.iter().enumerate().filter(|(column, _)| group.contains(column) == inside);
    values.fold(0, |hash, (_, value)| {
        // Adding zero makes -0 and 0 one value. The rest is SplitMix64's mixing.
        let hash = (hash ^ (value + 0.0).to_bits()).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        hash ^ (hash >> 31)
    })
}

#[cfg(test)]
mod tests {
    use ndarray::array;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const DRAWS: usize = 30_000;

    fn grid(rows: usize) -> Labels {
        Labels::grid(["shape", "x", "y"].map(String::from).to_vec(), &[2, 4, 5], rows)
    }

    /// The share of pairs with each set of changed factors, which is a bit for each factor.
    fn shares(labels: &Labels, config: &str) -> [f64; 8] {
        let source = Source::drawn(labels, &toml::from_str(config).unwrap()).unwrap();
        let (mut rng, mut shares, values) = (rand_pcg::Pcg64::seed_from_u64(1), [0.0; 8], labels.values());
        for _ in 0..DRAWS {
            let (a, b) = source.draw(&mut |n| rng.random_range(0..n));
            let changed = (0..3).map(|factor| usize::from(values[[a, factor]] != values[[b, factor]]) << factor);
            shares[changed.sum::<usize>()] += 1.0 / DRAWS as f64;
        }
        shares
    }

    #[track_caller]
    fn assert_near(found: [f64; 8], expected: [f64; 8]) {
        let near = |(found, expected): (&f64, f64)| (found - expected).abs() <= 0.01f64.min(expected);
        assert!(found.iter().zip(expected).all(near), "{found:?}");
    }

    #[test]
    fn one_factor_is_redrawn_uniformly() {
        let [shape, x, y] = [1.0 / 2.0, 3.0 / 4.0, 4.0 / 5.0].map(|changes| changes / 3.0);
        assert_near(shares(&grid(40), ""), [1.0 - shape - x - y, shape, x, 0.0, y, 0.0, 0.0, 0.0]);
        let third = 1.0 / 3.0;
        assert_near(shares(&grid(40), "distinct = true"), [0.0, third, third, 0.0, third, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn several_changes_always_leave_one_factor() {
        let (one, two) = (0.75 / 3.0, 0.25 / 3.0);
        let found = shares(&grid(40), "distinct = true\nchanges = 'several'");
        assert_near(found, [0.0, one, one, two, one, two, two, 0.0]);
    }

    #[test]
    fn a_group_changes_as_one() {
        let [x, y, both] = [3.0, 4.0, 12.0].map(|places| 0.5 * places / 19.0);
        assert_near(shares(&grid(40), "distinct = true\ngroups = ['X + y']"), [0.0, 0.5, x, 0.0, y, 0.0, both, 0.0]);
    }

    #[test]
    fn a_grid_with_gaps_and_repeats_still_gives_pairs_that_differ_in_one_factor() {
        let values = array![[0., 0., 0.], [0., 0., 0.], [1., 0., 0.], [1., 2., -0.], [5., 5., 5.], [6., 7., 8.]];
        let labels = Labels::new(grid(1).names().to_vec(), values);
        assert_near(shares(&labels, "distinct = true"), [0.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn labels_without_pairs_and_unknown_groups_are_refused() {
        let refusal = |rows, config| Source::drawn(&grid(rows), &toml::from_str(config).unwrap()).err().unwrap();
        assert!(refusal(5, "").to_string().contains("these labels have 1"));
        assert!(refusal(40, "groups = ['x+z']").to_string().contains("`z`"));
        assert!(refusal(40, "groups = ['x+y', 'x+shape']").to_string().contains("`x`"));
    }
}
