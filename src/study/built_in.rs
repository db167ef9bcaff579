//! The studies that are built into the binary.

macro_rules! studies {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../configs/studies/", $name, ".toml")))),*]
    };
}

/// Names and texts. A text's first line is a summary.
pub(crate) const STUDIES: &[(&str, &str)] = studies![
    "cars3d-small",
    "cars3d-mined",
    "rooms-small",
    "flow-table-1",
    "flow-table-2",
    "flow-table-3",
    "flow-table-4",
    "flow-table-7",
    "flow-orthogonality",
    "pmp-table-1",
    "pmp-table-2",
    "pmp-table-3",
    "pmp-table-4",
    "pmp-table-5",
    "pmp-table-6",
    "pmp-table-8",
];
