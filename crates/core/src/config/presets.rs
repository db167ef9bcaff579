//! The configs that are built into the binary.

/// A named, commented config.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Preset {
    /// What `train` takes.
    pub name: &'static str,
    /// The TOML, whose first line is a summary.
    pub text: &'static str,
}

macro_rules! presets {
    ($($name:literal),* $(,)?) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../../../../configs/", $name, ".toml")) }),*]
    };
}

impl Preset {
    /// Every preset.
    pub const ALL: &'static [Self] = presets![
        "quickstart",
        "smoke",
        "flow-cars3d",
        "flow-cars3d-small",
        "flow-celeba",
        "flow-mpi3d-toy",
        "flow-rooms-small",
        "flow-shapes3d",
        "pmp-bodies-small",
        "pmp-cars3d",
        "pmp-cars3d-small",
        "pmp-dsprites",
        "pmp-faust",
        "pmp-rooms-small",
        "pmp-shapes3d",
        "pmp-smallnorb",
        "flow-pmp-cars3d",
        "flow-pmp-cars3d-small",
        "flow-pmp-rooms-small",
        "flow-mined-cars3d-small",
        "encdiff-cars3d",
        "encdiff-cars3d-small",
        "encdiff-celeba",
        "encdiff-mpi3d-toy",
        "encdiff-rooms-small",
        "encdiff-shapes3d",
        "beta-vae-cars3d",
        "beta-vae-cars3d-small",
        "beta-vae-rooms-small",
        "beta-vae-shapes3d",
        "beta-tcvae-cars3d",
        "beta-tcvae-cars3d-small",
        "beta-tcvae-rooms-small",
        "beta-tcvae-shapes3d",
        "factor-vae-cars3d",
        "factor-vae-cars3d-small",
        "factor-vae-rooms-small",
        "factor-vae-shapes3d",
        "ada-gvae-cars3d",
        "ada-gvae-cars3d-small",
        "ada-gvae-faust",
        "ada-gvae-rooms-small",
        "ada-gvae-shapes3d",
    ];

    /// The preset of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|preset| preset.name == name)
    }

    /// The preset whose name is most like this one.
    pub fn nearest(name: &str) -> Self {
        let likeness = |preset: &Self| strsim::jaro_winkler(&name.to_lowercase(), preset.name);
        Self::ALL.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).expect("there are presets")
    }

    /// One line on what it is for.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}
