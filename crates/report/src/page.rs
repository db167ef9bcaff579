//! One HTML page that needs no other file, no script and no network.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::chart::{Chart, colour};

/// A page that is built from the top down. All text is shown as text.
#[derive(Debug)]
pub struct Page {
    title: String,
    parts: Vec<Markup>,
}

impl Page {
    /// An empty page under a title.
    pub fn new(title: &str) -> Self {
        Self { title: title.to_owned(), parts: Vec::new() }
    }

    /// Starts a section.
    pub fn heading(&mut self, text: &str) {
        self.parts.push(html! { h2 { (text) } });
    }

    /// Starts a part of a section.
    pub fn subheading(&mut self, text: &str) {
        self.parts.push(html! { h3 { (text) } });
    }

    /// Adds a paragraph.
    pub fn text(&mut self, text: &str) {
        self.parts.push(html! { p { (text) } });
    }

    /// Adds text as it is typed.
    pub fn code(&mut self, text: &str) {
        self.parts.push(html! { pre { (text) } });
    }

    /// As [`Self::code`], but folded away under a label.
    pub fn folded(&mut self, label: &str, text: &str) {
        self.parts.push(html! { details { summary { (label) } pre { (text) } } });
    }

    /// Adds a table whose first column names its rows.
    pub fn table(&mut self, header: &[String], rows: &[Vec<String>]) {
        self.parts.push(html! {
            div.wide { table {
                thead { tr { @for name in header { th { (name) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
            } }
        });
    }

    /// Adds a list of `(label, path, remark)`. A path is relative, with `/` between its parts.
    pub fn links(&mut self, links: &[(String, Option<String>, String)]) {
        let address = |path: &str| path.split('/').map(urlencoding::encode).collect::<Vec<_>>().join("/");
        self.parts.push(html! {
            ul { @for (label, path, remark) in links { li { a href=[path.as_deref().map(address)] { (label) } " " (remark) } } }
        });
    }

    /// Adds a PNG file's picture.
    pub fn png(&mut self, description: &str, png: &[u8]) {
        let source = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png));
        self.parts.push(html! { div.wide { img alt=(description) src=(source); } });
    }

    /// Names the colours of the charts' groups.
    pub fn legend(&mut self, names: &[String]) {
        self.parts.push(html! {
            ul.legend { @for (group, name) in names.iter().enumerate() {
                li { span style=(format!("color: {}", colour(group))) { "● " } (name) }
            } }
        });
    }

    /// Adds charts, as many side by side as fit.
    pub fn charts(&mut self, charts: &[Chart]) {
        self.parts.push(html! { div.charts { @for chart in charts { (chart.0) } } });
    }

    /// The whole file.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body { h1 { (self.title) } @for part in &self.parts { (part) "\n" } }
            }
        };
        page.into_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text_everywhere() {
        let name = "\"><i>x</i>".to_owned();
        let (mut page, names) = (Page::new(&name), [name.clone()]);
        for add in [Page::heading, Page::subheading, Page::text, Page::code] {
            add(&mut page, &name);
        }
        page.folded(&name, &name);
        page.table(&names, &[names.to_vec()]);
        page.links(&[(name.clone(), Some("javascript:a b/#c".to_owned()), name.clone())]);
        page.png(&name, b"");
        page.legend(&names);
        page.charts(&[Chart::curves(&name, &[]), Chart::points(&name, &[(name.clone(), vec![1.0])])]);
        let html = page.to_html();
        assert!(!html.contains("<i>") && html.contains("href=\"javascript%3Aa%20b/%23c\""));
        assert_eq!(html.matches("&quot;&gt;&lt;i&gt;x&lt;/i&gt;").count(), 19);
    }
}
