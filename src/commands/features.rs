//! `factorflow features`

use std::{
    fs::File,
    io::BufWriter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use factorflow_core::{Config, FeatureModel, FeatureNetwork, Partial};
use factorflow_data::{Cache, DataConfig, Dataset, NpyWriter, Progress, Shape};

use crate::{
    console::Console,
    flags::{DeviceFlag, key_and_value},
    output::{require_ending, spare},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A dataset's name or a path
    data: String,
    /// resnet18.a1_in1k, which is downloaded, or a .safetensors file of ResNet-18 or of the FID Inception
    #[arg(long, default_value = "resnet18.a1_in1k")]
    model: FeatureModel,
    /// The .npy file, [n, features]; its rows are in the dataset's order
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Change one key of [data], such as data.size=128; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    overrides: Vec<(String, String)>,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> Result<()> {
        require_ending(&self.out, "npy")?;
        let data = Config::load_data_table(&DataConfig::new(self.data).into(), &self.overrides)?;
        spare(Path::new(&data.source), &self.out)?;
        let device = self.device.open()?;
        let dataset = Dataset::open_table(&data, &Cache::locate()?, console)?;
        let Shape::Image { height, width, channels } = dataset.shape() else {
            bail!("{} holds meshes, and features are made from images", dataset.name());
        };
        let network = FeatureNetwork::open(&self.model, &device, console)?;
        tracing::info!(
            "{} features of each of {} images of {height}x{width}x{channels}",
            network.width(),
            dataset.len()
        );

        let cannot_write = || format!("cannot write {}", self.out.display());
        let partial = Partial::new(&self.out)?;
        let file = BufWriter::new(File::create(partial.path()).with_context(cannot_write)?);
        let mut writer = NpyWriter::new(file, &[dataset.len(), network.width()]).with_context(cannot_write)?;
        for first in (0..dataset.len()).step_by(FeatureNetwork::BATCH) {
            let rows: Vec<usize> = (first..dataset.len()).take(FeatureNetwork::BATCH).collect();
            let features = network.features(&dataset.images(&rows), [height, width, channels])?;
            writer.push(features.as_slice().expect("the layout is standard")).with_context(cannot_write)?;
            console.update("features", (first + rows.len()) as u64, Some(dataset.len() as u64));
        }
        writer.finish().with_context(cannot_write)?;
        partial.publish()?;
        console.print(self.out.display())
    }
}
