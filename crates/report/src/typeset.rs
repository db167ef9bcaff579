//! A table of results for a paper or a README.

/// Text cells under a header of groups, with notes below. The first column names the rows.
#[derive(Clone, Debug, Default)]
pub struct Typeset {
    /// What the table shows.
    pub caption: String,
    /// The group and the name of each column. Neighbours share a group's heading.
    pub columns: Vec<(String, String)>,
    /// A cell for each column.
    pub rows: Vec<Vec<String>>,
    /// A sentence or two each.
    pub notes: Vec<String>,
}

impl Typeset {
    /// Each column's group and name in one.
    pub fn header(&self) -> Vec<String> {
        self.columns.iter().map(|(group, name)| format!("{group} {name}").trim().to_owned()).collect()
    }

    /// GitHub's Markdown, with the columns aligned so that it also reads in a terminal.
    pub fn to_markdown(&self) -> String {
        let escaped = |cells: &Vec<String>| cells.iter().map(|cell| markdown(cell)).collect();
        let rows: Vec<Vec<String>> = [&self.header()].into_iter().chain(&self.rows).map(escaped).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<usize> = (0..self.columns.len()).map(width).collect();
        let line = |cell: &dyn Fn(usize, usize) -> String| {
            let cells: Vec<_> = widths.iter().enumerate().map(|(column, &width)| cell(column, width)).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let padded = |row: &Vec<String>| {
            line(&|at, width| if at == 0 { format!("{:width$}", row[at]) } else { format!("{:>width$}", row[at]) })
        };
        let rule = line(&|at, width| "-".repeat(width - 1) + if at == 0 { "-" } else { ":" });
        let body: String = rows[1..].iter().map(padded).collect();
        let notes: String = self.notes.iter().map(|note| format!("- {}\n", markdown(note))).collect();
        format!("{}\n\n{}{rule}{body}\n{notes}", markdown(&self.caption), padded(&rows[0])).trim_end().to_owned() + "\n"
    }

    /// A floating table that needs the package booktabs.
    pub fn to_latex(&self) -> String {
        let caption = [&self.caption].into_iter().chain(&self.notes).map(|text| latex(text)).collect::<Vec<_>>();
        let (caption, tabular) = (caption.join(" "), self.tabular(&[]));
        format!("\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{tabular}\\end{{table}}\n")
    }

    fn tabular(&self, bold: &[(usize, usize)]) -> String {
        // The braces keep a first cell that starts with `[` or `*` from being read as part of the line end before it.
        let line = |cells: Vec<String>| format!("{{}}{} \\\\\n", cells.join(" & "));
        let mut groups = Vec::new();
        let mut rules = String::new();
        let mut first = 1;
        for group in self.columns.chunk_by(|a, b| a.0 == b.0) {
            groups.push(format!("\\multicolumn{{{}}}{{c}}{{{}}}", group.len(), latex(&group[0].0)));
            if !group[0].0.is_empty() {
                rules += &format!("\\cmidrule(lr){{{first}-{}}}", first + group.len() - 1);
            }
            first += group.len();
        }
        let groups = if rules.is_empty() { String::new() } else { format!("{} \\\\\n{rules}\n", groups.join(" & ")) };
        let names = line(self.columns.iter().map(|(_, name)| latex(name)).collect());
        let cell = |at: (usize, usize), text: &String| match bold.contains(&at) {
            true => format!("\\textbf{{{}}}", latex(text)),
            false => latex(text),
        };
        let row = |(row, cells): (usize, &Vec<String>)| {
            line((0..).zip(cells).map(|(at, text)| cell((row, at), text)).collect())
        };
        let body: String = self.rows.iter().enumerate().map(row).collect();
        format!(
            "\\begin{{tabular}}{{l{}}}\n\\toprule\n{groups}{names}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n",
            "r".repeat(self.columns.len().saturating_sub(1))
        )
    }
}

/// A table as a paper has it: a short caption, and its notes in small type below.
#[derive(Clone, Debug, Default)]
pub struct Manuscript {
    /// The cells, the caption and the notes.
    pub table: Typeset,
    /// What `\ref` calls it, after `tab:`.
    pub label: String,
    /// The row and the column of each cell that is set in bold.
    pub bold: Vec<(usize, usize)>,
    /// For the author: they become comments.
    pub remarks: Vec<String>,
}

impl Manuscript {
    /// A floating table that needs the package booktabs. With graphicx loaded, it shrinks to the width of the text.
    pub fn to_latex(&self) -> String {
        let remarks = self
            .remarks
            .iter()
            .map(|remark| format!("% {}\n", remark.replace(char::is_control, " ").replace("^^", "^ ^")));
        let words = self.label.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let notes: Vec<_> = self.table.notes.iter().map(|note| latex(note)).collect();
        let notes =
            (!notes.is_empty()).then(|| format!("\\par\\smallskip{{\\footnotesize {}\\par}}\n", notes.join(" ")));
        format!(
            "{}\\begin{{table}}\n\\centering\n\\caption{{{}}}\n\\label{{tab:{}}}\n\
             \\providecommand{{\\resizebox}}[3]{{#3}}\n\
             \\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n{}}}\n{}\\end{{table}}\n",
            remarks.collect::<String>(),
            latex(&self.table.caption),
            words.collect::<Vec<_>>().join("-").to_lowercase(),
            self.table.tabular(&self.bold).trim_end(),
            notes.unwrap_or_default(),
        )
    }
}

fn markdown(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let in_a_word =
        |at: usize| [at.wrapping_sub(1), at + 1].iter().all(|&at| letters.get(at).is_some_and(|c| c.is_alphanumeric()));
    let escaped = letters.iter().enumerate().map(|(at, &letter)| match letter {
        '_' if in_a_word(at) => letter.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' => format!("\\{letter}"),
        _ if letter.is_control() => " ".to_owned(),
        _ => letter.to_string(),
    });
    escaped.collect()
}

fn latex(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '~' => "\\textasciitilde{}".to_owned(),
        '^' => "\\textasciicircum{}".to_owned(),
        '<' | '>' | '|' => format!("${letter}$"),
        '±' => "$\\pm$".to_owned(),
        '†' => "$^\\dagger$".to_owned(),
        '‡' => "$^\\ddagger$".to_owned(),
        '↑' => "$\\uparrow$".to_owned(),
        '↓' => "$\\downarrow$".to_owned(),
        'β' => "$\\beta$".to_owned(),
        'γ' => "$\\gamma$".to_owned(),
        'λ' => "$\\lambda$".to_owned(),
        _ if letter.is_control() => " ".to_owned(),
        _ => letter.to_string(),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Typeset {
        let columns = [("", "Method"), ("cars", "mig_km"), ("cars", "dci")];
        Typeset {
            caption: "100%.".into(),
            columns: columns.map(|(group, name)| (group.into(), name.into())).to_vec(),
            rows: vec![["[a|b]\n_\\c †", "0.5 ± 0.1", "<b>"].map(String::from).to_vec()],
            notes: vec!["A & B.".into()],
        }
    }

    #[test]
    fn markdown_is_aligned_and_escaped() {
        let expected = r"100%.

| Method           | cars mig_km | cars dci |
| ---------------- | ----------: | -------: |
| \[a\|b\] \_\\c † |   0.5 ± 0.1 |    \<b\> |

- A \& B.
";
        assert_eq!(table().to_markdown(), expected);
    }

    #[test]
    fn latex_is_grouped_and_escaped() {
        let expected = r"\begin{table}
\centering
\caption{100\%. A \& B.}
\begin{tabular}{lrr}
\toprule
\multicolumn{1}{c}{} & \multicolumn{2}{c}{cars} \\
\cmidrule(lr){2-3}
{}Method & mig\_km & dci \\
\midrule
{}[a$|$b] \_\textbackslash{}c $^\dagger$ & 0.5 $\pm$ 0.1 & $<$b$>$ \\
\bottomrule
\end{tabular}
\end{table}
";
        assert_eq!(table().to_latex(), expected);
    }
}
