//! Arrays as the source.

use std::fs;

use super::{Scratch, all_images, assert_refused, config, label_rows, layout};
use crate::{DataConfig, Layout, Shape};

/// The formula of `ramps` in `scripts/make_layouts.py`.
fn ramps(rows: usize, side: usize) -> Vec<u8> {
    let indices = ndarray::indices((rows, side, side, 3)).into_iter();
    indices.map(|(row, y, x, channel)| (37 * row + 3 * y + 5 * x + 80 * channel) as u8).collect()
}

fn member(file: &str, array: &str) -> DataConfig {
    DataConfig { array: Some(array.into()), ..config(layout("arrays").join(file), 8) }
}

#[test]
fn every_type_order_and_range_gives_the_same_images() {
    let scratch = Scratch::new();
    let files = crate::listing::files(&layout("arrays/same")).unwrap();
    assert_eq!(files.len(), 16);
    let reference = scratch.open(&config(&files[0].path, 8));
    for file in files {
        let dataset = scratch.open(&config(&file.path, 8));
        assert_eq!(all_images(&dataset), ramps(5, 8), "{}", file.name);
        assert_eq!(dataset.fingerprint(), reference.fingerprint());
        assert!(dataset.labels().is_none());
    }
}

#[test]
fn chunks_that_were_never_written_hold_the_fill_value() {
    let mut expected = ramps(40, 8);
    expected[34 * 192..].fill(9);
    assert_eq!(all_images(&Scratch::new().open(&config(layout("arrays/unfinished.h5"), 8))), expected);
}

#[test]
fn zeros_and_ones_become_black_and_white() {
    let scratch = Scratch::new();
    let expected: Vec<u8> = ramps(5, 8).iter().step_by(3).map(|&red| if red > 127 { 255 } else { 0 }).collect();
    for (file, array) in [("awkward.npz", "ones"), ("awkward.npz", "bits"), ("labelled.h5", "/bits")] {
        let dataset = scratch.open(&member(file, array));
        assert_eq!((dataset.shape(), all_images(&dataset)), (Shape::square(8, 1), expected.clone()));
    }
}

#[test]
fn factors_beside_the_images_are_the_labels() {
    let scratch = Scratch::new();
    for (file, names) in [("labelled.npz", ["kind", "tilt"]), ("labelled.h5", ["factor_0", "factor_1"])] {
        let dataset = scratch.open(&config(layout("arrays").join(file), 4));
        assert_eq!(label_rows(&dataset), [[0.0, 0.5], [1.0, 0.5], [2.0, -1.0], [0.0, 2.25], [1.0, 0.5]]);
        let labels = dataset.labels().unwrap();
        assert_eq!(
            (labels.names(), labels.levels(), dataset.name()),
            (&names.map(String::from)[..], vec![3, 3], "labelled")
        );
    }
    assert_refused(scratch.try_open(&config(layout("arrays/short.npz"), 8)), &["`factors` has 4 rows", "5 images"]);
}

#[test]
fn what_is_ambiguous_names_the_key_that_settles_it() {
    let scratch = Scratch::new();
    assert_refused(scratch.try_open(&config(layout("arrays/awkward.npz"), 8)), &["data.array", "ones, bits"]);

    let either = DataConfig { size: 3, ..member("awkward.npz", "either") };
    assert_refused(scratch.try_open(&either), &["data.layout", "[2, 3, 3, 3]"]);
    let read = |layout| all_images(&scratch.open(&DataConfig { layout: Some(layout), ..either.clone() }));
    assert_eq!(read(Layout::ChannelsLast), ramps(2, 3));
    assert_eq!(read(Layout::ChannelsFirst)[..6], [0, 3, 6, 80, 83, 86]);

    for (array, range) in [("deep", [0.0, 65535.0]), ("overshoot", [-0.05, 0.95])] {
        let config = member("awkward.npz", array);
        assert_refused(scratch.try_open(&config), &["data.range"]);
        assert_eq!(all_images(&scratch.open(&DataConfig { range: Some(range), ..config })), ramps(5, 8));
    }
}

#[test]
fn arrays_that_are_not_images_are_refused() {
    let scratch = Scratch::new();
    for (array, words) in [
        ("gap", "row 3 holds NaN"),
        ("flat", "[5, 192]"),
        ("one", "one colour image"),
        ("none", "empty"),
        ("pickled", "pickled Python objects"),
        ("absent", "no array `absent`"),
    ] {
        assert_refused(scratch.try_open(&member("awkward.npz", array)), &["awkward.npz", words]);
    }
    let ranged = DataConfig { range: Some([0.0, 1.0]), ..member("awkward.npz", "gap") };
    assert_refused(scratch.try_open(&ranged), &["row 3 holds NaN"]);
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn damaged_files_are_refused() {
    let scratch = Scratch::new();
    for name in ["same/bytes.npy", "labelled.npz", "labelled.h5"] {
        let bytes = fs::read(layout("arrays").join(name)).unwrap();
        for length in [0, 9, bytes.len() / 2] {
            let path = scratch.write(name, &bytes[..length]);
            assert_refused(scratch.try_open(&config(path, 8)), &[name]);
        }
    }
    let mut flipped = fs::read(layout("arrays/labelled.npz")).unwrap();
    flipped[500] ^= 1;
    assert_refused(scratch.try_open(&config(scratch.write("flipped.npz", flipped), 8)), &["flipped.npz", "`images`"]);
}

#[test]
fn sizes_past_the_limits_are_refused_from_the_header() {
    let scratch = Scratch::new();
    for (shape, size) in [("(1, 9000, 9000)", 8), ("(30000000, 8, 8)", 8), ("(900000, 8, 8)", 1024)] {
        let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}\n");
        let path =
            scratch.write("huge.npy", [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat());
        assert_refused(scratch.try_open(&config(path, size)), &["huge.npy", "limit"]);
    }
}
