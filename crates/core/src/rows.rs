//! The data that a model is used on: its training data or other data, and the rows that it did or did not learn from.

use std::{borrow::Cow, str::FromStr};

use factorflow_data::{Cache, DataConfig, DataTable, Dataset, Progress, Shape};

use crate::{Config, Error, Model};

/// Which rows of the training data.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum On {
    /// Every row.
    #[default]
    All,
    /// Those that `data.holdout` left.
    Train,
    /// Those that it kept back.
    Holdout,
}

impl On {
    /// `all`, `train` or `holdout`.
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Train => "train",
            Self::Holdout => "holdout",
        }
    }
}

impl FromStr for On {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = [Self::All, Self::Train, Self::Holdout].into_iter().find(|on| on.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("the rows are all, train or holdout, and not `{text}`"))
    }
}

impl Model {
    /// The training data, or another `source`, with `(dotted key, value)` overrides of the `[data]` table.
    ///
    /// Other data is cropped, fitted and sized as the training data was. The keys that describe one file or folder, such
    /// as its labels, carry over only to a copy of the training data.
    pub fn dataset(
        &self,
        source: Option<&str>,
        overrides: &[(String, String)],
        cache: &Cache,
        progress: &dyn Progress,
    ) -> Result<Dataset, Error> {
        let trained = self.config().data_table();
        let source_key = source.map(|source| ("data.source".to_owned(), source.to_owned()));
        let overrides: Vec<_> = source_key.into_iter().chain(overrides.iter().cloned()).collect();
        let moved = Config::load_data_table(trained, &overrides)?;
        if moved.selection.holdout != trained.selection.holdout {
            let problem = "the rows were kept back when the run was trained. Train another to change them".to_owned();
            return Err(Error::Config { place: "override data.holdout".to_owned(), problem });
        }
        let open = |data: &DataTable| -> Result<Dataset, Error> {
            let mut data = data.clone();
            data.config.size = trained.size;
            let dataset = Dataset::open_table(&data, cache, progress)?;
            match (dataset.shape(), self.shape()) {
                (Shape::Image { channels: found, .. }, Shape::Image { channels, .. }) if found != channels => {
                    data.config.channels = Some(channels);
                    Ok(Dataset::open_table(&data, cache, progress)?)
                }
                (found, _) => self.require_shape(dataset.name(), found).map(|()| dataset),
            }
        };
        if moved.source == trained.source {
            let dataset = open(&moved)?;
            if !self.was_trained_on(&dataset) {
                tracing::warn!("the images of {} are not those that the run was trained on", moved.source);
            }
            return Ok(dataset);
        }
        let general =
            DataConfig { array: None, layout: None, range: None, labels: None, pairs: None, ..trained.config.clone() };
        let other = Config::load_data_table(&general.into(), &overrides)?;
        let copy = (other != moved).then(|| open(&moved).ok()).flatten().filter(|dataset| self.was_trained_on(dataset));
        copy.map_or_else(|| open(&other), Ok)
    }

    /// Whether these are the training images, wherever they now are.
    #[doc(hidden)]
    pub fn was_trained_on(&self, dataset: &Dataset) -> bool {
        dataset.fingerprint() == self.run.info.dataset.fingerprint
    }

    /// The rows of the training data that `data.holdout` kept back, in order.
    pub fn held_out(&self) -> Result<Vec<usize>, Error> {
        self.run.held_out()
    }

    pub(crate) fn rows_on<'a>(&self, dataset: &'a Dataset, on: On) -> Result<Cow<'a, Dataset>, Error> {
        if on == On::All {
            return Ok(Cow::Borrowed(dataset));
        }
        let refuse = |name: String, reason: &str| Err(Error::UnsuitableData { name, reason: reason.to_owned() });
        match (on, &self.held_out()?[..]) {
            _ if !self.was_trained_on(dataset) => refuse(
                dataset.name().to_owned(),
                "this is not the training data, so it has no rows that were trained on or held out. Score all of it",
            ),
            (On::Train, []) => Ok(Cow::Borrowed(dataset)),
            (_, []) => refuse(self.folder().display().to_string(), "no rows were held out. Train with data.holdout"),
            (On::Train, rows) => Ok(Cow::Owned(dataset.without(rows))),
            (_, rows) => Ok(Cow::Owned(dataset.part(rows))),
        }
    }
}
