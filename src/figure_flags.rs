//! The flags that choose a figure's rows and titles.

use std::path::Path;

use anyhow::{Result, ensure};
use factorflow_report::Sheet;

use crate::{Usage, output::write_figure};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The figure")]
pub(crate) struct FigureFlags {
    /// Its title; '' for none. What follows a \n is a caption
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Only these rows, in this order: by their labels, or their numbers from 1
    #[arg(long, value_name = "LIST", value_parser = cells)]
    rows: Option<Cells>,
    /// A label for each row that is drawn. Put one with a comma in double quotes
    #[arg(long, value_name = "LIST", value_parser = cells)]
    row_titles: Option<Cells>,
    /// A label for each column
    #[arg(long, value_name = "LIST", value_parser = cells)]
    column_titles: Option<Cells>,
}

/// One value of a flag, which clap would take a `Vec` for several of.
type Cells = Box<[String]>;

fn cells(text: &str) -> Result<Cells, csv::Error> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).trim(csv::Trim::All).from_reader(text.as_bytes());
    Ok(reader.records().next().transpose()?.iter().flatten().map(str::to_owned).collect())
}

/// The text of a figure.
pub(crate) struct Titles {
    pub(crate) title: String,
    pub(crate) rows: Vec<String>,
    pub(crate) columns: Vec<String>,
}

impl FigureFlags {
    /// Refuses these flags unless a figure `is_drawn`.
    pub(crate) fn require(&self, is_drawn: bool, remedy: &str) -> Result<()> {
        let lists = [&self.rows, &self.row_titles, &self.column_titles];
        let are_unused = self.title.is_none() && lists.iter().all(|list| list.is_none());
        ensure!(is_drawn || are_unused, Usage(format!("--title, --rows and the like change a figure: {remedy}")));
        Ok(())
    }

    /// Changes the text of a figure with so many `columns`, and gives the places of the rows that are left.
    pub(crate) fn apply(&self, titles: &mut Titles, columns: usize) -> Result<Vec<usize>> {
        let places: Vec<usize> = match self.rows.as_ref().filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(|name| place(name, &titles.rows)).collect::<Result<_>>()?,
            None => (0..titles.rows.len()).collect(),
        };
        titles.rows = places.iter().map(|&place| titles.rows[place].clone()).collect();
        self.title.iter().for_each(|title| titles.title = title.replace("\\n", "\n"));
        for (kind, given, own, count) in [
            ("row", &self.row_titles, &mut titles.rows, places.len()),
            ("column", &self.column_titles, &mut titles.columns, columns),
        ] {
            let Some(given) = given else { continue };
            let problem = format!("--{kind}-titles has {} titles, and the figure has {count} {kind}s", given.len());
            ensure!(given.is_empty() || given.len() == count, Usage(problem));
            *own = given.to_vec();
            own.resize(count, String::new());
        }
        Ok(places)
    }

    pub(crate) fn write(&self, sheet: Sheet, path: &Path) -> Result<()> {
        let (rows, pictures): (Vec<_>, Vec<_>) = sheet.rows.into_iter().unzip();
        let mut titles = Titles { title: sheet.title, rows, columns: sheet.columns };
        let places = self.apply(&mut titles, pictures.iter().map(Vec::len).max().unwrap_or(0))?;
        let rows = titles.rows.into_iter().zip(places.into_iter().map(|place| pictures[place].clone())).collect();
        write_figure(&Sheet { title: titles.title, columns: titles.columns, rows }.draw(), path)
    }
}

/// A label such as `shape (2 units)` or `unit 3: shape` also answers to each of its parts.
fn place(name: &str, labels: &[String]) -> Result<usize> {
    let is_named = |text: &str| text.trim().eq_ignore_ascii_case(name);
    let whole = labels.iter().position(|label| is_named(label));
    let by_part: Vec<usize> = (0..labels.len()).filter(|&at| labels[at].split([':', '(']).any(is_named)).collect();
    let numbered = name.parse::<usize>().ok().filter(|number| (1..=labels.len()).contains(number));
    whole.or((by_part.len() == 1).then(|| by_part[0])).or(numbered.map(|number| number - 1)).ok_or_else(|| {
        let rows: Vec<_> = (1..).zip(labels).map(|(number, label)| format!("  {number} {label}")).collect();
        let count = if by_part.is_empty() { "none" } else { "several" };
        Usage(format!("--rows names `{name}`, which is {count} of these:\n{}", rows.join("\n"))).into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_chosen_by_label_part_or_number_and_then_renamed() {
        let apply = |rows, row_titles: Option<&str>| {
            let (rows, row_titles) = (cells(rows).ok(), row_titles.map(|text| cells(text).unwrap()));
            let labels = ["source", "unit 0: hue", "unit 1: hue", "shape (2 units)"].map(String::from).to_vec();
            let mut titles = Titles { title: String::new(), rows: labels, columns: Vec::new() };
            let places = FigureFlags { rows, row_titles, ..FigureFlags::default() }.apply(&mut titles, 1);
            places.map(|places| (places, titles.rows.join("|"))).map_err(|error| error.to_string())
        };
        assert_eq!(apply("Shape, 1,unit 1", None), Ok((vec![3, 0, 2], "shape (2 units)|source|unit 1: hue".into())));
        assert_eq!(apply("2,3", Some("\"a, b\",c")), Ok((vec![1, 2], "a, b|c".into())));
        assert!(apply("hue", None).unwrap_err().contains("several") && apply("5", None).unwrap_err().contains("none"));
        assert!(apply("1", Some("a,b")).unwrap_err().contains("has 2 titles"));
    }
}
