//! Each tuned operation against its plain version, forward and backward, on random shapes.

use factorflow_kernels::{Activation, Likelihood, Window};

use crate::harness::{ACTIVATIONS, Case, Inputs, Random, case};

const TOLERANCE: f64 = 1e-5;
const WIDTHS: [usize; 10] = [1, 3, 5, 8, 12, 16, 20, 32, 37, 64];

fn check(seed: u64, count: usize, make: impl Fn(&mut Random) -> Case) {
    let mut random = Random(seed);
    (0..count).for_each(|_| agree(&make(&mut random)));
}

fn agree(case: &Case) {
    case.run(&mut Inputs::new(), true).assert_close(&case.run(&mut Inputs::new(), false), TOLERANCE, &case.name);
}

/// `extras` asks for a bias and a residual.
pub(crate) fn conv(
    x: [usize; 4],
    [kh, kw, co]: [usize; 3],
    [stride, before, after]: [usize; 3],
    extras: [bool; 2],
) -> Case {
    let ([b, h, w, ci], window) = (x, Window { stride, before, after });
    let y = [b, (h + before + after - kh) / stride + 1, (w + before + after - kw) / stride + 1, co];
    case!(
        |t| conv2d(
            t.next(x),
            t.next([kh, kw, ci, co]),
            extras[0].then(|| t.next([co])),
            window,
            extras[1].then(|| t.next(y))
        ),
        "{x:?} by {kh}x{kw} to {co}, {window:?}, {extras:?}"
    )
}

pub(crate) fn linear([rows, i, o]: [usize; 3], extras: [bool; 2]) -> Case {
    case!(
        |t| linear(
            t.next([2, rows, i]),
            t.next([i, o]),
            extras[0].then(|| t.next([o])),
            extras[1].then(|| t.next([2, rows, o]))
        ),
        "{rows} {i} {o} {extras:?}"
    )
}

fn unit_linear([b, units, i, o]: [usize; 4]) -> Case {
    case!(|t| unit_linear(t.next([b, units, i]), t.next([units, i, o]), t.next([units, o])), "{b} {units} {i} {o}")
}

pub(crate) fn group_norm(x: [usize; 4], groups: usize, modulated: bool, activation: Activation) -> Case {
    let [b, .., c] = x;
    case!(
        |t| group_norm(
            t.next(x) + 3.0,
            t.next([c]),
            t.next([c]),
            groups,
            1e-3,
            modulated.then(|| t.next([b, 2 * c])),
            activation
        ),
        "{x:?} {groups} {modulated} {activation:?}"
    )
}

fn batch_norm(x: [usize; 4], activation: Activation) -> Case {
    case!(|t| batch_norm(t.next(x) + 3.0, t.next([x[3]]), t.next([x[3]]), 1e-3, activation).0, "{x:?} {activation:?}")
}

fn layer_norm(x: [usize; 3]) -> Case {
    case!(|t| layer_norm(t.next(x) + 3.0, t.next([x[2]]), t.next([x[2]]), 1e-2), "{x:?}")
}

pub(crate) fn attention([b, n, m, heads, d]: [usize; 5]) -> Case {
    let c = heads * d;
    case!(|t| attention(t.next([b, n, c]), t.next([b, m, c]), t.next([b, m, c]), heads), "{b} {n} {m} {heads} {d}")
}

fn routed_overlap([b, p, n, d]: [usize; 4]) -> Case {
    case!(|t| routed_overlap(t.next([b, p, d]), t.next([b, n, d]), t.next([b, p])), "{b} {p} {n} {d}")
}

fn pixel_operations(x: [usize; 4], f: usize, activation: Activation) -> [Case; 8] {
    let [b, h, w, c] = x;
    [
        case!(|t| activate(t.next(x) * 3.0, activation), "{x:?} {activation:?}"),
        case!(|t| geglu(t.next([b, h, w, 2 * c]) * 2.0), "{x:?}"),
        case!(|t| dropout(t.next(x), 0.3, &Vec::from_iter((0..b as u32).map(|i| i.wrapping_sub(2)))), "{x:?}"),
        case!(|t| downsample(t.next([b, 2 * h, 2 * w, c])), "{x:?}"),
        case!(|t| upsample(t.next(x)), "{x:?}"),
        case!(|t| modulate(t.next(x), t.next([b, c]), t.next([b, c])), "{x:?}"),
        case!(|t| depth_to_space(t.next([b, h, w, f * f * c]), f), "{x:?} {f}"),
        case!(|t| concat_channels(t.next(x), t.next([b, h, w, 4 * f + 1])), "{x:?} {f}"),
    ]
}

/// One small case of each operation, all smooth.
pub(crate) fn small_cases() -> Vec<Case> {
    let cases = [
        conv([2, 5, 4, 3], [3, 2, 5], [2, 1, 1], [true; 2]),
        conv([2, 4, 4, 16], [3, 3, 16], [1, 1, 1], [true; 2]),
        linear([3, 5, 7], [true; 2]),
        unit_linear([3, 2, 4, 5]),
        group_norm([2, 3, 3, 6], 2, true, Activation::Silu),
        batch_norm([2, 3, 3, 5], Activation::Gelu),
        layer_norm([2, 3, 9]),
        attention([2, 5, 3, 2, 4]),
        routed_overlap([2, 9, 3, 4]),
    ];
    cases.into_iter().chain(pixel_operations([2, 3, 2, 5], 2, Activation::Elu)).collect()
}

/// Cases that are large enough to be split into many tasks and blocks, by each of the schedules.
pub(crate) fn large_cases() -> Vec<Case> {
    let cases = [
        conv([9, 30, 30, 3], [4, 4, 16], [2, 1, 1], [true; 2]),
        conv([2, 40, 40, 3], [7, 7, 20], [1, 3, 3], [true, false]),
        conv([7, 2, 2, 128], [3, 3, 272], [1, 1, 1], [true; 2]),
        conv([11, 12, 16, 32], [3, 3, 12], [1, 1, 1], [true; 2]),
        conv([2, 48, 56, 16], [4, 4, 32], [2, 1, 1], [true; 2]),
        conv([9, 12, 11, 144], [3, 3, 176], [1, 1, 1], [true; 2]),
        conv([3, 16, 8, 48], [4, 4, 208], [2, 1, 1], [true; 2]),
        linear([600, 32, 40], [true; 2]),
        linear([150, 300, 290], [true; 2]),
        unit_linear([32, 20, 64, 128]),
        group_norm([9, 16, 16, 64], 32, true, Activation::Silu),
        batch_norm([9, 16, 16, 48], Activation::Silu),
        layer_norm([7, 300, 64]),
        attention([3, 130, 150, 4, 8]),
        routed_overlap([5, 256, 10, 64]),
    ];
    cases.into_iter().chain(pixel_operations([7, 16, 16, 40], 2, Activation::Silu)).collect()
}

fn extras(random: &mut Random) -> [bool; 2] {
    [random.pick(&[true, false]), random.pick(&[true, false])]
}

#[test]
fn direct_convolution() {
    check(1, 150, |r| {
        let (kh, kw) = (r.size(5), r.size(5));
        let window = [r.size(3), r.size(4) - 1, r.size(4) - 1];
        let [h, w] = [kh, kw].map(|k| r.size(9).max(k.saturating_sub(window[1] + window[2])));
        conv([r.size(4), h, w, r.pick(&WIDTHS)], [kh, kw, r.pick(&WIDTHS)], window, extras(r))
    });
}

#[test]
fn winograd_convolution() {
    check(2, 60, |r| {
        let (k, stride) = r.pick(&[(3, 1), (4, 2)]);
        let x = [r.size(4), 3 + r.size(8 * stride), 3 + r.size(8 * stride), 16 * r.size(3)];
        conv(x, [k, k, r.pick(&[3, 16, 21, 32, 48])], [stride, r.size(4) - 1, r.size(3) - 1], extras(r))
    });
}

#[test]
fn linear_layers() {
    check(3, 60, |r| linear([r.size(40), r.pick(&WIDTHS), r.pick(&WIDTHS)], extras(r)));
    check(4, 40, |r| unit_linear([r.size(20), r.size(5), r.pick(&WIDTHS), r.pick(&WIDTHS)]));
}

#[test]
fn normalisations() {
    check(5, 60, |r| {
        let groups = r.pick(&[1, 2, 3, 8]);
        group_norm(
            [r.size(4), 1 + r.size(6), 1 + r.size(6), groups * r.size(9)],
            groups,
            extras(r)[0],
            r.pick(&ACTIVATIONS),
        )
    });
    check(6, 40, |r| batch_norm([r.size(4), 1 + r.size(6), 1 + r.size(6), r.pick(&WIDTHS)], r.pick(&ACTIVATIONS)));
    check(7, 40, |r| layer_norm([r.size(4), r.size(20), r.pick(&WIDTHS)]));
}

#[test]
fn attentions() {
    check(8, 50, |r| attention([r.size(3), r.size(70), r.size(30), r.size(3), r.pick(&WIDTHS)]));
    check(9, 40, |r| routed_overlap([r.size(3), r.size(70), 1 + r.size(20), r.pick(&WIDTHS)]));
}

#[test]
fn operations_on_pixels() {
    let mut r = Random(10);
    for _ in 0..30 {
        let x = [r.size(4), r.size(5), r.size(5), r.pick(&WIDTHS)];
        pixel_operations(x, r.size(4), r.pick(&ACTIVATIONS)).iter().for_each(agree);
    }
}

#[test]
fn large_shapes() {
    large_cases().iter().for_each(agree);
}

#[test]
fn inputs_that_are_views() {
    agree(&case!(|t| linear(t.next([9, 5]).transpose(), t.next([12, 4]).narrow(0, 3, 9), None, None), "of views"));
}

#[test]
fn inputs_without_autodiff() {
    let wide = conv([2, 4, 4, 144], [3, 3, 176], [1, 1, 1], [true; 2]);
    for case in small_cases().iter().chain([&wide]) {
        for frozen in 0..4 {
            let [tuned, plain] = [true, false].map(|tuned| case.run(&mut Inputs::with_frozen(frozen), tuned));
            tuned.assert_close(&plain, TOLERANCE, &format!("{} without input {frozen}", case.name));
        }
    }
}

#[test]
fn transposed_convolutions() {
    check(41, 60, |random| {
        let x @ [.., ci] = [random.size(3), random.size(9), random.size(9), random.pick(&WIDTHS)];
        let ([k, stride, padding], co) =
            (random.pick(&[[4, 2, 1], [2, 2, 0], [3, 1, 1], [5, 3, 0]]), random.pick(&WIDTHS));
        case!(
            |t| conv_transpose2d(t.next(x), t.next([k, k, co, ci]), t.next([co]), stride, padding),
            "{x:?} by {k} to {co}, stride {stride}, padding {padding}"
        )
    });
}

#[test]
fn summed_errors() {
    check(42, 30, |random| {
        let dims = [random.size(40), random.pick(&[1, 7, 64, 1000])];
        let likelihood = random.pick(&[Likelihood::Squared, Likelihood::Bernoulli]);
        case!(|t| summed_error(t.next(dims) * 9.0, t.next(dims).abs(), likelihood), "{dims:?} {likelihood:?}")
    });
}

#[test]
fn maxima() {
    check(43, 20, |random| {
        let x = [random.size(4), random.size(30), random.size(2), random.pick(&WIDTHS)];
        case!(|t| max_pool(t.next(x)), "{x:?}")
    });
}
