//! Large arrays in `.npy`, `.npz` and HDF5 files, read a block of rows at a time.

mod chunks;
mod hdf5;
mod images;
mod numpy;

use std::fmt::Display;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub(crate) use images::ImageArray;
use ndarray::Array2;

use crate::decoder::without_panic;
use crate::error::{Error, Result, grouped, some_of};
use crate::{limits, listing};

/// Whether a file with this lower-case extension is taken for an array file.
pub(crate) fn is_array(extension: &str) -> bool {
    ["npy", "npz", "h5", "hdf5", "hdf"].contains(&extension)
}

/// A file of named arrays.
pub(crate) struct ArrayFile {
    path: PathBuf,
    container: Container,
    names: Vec<String>,
}

enum Container {
    /// One array, which goes by the name `images`.
    Npy,
    Npz,
    /// The members of an `.npz`, as `.npy` files beside one another.
    Unpacked,
    Hdf5(hdf5_reader::Hdf5File),
}

/// One array of a file. Only its header has been read.
pub(crate) struct Array {
    path: PathBuf,
    name: String,
    pub(crate) shape: Vec<usize>,
    storage: Storage,
}

enum Storage {
    Numpy(numpy::Place),
    Hdf5(Box<hdf5_reader::Dataset>),
}

/// Some whole rows of an array, with the last axis fastest.
#[derive(Clone, Copy)]
enum Block<'a> {
    Bytes(&'a [u8]),
    Numbers(&'a [f64]),
}

/// Takes each block in turn, and may stop the reading early.
type Visitor<'a> = &'a mut dyn FnMut(Block) -> Result<ControlFlow<()>>;

fn guarded<T>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    without_panic(read).map_err(|cause| Error::invalid(path, cause))?
}

impl ArrayFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (container, names) = match &*listing::extension(path) {
            "npy" => (Container::Npy, vec!["images".into()]),
            "npz" => (Container::Npz, numpy::members(path)?),
            _ => return Self::hdf5(path),
        };
        Ok(Self { path: path.to_owned(), container, names })
    }

    /// An HDF5 file, whatever its extension.
    pub(crate) fn hdf5(path: &Path) -> Result<Self> {
        let (file, names) = guarded(path, || hdf5::open(path))?;
        Ok(Self { path: path.to_owned(), container: Container::Hdf5(file), names })
    }

    /// The `.npy` file at `path` and those beside it, as the `.npz` that they were unpacked from.
    pub(crate) fn unpacked(path: &Path) -> Result<Self> {
        let folder = path.with_file_name(".");
        let files = listing::files(&folder)?;
        let names = files.iter().filter_map(|file| Some(file.name.strip_suffix(".npy")?.to_owned())).collect();
        Ok(Self { path: folder, container: Container::Unpacked, names })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// The shape and the words of an HDF5 array, if it holds text.
    pub(crate) fn words(&self, name: &str) -> Option<(Vec<usize>, Vec<String>)> {
        let Container::Hdf5(file) = &self.container else { return None };
        without_panic(|| hdf5::words(file, name)).ok()?
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|found| found == name)
    }

    pub(crate) fn array(&self, name: &str) -> Result<Array> {
        let name = name.trim_start_matches('/');
        if !self.has(name) {
            return Err(Error::invalid(&self.path, format!("has no array `{name}`, only: {}", some_of(&self.names))));
        }
        match &self.container {
            Container::Npy => numpy::array(&self.path, name, numpy::Place::File),
            Container::Npz => numpy::array(&self.path, name, numpy::Place::Member),
            Container::Unpacked => numpy::array(&self.path.join(format!("{name}.npy")), name, numpy::Place::File),
            Container::Hdf5(file) => guarded(&self.path, || hdf5::array(file, &self.path, name)),
        }
    }

    /// The array of images: the one `chosen`, the one with a usual name, or the only one with three or four axes.
    pub(crate) fn images(&self, chosen: Option<&str>) -> Result<Array> {
        if let [only] = &self.names[..]
            && (chosen.is_none() || matches!(self.container, Container::Npy))
        {
            return self.array(only);
        }
        if let Some(name) = chosen.or_else(|| ["images", "imgs"].into_iter().find(|name| self.has(name))) {
            return self.array(name);
        }
        let readable = self.names.iter().filter_map(|name| self.array(name).ok());
        let mut candidates = readable.filter(|array| (3..=4).contains(&array.shape.len()));
        match (candidates.next(), candidates.next()) {
            (Some(only), None) => Ok(only),
            _ if self.names.is_empty() => Err(Error::invalid(&self.path, "holds no arrays")),
            _ => {
                let problem = format!("set data.array to the array that holds the images: {}", some_of(&self.names));
                Err(Error::invalid(&self.path, problem))
            }
        }
    }
}

impl Array {
    fn invalid(&self, problem: impl Display) -> Error {
        Error::invalid(&self.path, format!("array `{}`: {problem}", self.name))
    }

    /// The values in one row.
    fn row_values(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// Reads from the first row on. The caller has bounded the size of a row, and it is not zero.
    fn blocks(&self, each: Visitor) -> Result<()> {
        match &self.storage {
            Storage::Numpy(place) => numpy::blocks(self, *place, each),
            Storage::Hdf5(dataset) => guarded(&self.path, || hdf5::blocks(self, dataset, each)),
        }
    }

    /// Every value, with the last axis fastest. The caller has bounded their number, and it is not zero.
    pub(crate) fn numbers(&self) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        self.blocks(&mut |block| {
            match block {
                Block::Bytes(bytes) => values.extend(bytes.iter().copied().map(f64::from)),
                Block::Numbers(numbers) => values.extend_from_slice(numbers),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(values)
    }

    /// The whole of a small array, as `[rows, columns]` of finite numbers.
    pub(crate) fn table(&self) -> Result<Array2<f64>> {
        let (rows, columns) = match self.shape[..] {
            [rows] if rows > 0 => (rows, 1),
            [rows, columns] if rows > 0 && columns > 0 => (rows, columns),
            _ => return Err(self.invalid(format!("has the shape {:?}, but labels are [rows, factors]", self.shape))),
        };
        if rows.saturating_mul(columns) > limits::LABEL_VALUES {
            return Err(self.invalid(format!("is past the limit of {} labels", grouped(limits::LABEL_VALUES))));
        }
        let values = self.numbers()?;
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            return Err(self.invalid(format!("row {} holds {}, but labels must be finite", at / columns, values[at])));
        }
        Array2::from_shape_vec((rows, columns), values).map_err(|cause| self.invalid(cause))
    }
}
