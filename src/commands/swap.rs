//! `factorflow swap`

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use factorflow_core::{Groups, Model, random_pair, score::Matches};
use factorflow_data::{Cache, Dataset, Progress, Row, Table};
use factorflow_report::Sheet;

use crate::{
    Usage,
    console::Console,
    figure_flags::FigureFlags,
    figures::quick_sampler,
    flags::{COUNTS, GenerateFlags, within},
    folder::Folder,
    inputs::{ItemFinder, ItemName},
    output::{Form, write_gif},
    shown::Shown,
    swaps::{Group, RECONSTRUCTIONS, Swapped, Swapper, list, sheet},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// The image or mesh to change: a row number or a file
    #[arg(long, value_name = "INPUT", requires = "target", conflicts_with_all = ["pairs", "count"])]
    source: Option<String>,
    /// The one that gives the units
    #[arg(long, value_name = "INPUT", requires = "source")]
    target: Option<String>,
    /// A table of source,target[,units]. A line's own units are swapped together
    #[arg(long, value_name = "TABLE", conflicts_with = "count")]
    pairs: Option<PathBuf>,
    /// How many pairs to draw from the training data
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = within(COUNTS))]
    count: usize,
    /// The units to swap, one output each; 0+3 swaps two together, 0-7 eight, and `none` nothing [default: each subspace or unit]
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "factors")]
    units: Vec<String>,
    /// Swap all the units of a factor together, one output per factor: their names, or `all`
    #[arg(long, value_name = "NAMES")]
    factors: Vec<String>,
    /// Swap the groups that `factorflow groups` finds, one output each: their names, or `all`
    #[arg(long, value_name = "NAMES", conflicts_with_all = ["units", "factors"])]
    groups: Vec<String>,
    /// Also show the source and the target as the model reconstructs them
    #[arg(long)]
    reconstructions: bool,
    /// Start from the source's own noise, which keeps what the units do not hold
    #[arg(long)]
    invert: bool,
    /// The seed of the pairs and the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A .png, .svg or .pdf sheet, a .gif, or a folder for one file each [default: RUN/figures/swap.png]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: GenerateFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

#[derive(Clone, Debug)]
struct Pair {
    source: ItemName,
    target: ItemName,
    /// What a table says to swap, in place of the command's groups.
    own: Option<Group>,
}

impl Pair {
    fn inputs(&self) -> [&ItemName; 2] {
        [&self.source, &self.target]
    }

    fn groups<'a>(&'a self, common: &'a [Group]) -> &'a [Group] {
        if self.own.is_some() { self.own.as_slice() } else { common }
    }
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let (model, sampler) = self.flags.open(&self.run)?;
        let mut swapper = Swapper::new(&model, sampler, self.seed);
        (swapper.reconstructs, swapper.inverts) = (self.reconstructions, self.invert);
        let out = self.out.clone().unwrap_or_else(|| model.figures().join("swap.png"));
        let finder = ItemFinder::new(&model, &self.flags.data, &out, console)?;
        let matches = Matches::stored(&model);
        let listed = self.listed_pairs(&model, &finder, matches.as_ref())?;
        let (count, rows) = if listed.is_empty() { (self.count, finder.dataset()?.len()) } else { (listed.len(), 0) };
        let groups = self.groups(&model, &finder, matches, console)?;
        let pair = |index: usize| {
            listed.get(index).cloned().unwrap_or_else(|| {
                let (source, target) = random_pair(self.seed, index, rows);
                Pair { source: ItemName::Row(source), target: ItemName::Row(target), own: None }
            })
        };

        let own = listed.iter().filter(|pair| pair.own.is_some()).count();
        let outputs = own + (count - own) * groups.len();
        let form = Form::of(&out, outputs)?;
        self.figure.require(form == Form::Sheet, Form::SHEET)?;
        let no_sheet = "--reconstructions adds to a sheet: give a .png or a .gif as --out";
        ensure!(!self.reconstructions || form != Form::Folder, Usage(no_sheet.to_owned()));
        let mut columns = vec!["pair", "source", "target", "units", "factor"];
        columns.extend((!self.groups.is_empty()).then_some("group"));
        let has_rows =
            listed.is_empty() || listed.iter().flat_map(Pair::inputs).any(|input| matches!(input, ItemName::Row(_)));
        let fingerprint = finder.opened().filter(|_| has_rows).map(Dataset::fingerprint);
        let job = (model.hash(), sampler, self.seed, count, &listed, &groups, fingerprint, self.invert);
        let mut folder = (form == Form::Folder).then(|| Folder::open(&out, &columns, job)).transpose()?;

        let mut kept = Vec::new();
        let at_once = (4 * model.batch() * count).div_ceil(outputs);
        for first in (0..count).step_by(at_once) {
            let pairs: Vec<Pair> = (first..count.min(first + at_once)).map(pair).collect();
            let of_pairs: Vec<&[Group]> = pairs.iter().map(|pair| pair.groups(&groups)).collect();
            let outputs = of_pairs.iter().map(|groups| groups.len()).sum();
            if folder.as_mut().is_some_and(|folder| folder.skips(outputs)) {
                continue;
            }
            let items = finder.load(pairs.iter().flat_map(Pair::inputs))?;
            let swapped = swapper.swap(&items, &of_pairs, first)?;
            match &mut folder {
                Some(folder) => add_files(folder, first, &pairs, &swapped, &groups)?,
                None => kept.extend(swapped),
            }
            console.update("swapping", (first + pairs.len()) as u64, Some(count as u64));
        }

        let draw = |pairs: Range<usize>| match own {
            0 => sheet(&model, &kept[pairs], &groups),
            _ => sheet_by_pair(&listed[pairs.clone()], &kept[pairs], &groups),
        };
        match form {
            Form::Sheet => self.figure.write(draw(0..count), &out)?,
            Form::Animation => {
                let frames: Vec<_> = (0..count).map(|pair| draw(pair..pair + 1).render()).collect();
                write_gif(&frames, 1200, &out)?;
            }
            Form::Folder => folder.map_or(Ok(()), Folder::finish)?,
        }
        console.print(out.display())
    }

    /// What to swap. `stored` gives the factor of each unit, if an evaluation has found that.
    fn groups(
        &self,
        model: &Model,
        finder: &ItemFinder,
        stored: Option<Matches>,
        console: &Console,
    ) -> Result<Vec<Group>> {
        if !self.factors.is_empty() {
            let matches = assignment(model, finder, stored, console);
            let matches = matches.context("--factors has to match units to labelled factors")?;
            let groups = Group::of_factors(&self.factors, &matches)?;
            for factor in groups.iter().filter(|group| group.units.is_empty()).flat_map(|group| &group.factor) {
                tracing::warn!("no unit stands for `{factor}`, so swapping it changes nothing");
            }
            return Ok(groups);
        }
        if !self.groups.is_empty() {
            let groups = Groups::of(model, &quick_sampler(model), console)?;
            return Group::of_names(&self.groups, &groups, stored.as_ref());
        }
        if self.units.is_empty() {
            return Ok(Group::each_subspace(model, stored.as_ref()));
        }
        self.units.iter().map(|text| Group::parse(text, model, stored.as_ref()).context("--units")).collect()
    }

    /// The pairs that the user named; none if they are to be drawn.
    fn listed_pairs(&self, model: &Model, finder: &ItemFinder, matches: Option<&Matches>) -> Result<Vec<Pair>> {
        match (&self.source, &self.target, &self.pairs) {
            (Some(source), Some(target), _) => {
                let find = |text, flag| finder.find(text, Path::new("")).context(flag);
                Ok(vec![Pair { source: find(source, "--source")?, target: find(target, "--target")?, own: None }])
            }
            (_, _, Some(path)) => read_pairs(path, model, finder, matches),
            _ => Ok(Vec::new()),
        }
    }
}

/// The run's own assignment of units to factors, whatever data is being swapped.
fn assignment(model: &Model, finder: &ItemFinder, stored: Option<Matches>, console: &Console) -> Result<Matches> {
    let is_own = |dataset: &Dataset| model.was_trained_on(dataset) && dataset.labels().is_some();
    // Training data that is at hand may have been labelled anew.
    if let Some(stored) = stored.filter(|_| !finder.opened().is_some_and(is_own)) {
        return Ok(stored);
    }
    let given = finder.dataset()?;
    let open_own = || model.dataset(None, &[], &Cache::locate().ok()?, console).ok().filter(is_own);
    let own = if is_own(given) { None } else { open_own() };
    Ok(Matches::find(model, own.as_ref().unwrap_or(given), console)?)
}

/// Every line is checked, and its files read, before anything is generated. Files are relative to the table.
fn read_pairs(path: &Path, model: &Model, finder: &ItemFinder, matches: Option<&Matches>) -> Result<Vec<Pair>> {
    let table = Table::read_expecting(path, &["source", "target", "units"])?;
    let (source, target, units) = match (table.header(), table.column("source"), table.column("target")) {
        (None, ..) => (0, 1, Some(2)),
        (_, Some(source), Some(target)) => (source, target, table.column("units").or(table.column("unit"))),
        (Some(header), ..) => {
            bail!("{}: the header is `{}`, and has to name `source` and `target`", path.display(), header.join(","))
        }
    };
    for (column, name) in table.header().unwrap_or_default().iter().enumerate() {
        if ![Some(source), Some(target), units].contains(&Some(column)) {
            tracing::warn!(
                "{}: the column `{name}` is not used; the columns are source, target and units",
                path.display()
            );
        }
    }
    let base = path.parent().unwrap_or(Path::new(""));
    let input = |row: Row, column: usize, name: &str| {
        ensure!(!row.get(column).is_empty(), "the {name} is missing");
        let input = match row.number(column)? {
            Some(number) if number >= 0.0 && number.fract() == 0.0 => finder.row(number as usize)?,
            _ => finder.find(row.get(column), base)?,
        };
        finder.load([&input]).map(|_| input)
    };
    let pair = |row: Row| {
        // Without a header, `4,9,0,3` lists two units.
        let cells =
            units.map(|units| row.cells().skip(units).take(if table.header().is_some() { 1 } else { usize::MAX }));
        let units = cells.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let own = (!units.trim().is_empty()).then(|| Group::parse(units.trim(), model, matches)).transpose()?;
        anyhow::Ok(Pair { source: input(row, source, "source")?, target: input(row, target, "target")?, own })
    };
    table.rows().map(|row| pair(row).with_context(|| format!("{}, line {}", path.display(), row.line()))).collect()
}

fn add_files(folder: &mut Folder, first: usize, pairs: &[Pair], swapped: &[Swapped], groups: &[Group]) -> Result<()> {
    let are_named = groups.iter().any(|group| group.name.is_some());
    for ((index, pair), swapped) in (first..).zip(pairs).zip(swapped) {
        for (group, shown) in pair.groups(groups).iter().zip(&swapped.outputs) {
            let units = list(&group.units, " ");
            let factor = group.factor.clone().unwrap_or_default();
            let mut cells = vec![index.to_string(), pair.source.to_string(), pair.target.to_string(), units, factor];
            cells.extend(are_named.then(|| group.name.clone().unwrap_or_default()));
            folder.add(shown, &cells)?;
        }
    }
    Ok(())
}

/// A row for each output, for pairs that do not all swap the same units.
fn sheet_by_pair(pairs: &[Pair], swapped: &[Swapped], groups: &[Group]) -> Sheet {
    let rows = pairs.iter().zip(swapped).flat_map(|(pair, Swapped { source, target, reconstructions, outputs })| {
        let row = move |(group, output): (&Group, &Shown)| {
            let label = format!("{} of {} into {}", group.label, pair.target.label(), pair.source.label());
            (label, [source, target].into_iter().chain(reconstructions).chain([&output.picture]).cloned().collect())
        };
        pair.groups(groups).iter().zip(outputs).map(row)
    });
    let reconstructed = swapped.first().map_or(0, |pair| pair.reconstructions.len());
    let columns = [&["source", "target"], &RECONSTRUCTIONS[..reconstructed], &["swapped"]].concat();
    let columns = columns.into_iter().map(str::to_owned).collect();
    Sheet { title: "Swaps".to_owned(), columns, rows: rows.collect() }
}
