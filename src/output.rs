//! Where pictures go: one sheet, one animation, or a folder of files with a manifest.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use factorflow_core::{Partial, write_atomically};
use factorflow_data::NpyWriter;
use factorflow_report::{Drawing, Picture, Sheet, animation};
use ndarray::ArrayViewD;

use crate::{Usage, folder::Folder};

/// The most pictures on one sheet or in one animation.
const MAX_PICTURES: usize = 4096;

/// What an `--out` asks for, by its ending.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Sheet,
    Animation,
    Folder,
}

pub(crate) fn ends_in(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(extension))
}

/// Refuses an `--out` that does not end as it must.
pub(crate) fn require_ending(path: &Path, extension: &str) -> Result<()> {
    ensure!(ends_in(path, extension), Usage(format!("{} must end in .{extension}", path.display())));
    Ok(())
}

fn is_figure(path: &Path) -> bool {
    ["png", "svg", "pdf"].iter().any(|ending| ends_in(path, ending))
}

pub(crate) fn require_figure(path: &Path) -> Result<()> {
    ensure!(is_figure(path), Usage(format!("{} must end in .png, .svg or .pdf", path.display())));
    Ok(())
}

/// Refuses an `out` that would replace `input`, or add pictures to it if it is a folder of images.
pub(crate) fn spare(input: &Path, out: &Path) -> Result<()> {
    let (Ok(real), Ok(absolute)) = (input.canonicalize(), std::path::absolute(out)) else { return Ok(()) };
    let Some(existing) = absolute.ancestors().find_map(|path| path.canonicalize().ok()) else { return Ok(()) };
    let (out_name, input_name) = (out.display(), input.display());
    ensure!(!(out.exists() && existing == real), Usage(format!("{out_name} is an input. Choose another --out")));
    // The files of a run are not taken for data.
    let in_a_run =
        existing.ancestors().take_while(|&folder| folder != real).any(|folder| folder.join("run.json").exists());
    let joins = real.is_dir()
        && existing.starts_with(&real)
        && !in_a_run
        && !["npy", "svg", "pdf"].iter().any(|ending| ends_in(out, ending));
    ensure!(
        !joins,
        Usage(format!("{out_name} would become part of the data in {input_name}. Choose an --out outside it"))
    );
    Ok(())
}

impl Form {
    /// What to do, for flags that need a sheet.
    pub(crate) const SHEET: &str = "give a .png, .svg or .pdf as --out";

    /// The form of `out`, once it is known that it can take this many pictures and will replace no folder's contents.
    pub(crate) fn of(out: &Path, pictures: usize) -> Result<Self> {
        let usage = |problem: &str| Usage(format!("{}: {problem}", out.display()));
        let form = match () {
            () if is_figure(out) => Self::Sheet,
            () if ends_in(out, "gif") => Self::Animation,
            () if ["jpg", "jpeg", "webp", "bmp", "tif", "tiff", "eps", "npy", "csv"]
                .iter()
                .any(|ending| ends_in(out, ending)) =>
            {
                bail!(usage("--out is a .png, .svg or .pdf sheet, a .gif animation or a folder"))
            }
            () => Self::Folder,
        };
        if form == Self::Folder {
            Folder::require_room(out)?;
        } else if pictures > MAX_PICTURES {
            bail!(usage(&format!(
                "{pictures} pictures are more than the {MAX_PICTURES} of one file. Give a folder as --out"
            )));
        }
        Ok(form)
    }
}

pub(crate) fn write_png(picture: &Picture, path: &Path) -> Result<()> {
    Ok(write_atomically(path, &picture.to_png()?)?)
}

/// In the format that the path's ending names.
pub(crate) fn write_figure(drawing: &Drawing, path: &Path) -> Result<()> {
    match () {
        () if ends_in(path, "svg") => Ok(write_atomically(path, drawing.to_svg()?.as_bytes())?),
        () if ends_in(path, "pdf") => Ok(write_atomically(path, &drawing.to_pdf())?),
        () => write_png(&drawing.render(), path),
    }
}

pub(crate) fn write_gif(frames: &[Picture], delay_ms: u32, path: &Path) -> Result<()> {
    Ok(write_atomically(path, &animation(frames, delay_ms)?)?)
}

/// An animation with one picture at a time.
pub(crate) fn write_slides(pictures: Vec<Picture>, path: &Path) -> Result<()> {
    let frame = |picture| Sheet { rows: vec![(String::new(), vec![picture])], ..Sheet::default() }.render();
    write_gif(&pictures.into_iter().map(frame).collect::<Vec<_>>(), 400, path)
}

/// Writes float32 values as a `.npy` file.
pub(crate) fn write_npy(values: ArrayViewD<f32>, path: &Path) -> Result<()> {
    let partial = Partial::new(path)?;
    let write = || {
        let mut writer = NpyWriter::new(BufWriter::new(File::create(partial.path())?), values.shape())?;
        let values = values.as_standard_layout();
        values.as_slice().expect("the layout is standard").chunks(1 << 16).try_for_each(|chunk| writer.push(chunk))?;
        writer.finish()?.flush()
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(partial.publish()?)
}
