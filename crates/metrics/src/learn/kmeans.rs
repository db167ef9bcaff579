//! k-means: greedy k-means++ starts, then Lloyd's iterations.

use crate::stats::argmax;
use ndarray::{Array2, ArrayView2, Axis};
use rand::distr::weighted::WeightedIndex;
use rand::{Rng, RngExt};

pub(crate) const RESTARTS: usize = 3;
const ITERATIONS: usize = 300;
/// Each starting centroid is the best of this many draws.
const CANDIDATES: usize = 4;

/// The cluster of each of `points`, `[rows, width]`. With fewer than `k` different points, each has its own.
pub(crate) fn clusters(points: ArrayView2<f32>, k: usize, rng: &mut impl Rng) -> Vec<u16> {
    // Distances are computed from dot products, which a far origin would spoil.
    let points = points.mapv(f64::from) - points.row(0).mapv(f64::from);
    let runs = (0..RESTARTS).map(|_| lloyd(&points, starts(&points, k, rng)));
    runs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a run").1
}

/// Draws each centroid with a probability proportional to its squared distance from the nearest so far.
fn starts(points: &Array2<f64>, k: usize, rng: &mut impl Rng) -> Array2<f64> {
    let nearest_with = |centre: usize, nearest: &[f64]| -> Vec<f64> {
        let distances = points
            .rows()
            .into_iter()
            .map(|point| point.iter().zip(points.row(centre)).map(|(a, b)| (a - b) * (a - b)).sum::<f64>());
        distances.zip(nearest).map(|(distance, &nearest)| distance.min(nearest)).collect()
    };
    let mut chosen = vec![rng.random_range(0..points.nrows())];
    let mut nearest = nearest_with(chosen[0], &vec![f64::INFINITY; points.nrows()]);
    while chosen.len() < k {
        // All weights are zero once every point is a centroid.
        let Ok(by_distance) = WeightedIndex::<f64>::new(&nearest) else { break };
        let draws = (0..CANDIDATES).map(|_| rng.sample(&by_distance));
        let mut candidates: Vec<_> = draws.map(|row| (row, nearest_with(row, &nearest))).collect();
        let best = candidates.swap_remove(argmax(candidates.iter().map(|(_, nearest)| -nearest.iter().sum::<f64>())));
        chosen.push(best.0);
        nearest = best.1;
    }
    points.select(Axis(0), &chosen)
}

/// Iterates until no point moves. Gives the squared error less the constant sum |x|^2, and the clusters.
fn lloyd(points: &Array2<f64>, mut centroids: Array2<f64>) -> (f64, Vec<u16>) {
    const TILE_ROWS: usize = 512;
    let mut cluster_of: Vec<Option<usize>> = vec![None; points.nrows()];
    let (mut sums, mut counts) = (Array2::<f64>::zeros(centroids.dim()), vec![0usize; centroids.nrows()]);
    let mut error = 0.0;
    for _ in 0..ITERATIONS {
        let norms: Vec<f64> = centroids.rows().into_iter().map(|centroid| centroid.dot(&centroid)).collect();
        let mut moved = false;
        error = 0.0;
        for (points, cluster_of) in points.axis_chunks_iter(Axis(0), TILE_ROWS).zip(cluster_of.chunks_mut(TILE_ROWS)) {
            let products = points.dot(&centroids.t());
            for ((point, products), cluster) in points.rows().into_iter().zip(products.rows()).zip(cluster_of) {
                let new = argmax(norms.iter().enumerate().map(|(centroid, norm)| 2.0 * products[centroid] - norm));
                error += norms[new] - 2.0 * products[new];
                if *cluster == Some(new) {
                    continue;
                }
                if let Some(old) = cluster.replace(new) {
                    sums.row_mut(old).scaled_add(-1.0, &point);
                    counts[old] -= 1;
                }
                sums.row_mut(new).scaled_add(1.0, &point);
                counts[new] += 1;
                moved = true;
            }
        }
        if !moved {
            break;
        }
        for (cluster, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
            centroids.row_mut(cluster).assign(&(&sums.row(cluster) / count as f64));
        }
    }
    (error, cluster_of.into_iter().flatten().map(|cluster| cluster as u16).collect())
}
