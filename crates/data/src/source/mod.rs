//! What `data.source` refers to, and how each kind gets into the cache.

mod array;
mod folder;
mod meshes;

use std::fs;
use std::path::{Path, PathBuf};

use globset::GlobSet;

use crate::account::Account;
use crate::builtin::Builtin;
use crate::catalogue::{self, Entry};
use crate::error::{At, Error, Result, counted};
use crate::images::{self, Fitter, Picture};
use crate::listing::{self, Found};
use crate::store::{Extras, Job, Meta, Store, Writer};
use crate::{Cache, DataConfig, DataTable, Mesh, Progress, Shape, account, arrays};

/// Rows that are decoded or resized in parallel before they are written.
const BATCH: usize = 64;

pub(crate) enum Source {
    Builtin(Builtin),
    Benchmark(&'static Entry),
    Local(Local),
}

/// The user's own files.
pub(crate) struct Local {
    /// As the user gave it.
    pub(crate) path: PathBuf,
    kind: Kind,
    files: Vec<Found>,
    /// The table of labels that lies in the folder.
    pub(crate) labels: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Kind {
    Images,
    Meshes,
    Array,
}

impl Source {
    pub(crate) fn find(data: &DataTable) -> Result<Self> {
        data.check()?;
        let source = Self::named(data)?;
        let is_folder = matches!(source, Self::Local(Local { kind: Kind::Images | Kind::Meshes, .. }));
        if data.selection.include.is_some() && !is_folder {
            let problem = format!("picks files in a folder, and {} is none. Leave it out", data.source);
            return Err(Error::Setting { key: "include", problem });
        }
        Ok(source)
    }

    fn named(config: &DataTable) -> Result<Self> {
        if let Some(builtin) = Builtin::named(&config.source, config.size) {
            return Ok(Self::Builtin(builtin));
        }
        if let Some(entry) = catalogue::find(&config.source) {
            return Ok(Self::Benchmark(entry));
        }
        let path = Path::new(&config.source);
        match fs::metadata(path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Err(catalogue::unknown(&config.source)),
            found => match found.at(path)?.is_dir() {
                true => Local::folder(path, config.selection.globs()?).map(Self::Local),
                false => Local::file(path).map(Self::Local),
            },
        }
    }
}

pub(crate) fn builtin_shape(builtin: &Builtin, size: usize) -> Shape {
    match builtin.channels() {
        Some(channels) => Shape::square(size, channels),
        None => Shape::Mesh { vertices: builtin.vertex_count().unwrap_or(0) },
    }
}

/// What turns images of `shape` into those that the config asks for, unless they already are.
pub(crate) fn refitter(config: &DataConfig, shape: Shape) -> Result<Option<Fitter>> {
    let Shape::Image { height, width, channels } = shape else { return Ok(None) };
    let fitter = Fitter::new(config, channels);
    fitter.window(width, height).map_err(|problem| Error::invalid(Path::new(&config.source), problem))?;
    Ok((!fitter.keeps(shape)).then_some(fitter))
}

/// A benchmark at the shape that the config asks for. Any other than the standard one is cached as a second copy.
pub(crate) fn benchmark(entry: &Entry, config: &DataConfig, cache: &Cache, progress: &dyn Progress) -> Result<Store> {
    let fitter = refitter(config, entry.shape)?;
    let standard = catalogue::open(entry, cache, progress)?;
    let Some(fitter) = fitter else { return Ok(standard) };
    let (name, side) = (entry.name, catalogue::SIZE);
    let stamp = standard.identity();
    let build = |path: &Path| {
        let mut writer = Writer::create(path, fitter.shape(), Job { name, rows: standard.meta.rows, progress })?;
        let row_bytes = standard.meta.shape.bytes();
        for pixels in standard.items().chunks(BATCH * row_bytes) {
            let pictures = Picture { pixels, ..Picture::square(&pixels[..row_bytes], side) };
            writer.push(&fitter.fit_all(pictures).map_err(|problem| Error::invalid(Path::new(name), problem))?)?;
        }
        let mut caveats = standard.meta.caveats.clone();
        caveats.extend((config.size > side).then(|| format!("enlarged from {side}x{side}")));
        let (labels, names) = (standard.labels(), standard.names());
        writer.finish(Extras { source: name.into(), stamp: stamp.clone(), caveats, labels, names, ..Extras::default() })
    };
    cache.derived(name, &config.pixel_settings()).get_or_build(|store| store.meta.stamp == stamp, build)
}

impl Local {
    fn file(path: &Path) -> Result<Self> {
        if !arrays::is_array(&listing::extension(path)) {
            let problem =
                "is not a .npy, .npz or HDF5 file. For images or meshes, give the folder that holds them, unpacked";
            return Err(Error::invalid(path, problem));
        }
        let files = vec![Found { name: String::new(), path: path.to_owned() }];
        Ok(Self { path: path.to_owned(), kind: Kind::Array, files, labels: None })
    }

    fn folder(path: &Path, include: Option<GlobSet>) -> Result<Self> {
        let mut all = listing::files(path)?;
        let table =
            |name: &str| all.iter().find(|file| file.name.eq_ignore_ascii_case(name)).map(|file| file.path.clone());
        let labels = ["labels.csv", "metadata.csv", "labels.jsonl", "metadata.jsonl"].into_iter().find_map(table);
        if let Some(unread) = table("metadata.parquet").filter(|_| labels.is_none()) {
            account::tell(&unread, "Parquet is not read; to use it as labels, save it as metadata.csv");
        }
        if let Some((globs, example)) = include.zip(all.last().map(|file| file.name.clone())) {
            all.retain(|file| globs.is_match(&file.name));
            if all.is_empty() {
                let problem = format!("matches no path below {}, such as {example}. Correct it", path.display());
                return Err(Error::Setting { key: "include", problem });
            }
        }
        let mut images = Vec::new();
        let mut meshes = Vec::new();
        let mut array = None;
        for file in all {
            match &*listing::extension(&file.path) {
                extension if images::is_image(extension) => images.push(file),
                extension if Mesh::EXTENSIONS.contains(&extension) => meshes.push(file),
                extension if arrays::is_array(extension) => array = Some(file.path),
                _ => {}
            }
        }
        if images.is_empty() && meshes.is_empty() {
            let hint =
                array.map_or_else(String::new, |file| format!("; to use an array, name its file: {}", file.display()));
            let problem =
                format!("holds no images (PNG, JPEG, WebP, BMP, TIFF, GIF, PGM) and no meshes (PLY, OBJ, OFF){hint}");
            return Err(Error::invalid(path, problem));
        }
        if !images.is_empty() && !meshes.is_empty() {
            let counts = format!("{} images and {} meshes", images.len(), meshes.len());
            tracing::warn!("{} holds {counts}; only the more numerous kind is used", path.display());
        }
        let (kind, files) = if images.len() > meshes.len() { (Kind::Images, images) } else { (Kind::Meshes, meshes) };
        Ok(Self { path: path.to_owned(), kind, files, labels })
    }

    /// The name of the folder, or of the file without its extension.
    pub(crate) fn name(&self) -> String {
        let path = if self.path.file_name().is_some() {
            self.path.clone()
        } else {
            self.path.canonicalize().unwrap_or_default()
        };
        let name = if matches!(self.kind, Kind::Array) { path.file_stem() } else { path.file_name() };
        name.unwrap_or("data".as_ref()).to_string_lossy().into_owned()
    }

    /// The shape of a row, from headers alone.
    pub(crate) fn peek(&self, config: &DataConfig) -> Result<Shape> {
        match self.kind {
            Kind::Images => Ok(folder::fitter(&self.files, config).shape()),
            Kind::Meshes => Ok(Shape::Mesh { vertices: Mesh::read(&self.files[0].path)?.vertex_count() }),
            Kind::Array => array::peek(&self.path, config),
        }
    }

    /// The cached copy, made anew if the files have changed since.
    pub(crate) fn open(&self, config: &DataTable, cache: &Cache, progress: &dyn Progress) -> Result<Store> {
        let place = self.path.canonicalize().at(&self.path)?;
        // Taken before any file is read, so that a change during the import is noticed the next time.
        let stamp = listing::stamp(&self.files);
        let name = &self.name();
        let build = |path: &Path| {
            let job = Job { name, rows: self.files.len(), progress };
            let (writer, extras) = match self.kind {
                Kind::Images => folder::import(self, config, path, job)?,
                Kind::Meshes => meshes::import(self, path, job)?,
                Kind::Array => array::import(&self.path, config, path, job)?,
            };
            writer.finish(Extras { source: place.to_string_lossy().into_owned(), stamp: stamp.clone(), ..extras })
        };
        let mut recipe = format!("{}\0{}", place.display(), config.pixel_settings());
        recipe.extend(config.selection.include.iter().flatten().flat_map(|glob| ["\0", glob]));
        let slot = cache.derived(name, &recipe);
        let store = slot.get_or_build(|store| store.meta.stamp == stamp, build)?;
        let Meta { rows, shape, account, .. } = &store.meta;
        let outcome = format!("{} of {shape}", counted(*rows, "row"));
        match account {
            Some(account) => account.tell(&self.path, &outcome),
            None => {
                let doubt = matches!(self.kind, Kind::Images).then(|| folder::doubt(&self.files, config, &slot.path));
                Account { changes: Vec::new(), warnings: Vec::from_iter(doubt.flatten()) }.tell(&self.path, &outcome);
            }
        }
        Ok(store)
    }
}
