//! Aligned columns for the terminal.

/// Lays out `rows` under `header` and a rule, with a line end after each line. An empty header is left out.
///
/// A column is aligned to the right if its cells start with numbers, as `0.93 ± 0.01` and `5.9 GB` do, apart from
/// empty cells, `-` and `n/a`. Rows may differ in length. Control characters become spaces, so that a name from a
/// user's file cannot steer the terminal.
///
/// ```
/// let rows = [vec!["mig".to_owned(), "0.5".to_owned()]];
/// assert_eq!(factorflow_report::text_table(&["score", "value"], &rows), "score  value\n-----  -----\nmig      0.5\n");
/// ```
pub fn text_table(header: &[&str], rows: &[Vec<String>]) -> String {
    let count = rows.iter().map(Vec::len).fold(header.len(), usize::max);
    let columns: Vec<(usize, bool)> = (0..count)
        .map(|column| {
            let cells = || rows.iter().filter_map(|row| row.get(column)).map(String::as_str);
            let width = cells().chain(header.get(column).copied()).map(|cell| cell.chars().count()).max();
            let mut values = cells().filter(|cell| !matches!(*cell, "" | "-" | "n/a")).peekable();
            (width.unwrap_or(0), values.peek().is_some() && values.all(starts_with_number))
        })
        .collect();

    let mut text = String::new();
    if !header.is_empty() {
        text += &line(header, &columns);
        text += &line(&columns.iter().map(|&(width, _)| "-".repeat(width)).collect::<Vec<_>>(), &columns);
    }
    text.extend(rows.iter().map(|row| line(row, &columns)));
    text
}

/// `columns` has each column's width, and whether it is aligned to the right.
fn line(cells: &[impl AsRef<str>], columns: &[(usize, bool)]) -> String {
    let padded = cells.iter().zip(columns).map(|(cell, &(width, to_the_right))| {
        let cell = cell.as_ref().replace(char::is_control, " ");
        let padding = " ".repeat(width - cell.chars().count());
        if to_the_right { padding + &cell } else { cell + &padding }
    });
    format!("{}\n", padded.collect::<Vec<_>>().join("  ").trim_end())
}

fn starts_with_number(cell: &str) -> bool {
    cell.split(' ').next().is_some_and(|word| word.trim_end_matches(['%', '*']).replace(',', "").parse::<f64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_go_left_and_numbers_right() {
        let rows = [&["größe", "0.93 ± 0.01", "1,200", "3d"][..], &["a\x1bb", "-", "7"], &["c"]];
        let rows = rows.map(|row| row.iter().map(|cell| cell.to_string()).collect());
        let expected = [
            "name          mean   rows  note",
            "-----  -----------  -----  ----",
            "größe  0.93 ± 0.01  1,200  3d",
            "a b              -      7",
            "c",
        ];
        assert_eq!(text_table(&["name", "mean", "rows", "note"], &rows), expected.join("\n") + "\n");
        assert_eq!(text_table(&[], &[]), "");
    }
}
