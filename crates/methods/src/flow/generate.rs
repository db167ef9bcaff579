//! From tokens to images: forwards from noise, or first backwards from an image.

use burn::tensor::Tensor;
use factorflow_base::Error;
use factorflow_nn::{params::Weights, solver::Sampler, unet::Condition};
use factorflow_train::method::{Codec, Frozen, Noise, Objective};

use super::Flow;
use crate::autoencoder::AUTOENCODER;

impl Flow {
    /// Eq. 1
    fn forwards(&self, w: &Weights, s: &Condition, z_0: Tensor<4>, sampler: &Sampler) -> Result<Tensor<4>, Error> {
        sampler.solve(&mut |t, z_t| self.velocity(w, z_t, t as f32, s).output, z_0)
    }

    pub(super) fn generate(
        &self,
        w: &Weights,
        frozen: &Frozen,
        s: Tensor<3>,
        noise: Noise,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        let (condition, origin) = self.condition(w, s);
        let z_0 = origin.start(self.networks.shaped(noise(self.noise_len())));
        self.autoencoder.decode_generated(frozen, origin.latents(self.forwards(w, &condition, z_0, sampler)?))
    }

    /// Carries each image back to its own `z_0` under its own tokens, and forwards again under the `scalars`.
    ///
    /// A solver does not retrace its steps exactly. What the way there and back misses under the image's own tokens is
    /// added to the result, so that unchanged tokens give the image's latent with any solver.
    pub(super) fn invert(
        &self,
        w: &Weights,
        frozen: &Frozen,
        images: Tensor<4>,
        sources: &[usize],
        scalars: Tensor<3>,
        sampler: &Sampler,
    ) -> Result<Tensor<4>, Error> {
        let (own, origin) = self.condition(w, self.codes(w, self.encode(w, frozen, images.clone())));
        let z_1 = origin.end(self.autoencoder.encode(frozen.of(AUTOENCODER), images));
        let z_0 = sampler.solve(&mut |t, z_t| -self.velocity(w, z_t, 1.0 - t as f32, &own).output, z_1.clone())?;
        let missed = z_1 - self.forwards(w, &own, z_0.clone(), sampler)?;

        let of_sources = |z: Tensor<4>| Tensor::cat(sources.iter().map(|&at| z.clone().narrow(0, at, 1)).collect(), 0);
        let (edited, origin) = self.condition(w, self.codes(w, scalars));
        let z_1 = self.forwards(w, &edited, of_sources(z_0), sampler)? + of_sources(missed);
        self.autoencoder.decode_generated(frozen, origin.latents(z_1))
    }
}
