use std::io::{Cursor, Write};
use std::path::PathBuf;

use half::{bf16, f16};
use ndarray::array;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::TempDir;

use super::*;

fn npy(descr: &str, fortran_order: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn npz(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in members {
        archive.start_file(*name, stored).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn unicode(words: &[&str], bytes: fn(u32) -> [u8; 4]) -> Vec<u8> {
    words.iter().flat_map(|word| word.chars().map(u32::from).chain([0; 4]).take(4)).flat_map(bytes).collect()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
        self.0.path().join(name)
    }
}

#[test]
fn every_number_type_is_read_in_both_byte_orders() {
    let folder = Folder::new();
    macro_rules! check {
        ($($code:literal: $values:expr),*) => {$(
            for (mark, data) in [('<', $values.map(|v| v.to_le_bytes())), ('>', $values.map(|v| v.to_be_bytes()))] {
                let file = folder.file("a.npy", npy(&format!("'{mark}{}'", $code), false, "(2L,)", &data.concat()));
                let second = if $code.starts_with('u') { 200.0 } else { -3.0 };
                assert_eq!(read_features(file).unwrap(), array![[1.0], [second]], "{mark}{}", $code);
            }
        )*};
    }
    check!("i1": [1i8, -3], "i2": [1i16, -3], "i4": [1i32, -3], "i8": [1i64, -3]);
    check!("u1": [1u8, 200], "u2": [1u16, 200], "u4": [1u32, 200], "u8": [1u64, 200]);
    check!("f2": [1.0, -3.0].map(f16::from_f32), "f4": [1f32, -3.0], "f8": [1f64, -3.0]);
}

#[test]
fn three_axes_are_read_in_both_orders() {
    let folder = Folder::new();
    for (fortran_order, data) in [(false, [0, 1, 2, 3, 4, 5, 6, 7]), (true, [0, 4, 2, 6, 1, 5, 3, 7])] {
        let codes = read_codes(folder.file("a.npy", npy("'|u1'", fortran_order, "(2, 2, 2)", &data))).unwrap();
        assert_eq!((codes.axes, codes.values.dim()), (3, (2, 2, 2)));
        assert_eq!(codes.values.as_slice().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    }
}

#[test]
fn strings_and_booleans_become_classes() {
    let folder = Folder::new();
    let factors = |bytes| read_factors(folder.file("a.npy", bytes)).unwrap().values;
    let words = ["red", "10", "blå", "9", "red", "0.5"];
    let expected = array![[1.0, 10.0], [0.0, 9.0], [1.0, 0.5]];
    assert_eq!(factors(npy("'<U4'", false, "(3, 2)", &unicode(&words, u32::to_le_bytes))), expected);
    assert_eq!(factors(npy("'>U4'", false, "(3, 2)", &unicode(&words, u32::to_be_bytes))), expected);
    assert_eq!(factors(npy("'|S2'", false, "(3,)", b"b\0aab\0")), array![[1.0], [0.0], [1.0]]);
    assert_eq!(factors(npy("'|b1'", false, "(2,)", &[1, 0])), array![[1.0], [0.0]]);
}

#[test]
fn an_archive_gives_the_usual_or_the_named_array() {
    let folder = Folder::new();
    let [one, two] = [1, 2].map(|value| npy("'|u1'", false, "(1, 1)", &[value]));
    let names = npy("'<U4'", false, "(1,)", &unicode(&["hue"], u32::to_le_bytes));
    let pickled = npy("'|O'", false, "()", b"\x80");
    let members = [("Codes.npy", &one[..]), ("labels.npy", &two), ("factor_names.npy", &names), ("meta.npy", &pickled)];
    let file = folder.file("a.npz", npz(&members));
    assert_eq!(read_codes(&file).unwrap().values, array![[[1.0]]]);
    assert_eq!(
        read_factors(&file).unwrap(),
        FactorTable { values: array![[2.0]], names: vec!["hue".into()], words: Vec::new() }
    );
    assert_eq!(read_features(file.with_extension("npz:labels")).unwrap(), array![[2.0]]);
    for path in [file.with_extension("npz:other"), file] {
        assert!(read_features(path).unwrap_err().to_string().ends_with(": Codes, labels, factor_names, meta"));
    }
    assert_eq!(read_features(folder.file("b.npz", npz(&[("arr_0.npy", &two)]))).unwrap(), array![[2.0]]);
}

#[test]
fn safetensors_are_read_by_name() {
    let folder = Folder::new();
    let codes = [0.5, -2.0].map(|value| bf16::from_f32(value).to_le_bytes()).concat();
    let factors = [7i64, -1].map(i64::to_le_bytes).concat();
    let views = [("codes", Dtype::BF16, &codes), ("factors", Dtype::I64, &factors)];
    let views = views.map(|(name, dtype, data)| (name, TensorView::new(dtype, vec![2, 1], data).unwrap()));
    let bytes = safetensors::serialize(views, None).unwrap();
    let file = folder.file("a.safetensors", &bytes);
    assert_eq!(read_codes(&file).unwrap().values, array![[[0.5]], [[-2.0]]]);
    assert_eq!(read_factors(&file).unwrap().values, array![[7.0], [-1.0]]);
    for length in 0..bytes.len() {
        assert!(read_codes(folder.file("cut.safetensors", &bytes[..length])).is_err(), "{length}");
    }
}

#[test]
fn bad_arrays_are_refused_with_the_file_and_the_cause() {
    let folder = Folder::new();
    let floats = |values: [f64; 4]| npy("'<f8'", false, "(2, 2)", &values.map(f64::to_le_bytes).concat());
    let mut flipped = npz(&[("codes.npy", &npy("'|u1'", false, "(4,)", b"wxyz"))]);
    let at = flipped.windows(4).position(|bytes| bytes == b"wxyz").unwrap();
    flipped[at] ^= 1;
    for (bytes, cause) in [
        (floats([0.0, 0.0, f64::NAN, 0.0]), "row 1, column 0 (counting from 0) is NaN"),
        (floats([0.0, 1e300, 0.0, 0.0]), "row 0, column 1 (counting from 0) is inf; every"),
        (npy("'|O'", false, "(2,)", b"\x80\x03"), "pickled"),
        (npy("'<f4'", false, "(100000, 1000)", &[0; 8]), "ends before"),
        (npy("'<f4'", false, "(1000000000, 1000)", &[]), "past the limit"),
        (npy("'<f4'", false, "(4294967296, 4294967296)", &[]), "impossible size"),
        (npy("'<f4'", false, &"(".repeat(5000), &[]), "malformed"),
        (npy("'<f4'", false, "(0, 3)", &[]), "shape [0, 3]"),
        (npy("'|u1'", false, "(1, 1, 1, 1)", &[0]), "[n, units, width]"),
        (npy("'<c8'", false, "(1,)", &[0; 8]), "type <c8"),
        (npy("[('a', '<f4')]", false, "(1,)", &[0; 4]), "records"),
        (npy("'|S1'", false, "(1,)", b"a"), "holds text"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "too long"),
        (b"\x80\x04\x95".to_vec(), "pickle"),
        (npz(&[("archive/data.pkl", b"")]), "PyTorch"),
        (flipped[..60].to_vec(), "cut short"),
        (flipped, "checksum"),
        (Vec::new(), "cut short"),
    ] {
        let error = read_codes(folder.file("bad.npy", bytes)).unwrap_err().to_string();
        assert!(error.contains("bad.npy: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn tables_give_names_and_leave_out_their_index() {
    let folder = Folder::new();
    let names = ["hue", "size", "big"].map(String::from).to_vec();
    let expected = FactorTable { values: array![[1.0, 0.5, 1.0], [0.0, -1.0, 0.0]], names, words: Vec::new() };
    for text in [
        "hue,size,big\nred,0.5,True\nNone,-1,FALSE\n",
        "id;file;hue;size;big\n4;a.png;red;0,5;yes\n9;b.png;None;-1;no\n",
        ",hue,size,big\na.png,red,0.5,1\nb.png,None,-1,0\n",
    ] {
        assert_eq!(read_factors(folder.file("f.csv", text)).unwrap(), expected, "{text}");
    }
    let codes = read_codes(folder.file("c.tsv", "index\ta\tb\tnote\n0\t1\t2\t\n1\t3\t4\tgood\n")).unwrap();
    let names = Some(vec!["a".into(), "b".into()]);
    assert_eq!(codes, Codes { values: array![[[1.0], [2.0]], [[3.0], [4.0]]], axes: 2, names });
}

#[test]
fn case_and_spacing_split_only_the_shortest_words() {
    let folder = Folder::new();
    let file = folder.file("f.csv", "hue,glyph\nSky blue,a\nred,A\nsky\u{a0} BLUE,a\n");
    assert_eq!(read_factors(file).unwrap().values, array![[1.0, 1.0], [0.0, 0.0], [1.0, 1.0]]);
}

#[test]
fn the_row_count_settles_whether_column_numbers_are_data() {
    let folder = Folder::new();
    let file = folder.file("f.csv", "0,1\n3,4\n5,6\n");
    assert_eq!(read_factors_for(&file, 2).unwrap().values, array![[3.0, 4.0], [5.0, 6.0]]);
    assert_eq!(read_factors_for(&file, 3).unwrap().values, array![[0.0, 1.0], [3.0, 4.0], [5.0, 6.0]]);
    assert!(read_factors(&file).unwrap_err().to_string().contains("line 1 could be data"));
    assert_eq!(read_factors(folder.file("f.csv", "0,1,2\n3,4,5\n")).unwrap().values, array![[3.0, 4.0, 5.0]]);
}

#[test]
fn bad_cells_are_refused_with_their_line_and_column() {
    let folder = Folder::new();
    for (cell, cause) in
        [("nan", "is NaN"), ("-inf", "is -inf"), ("", "has no value"), ("NA", "has no"), ("4x", "holds")]
    {
        let file = folder.file("t.csv", format!("a,b\n1,2\n\n3,{cell}\n5,6\n"));
        for error in [read_codes(&file).unwrap_err(), read_factors(&file).unwrap_err()] {
            assert!(error.to_string().contains(&format!("t.csv: line 4, column `b` {cause}")), "{error}");
        }
    }
}

#[test]
fn written_arrays_read_back_and_must_fit_their_shape() {
    for shape in [&[6][..], &[2, 3], &[1, 2, 3]] {
        let mut writer = NpyWriter::new(Vec::new(), shape).unwrap();
        writer.push(&[1.0, 2.0]).unwrap();
        assert!(writer.push(&[0.0; 5]).is_err());
        writer.push(&[3.0, 4.0, 5.0, -0.5]).unwrap();
        let bytes = writer.finish().unwrap();
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert!(file.shape().iter().map(|&length| length as usize).eq(shape.iter().copied()));
        assert_eq!(file.into_vec::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0, 5.0, -0.5]);
    }
    assert!(NpyWriter::new(Vec::new(), &[1]).unwrap().finish().is_err());
    assert!(NpyWriter::new(Vec::new(), &[usize::MAX, 2]).is_err());
    assert!(NpyWriter::new(Vec::new(), &[1; 65]).is_err());
}

#[test]
fn a_column_past_the_table_is_refused() {
    let table = crate::Table::from_reader(&b"a,b\n1,2\n3,4\n"[..], "t.csv".as_ref(), &[], None).unwrap();
    let error = crate::FactorTable::from_columns(&table, &[1, 2]).unwrap_err();
    assert_eq!(error.to_string(), "t.csv: there is no column 2 (counting from 0); the table has 2");
}
