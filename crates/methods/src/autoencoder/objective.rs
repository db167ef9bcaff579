//! Training the autoencoder: `R + adversarial r G` and the quantiser's terms (Esser et al., arXiv 2012.09841).
//!
//! `R = mean |x - x_hat| + perceptual LPIPS(x, x_hat)`, and `G = -mean D(x_hat)`.

use burn::tensor::Tensor;
use factorflow_base::Error;
use factorflow_nn::params::{Layout, Weights};
use factorflow_train::method::{
    Batch, Group, Maps, Objective, Optimizer, Pass, Samples, Schedule, Term, TrainConfig, Turns,
};

use super::{
    Autoencoder, Lpips, Network,
    patches::{self, PatchDiscriminator, hinge},
};

/// Images from which the latent's mean and deviation are taken.
const CALIBRATION_ROWS: usize = 256;
/// The published rate. Those that suit Muon are too high for its Adam.
const MAX_DISCRIMINATOR_RATE: f64 = 1.152e-3;

struct Reconstruction {
    /// What the decoder's last layer is given.
    h: Tensor<4>,
    x_hat: Tensor<4>,
    quantiser: Vec<Term>,
}

impl Autoencoder {
    /// What the decoder's last layer is given, and the quantiser's terms.
    fn up_to_the_head(&self, w: &Weights, batch: &Batch) -> (Tensor<4>, Vec<Term>) {
        match &self.network {
            Network::Vq(vq) => {
                let (codes, terms) = vq.straight_through(w, vq.encode(w, batch.items.clone()));
                (vq.body(w, codes), terms)
            }
            Network::Plain(plain) => {
                let mut z = plain.encode(w, batch.items.clone());
                if self.noise_len() > 0 {
                    z = z.clone() + batch.noise().reshape(z.dims()) * self.config.noise as f32;
                }
                (plain.body(w, z), Vec::new())
            }
        }
    }

    /// The terms of `R`. The absolute error keeps edges sharper than the squared one.
    fn likeness(&self, batch: &Batch, x_hat: Tensor<4>) -> Vec<Term> {
        let x = batch.items.clone();
        let mut terms = vec![Term::new("reconstruction", 1.0, (x_hat.clone() - x.clone()).abs().mean())];
        if let Some(lpips) = &self.lpips {
            let distances = lpips.distances(batch.frozen.of(Lpips::NAME), x_hat, x);
            terms.push(Term::new("perceptual", self.config.perceptual, distances.mean()));
        }
        terms
    }

    fn reconstruct(&self, w: &Weights, batch: &Batch) -> Reconstruction {
        let (h, quantiser) = self.up_to_the_head(w, batch);
        Reconstruction { x_hat: self.network.head(w, h.clone()), h, quantiser }
    }

    /// A step in which the discriminator takes part.
    ///
    /// `R` and `G` go back to the image on their own, and from there through the autoencoder together. The discriminator
    /// and `r` look across the batch, so micro-batches are reconstructed twice: for those, and then for the way back.
    fn adversarial_losses(&self, discriminator: &PatchDiscriminator, pass: &mut Pass, batch: &Batch) {
        let (w, fixed) = (pass.weights.clone(), pass.weights.frozen());
        let parts = pass.parts(batch);
        let is_whole = parts.len() == 1;
        let share = |part: &Batch| part.len() as f64 / batch.len() as f64;
        let first: Vec<_> =
            parts.iter().map(|part| self.reconstruct(if is_whole { &w } else { &fixed }, part)).collect();
        let (mut likenesses, mut by_r) = (Vec::new(), Vec::new());
        for (part, made) in parts.iter().zip(&first) {
            let (terms, gradient) = at_image(&made.x_hat, |x_hat| self.likeness(part, x_hat));
            likenesses.push(terms);
            by_r.push(gradient * share(part));
        }

        let h = Tensor::cat(first.iter().map(|made| made.h.clone().without_autodiff()).collect(), 0);
        let x_hat = Tensor::cat(first.iter().map(|made| made.x_hat.clone().without_autodiff()).collect(), 0);
        let by_r = Tensor::cat(by_r, 0);
        let fooling = |x_hat| vec![Term::new("adversarial", 1.0, -discriminator.logits(&fixed, x_hat).mean())];
        let (g, by_g) = at_image(&x_hat, fooling);
        let r = self.balance(&w, h, [by_r.clone(), by_g.clone()]);
        let gradient = by_r + by_g * (r.clone() * self.config.adversarial).unsqueeze();

        let gradients = gradient.split(parts[0].len(), 0);
        for (((part, made), mut terms), gradient) in parts.iter().zip(first).zip(likenesses).zip(gradients) {
            let made = if is_whole { made } else { self.reconstruct(&w, part) };
            terms.extend(made.quantiser);
            pass.part(terms, share(part), made.x_hat, gradient);
        }

        let real = discriminator.logits(&w, batch.items.clone());
        let fake = discriminator.logits(&w, x_hat);
        let adversarial = Term::new("adversarial", self.config.adversarial, g[0].value.clone() * r);
        pass.whole(vec![adversarial, Term::new("discriminator", 1.0, hinge(real, fake))]);
    }

    /// Eq. 7: `r = |grad R| / (|grad G| + 1e-4)`, at most 1e4, from the gradients at the image to those at the last weight.
    fn balance(&self, w: &Weights, h: Tensor<4>, at_image: [Tensor<4>; 2]) -> Tensor<1> {
        let [by_r, by_g] = at_image.map(|gradient| {
            let (w, weight) = w.tracking_only(self.network.head_weight());
            let x_hat = self.network.head(&w, h.clone());
            let found = weight.grad(&(x_hat * gradient).sum().backward()).expect("the head uses its weight");
            found.square().sum().sqrt()
        });
        (by_r / (by_g + 1e-4)).clamp_max(1e4)
    }
}

/// The `terms` of an image, without gradients, and the gradient of their weighted sum at that image.
fn at_image(image: &Tensor<4>, terms: impl FnOnce(Tensor<4>) -> Vec<Term>) -> (Vec<Term>, Tensor<4>) {
    let leaf = image.clone().without_autodiff().autodiff().require_grad();
    let terms = terms(leaf.clone());
    let sum = terms.iter().map(|term| term.value.clone() * term.weight).reduce(Tensor::add).expect("there is a term");
    let gradient = leaf.grad(&sum.backward()).expect("the terms use the image");
    (terms.into_iter().map(|term| Term { value: term.value.without_autodiff(), ..term }).collect(), gradient)
}

impl Objective for Autoencoder {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn noise_len(&self) -> usize {
        if self.config.noise as f32 > 0.0 { self.latent.iter().product() } else { 0 }
    }

    fn losses(&self, pass: &mut Pass, batch: &Batch) {
        let start = self.config.adversarial_start;
        match self.discriminator.as_ref().filter(|_| batch.scheduled(move |step| step > start)) {
            Some(discriminator) => self.adversarial_losses(discriminator, pass, batch),
            None => pass.per_sample(batch, |w, batch| {
                let Reconstruction { x_hat, quantiser, .. } = self.reconstruct(w, batch);
                self.likeness(batch, x_hat).into_iter().chain(quantiser).collect()
            }),
        }
    }

    fn groups(&self) -> Vec<Group> {
        let own = self.config.training(&TrainConfig::default()).group(&[patches::NETWORK]);
        let turns = Turns { first: self.config.adversarial_start + 1, every: 1 };
        let rate = Schedule { peak: own.rate.peak.min(MAX_DISCRIMINATOR_RATE), ..own.rate };
        let group = Group { optimizer: Optimizer::Adam, rate, betas: [0.5, 0.9], turns, ..own };
        self.discriminator.iter().map(|_| group.clone()).collect()
    }

    /// Sets the latent's mean and deviation.
    fn conclude(&self, w: &mut Weights, samples: &Samples) -> Result<(), Error> {
        // Weights from another run have been calibrated before.
        w.set(self.mean, w.get(self.mean).zeros_like());
        w.set(self.deviation, w.get(self.deviation).ones_like());
        let latents = samples.map("calibration", CALIBRATION_ROWS, |images| self.encode(w, images));
        let values: Tensor<2> = latents.flatten(0, 2);
        let mean = values.clone().mean_dim(0);
        w.set(self.deviation, (values - mean.clone()).square().mean().sqrt().clamp_min(1e-6));
        w.set(self.mean, mean.flatten(0, 1));
        Ok(())
    }

    fn maps(&self) -> Maps {
        let in_parts = self.kept.iter().sum::<f64>() + self.lpips.as_ref().map_or(0.0, |_| Lpips::kept(self.pixels));
        // Beside the discriminator's two passes, the last layer's input is kept twice, and a few images.
        let beside = (2 * self.config.widths[0] + 24) as f64 * self.pixels;
        let whole = self.discriminator.as_ref().map_or(0.0, |discriminator| 2.0 * discriminator.kept + beside);
        Maps { whole, in_parts }
    }
}
