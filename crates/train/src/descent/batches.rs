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
use factorflow_base::random::{keyed, normals};
use factorflow_data::{Dataset, Mapped, Pairs};
use factorflow_nn::tensors::{Dims, upload};
use rand::RngExt;

use super::Teacher;
use crate::{
    medium::Medium,
    method::{
        AugmentConfig, Batch, Codec, Frozen, Latents,
        feed::{Draws, Feed},
    },
};

/// One item for each row of the dataset.
pub(crate) enum Table<'a> {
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
    pub(crate) fn resident(self, rows: usize, limit: usize, device: &Device) -> Self {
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
pub(crate) enum LatentSource<'a> {
    /// The objective wants none.
    None,
    Table(Table<'a>),
    /// Encoded with the batch.
    Encoded(Latents),
}

/// The batches of one stage.
pub(crate) struct Batches<'a> {
    pub(crate) items: Table<'a>,
    pub(crate) latents: LatentSource<'a>,
    pub(crate) frozen: &'a Frozen,
    pub(crate) pairs: Option<&'a Pairs>,
    /// It needs items that are not on the device, and latents that are encoded.
    pub(crate) augment: Option<AugmentConfig>,
    /// With what encodes its items.
    pub(crate) teacher: Option<(&'a Teacher<'a>, &'a dyn Codec)>,
    pub(crate) rows: usize,
    /// Samples, or pairs of them.
    pub(crate) size: usize,
    pub(crate) noise_len: usize,
    pub(crate) seed: u64,
    pub(crate) stage: &'static str,
}

impl Batches<'_> {
    /// Rows are drawn uniformly, with replacement.
    pub(crate) fn draw(&self, step: u64) -> Draws {
        let mut rng = keyed(self.seed, self.stage, step);
        let mut below = |count: usize| rng.random_range(0..count as u64) as usize;
        let rows: Vec<usize> = match self.pairs {
            Some(pairs) => {
                let (first, second): (Vec<_>, Vec<_>) = pairs.draw_batch(self.size, &mut below).into_iter().unzip();
                [first, second].concat()
            }
            None => (0..self.size).map(|_| below(self.rows)).collect(),
        };
        let mut draws = Draws {
            step,
            seed: self.seed,
            stage: self.stage,
            items: self.items.fetch(&rows),
            latents: if let LatentSource::Table(table) = &self.latents { table.fetch(&rows) } else { Vec::new() },
            uniform: rows.iter().map(|_| rng.random()).collect(),
            keys: rows.iter().map(|_| rng.random()).collect(),
            noise: normals(&mut rng, rows.len() * self.noise_len),
            rows,
            ..Draws::default()
        };
        self.augment.iter().for_each(|config| self.change(config, &mut draws));
        self.teacher.iter().for_each(|(teacher, _)| teacher.draw(&mut draws));
        draws
    }

    /// The members of a pair are changed alike, so that they differ in no more than they did.
    fn change(&self, config: &AugmentConfig, draws: &mut Draws) {
        let mut rng = keyed(self.seed, &format!("{}.augment", self.stage), draws.step);
        let changes: Vec<_> = (0..self.size).map(|_| config.draw(&mut rng)).collect();
        let dims = self.items.dims();
        for (image, change) in draws.items.chunks_mut(dims.iter().product()).zip(changes.iter().cycle()) {
            change.apply(image, dims);
        }
    }

    /// Draws the batches of `steps` on another thread, which ends when the receiver is dropped.
    pub(crate) fn ahead<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        steps: RangeInclusive<u64>,
    ) -> Receiver<Draws> {
        let (sender, receiver) = sync_channel(2);
        scope.spawn(move || steps.into_iter().all(|step| sender.send(self.draw(step)).is_ok()));
        receiver
    }

    /// The device's part of a batch, as the start of a pass over `feed`.
    pub(crate) fn batch(&self, feed: &Rc<Feed>) -> Batch {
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
            LatentSource::None => None,
            LatentSource::Table(table) => Some(gather(table, |draws| take(&mut draws.latents))),
            LatentSource::Encoded(Latents { stage, encode, .. }) => Some(encode(self.frozen.of(stage), items.clone())),
        };
        let noise = || feed.floats(|draws| take(&mut draws.noise)).reshape([count, self.noise_len]);
        let noise = (self.noise_len > 0).then(noise);
        Batch { items, frozen: self.frozen.clone(), latents, noise, feed: feed.clone(), samples: 0..count }
    }
}
