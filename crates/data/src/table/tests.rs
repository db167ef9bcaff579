use super::*;

const PAIR_NAMES: &[&str] = &["source", "target", "units"];

fn parse(text: impl AsRef<[u8]>, names: &[&str]) -> Result<Table, TableError> {
    Table::from_reader(text.as_ref(), Path::new("t.csv"), names, None)
}

/// `header: row / row`, with cells joined by `|` and numbers in one spelling.
fn summary(text: impl AsRef<[u8]>, names: &[&str]) -> String {
    let table = parse(text, names).unwrap_or_else(|error| panic!("{error}"));
    let cell = |row: Row, column| row.number(column).unwrap().map_or(row.get(column).into(), |value| value.to_string());
    let row = |row| (0..table.width()).map(|column| cell(row, column)).collect::<Vec<_>>().join("|");
    format!(
        "{}: {}",
        table.header().unwrap_or_default().join("|"),
        table.rows().map(row).collect::<Vec<_>>().join(" / ")
    )
}

fn refusal(text: impl AsRef<[u8]>, names: &[&str]) -> String {
    parse(text, names).unwrap_err().to_string()
}

#[test]
fn saved_and_typed_forms_give_the_clean_table() {
    for text in [
        "a,b,c\n0.5,-1,x\n2.25,3,y\n",
        "\u{feff}a,b,c\r\n0.5,-1,x\r\n2.25,3,y",
        "a,b,c\r0.5,-1,x\r2.25,3,y\r",
        "a;b;c\n0,5;-1;x\n2,25;3;y\n",
        "a\tb\tc\n0,5\t\u{2212}1\tx\n2,25\t3\ty\n",
        "a,b,c\n\"0,5\",-1,x\n\"2,25\",3,y\n",
        "   a   b c\n 0.5  -1 x\n2.25 \t3 y\n",
        "a | b | c\n50% | -1 | x\n225% | 3 | y\n",
        "a,b,c\n-,-,\n0.5,-1,x\n2.25,3,y\n",
        "```csv\n| a | b | c |\n|---|---|---|\n| 0.5 | -1 | x |\n| 2.25 | 3 | y |\n```\n",
        "sep=;\na;b;c\n0.5;-1;x\n2.25;3;y\n",
        "\"a\", \"b\", \"c\"\n\"0.5\", -1, \"x\"\n2.25 , 3 ,=\"y\"\n",
        "\n,,,,\n,a,b,c,\n\n,0.5,-1,x,\n,,,,\n,2.25,3,y,\n  \n",
        "My codes,,\nRun,3,\n,,\na,b,c\n0.5,-1,x\n2.25,3,y\n",
        "Codes, first run\nMade today, at noon\na;b;c\n0,5;-1;x\n2,25;3;y\n",
        "# one, two, three\n#four\na,b,c\n0.5,-1,x\n# a note\n2.25,3,y\n",
        "# a b c\n5.0e-01 -1 x\n2.25 3 y\n",
        ",a,b,c\n7,0.5,-1,x\n2,2.25,3,y\n",
        ",Unnamed: 0,a,b,c,Unnamed: 4\n0,0,0.5,-1,x,\n1,1,2.25,3,y,\n",
        "\"a\" \"b\" \"c\"\n\"1\" 0.5 -1 \"x\"\n\"2\" 2.25 3 \"y\"\n",
    ] {
        assert_eq!(summary(text, &[]), "a|b|c: 0.5|-1|x / 2.25|3|y", "{text:?}");
    }
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let text: Vec<u8> = "\u{feff}größe\tb\r\n1\t2\r\n".encode_utf16().flat_map(bytes).collect();
        assert_eq!(summary(text, &[]), "größe|b: 1|2");
    }
}

#[test]
fn tables_without_names_lose_no_row() {
    for text in [
        "0.5,1\n2.5,3\n",
        "0,5;1\n2,5;3\n",
        "0,5 1\n2,5 3\n",
        "Codes\n0.5,1\n2.5,3\n",
        "My first run\n0.5, 1\n2.5, 3\n",
        "0,1\n0.5,1\n2.5,3\n",
        ",0,1\n0,0.5,1\n1,2.5,3\n",
    ] {
        assert_eq!(summary(text, &[]), ": 0.5|1 / 2.5|3", "{text:?}");
    }
    assert_eq!(summary("red,cube\nblue,ball\nred,cone\n", &[]), ": red|cube / blue|ball / red|cone");
    assert_eq!(summary("#f00,1\n#0f0,2\n", &[]), ": #f00|1 / #0f0|2");
    assert_eq!(summary("1.5x,2\n3,4\n5,6\n", &[]), ": 1.5x|2 / 3|4 / 5|6");
    assert!(parse("0,1\n2,3\n", &[]).unwrap().first_row_in_doubt());
}

#[test]
fn tables_of_words_have_a_header() {
    assert_eq!(summary("Labels\nhue,shape\nred,cube\nblue,ball\n", &[]), "hue|shape: red|cube / blue|ball");
    assert_eq!(summary("photo,kind\na.png,map\nb.png,image\n", &["image"]), "photo|kind: a.png|map / b.png|image");
    assert_eq!(summary("hue\nlight blue\ndark red\n", &[]), "hue: light blue / dark red");
    assert_eq!(summary(",hue\na.png,red\nb.png,blue\n", &[]), "|hue: a.png|red / b.png|blue");
    assert_eq!(
        summary("2\r\nBald Young \r\n1.jpg -1  1\r\n2.jpg  1 -1\r\n", &[]),
        "|Bald|Young: 1.jpg|-1|1 / 2.jpg|1|-1"
    );
}

#[test]
fn pair_lists_may_leave_out_the_header_and_the_units() {
    let pairs = |text| summary(text, PAIR_NAMES);
    assert_eq!(pairs("source,target,units\n1,2,0;3\n3,4,1;2\n"), "source|target|units: 1|2|0;3 / 3|4|1;2");
    assert_eq!(pairs("Pairs,mine\nsource,target,units\na,b\nc,d,1\n"), "source|target|units: a|b| / c|d|1");
    assert_eq!(pairs("source target\nann bob\n"), "source|target: ann|bob");
    assert_eq!(pairs("0,1\n2,3,0 4\n"), ": 0|1| / 2|3|0 4");
    assert_eq!(pairs("my a.jpg,my b.jpg\n"), ": my a.jpg|my b.jpg");
    assert_eq!(pairs("a.jpg b.jpg\nc.jpg d.jpg\n"), ": a.jpg|b.jpg / c.jpg|d.jpg");
    assert!(refusal("source,target\na.png,b.png,3\n", PAIR_NAMES).contains("line 2 has 3 cells, but line 1 has 2"));
}

#[test]
fn rows_know_their_lines_and_columns_their_names() {
    let table = parse("sep=,\r\n# note\r\n File Name ,n\r\n\r\n\"a\r\nb\",1\r\n\r\n\r\nc,2\r\n", &[]).unwrap();
    assert_eq!(table.rows().map(|row| row.line()).collect::<Vec<_>>(), [5, 9]);
    assert_eq!([table.column("file_name"), table.column("N"), table.column("file")], [Some(0), Some(1), None]);
}

#[test]
fn the_rest_of_the_table_settles_a_mark() {
    assert_eq!(summary("a;b\n1,234;0,5\n1.234,5;2\n", &[]), "a|b: 1.234|0.5 / 1234.5|2");
    assert_eq!(summary("a\tb\n1,234\t0.5\n1.234\t1'000\n", &[]), "a|b: 1234|0.5 / 1.234|1000");
    for text in ["a;b\n1,234;2\n", "a;b\n1.234;0,5\n"] {
        let error = parse(text, &[]).unwrap().rows().next().unwrap().number(0).unwrap_err().to_string();
        assert!(error.starts_with("t.csv: line 2: the mark in `1"), "{error}");
    }
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    for (text, message) in [
        (&b"a,b\n1,gr\xf6\xdfe\n"[..], "t.csv: line 2 is not UTF-8 text; save"),
        (b"a\0,\0b\0\n\0", "line 1 is not UTF-8"),
        (b"", "no rows"),
        (b"# only\n\n", "no rows"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells, but line 1 has 2"),
        (b"1 2\n3;4\n5;6\n7;8\n", "line 2 has 2 cells, but line 1 has 1"),
        (b"a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 cells, but line 1 has 2"),
        (b"a,b\n1,\"x\n2,y\n", "line 2 opens a quotation mark"),
        (b"a,b\n1,\"x\n2,\"y\n3,z\n", "line 2 opens a quotation mark"),
        (b"x\n1,5\n2,25\n", "line 2 could be two columns, or one"),
        (b"1,5\n2,05\n", "line 1 could be two columns, or one"),
    ] {
        assert!(refusal(text, &[]).contains(message), "{}", refusal(text, &[]));
    }
}

#[test]
fn random_text_never_panics() {
    use rand::{RngExt, SeedableRng};
    let pieces = [",", ";", "\t", " ", "\n", "\n", "\r", "\"", "#", "0", "1", "2.5", "é", "source", "NaN", "\u{feff}"];
    let mut random = rand_pcg::Pcg32::seed_from_u64(1);
    let mut read = 0;
    for length in (0..3000).map(|case| case % 24) {
        let text: String = (0..length).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
        for table in [&[][..], PAIR_NAMES].into_iter().filter_map(|names| parse(&text, names).ok()) {
            assert!(table.header().is_none_or(|header| header.len() == table.width()), "{text:?}");
            assert!(table.rows().len() > 0 && table.rows().all(|row| row.line() <= length), "{text:?}");
            read += 1;
        }
    }
    assert!(read > 500, "only {read} tables were read");
}

#[test]
fn what_is_stated_is_not_guessed() {
    let read = |text: &str, stated| Table::from_reader(text.as_bytes(), Path::new("t.csv"), &[], Some(stated));
    for (text, stated, header, numbers) in [
        ("a;b\n1,234;2\n", "decimal=comma", "a|b", &[1.234, 2.0][..]),
        ("a;b\n1,234;2\n", "decimal=point", "a|b", &[1234.0, 2.0]),
        ("a;b\n1.234;2\n", "decimal=comma", "a|b", &[1234.0, 2.0]),
        ("x\n1,25\n2,5\n", "decimal=comma", "x", &[1.25, 2.5]),
        ("1,05\n2,5\n", "separator=comma", "", &[1.0, 5.0, 2.0, 5.0]),
        ("10,20\n1,2\n", "header=yes", "10|20", &[1.0, 2.0]),
        ("0,1\n0.5,2.5\n", "header=no", "", &[0.0, 1.0, 0.5, 2.5]),
        ("a,b\tc\n1,5\t2\n", "separator=tab, header=YES, decimal=comma", "a,b|c", &[1.5, 2.0]),
    ] {
        let table = read(text, stated).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        let found = table.rows().flat_map(|row| (0..table.width()).map(move |at| row.number(at).unwrap().unwrap()));
        assert_eq!(found.collect::<Vec<_>>(), numbers, "{text:?}");
        assert_eq!(table.header().unwrap_or_default().join("|"), header, "{text:?}");
    }
    assert!(read("1\n", "separator=dash").unwrap_err().to_string().contains("separator=comma|semicolon"));
}
