//! What every command does with a trained method.

use burn::tensor::Tensor;
use factorflow_base::Error;
use factorflow_nn::{params::Weights, solver::Sampler};

use super::{Frozen, Representation};

/// Gives `[n, len]` standard normal values for a `len`: each item's own, whatever else is in the batch.
pub type Noise<'a> = &'a dyn Fn(usize) -> Tensor<2>;

/// Turns items into units, and back. `w` is the main stage's weights.
///
/// *Items* are images in [-1, 1], `[n, height, width, channels]`, or meshes, `[n, vertices, 1, 3]`. *Scalars* are the
/// encoder's own outputs, `[n, units, k]`: what swaps and traversals edit. *Codes* are what the method makes of each
/// unit's scalars, `[n, units, width]`.
pub trait Codec: Send + Sync {
    /// The number of units.
    fn units(&self) -> usize;

    /// How many neighbouring units make one subspace, which commands swap and name as a whole. It divides the units.
    fn units_per_subspace(&self) -> usize {
        1
    }

    /// Each unit's family, if training holds units still between images that share a factor. `groups` then joins the
    /// units of a family that depend on each other. Such a method has one scalar for each subspace.
    fn families(&self) -> Option<Vec<usize>> {
        None
    }

    /// The representation that the method's paper scores.
    fn representation(&self) -> Representation {
        Representation::Scalars
    }

    /// Items to scalars. An item's result must not depend on the others.
    fn encode(&self, w: &Weights, frozen: &Frozen, items: Tensor<4>) -> Tensor<3>;

    /// Scalars to codes.
    fn codes(&self, _w: &Weights, scalars: Tensor<3>) -> Tensor<3> {
        scalars
    }

    /// Scalars to items.
    fn decode(
        &self,
        w: &Weights,
        frozen: &Frozen,
        scalars: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error>;

    /// As [`Self::decode`], from codes. A method whose codes are not its scalars needs it for the command `decode`.
    fn decode_codes(
        &self,
        _w: &Weights,
        _frozen: &Frozen,
        _codes: Tensor<3>,
        _noise: Noise,
        _sampler: &Sampler,
    ) -> Option<Result<Tensor<4>, Error>> {
        None
    }

    /// As [`Self::decode`], but each result keeps all that the scalars do not hold of one of the `items`: that whose
    /// number `sources` has in its place. None if the method cannot do that.
    fn edit(
        &self,
        _w: &Weights,
        _frozen: &Frozen,
        _items: Tensor<4>,
        _sources: &[usize],
        _scalars: Tensor<3>,
        _sampler: &Sampler,
    ) -> Option<Result<Tensor<4>, Error>> {
        None
    }

    /// Each unit's share of each place in the items, `[n, height, width, units]`, if the method shares them out.
    fn routing(&self, _w: &Weights, _frozen: &Frozen, _items: Tensor<4>, _noise: Noise) -> Option<Tensor<4>> {
        None
    }
}
