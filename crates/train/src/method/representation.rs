//! What is scored of a method's codes.

use std::str::FromStr;

/// A way to turn codes into one row of numbers per image.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Representation {
    /// The first principal component of each unit.
    Pca,
    /// The sum of the units.
    Sum,
    /// The encoder's own outputs.
    Scalars,
    /// Every coordinate of every unit.
    Flat,
    /// 36 principal components in all, shared evenly among the units.
    Pca36,
}

impl Representation {
    /// Every representation.
    pub const ALL: &'static [Self] = &[Self::Pca, Self::Sum, Self::Scalars, Self::Flat, Self::Pca36];

    /// What users and protocols call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pca => "pca",
            Self::Sum => "sum",
            Self::Scalars => "scalars",
            Self::Flat => "flat",
            Self::Pca36 => "pca36",
        }
    }
}

impl FromStr for Representation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().copied().find(|representation| representation.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| "a representation is pca, pca36, sum, scalars or flat".to_owned())
    }
}
