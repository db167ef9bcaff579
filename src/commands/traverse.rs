//! `factorflow traverse`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use factorflow_core::{Groups, Traversal, score::Matches};
use factorflow_data::Progress;
use factorflow_report::{Picture, Sheet};
use ndarray::Axis;

use crate::{
    console::Console,
    figure_flags::FigureFlags,
    figures::quick_sampler,
    flags::{GenerateFlags, within},
    folder::Folder,
    inputs::ItemFinder,
    output::{Form, write_gif},
    shown::Shown,
    swaps::{Group, least_mover, list},
};

/// Units side by side in an animation.
const ANIMATION_COLUMNS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or one checkpoint folder inside it
    run: PathBuf,
    /// The image to start from: a row number or a file [default: a training image that the checkpoint remembers]
    #[arg(long, value_name = "INPUT")]
    input: Option<String>,
    /// Move each unit to this image's value, instead of over its range in the data
    #[arg(long, value_name = "INPUT")]
    to: Option<String>,
    /// Move the groups that `factorflow groups` finds, one row each: all, or those named
    #[arg(long, value_name = "NAMES", num_args = 0..=1, default_missing_value = "all")]
    groups: Vec<String>,
    /// Images along the way of each unit
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = within(Traversal::FRAMES))]
    frames: usize,
    /// The seed of the noise, and of the image if there is no --input
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A .png, .svg or .pdf sheet, a .gif, or a folder for one file each [default: RUN/figures/traverse.png]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: GenerateFlags,
    #[command(flatten)]
    figure: FigureFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        let (model, sampler) = self.flags.open(&self.run)?;
        let out = self.out.clone().unwrap_or_else(|| model.figures().join("traverse.png"));
        let finder = ItemFinder::new(&model, &self.flags.data, &out, console)?;
        let encode = |text: &Option<String>, flag: &'static str| {
            let Some(text) = text else { return anyhow::Ok(None) };
            let input = finder.find(text, Path::new("")).context(flag)?;
            Ok(Some((model.encode(&finder.load([&input])?)?.index_axis_move(Axis(0), 0), input.label())))
        };
        let remembered = || (model.remembered(self.seed as usize), "a row of the training data".to_owned());
        let (start, from) = encode(&self.input, "--input")?.unwrap_or_else(remembered);
        let (end, to) = encode(&self.to, "--to")?.unzip();
        let matches = Matches::stored(&model);
        let groups = if self.groups.is_empty() {
            Group::each_subspace(&model, matches.as_ref())
        } else {
            Group::of_names(&self.groups, &Groups::of(&model, &quick_sampler(&model), console)?, matches.as_ref())?
        };
        let form = Form::of(&out, groups.len() * self.frames)?;
        self.figure.require(form == Form::Sheet, Form::SHEET)?;
        let ends: Vec<f32> = start.iter().chain(end.iter().flatten()).copied().collect();
        let job = (model.hash(), sampler, self.seed, self.frames, ends, &groups);
        let mut columns = vec!["unit", "factor", "frame"];
        columns.extend((!self.groups.is_empty()).then_some("group"));
        let open = || Folder::open(&out, &columns, job);
        let mut folder = (form == Form::Folder).then(open).transpose()?;

        let mut traversal = Traversal::new(start, self.frames);
        traversal.end = end;
        traversal.jointly = true;
        let mut rows = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            if folder.as_mut().is_some_and(|folder| folder.skips(self.frames)) {
                continue;
            }
            let frames = model.traverse(&traversal, &group.units, self.seed, &sampler)?;
            let frames = Shown::of(&model, &frames);
            match &mut folder {
                Some(folder) => frames.iter().enumerate().try_for_each(|(frame, shown)| {
                    let cells = [list(&group.units, " "), group.factor.clone().unwrap_or_default(), frame.to_string()];
                    folder.add(shown, &[&cells, group.name.as_slice()].concat())
                })?,
                None => rows.push((group.label.clone(), frames.into_iter().map(|shown| shown.picture).collect())),
            }
            console.update("traversing", index as u64 + 1, Some(groups.len() as u64));
        }

        let way = to.map_or("over its range in the data".to_owned(), |to| format!("to its value in {to}"));
        let mover = if self.groups.is_empty() { least_mover(&model) } else { "group" };
        let title =
            format!("Traversals at step {}\nStarting from {from}, one {mover} at a time moves {way}.", model.step());
        match form {
            Form::Sheet => self.figure.write(Sheet { title, columns: Vec::new(), rows }, &out)?,
            Form::Animation => {
                let there_and_back = (0..self.frames).chain((1..self.frames - 1).rev());
                let frames: Vec<_> = there_and_back.map(|frame| animation_frame(&title, &rows, frame)).collect();
                write_gif(&frames, 150, &out)?;
            }
            Form::Folder => folder.map_or(Ok(()), Folder::finish)?,
        }
        console.print(out.display())
    }
}

/// Every unit at one point of its way.
fn animation_frame(title: &str, units: &[(String, Vec<Picture>)], frame: usize) -> Picture {
    let strip = |units: &[(String, Vec<Picture>)]| {
        let (columns, pictures) =
            units.iter().map(|(label, frames)| (label.replace(": ", "\n"), frames[frame].clone())).unzip();
        Sheet { title: String::new(), columns, rows: vec![(String::new(), pictures)] }.render()
    };
    let rows = units.chunks(ANIMATION_COLUMNS).map(|units| (String::new(), vec![strip(units)]));
    Sheet { title: title.to_owned(), columns: Vec::new(), rows: rows.collect() }.render()
}
