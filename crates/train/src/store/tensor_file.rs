//! Named float32 tensors in the safetensors format.

use std::{
    borrow::Cow,
    cell::OnceCell,
    path::{Path, PathBuf},
};

use burn::tensor::{Device, Tensor};
use factorflow_base::Error;
use factorflow_nn::{
    params::{Layout, Weights},
    tensors::{read_back, upload},
};
use safetensors::{Dtype, SafeTensors, View, tensor::Metadata};

/// A tensor on its way into a file. It is read from its device only when its turn comes.
pub(crate) struct Named {
    name: String,
    shape: Vec<usize>,
    tensor: Tensor<1>,
}

impl Named {
    pub(crate) fn new<const D: usize>(name: &str, tensor: Tensor<D>) -> Self {
        Self { name: name.to_owned(), shape: tensor.dims().to_vec(), tensor: tensor.flatten(0, D - 1) }
    }

    /// Every entry of a layout, with `prefix` before its name.
    pub(crate) fn all(prefix: &str, layout: &Layout, weights: &Weights) -> Vec<Self> {
        let named = layout.entries.iter().zip(&weights.tensors).map(|(entry, tensor)| Self {
            name: format!("{prefix}{}", entry.name),
            shape: entry.shape.clone(),
            tensor: tensor.clone(),
        });
        named.collect()
    }

    pub(crate) fn to_bytes(tensors: &[Self]) -> Result<Vec<u8>, Error> {
        let failure = OnceCell::new();
        let readings = tensors.iter().map(|named| (&named.name, Reading { named, failure: &failure }));
        let bytes = safetensors::serialize(readings, None).expect("each size fits its shape");
        failure.into_inner().map_or(Ok(bytes), Err)
    }
}

/// The format's writer takes no error, so the first is noted beside it.
struct Reading<'a> {
    named: &'a Named,
    failure: &'a OnceCell<Error>,
}

impl View for Reading<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.named.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let values = read_back(self.named.tensor.clone()).unwrap_or_else(|error| {
            self.failure.get_or_init(|| error);
            vec![0.0; self.data_len() / 4]
        });
        Cow::Owned(values.into_iter().flat_map(f32::to_le_bytes).collect())
    }

    fn data_len(&self) -> usize {
        4 * self.named.shape.iter().product::<usize>()
    }
}

/// The contents of a safetensors file.
pub struct TensorFile {
    path: PathBuf,
    bytes: Vec<u8>,
    /// Where the values begin.
    start: usize,
    header: Metadata,
}

impl TensorFile {
    /// `path` is what errors call it.
    pub fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self, Error> {
        let (length, header) = SafeTensors::read_metadata(&bytes).map_err(|error| Error::damaged(path, error))?;
        Ok(Self { path: path.to_owned(), bytes, start: size_of::<u64>() + length, header })
    }

    /// The values of a tensor, and its shape, which has to satisfy `fits`.
    pub fn values(&self, name: &str, fits: impl Fn(&[usize]) -> bool) -> Result<(Vec<f32>, &[usize]), Error> {
        let info = self.header.info(name).filter(|info| info.dtype == Dtype::F32 && fits(&info.shape));
        let problem = || format!("it has no float32 tensor `{name}` of the shape that the model needs");
        let info = info.ok_or_else(|| Error::damaged(&self.path, problem()))?;
        let (values, _) = self.bytes[self.start..][info.data_offsets.0..info.data_offsets.1].as_chunks();
        Ok((values.iter().copied().map(f32::from_le_bytes).collect(), &info.shape))
    }

    pub(crate) fn shape(&self, name: &str) -> Option<&[usize]> {
        self.header.info(name).map(|info| &info.shape[..])
    }

    /// Refuses a NaN or an infinity in the tensor `name`, or else in any. A ReLU or a codebook could hide it.
    pub fn finite(self, name: Option<&str>) -> Result<Self, Error> {
        let is_broken = |tensor: &String| {
            let values = self.values(tensor, |_| name.is_none_or(|name| name == tensor));
            values.is_ok_and(|(values, _)| values.iter().any(|value| !value.is_finite()))
        };
        match self.header.offset_keys().into_iter().find(is_broken) {
            Some(tensor) => Err(Error::NotFiniteTensor { path: self.path, tensor }),
            None => Ok(self),
        }
    }

    /// Every entry of a layout, found with `prefix` before its name.
    pub fn weights(&self, prefix: &str, layout: &Layout, device: &Device) -> Result<Weights, Error> {
        let tensors = layout.entries.iter().map(|entry| {
            let (values, _) = self.values(&format!("{prefix}{}", entry.name), |shape| shape == entry.shape)?;
            Ok(upload(values, [entry.values()], device))
        });
        tensors.collect::<Result<Vec<_>, Error>>().map(Weights::new)
    }
}
