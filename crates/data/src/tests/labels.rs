//! Tables of labels and of pairs.

use super::{Scratch, assert_refused, config, label_rows, layout};
use crate::{DataConfig, Dataset, Error};

fn folder_of(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    names.iter().for_each(|name| scratch.grey(&format!("d/{name}"), 0));
    scratch
}

fn labelled(scratch: &Scratch, table: &str) -> Result<Dataset, Error> {
    scratch.write("d/labels.csv", table);
    scratch.try_open(&config(scratch.path("d"), 2))
}

fn paired(scratch: &Scratch, table: &str) -> Result<Vec<(usize, usize)>, Error> {
    let config = DataConfig { pairs: Some(scratch.write("pairs.csv", table)), ..config(scratch.path("d"), 2) };
    Ok(scratch.try_open(&config)?.pairs().unwrap().to_vec())
}

#[test]
fn a_table_gives_the_same_labels_however_it_was_saved() {
    let scratch = folder_of(&["a.png", "b.png", "sub/c.png"]);
    for table in [
        "file,pose,age\na.png,up,1.5\nb.png,left,20\nsub/c.png,up,3\n",
        "\u{feff}My faces\r\n\r\nFile Name;pose;age\r\nsub\\c.png;up;3\r\n;;\r\nB.PNG;left;20\r\n./a.png;up;1,5\r\n",
        ",pose,age,photo\n0,up,3,c\n1,up,1.5,a\n2,left,20,b\n",
        "id\tpath\tpose\tage\tcamera\n7\t/data/d/a.png\tup\t1.5\tx\n8\td/b.png\tleft\t20\tx\n9\td/sub/c.png\tup\t3\tx\n",
        "file,pose,age\na.png,up,1.5\na.png,up,1.5\nb.png,left,20\nc.png,up,3\ndeleted.png,up,4\n",
    ] {
        let dataset = labelled(&scratch, table).unwrap_or_else(|error| panic!("{table}: {error}"));
        assert_eq!(dataset.labels().unwrap().names(), ["pose", "age"], "{table}");
        assert_eq!(label_rows(&dataset), [[1.0, 1.5], [0.0, 20.0], [1.0, 3.0]], "{table}");
    }
}

#[test]
fn faulty_tables_are_refused_with_the_cause() {
    let scratch = folder_of(&["cat/1.png", "dog/1.png", "dog/2.png"]);
    for (table, words) in [
        ("file,x\ncat/1.png,1\ndog/1.png,2\n", "no line for dog/2.png"),
        ("file,x\ncat/1.png,1\ndog/1.png,2\ncat/2.png,3\n", "no line for dog/2.png"),
        ("file,x\n1.png,1\n2.png,2\n", "line 2: several files are called 1.png"),
        ("file,x\ncat/1.png,1\ndog/1.png,2\ndog/2.png,3\ncat/1.png,4\n", "lines 2 and 5"),
        ("file,x\ncat/1.png,1\ndog/1.png,\ndog/2.png,3\n", "line 3"),
        ("colour,x\nred,7\nblue,8\nred,9\n", "no column holds the names"),
    ] {
        assert_refused(labelled(&scratch, table), &["labels.csv", words]);
    }
}

#[test]
fn metadata_is_found_and_its_captions_are_not_factors() {
    let scratch = Scratch::new();
    (0..12).for_each(|row| scratch.grey(&format!("d/{row}.png"), 0));
    let folder = config(scratch.path("d"), 2);
    let bare = scratch.open(&folder);
    assert!(bare.labels().is_none());

    let table = |line: fn(usize) -> String| (0..12).map(line).collect::<String>();
    scratch.write("d/Metadata.csv", format!("file_name,text\n{}", table(|row| format!("{row}.png,picture {row}\n"))));
    assert!(scratch.open(&folder).labels().is_none());

    let lines = table(|row| format!("{},{row}.png,picture {row}\n", row % 3));
    scratch.write("d/Metadata.csv", format!("kind,file_name,text\n{lines}"));
    let dataset = scratch.open(&folder);
    assert_eq!(dataset.labels().unwrap().names(), ["kind"]);
    assert_eq!((dataset.row_name(2), label_rows(&dataset)[2][0]), (Some("10.png"), 1.0));
    assert_eq!(dataset.fingerprint(), bare.fingerprint());
}

#[test]
fn an_array_takes_labels_in_order_or_by_row_number() {
    let scratch = Scratch::new();
    let open = |table| {
        let labels = Some(scratch.write("l.csv", table));
        scratch.try_open(&DataConfig { labels, ..config(layout("arrays/labelled.npz"), 8) })
    };
    for table in ["x\n5\n6\n7\n8\n9\n", "row,x\n4,9\n0,5\n1,6\n3,8\n2,7\n"] {
        assert_eq!(label_rows(&open(table).unwrap()), [[5.0], [6.0], [7.0], [8.0], [9.0]]);
    }
    assert_refused(open("x\n5\n6\n"), &["l.csv", "2 rows", "has 5"]);
    assert_refused(open("row,x\n1,5\n2,6\n3,7\n4,8\n5,9\n"), &["line 6", "from 0 to 4"]);
}

#[test]
fn pairs_are_file_names_or_row_numbers() {
    let scratch = folder_of(&["a.png", "b.png", "c.png"]);
    for table in [
        "first,second\na.png,b.png\nb.png,c.png\nc.png,a.png\n",
        "a.png,b.png\nb.png,c.png\nc.png,a.png\n",
        "a,b\nb,c\nc,a\n",
        "0,1\n1,2\n2,0\n",
        ",left,right\n0,0,1\n1,1,2\n2,2,0\n",
        "note;Target;Source\nx;1;0\ny;2;1\nz;0;2\n",
    ] {
        assert_eq!(paired(&scratch, table).unwrap(), [(0, 1), (1, 2), (2, 0)], "{table}");
    }
    assert_refused(paired(&scratch, "first,second\n0,1\n1,3\n"), &["pairs.csv", "line 3", "`3`"]);
    assert_refused(paired(&scratch, "a.png,typo.png\nb.png,c.png\n"), &["`typo.png`"]);
    assert_refused(paired(&scratch, "a.png\nb.png\n"), &["two columns"]);
    assert_refused(paired(&folder_of(&["1.png", "2.png"]), "first,second\n1,2\n"), &["row 1 or the file 1.png"]);
}

#[test]
fn an_accent_is_one_letter_in_either_unicode_form() {
    let scratch = folder_of(&["e\u{301}.png", "f.png", "\u{f6}.png"]);
    let dataset = labelled(&scratch, "file,who\n\u{e9}.png,Zo\u{eb}\nf.png,Zoe\u{308}\no\u{308}.png,Zoe\n").unwrap();
    assert_eq!(label_rows(&dataset), [[1.0], [1.0], [0.0]]);
}

#[test]
fn json_lines_are_found_and_their_keys_are_the_columns() {
    let scratch = folder_of(&["a.png", "b.png"]);
    let found = config(scratch.path("d"), 2);
    let open = |text| {
        let labels = Some(scratch.write("d/metadata.jsonl", text));
        scratch.try_open(&DataConfig { labels, ..found.clone() })
    };
    let text = "\u{feff}{\"file_name\": \"b.png\", \"age\": 1.250, \"old\": true, \"boxes\": [1], \"pose\": \"up, left\"}\r\n\r\n\
                {\"pose\": \"down\", \"old\": false, \"age\": 20, \"file_name\": \"a.png\"}";
    scratch.write("d/metadata.jsonl", text);
    let dataset = scratch.open(&found);
    assert_eq!(dataset.labels().unwrap().names(), ["age", "old", "pose"]);
    assert_eq!(label_rows(&dataset), [[20.0, 0.0, 0.0], [1.25, 1.0, 1.0]]);
    assert_refused(open("{\"file_name\": \"a.png\", \"x\": 1}\n{\"file_name\": \"b.png\"}"), &["line 2", "`x`"]);
    assert_refused(open("{\"file_name\": \"a.png\"}\n{\"file_name\": "), &["metadata.jsonl", "line 2", "JSON object"]);
    assert!(scratch.open(&found).labels().is_none());
}
