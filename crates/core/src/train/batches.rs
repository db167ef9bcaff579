//! Batches: rows and all their randomness, as a function of the step, prepared ahead of the trainer.

use std::{
    cell::LazyCell,
    mem::take,
    ops::RangeInclusive,
    rc::Rc,
    sync::mpsc::{Receiver, sync_channel},
    thread::Scope,
};

use burn::tensor::{Device, Tensor};
use factorflow_data::{Dataset, Mapped, Pairs};
use rand::RngExt;

use super::{
    Batch,
    feed::{Draws, Feed},
};
use crate::{
    autoencoder::Autoencoder,
    medium::Medium,
    params::Weights,
    random::{keyed, normals},
    tensors::{Dims, upload},
};

/// One item for each row of the dataset.
pub(super) enum Table<'a> {
    Items(&'a Dataset, &'a Medium),
    /// Raw float32 latents.
    File(Mapped, Dims),
    /// Each item is one long row, since CUDA would pad every pixel.
    Resident(Box<Tensor<2>>, Dims),
}

impl Table<'_> {
    fn dims(&self) -> Dims {
        match self {
            Self::Items(_, medium) => medium.dims(),
            Self::File(_, dims) | Self::Resident(_, dims) => *dims,
        }
    }

    /// Moves the whole table to the device, if it has at most `limit` bytes.
    pub(super) fn resident(self, rows: usize, limit: usize, device: &Device) -> Self {
        let len: usize = self.dims().iter().product();
        if 4 * rows * len > limit || matches!(self, Self::Resident(..)) {
            return self;
        }
        let all: Vec<usize> = (0..rows).collect();
        let table = all.chunks(((16 << 20) / len).max(1)).fold(Tensor::empty([rows, len], device), |table, chunk| {
            table.slice_assign(chunk[0]..chunk[0] + chunk.len(), upload(self.fetch(chunk), [chunk.len(), len], device))
        });
        Self::Resident(Box::new(table), self.dims())
    }

    /// The host's part of gathering `rows`.
    fn fetch(&self, rows: &[usize]) -> Vec<f32> {
        match self {
            Self::Items(dataset, medium) => medium.row_values(dataset, rows),
            Self::File(file, dims) => {
                let (values, len): (&[f32], usize) = (bytemuck::cast_slice(file), dims.iter().product());
                rows.iter().flat_map(|row| &values[row * len..][..len]).copied().collect()
            }
            Self::Resident(..) => Vec::new(),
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

impl Batches<'_> {
    /// Rows are drawn uniformly, with replacement.
    pub(super) fn draw(&self, step: u64) -> Draws {
        let mut rng = keyed(self.seed, self.purpose, step);
        let mut below = |count: usize| rng.random_range(0..count as u64) as usize;
        let rows: Vec<usize> = match self.pairs {
            Some(pairs) => {
                let (first, second): (Vec<_>, Vec<_>) = (0..self.size).map(|_| pairs.draw(&mut below)).unzip();
                [first, second].concat()
            }
            None => (0..self.size).map(|_| below(self.rows)).collect(),
        };
        Draws {
            step,
            items: self.items.fetch(&rows),
            latents: if let Latents::Table(table) = &self.latents { table.fetch(&rows) } else { Vec::new() },
            uniform: rows.iter().map(|_| rng.random()).collect(),
            keys: rows.iter().map(|_| rng.random()).collect(),
            noise: normals(&mut rng, rows.len() * self.noise_len),
            rows,
        }
    }

    /// Draws the batches of `steps` on another thread, which ends when the receiver is dropped.
    pub(super) fn ahead<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        steps: RangeInclusive<u64>,
    ) -> Receiver<Draws> {
        let (sender, receiver) = sync_channel(2);
        scope.spawn(move || steps.into_iter().all(|step| sender.send(self.draw(step)).is_ok()));
        receiver
    }

    /// The device's part of a batch, as the start of a pass over `feed`.
    pub(super) fn batch(&self, feed: &Rc<Feed>) -> Batch {
        feed.rewind();
        let count = self.size * (1 + usize::from(self.pairs.is_some()));
        let rows = LazyCell::new(|| feed.integers(|draws| draws.rows.iter().map(|&row| row as i32).collect()));
        let gather = |table: &Table, fetched: fn(&mut Draws) -> Vec<f32>| {
            let [height, width, channels] = table.dims();
            let shape = [count, height, width, channels];
            match table {
                Table::Resident(table, _) => table.clone().select(0, rows.clone()).reshape(shape),
                _ => feed.floats(fetched).reshape(shape),
            }
        };
        let items = gather(&self.items, |draws| take(&mut draws.items));
        let latents = match &self.latents {
            Latents::None => None,
            Latents::Table(table) => Some(gather(table, |draws| take(&mut draws.latents))),
            Latents::Encoded(first_stage, weights) => Some(first_stage.encode(weights, items.clone())),
        };
        let noise = || feed.floats(|draws| take(&mut draws.noise)).reshape([count, self.noise_len]);
        let noise = (self.noise_len > 0).then(noise);
        Batch { items, first_stage: self.first_stage.cloned(), latents, noise, feed: feed.clone(), samples: 0..count }
    }
}
