//! Whether training went on for long enough to be the method that it is named after.

use crate::Config;

/// The losses that are phased in, under the key of the step at which they have their full weight.
const PHASED: [(&str, &[&str]); 2] =
    [("subspaces.distance_at", &["distance", "contrast", "sparsity"]), ("subspaces.consistency_at", &["consistency"])];

/// A warning, if a loss has no weight or not yet its full weight after `step` steps.
#[doc(hidden)]
pub fn unfinished_losses(config: &Config, step: u64) -> Option<String> {
    let keys = config.experiment();
    let number = |key: &str| keys.get(key).and_then(|value| value.as_u64());
    let (start, epoch) = (number("subspaces.start")?, number("subspaces.epoch")?);
    let (mut losses, mut needed) = (Vec::new(), start);
    // Weights follow the steps that were taken before the step's epoch began.
    let first_step_with = |taken: u64| taken.div_ceil(epoch).saturating_mul(epoch).saturating_add(1);
    for (key, names) in PHASED {
        let full = number(key)?.max(start);
        let is_used = |name: &&str| keys.get(&format!("loss.{name}")).and_then(|weight| weight.as_f64()) > Some(0.0);
        for name in names.iter().copied().filter(is_used).filter(|_| step < first_step_with(full)) {
            losses.push(format!("loss.{name}"));
            needed = needed.max(full);
        }
    }
    let state = if step < first_step_with(start) { "not yet switched on" } else { "not yet at full weight" };
    (!losses.is_empty()).then(|| {
        format!(
            "at step {step}, {} {} {state}, so the model is not yet {}. That takes {} steps: raise train.steps, or \
             lower subspaces.start, .distance_at and .consistency_at",
            losses.join(", "),
            if losses.len() == 1 { "is" } else { "are" },
            config.method(),
            first_step_with(needed),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_are_off_then_weak_then_whole() {
        // The authors' schedule: epochs of 549 steps; losses start after 8 of them, and are whole after 12 and 15.
        let warning = |step| unfinished_losses(&Config::load("pmp-cars3d", &[]).unwrap(), step).unwrap_or_default();
        assert!(warning(8 * 549).contains("loss.distance, loss.sparsity, loss.consistency are not yet switched on"));
        assert!(warning(8 * 549 + 1).contains("loss.sparsity, loss.consistency are not yet at full weight"));
        assert!(warning(15 * 549).contains("step 8235, loss.consistency is not") && warning(1).contains("8236 steps"));
        assert_eq!(warning(15 * 549 + 1), "");
        assert_eq!(unfinished_losses(&Config::load("smoke", &[]).unwrap(), 1), None);
    }
}
