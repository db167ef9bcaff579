//! Small summaries that several scores share.

/// The position of the largest value; the first on a tie.
pub(crate) fn argmax(values: impl IntoIterator<Item = f64>) -> usize {
    let keep_larger = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.into_iter().enumerate().fold((0, f64::NEG_INFINITY), keep_larger).0
}

/// The mean, if there is a value.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// The share of `outcomes` that are true, if there is one.
pub(crate) fn share(outcomes: impl IntoIterator<Item = bool>) -> Option<f64> {
    mean(outcomes.into_iter().map(f64::from))
}

/// The mean, and the variance with divisor n. The variance of a constant is exactly 0.
pub(crate) fn mean_and_variance(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let origin = values.clone().next().unwrap_or(0.0);
    let centre = origin + mean(values.clone().map(|value| value - origin)).unwrap_or(0.0);
    (centre, mean(values.map(|value| (value - centre).powi(2))).unwrap_or(0.0))
}

/// The least and the greatest value.
pub(crate) fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

/// The largest of two or more values, less the second largest.
pub(crate) fn top_gap(values: impl IntoIterator<Item = f64>) -> f64 {
    let (first, second) = values.into_iter().fold((f64::NEG_INFINITY, f64::NEG_INFINITY), |(first, second), value| {
        (first.max(value), second.max(value.min(first)))
    });
    first - second
}

/// How often each class from 0 to the largest occurs.
pub(crate) fn class_counts(classes: &[u16]) -> Vec<usize> {
    let mut counts = vec![0; classes.iter().max().map_or(0, |&largest| usize::from(largest) + 1)];
    classes.iter().for_each(|&class| counts[usize::from(class)] += 1);
    counts
}

/// Each value's bin, of so many with about equal counts. Equal values share one.
pub(crate) fn quantile_bins(values: &[f32], bins: usize) -> Vec<u16> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f32::total_cmp);
    let twice_the_rank = |z: f32| sorted.partition_point(|&x| x < z) + sorted.partition_point(|&x| x <= z);
    values.iter().map(|&z| (twice_the_rank(z) * bins / (2 * sorted.len())) as u16).collect()
}

/// Each value's bin, of so many of equal width between the least and the greatest.
pub(crate) fn equal_bins(values: &[f64], bins: usize) -> Vec<u16> {
    let (low, high) = extent(values.iter().copied());
    let edges: Vec<f64> = (1..bins).map(|edge| low + edge as f64 * ((high - low) / bins as f64)).collect();
    values.iter().map(|value| edges.partition_point(|edge| edge <= value) as u16).collect()
}

/// H = -sum p ln p, where p is each weight's share of the total.
pub(crate) fn entropy(weights: impl Iterator<Item = f64> + Clone) -> f64 {
    let total: f64 = weights.clone().sum();
    weights.filter(|&weight| weight > 0.0).map(|weight| weight / total * (total / weight).ln()).sum()
}

/// The entropy of a column of classes.
pub(crate) fn class_entropy(classes: &[u16]) -> f64 {
    entropy(class_counts(classes).iter().map(|&count| count as f64))
}

/// I = sum p(a, b) ln(p(a, b) / (p(a) p(b))), from the joint counts of two columns of classes.
pub(crate) fn mutual_information(a: &[u16], b: &[u16]) -> f64 {
    let (of_a, of_b) = (class_counts(a), class_counts(b));
    let mut joint = ndarray::Array2::<f64>::zeros((of_a.len(), of_b.len()));
    a.iter().zip(b).for_each(|(&a, &b)| joint[[usize::from(a), usize::from(b)]] += 1.0);
    let n = a.len() as f64;
    let term = |((a, b), &count): ((usize, usize), &f64)| count * (count * n / (of_a[a] as f64 * of_b[b] as f64)).ln();
    (joint.indexed_iter().filter(|&(_, &count)| count > 0.0).map(term).sum::<f64>() / n).max(0.0)
}
