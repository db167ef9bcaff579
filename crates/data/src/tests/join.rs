//! Codes and factors that name their rows.

use crate::read_joined;

const CODES: &str = "file,z\ncat/a.png,0.5\ncat/b.png,1.5\ndog/c.png,2.5\n";

/// The factor `size` of each row of the codes, or the error.
fn sizes(codes: &str, factors: &str) -> Result<Vec<f64>, String> {
    let folder = tempfile::tempdir().unwrap();
    let [codes, factors] = [("codes.csv", codes), ("factors.csv", factors)].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    let (_, table) = read_joined(&codes, None, &factors).map_err(|error| error.to_string())?;
    Ok(table.values.column(table.names.iter().position(|name| name == "size").unwrap()).to_vec())
}

#[test]
fn names_decide_the_order_however_they_are_written() {
    for (codes, factors) in [
        (CODES, "file,size\ndog/c.png,3\ncat/a.png,1\ncat/b.png,2\n"),
        (CODES, "size;Image Name\n3;C\n9;d\n1;a\n2;b\n"),
        (CODES, "index,path,size\n0,D:\\pets\\dog\\c.png,3\n1,D:\\pets\\cat\\a.png,1\n2,D:\\pets\\cat\\b.png,2\n"),
        (CODES, ",size\nb.png,2\nc.png,3\na.png,1\n"),
        ("id,z\n7,0.5\n5,1.5\n6,2.5\n", "id,size\n5,2\n6,3\n7,1\n"),
        ("file,z\n7.png,0.5\n5.png,1.5\n6.png,2.5\n", "image_id,size\n5,2\n6,3\n7,1\n"),
        ("file,z\n'=a.png,0.5\nb.png,1.5\nc.png,2.5\n", "file,size\nc.png,3\nb.png,2\n=a.png,1\n"),
    ] {
        assert_eq!(sizes(codes, factors), Ok(vec![1.0, 2.0, 3.0]), "{factors}");
    }
}

#[test]
fn without_names_in_common_position_decides() {
    for (codes, factors) in [
        ("z\n0.5\n1.5\n2.5\n", "file,size\nc.png,1\nb.png,2\na.png,3\n"),
        (CODES, "size,kind\n1,big\n2,huge\n3,vast\n"),
        ("file,z\n2.png,0.5\n0.png,1.5\n1.png,2.5\n", "index,size\n0,1\n1,2\n2,3\n"),
    ] {
        assert_eq!(sizes(codes, factors), Ok(vec![1.0, 2.0, 3.0]), "{factors}");
    }
}

#[test]
fn names_that_do_not_pair_up_are_refused() {
    for (codes, factors, cause) in [
        (CODES, "file,size\na.png,1\nb.png,2\nd.png,3\n", "codes.csv: dog/c.png"),
        (CODES, "file,size\nx,1\ny,2\nz,3\n", "no line for"),
        (CODES, "file,size\na.png,1\nb.png,2\nb.png,3\n", "b.png twice"),
        ("file,z\ncat/a.png,0.5\ndog/a.png,1.5\n", "file,size\na.png,1\ndog/a.png,2\n", "several rows"),
    ] {
        let error = sizes(codes, factors).unwrap_err();
        assert!(error.contains("factors.csv") && error.contains(cause), "{error}");
    }
}
