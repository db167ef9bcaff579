//! A dataset as training and scoring see it: rows of one shape, with whatever is known about them.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::fmt;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use crate::builtin::Builtin;
use crate::error::{At, Error};
use crate::images::{Fitter, Picture};
use crate::labels::{Index, from_paths, is_table, read_labels, read_pairs};
use crate::source::{self, Source};
use crate::store::Store;
use crate::{Cache, DataConfig, DataTable, Items, Labels, Progress, Shape, address, digest, listing};

/// Images or meshes of one shape, read from the memory-mapped cache or drawn on request. It has at least one row.
#[derive(Clone)]
pub struct Dataset {
    name: String,
    rows: usize,
    shape: Shape,
    backing: Arc<Backing>,
    /// If it is a part of the data, the number that each row has in the whole.
    part: Option<Vec<usize>>,
    faces: Vec<[u32; 3]>,
    names: Vec<String>,
    /// Those of a grid take tens of megabytes, and training never asks for them.
    labels: OnceLock<Option<Labels>>,
    has_gaps: bool,
    pairs: Option<Vec<(usize, usize)>>,
    fingerprint: String,
    caveats: Vec<String>,
}

enum Backing {
    Cached(Store),
    /// With the shape that is drawn, and what turns it into the one asked for.
    Drawn(Builtin, Shape, Option<Fitter>),
}

impl Dataset {
    /// Opens `config.source`, first downloading, importing and resizing whatever the cache lacks.
    pub fn open(config: &DataConfig, cache: &Cache, progress: &dyn Progress) -> Result<Self, Error> {
        Self::open_table(&config.clone().into(), cache, progress)
    }

    /// As [`Self::open`], with every key of `[data]`. The rows that are held out from training are among its own.
    pub fn open_table(config: &DataTable, cache: &Cache, progress: &dyn Progress) -> Result<Self, Error> {
        let (mut dataset, found_labels) = match Source::find(config)? {
            Source::Builtin(builtin) => (Self::drawn(builtin, config)?, None),
            Source::Benchmark(entry) => {
                (Self::cached(entry.name.into(), source::benchmark(entry, config, cache, progress)?), None)
            }
            Source::Local(local) => (Self::cached(local.name(), local.open(config, cache, progress)?), local.labels),
        };
        let (selection, index) = (&config.selection, LazyCell::new(|| Index::new(dataset.rows, &dataset.names)));
        let given = match (selection.pattern()?, config.labels.as_deref().or(found_labels.as_deref())) {
            (Some(pattern), _) => Some(Some(from_paths(&pattern, &index, selection.label_gaps)?)),
            (None, Some(path)) => match read_labels(path, &index, selection) {
                // JSON Lines lie in many folders for other purposes, so those that nobody asked for may not fit.
                Err(error) if config.labels.is_none() && listing::extension(path) == "jsonl" => {
                    tracing::warn!("{error}; going on without labels");
                    Some(None)
                }
                labels => Some(labels?),
            },
            (None, None) => None,
        };
        let pairs = config.pairs.as_deref().map(|path| read_pairs(path, &index)).transpose()?;
        drop(index);
        dataset.pairs = pairs;
        given.into_iter().for_each(|labels| dataset.set_labels(labels));
        if let Some(names) = &selection.factors {
            let problem = format!("{} has no labels. Give data.labels or data.labels_from", dataset.name);
            let labels = dataset.labels_with_gaps().ok_or(Error::Setting { key: "factors", problem })?;
            dataset.set_labels(Some(labels.of_factors(names)?));
        }
        Ok(dataset)
    }

    fn set_labels(&mut self, labels: Option<Labels>) {
        self.has_gaps = labels.iter().flat_map(Labels::values).any(|value| value.is_nan());
        self.labels = labels.into();
    }

    /// The shape that [`Dataset::open`] would give. Reads only headers, and writes and downloads nothing.
    pub fn peek(config: &DataConfig, _cache: &Cache) -> Result<Shape, Error> {
        Self::peek_table(&config.clone().into())
    }

    /// As [`Self::peek`], for [`Self::open_table`].
    pub fn peek_table(config: &DataTable) -> Result<Shape, Error> {
        let source = Source::find(config)?;
        for path in config.labels.iter().filter(|path| is_table(path)).chain(&config.pairs) {
            std::fs::metadata(address::split(path).0).at(path)?;
        }
        let standard = match source {
            Source::Builtin(builtin) => source::builtin_shape(&builtin, config.size),
            Source::Benchmark(entry) => entry.shape,
            Source::Local(local) => return local.peek(config),
        };
        Ok(source::refitter(config, standard)?.map_or(standard, |fitter| fitter.shape()))
    }

    fn drawn(builtin: Builtin, config: &DataConfig) -> Result<Self, Error> {
        let drawn = source::builtin_shape(&builtin, config.size);
        let fitter = source::refitter(config, drawn)?;
        let settings = fitter.map_or_else(String::new, |fitter| fitter.settings());
        Ok(Self {
            name: config.source.clone(),
            rows: builtin.len(),
            shape: fitter.map_or(drawn, |fitter| fitter.shape()),
            faces: builtin.faces(),
            names: Vec::new(),
            labels: OnceLock::new(),
            pairs: None,
            fingerprint: digest::of_bytes(format!(
                "{} {} {} {settings}",
                config.source,
                builtin.version(),
                drawn.values()
            )),
            caveats: Vec::new(),
            backing: Arc::new(Backing::Drawn(builtin, drawn, fitter)),
            part: None,
            has_gaps: false,
        })
    }

    fn cached(name: String, store: Store) -> Self {
        Self {
            name,
            rows: store.meta.rows,
            shape: store.meta.shape,
            faces: store.faces(),
            names: store.names(),
            labels: OnceLock::new(),
            pairs: None,
            fingerprint: store.meta.fingerprint.clone(),
            caveats: store.meta.caveats.clone(),
            backing: Arc::new(Backing::Cached(store)),
            part: None,
            has_gaps: false,
        }
    }

    /// The catalogue name, or the name of the folder, or of the file without its extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of rows.
    #[expect(clippy::len_without_is_empty, reason = "a dataset is never empty")]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// The shape of every row.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The images or meshes of `rows`.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn items(&self, rows: &[usize]) -> Items {
        match self.shape {
            Shape::Image { .. } => Items::Images(self.images(rows)),
            Shape::Mesh { .. } => Items::Meshes(self.vertices(rows)),
        }
    }

    /// The images of `rows`, as `[rows, height, width, channels]`.
    ///
    /// # Panics
    /// If the dataset holds meshes, or a row is out of range.
    pub fn images(&self, rows: &[usize]) -> Vec<u8> {
        let Shape::Image { height: size, .. } = self.shape else { panic!("{} holds meshes, not images", self.name) };
        self.gather(rows, |row, image| match &*self.backing {
            Backing::Cached(store) => image.copy_from_slice(store.item(row)),
            Backing::Drawn(builtin, _, None) => builtin.draw(row, image),
            Backing::Drawn(builtin, shape, Some(fitter)) => {
                let mut drawn = vec![0; shape.values()];
                builtin.draw(row, &mut drawn);
                image.copy_from_slice(
                    &fitter.fit(Picture::square(&drawn, size)).expect("the window was checked on opening"),
                );
            }
        })
    }

    /// The vertices of `rows`, as `[rows, vertices, 3]`, in the units of the files.
    ///
    /// # Panics
    /// If the dataset holds images, or a row is out of range.
    pub fn vertices(&self, rows: &[usize]) -> Vec<f32> {
        assert!(matches!(self.shape, Shape::Mesh { .. }), "{} holds images, not meshes", self.name);
        self.gather(rows, |row, mesh: &mut [f32]| match &*self.backing {
            Backing::Cached(store) => {
                mesh.iter_mut()
                    .zip(store.item(row).as_chunks().0)
                    .for_each(|(value, &bytes)| *value = f32::from_le_bytes(bytes));
            }
            Backing::Drawn(builtin, ..) => builtin.vertices(row, mesh),
        })
    }

    /// In parallel, which also overlaps the waits for rows that are not in memory.
    fn gather<T: Clone + Default + Send>(&self, rows: &[usize], fill: impl Fn(usize, &mut [T]) + Sync) -> Vec<T> {
        if let Some(row) = rows.iter().find(|&&row| row >= self.rows) {
            panic!("row {row} is past the {} rows of {}", self.rows, self.name);
        }
        let mut values = vec![T::default(); rows.len() * self.shape.values()];
        let fill = |(item, &row)| fill(self.row_in_whole(row), item);
        match rows {
            // A forked process, such as a worker of a PyTorch loader, has none of its parent's threads.
            [row] => fill((&mut values[..], row)),
            _ => values.par_chunks_mut(self.shape.values()).zip(rows).for_each(fill),
        }
        values
    }

    /// The triangles that all meshes share. Empty for images and point clouds.
    pub fn faces(&self) -> &[[u32; 3]] {
        &self.faces
    }

    /// The true factors, if those of every row are known.
    pub fn labels(&self) -> Option<&Labels> {
        self.labels_with_gaps().filter(|_| !self.has_gaps)
    }

    /// As [`Self::labels`], with NaN for what is not known.
    #[doc(hidden)]
    pub fn labels_with_gaps(&self) -> Option<&Labels> {
        let own = || match &*self.backing {
            Backing::Cached(store) => store.labels(),
            Backing::Drawn(builtin, ..) => {
                let names = builtin.factor_names().iter().map(|&name| name.into()).collect();
                Some(Labels::grid(names, builtin.factor_sizes(), self.rows))
            }
        };
        self.labels.get_or_init(own).as_ref()
    }

    /// The pairs of rows that `data.pairs` lists.
    pub fn pairs(&self) -> Option<&[(usize, usize)]> {
        self.pairs.as_deref()
    }

    /// The file that a row came from, as a path from the folder with `/` between its parts. The pages of
    /// a TIFF stack are `NAME#1`, `NAME#2` and so on.
    pub fn row_name(&self, row: usize) -> Option<&str> {
        self.names.get(row).map(String::as_str)
    }

    /// 64 hex digits that stand for the rows as the model sees them. Labels and paths play no part.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Some of the rows, in rising order, as a dataset with a fingerprint of its own. It keeps the pairs that lie in it.
    ///
    /// # Panics
    /// If there is no row, or one is out of range or out of order.
    #[doc(hidden)]
    pub fn part(&self, rows: &[usize]) -> Self {
        assert!(rows.is_sorted_by(|a, b| a < b) && rows.last().is_some_and(|&last| last < self.rows));
        let in_whole: Vec<usize> = rows.iter().map(|&row| self.row_in_whole(row)).collect();
        let within = |&(a, b): &(usize, usize)| rows.binary_search(&a).ok().zip(rows.binary_search(&b).ok());
        let mut part = Self {
            name: self.name.clone(),
            rows: rows.len(),
            shape: self.shape,
            backing: self.backing.clone(),
            faces: self.faces.clone(),
            names: rows.iter().filter_map(|&row| self.names.get(row).cloned()).collect(),
            labels: OnceLock::new(),
            has_gaps: false,
            pairs: self.pairs.as_ref().map(|pairs| pairs.iter().filter_map(within).collect()),
            fingerprint: digest::of_bytes(format!("{} {rows:?}", self.fingerprint)),
            part: Some(in_whole),
            caveats: self.caveats.clone(),
        };
        part.set_labels(self.labels_with_gaps().map(|labels| labels.of_rows(rows)));
        part
    }

    /// The [part](Self::part) that these rows, in rising order, leave.
    #[doc(hidden)]
    pub fn without(&self, rows: &[usize]) -> Self {
        self.part(&(0..self.rows).filter(|row| rows.binary_search(row).is_err()).collect::<Vec<_>>())
    }

    /// Itself, or the [part](Self::part) that lacks no label. None if no row has all its labels.
    #[doc(hidden)]
    pub fn labelled(&self) -> Option<Cow<'_, Self>> {
        let labels = self.labels_with_gaps()?;
        if !self.has_gaps {
            return Some(Cow::Borrowed(self));
        }
        Some(labels.complete_rows()).filter(|rows| !rows.is_empty()).map(|rows| Cow::Owned(self.part(&rows)))
    }

    /// The number that a row of a [part](Self::part) has in the data as it was opened.
    #[doc(hidden)]
    pub fn row_in_whole(&self, row: usize) -> usize {
        self.part.as_ref().map_or(row, |rows| rows[row])
    }

    /// What a reader of scores must know, such as `partial: 192 of 17,568 rows`.
    pub fn caveats(&self) -> &[String] {
        &self.caveats
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({}: {} rows of {})", self.name, self.rows, self.shape)
    }
}
