//! The pruned search against one that tries every split.

use super::SortedCodes;
use super::tree::{Grower, Target};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// The largest gain of any threshold on any code, among `rows`.
fn best_gain(columns: &Array2<f32>, residuals: &[f64], rows: &[usize]) -> f64 {
    let (n, total) = (rows.len() as f64, rows.iter().map(|&row| residuals[row]).sum::<f64>());
    let mut best = 0.0f64;
    for code in columns.rows() {
        let mut rows = rows.to_vec();
        rows.sort_by(|&a, &b| code[a].total_cmp(&code[b]));
        let mut left = 0.0;
        for (count, pair) in (1..).map(f64::from).zip(rows.windows(2)) {
            left += residuals[pair[0]];
            if code[pair[0]] < code[pair[1]] {
                best = best.max(left * left / count + (total - left).powi(2) / (n - count) - total * total / n);
            }
        }
    }
    best
}

#[test]
fn every_branch_has_the_largest_gain_of_any_split() {
    let mut branches = 0;
    for seed in 0..150 {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let (codes, n) = (rng.random_range(1..8), rng.random_range(2..900));
        // Constant, heavily tied and continuous codes.
        let levels: Vec<u32> = (0..codes).map(|_| [1, 3, 40, 1 << 20][rng.random_range(0..4)]).collect();
        let columns = Array2::from_shape_fn((codes, n), |(code, _)| rng.random_range(0..levels[code]) as f32);
        let signal = rng.random::<f32>() / levels[0] as f32;
        let labels: Vec<u16> =
            columns.row(0).iter().map(|x| u16::from(rng.random::<f32>() < 0.1 + signal * x)).collect();
        let skew = rng.random_range(1..30);
        let p: Vec<f64> = (0..n).map(|_| rng.random::<f64>().powi(skew)).collect();
        let residuals: Vec<f64> = labels.iter().zip(&p).map(|(&y, p)| f64::from(y) - p).collect();

        let train = SortedCodes::new(columns.clone());
        let mut grower = Grower::new(&train);
        let tree = grower.grow(&Target { labels: &labels, label: 1, p: &p }, 1.0, f64::INFINITY, seed);
        let mut nodes = vec![(0..n).collect::<Vec<_>>()];
        for branch in &tree.branches {
            let rows = &mut nodes[usize::from(branch.node)];
            let expected = best_gain(&columns, &residuals, rows);
            assert!((branch.gain - expected).abs() < 1e-9, "seed {seed}: {} for {expected}", branch.gain);
            let moves = |row: &mut usize| (columns[[branch.code, *row]] <= branch.threshold) == branch.moves_left;
            let moved = rows.extract_if(.., moves).collect();
            nodes.push(moved);
            branches += 1;
        }

        let (mut by_node, mut by_threshold) = (vec![0.0; n], vec![0.0; n]);
        grower.add_to_training_rows(&tree, &mut by_node);
        tree.add_to(columns.view(), &mut by_threshold);
        assert_eq!(by_node, by_threshold, "seed {seed}");
    }
    assert!(branches > 600, "only {branches} branches were checked");
}
