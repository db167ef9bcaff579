//! Total AUROC difference (Yeats et al., 2022), for factors with two values.

use crate::evaluation::{Evaluation, Outcome, need_two};
use crate::inputs::Inputs;
use crate::learn::Labels;
use crate::stats::{class_entropy, extent, mutual_information, top_gap};
use ndarray::ArrayView1;
use rayon::prelude::*;

const ROWS: usize = 1_000;
/// The ROC curve is sampled at this many equal steps of a code's range.
const STEPS: usize = 100;
/// A code whose range is no more than this is taken to know nothing.
const LEAST_RANGE: f64 = 0.2;
const LEAST_AUROC: f64 = 0.75;
/// An attribute is left out if another one explains more than this share of its entropy.
const MOST_EXPLAINED: f64 = 0.2;

/// The sum, over the attributes that some code captures, of the best code's AUROC less the second best's.
pub(crate) fn tad(inputs: &Inputs, out: &mut Evaluation) -> Outcome<()> {
    let drawn = out.protocol.split.is_none();
    let rows = &inputs.sample[..if drawn { inputs.sample.len().min(ROWS) } else { inputs.sample.len() }];
    let labels = inputs.labels(rows).into_iter().zip(inputs.factors.sizes());
    let attributes: Vec<Option<Labels>> = labels.map(|(labels, size)| labels.filter(|_| size == 2)).collect();
    if attributes.iter().all(Option::is_none) {
        return Err("needs a factor with two values, and has none".to_owned());
    }
    need_two(inputs.codes.ncols(), "codes")?;
    out.count("tad.rows", rows.len());
    out.count("tad.steps", STEPS);
    out.count("tad.attributes", attributes.iter().flatten().count());
    out.setting("tad.least_range", LEAST_RANGE);
    out.setting("tad.least_auroc", LEAST_AUROC);
    out.setting("tad.most_explained", MOST_EXPLAINED);
    if rows.len() != ROWS {
        out.depart(format!("TAD uses {} rows, not {ROWS}", rows.len()));
    }

    let steps: Vec<Option<Vec<u8>>> = inputs.columns(rows).rows().into_iter().map(steps_passed).collect();
    let gap = |attribute: &Option<Labels>| {
        let attribute = attribute.as_ref()?;
        let areas: Vec<f64> = steps.iter().map(|steps| steps.as_ref().map_or(0.5, |s| auroc(s, attribute))).collect();
        let independent = || {
            let most = MOST_EXPLAINED * class_entropy(&attribute.of_row);
            let mut others = attributes.iter().flatten().filter(|other| !std::ptr::eq(*other, attribute));
            others.all(|other| mutual_information(&attribute.of_row, &other.of_row) <= most)
        };
        (areas.iter().any(|&area| area >= LEAST_AUROC) && independent()).then(|| top_gap(areas))
    };
    let gaps: Vec<Option<f64>> = attributes.par_iter().map(gap).collect();
    out.record("tad", Ok(gaps.iter().flatten().sum()));
    out.record("tad.captured", Ok(gaps.iter().flatten().count() as f64));
    out.per_factor.push(("tad", gaps));
    Ok(())
}

/// For each value, the last threshold that it reaches, from 0 to `STEPS`. `None` for a narrow code.
fn steps_passed(code: ArrayView1<f32>) -> Option<Vec<u8>> {
    let (low, high) = extent(code.iter().map(|&z| f64::from(z)));
    let step = |&z: &f32| ((f64::from(z) - low) / (high - low) * STEPS as f64) as u8;
    (high - low > LEAST_RANGE).then(|| code.iter().map(step).collect())
}

/// The area by upper rectangles, for the better of the rules z >= t and z < t.
fn auroc(steps: &[u8], attribute: &Labels) -> f64 {
    let mut shares = [[0.0; 2]; STEPS + 1];
    for (&step, &label) in steps.iter().zip(&attribute.of_row) {
        shares[usize::from(step)][usize::from(label)] += 1.0 / attribute.counts[usize::from(label)] as f64;
    }
    let (mut true_rate, mut up, mut down) = (1.0, 0.0, 0.0);
    for [negatives, positives] in &shares[..STEPS] {
        up += true_rate * negatives;
        true_rate -= positives;
        down += (1.0 - true_rate) * negatives;
    }
    f64::max(up, down)
}
