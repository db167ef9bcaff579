//! Limited-memory BFGS, with the stopping rules that scikit-learn gives it for logistic regression.

use ndarray::Array1;
use std::collections::VecDeque;

const ITERATIONS: usize = 100;
const MEMORY: usize = 10;
const GRADIENT_TOLERANCE: f64 = 1e-4;

struct Point {
    x: Array1<f64>,
    value: f64,
    gradient: Array1<f64>,
}

/// Minimises a smooth convex function, given as its value and gradient, starting from zero.
pub(super) fn minimise(size: usize, function: impl Fn(&Array1<f64>) -> (f64, Array1<f64>)) -> Array1<f64> {
    let at = |x| {
        let (value, gradient) = function(&x);
        Point { x, value, gradient }
    };
    let mut point = at(Array1::zeros(size));
    let mut history = VecDeque::new();
    for _ in 0..ITERATIONS {
        crate::interrupt::check();
        if point.gradient.iter().all(|slope| slope.abs() <= GRADIENT_TOLERANCE) {
            break;
        }
        let Some(next) = line_search(&at, &point, &direction(&point.gradient, &history)) else { break };
        if history.len() == MEMORY {
            history.pop_front();
        }
        history.push_back((&next.x - &point.x, &next.gradient - &point.gradient));
        point = next;
    }
    point.x
}

/// -H g, where H is the inverse Hessian implied by past steps s and their changes of gradient y.
fn direction(gradient: &Array1<f64>, history: &VecDeque<(Array1<f64>, Array1<f64>)>) -> Array1<f64> {
    let mut q = -gradient;
    let mut alphas = Vec::new();
    for (s, y) in history.iter().rev() {
        let alpha = s.dot(&q) / s.dot(y);
        q.scaled_add(-alpha, y);
        alphas.push(alpha);
    }
    q *= history.back().map_or_else(|| gradient.dot(gradient).sqrt().recip(), |(s, y)| s.dot(y) / y.dot(y));
    for ((s, y), alpha) in history.iter().zip(alphas.into_iter().rev()) {
        let beta = y.dot(&q) / s.dot(y);
        q.scaled_add(alpha - beta, s);
    }
    q
}

/// A point along `direction` that meets the strong Wolfe conditions.
fn line_search(at: &impl Fn(Array1<f64>) -> Point, from: &Point, direction: &Array1<f64>) -> Option<Point> {
    let first_slope = from.gradient.dot(direction);
    // The longest step known to be too short, and the shortest known to be too long, each with its slope.
    let (mut short, mut long) = ((0.0, first_slope), None);
    let mut step = 1.0;
    for _ in 0..40 {
        let point = at(&from.x + &(direction * step));
        let slope = point.gradient.dot(direction);
        let fell = point.value <= from.value + 1e-3 * step * first_slope;
        if fell && slope.abs() <= -0.9 * first_slope {
            return Some(point);
        } else if fell && slope < 0.0 {
            short = (step, slope);
        } else {
            long = Some((step, slope));
        }
        step = long.map_or(5.0 * step, |(far, far_slope)| {
            short.0 + (far - short.0) * (short.1 / (short.1 - far_slope)).clamp(0.1, 0.9)
        });
    }
    None
}
