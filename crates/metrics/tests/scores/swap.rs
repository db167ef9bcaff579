//! The swap score and its judge.

use crate::{factors, grid};
use factorflow_metrics::{NearestImage, SwapScores, SwapTally, swap_pairs};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Scores a model whose output is the row `output(ideal, source, target)`.
fn tally(output: fn(usize, usize, usize) -> usize) -> SwapScores {
    let classes = grid(&[3, 4, 5, 1], 1);
    let factors = factors(&classes);
    let mut tally = SwapTally::new(&factors);
    for factor in 0..4 {
        for (source, target) in swap_pairs(&factors, factor, 50, 0) {
            let mut wanted = classes.row(source).to_owned();
            wanted[factor] = classes[[target, factor]];
            let ideal = classes.rows().into_iter().position(|row| row == wanted).unwrap();
            tally.record(factor, source, target, output(ideal, source, target));
        }
    }
    tally.record_reconstruction(0, 0);
    tally.record_reconstruction(0, 1);
    tally.finish()
}

#[test]
fn only_the_ideal_swap_scores_on_both() {
    let both = |scores: SwapScores| (scores.success.unwrap(), scores.preservation.unwrap());
    assert_eq!(both(tally(|ideal, _, _| ideal)), (1.0, 1.0));
    assert_eq!(both(tally(|_, source, _| source)), (0.0, 1.0));
    assert_eq!(both(tally(|_, _, target| target)), (1.0, 0.0));
}

#[test]
fn each_factor_is_reported_and_a_constant_one_has_no_figures() {
    let scores = tally(|ideal, _, _| ideal);
    let each: Vec<_> = scores.per_factor.iter().map(|f| (f.pairs, f.success, f.judge_accuracy)).collect();
    let read = (50, Some(1.0), Some(1.0));
    assert_eq!(each, [(50, Some(1.0), Some(0.5)), read, read, (0, None, None)]);
    assert_eq!(scores.judge_accuracy, Some(2.5 / 3.0));
}

#[test]
fn pairs_differ_in_the_factor_even_when_a_class_is_rare() {
    let classes = ndarray::Array2::from_shape_fn((5_000, 1), |(row, _)| u32::from(row == 17));
    let pairs = swap_pairs(&factors(&classes), 0, 100, 1);
    assert_eq!(pairs.len(), 100);
    assert!(pairs.iter().all(|&(source, target)| (source == 17) != (target == 17)));
}

#[test]
fn the_judge_agrees_with_comparing_every_image() {
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    for shape in [[20, 20, 3], [7, 5, 1], [1, 1, 1], [3, 9, 4]] {
        let size: usize = shape.iter().product();
        // Flat images make the lower bound tight and give ties; speckled ones make it loose.
        let mut images = |count: usize| -> Vec<u8> {
            let image = |index: usize| {
                let (level, speckle) = (rng.random_range(0..150u8), [1, 4, 100][index % 3]);
                (0..size).map(|_| level + rng.random_range(0..speckle)).collect::<Vec<u8>>()
            };
            (0..count).flat_map(image).collect()
        };
        let (data, queries) = (images(500), images(70));
        let mut judge = NearestImage::new(&queries, shape);
        for (chunk, images) in data.chunks(90 * size).enumerate().rev() {
            judge.feed(chunk * 90, images);
        }
        let distance = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(a, b)| u64::from(a.abs_diff(*b)).pow(2)).sum::<u64>();
        let nearest = |query| (0..500).min_by_key(|row| distance(query, &data[row * size..][..size])).unwrap();
        assert_eq!(judge.finish(), queries.chunks(size).map(nearest).collect::<Vec<_>>(), "{shape:?}");
    }
}
