//! Batches: rows and all their randomness, as a function of the step, prepared ahead of the trainer.

use std::{
    ops::RangeInclusive,
    sync::mpsc::{Receiver, sync_channel},
    thread::Scope,
};

use burn::tensor::{Device, Tensor};
use factorflow_data::{Dataset, Mapped, Pairs};
use rand::RngExt;

use crate::{
    autoencoder::Autoencoder,
    medium::Medium,
    params::Weights,
    random::{keyed, normals},
    tensors::{Dims, upload, upload_items, upload_rows},
};

/// What an objective learns from. There is no label in it.
///
/// A batch of pairs has the first member of every pair, and then the second: see [`halves`].
pub(crate) struct Batch {
    /// Counted from 1.
    pub(crate) step: u64,
    /// Images in [-1, 1], or meshes.
    pub(crate) items: Tensor<4>,
    /// The frozen weights of the first stage, once there is one.
    pub(crate) first_stage: Option<Weights>,
    /// The first stage's latents of the images, once there is a first stage.
    pub(crate) latents: Option<Tensor<4>>,
    /// `[batch, noise_len]`, standard normal; none if the objective needs none.
    pub(crate) noise: Option<Tensor<2>>,
    /// One draw from [0, 1) per sample.
    pub(crate) uniform: Vec<f32>,
    /// One key per sample, from which its dropout masks follow.
    pub(crate) keys: Vec<u32>,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn part(&self, start: usize, len: usize) -> Self {
        Self {
            step: self.step,
            items: self.items.clone().narrow(0, start, len),
            first_stage: self.first_stage.clone(),
            latents: self.latents.clone().map(|latents| latents.narrow(0, start, len)),
            noise: self.noise.clone().map(|noise| noise.narrow(0, start, len)),
            uniform: self.uniform[start..][..len].to_vec(),
            keys: self.keys[start..][..len].to_vec(),
        }
    }
}

/// What belongs to the first members of a batch's pairs, and what to the second.
pub(crate) fn halves<const D: usize>(values: Tensor<D>) -> [Tensor<D>; 2] {
    let pairs = values.dims()[0] / 2;
    [0, pairs].map(|start| values.clone().narrow(0, start, pairs))
}

/// One item for each row of the dataset.
pub(super) enum Table<'a> {
    Items(&'a Dataset, &'a Medium),
    /// Raw float32 latents.
    File(Mapped, Dims),
    Resident(Box<Tensor<4>>),
}

impl Table<'_> {
    /// Moves the whole table to the device, if it has at most `limit` bytes.
    pub(super) fn resident(self, rows: usize, limit: usize, device: &Device) -> Self {
        let dims = match self {
            Self::Items(_, medium) => medium.dims(),
            Self::File(_, dims) => dims,
            Self::Resident(_) => return self,
        };
        let item_bytes = 4 * dims.iter().product::<usize>();
        if rows * item_bytes > limit {
            return self;
        }
        let all: Vec<usize> = (0..rows).collect();
        let empty = Tensor::empty([rows, dims[0], dims[1], dims[2]], device);
        let table = all.chunks(((64 << 20) / item_bytes).max(1)).fold(empty, |table, chunk| {
            table.slice_assign(chunk[0]..chunk[0] + chunk.len(), self.fetch(chunk).on(chunk, device))
        });
        Self::Resident(Box::new(table))
    }

    /// The host's part of gathering `rows`.
    fn fetch(&self, rows: &[usize]) -> Fetched {
        match self {
            Self::Items(dataset, medium) => Fetched::Values(medium.row_values(dataset, rows), medium.dims()),
            Self::File(file, dims) => {
                let (values, len): (&[f32], usize) = (bytemuck::cast_slice(file), dims.iter().product());
                Fetched::Values(rows.iter().flat_map(|row| &values[row * len..][..len]).copied().collect(), *dims)
            }
            Self::Resident(table) => Fetched::Resident(table.clone()),
        }
    }
}

enum Fetched {
    Values(Vec<f32>, Dims),
    Resident(Box<Tensor<4>>),
}

impl Fetched {
    fn on(self, rows: &[usize], device: &Device) -> Tensor<4> {
        match self {
            Self::Values(values, dims) => upload_items(values, dims, device),
            Self::Resident(table) => table.select(0, upload_rows(rows, device)),
        }
    }
}

/// Where a batch's latents come from.
pub(super) enum Latents<'a> {
    /// There is no first stage, or it is what is being trained.
    None,
    Table(Table<'a>),
    /// Encoded with the batch.
    Encoded(&'a Autoencoder, &'a Weights),
}

/// The batches of one stage.
pub(super) struct Batches<'a> {
    pub(super) items: Table<'a>,
    pub(super) latents: Latents<'a>,
    pub(super) first_stage: Option<&'a Weights>,
    pub(super) pairs: Option<&'a Pairs>,
    pub(super) rows: usize,
    /// Samples, or pairs of them.
    pub(super) size: usize,
    pub(super) noise_len: usize,
    pub(super) seed: u64,
    pub(super) purpose: &'static str,
}

/// A batch as far as the host can take it.
pub(super) struct Prepared {
    step: u64,
    rows: Vec<usize>,
    items: Fetched,
    latents: Option<Fetched>,
    noise: Vec<f32>,
    uniform: Vec<f32>,
    keys: Vec<u32>,
}

impl Batches<'_> {
    /// Rows are drawn uniformly, with replacement.
    pub(super) fn prepare(&self, step: u64) -> Prepared {
        let mut rng = keyed(self.seed, self.purpose, step);
        let mut below = |count: usize| rng.random_range(0..count as u64) as usize;
        let rows: Vec<usize> = match self.pairs {
            Some(pairs) => {
                let (first, second): (Vec<_>, Vec<_>) = (0..self.size).map(|_| pairs.draw(&mut below)).unzip();
                [first, second].concat()
            }
            None => (0..self.size).map(|_| below(self.rows)).collect(),
        };
        Prepared {
            step,
            items: self.items.fetch(&rows),
            latents: if let Latents::Table(table) = &self.latents { Some(table.fetch(&rows)) } else { None },
            uniform: rows.iter().map(|_| rng.random()).collect(),
            keys: rows.iter().map(|_| rng.random()).collect(),
            noise: normals(&mut rng, rows.len() * self.noise_len),
            rows,
        }
    }

    /// Prepares the batches of `steps` on another thread, which ends when the receiver is dropped.
    pub(super) fn ahead<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        steps: RangeInclusive<u64>,
    ) -> Receiver<Prepared> {
        let (sender, receiver) = sync_channel(2);
        scope.spawn(move || steps.into_iter().all(|step| sender.send(self.prepare(step)).is_ok()));
        receiver
    }

    pub(super) fn finish(&self, prepared: Prepared, device: &Device) -> Batch {
        let Prepared { step, rows, items, latents, noise, uniform, keys } = prepared;
        let items = items.on(&rows, device);
        let latents = match self.latents {
            Latents::Encoded(first_stage, weights) => Some(first_stage.encode(weights, items.clone())),
            _ => latents.map(|latents| latents.on(&rows, device)),
        };
        let noise = (self.noise_len > 0).then(|| upload(noise, [rows.len(), self.noise_len], device));
        Batch { step, items, first_stage: self.first_stage.cloned(), latents, noise, uniform, keys }
    }
}
