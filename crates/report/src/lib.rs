//! Figures, tables, HTML pages and TensorBoard events of factorflow.
//!
//! Everything is drawn in memory with embedded fonts, so a figure needs no display and no system library.
//!
//! ```
//! use factorflow_report::{Picture, Sheet};
//!
//! let grey = |level| Picture::new(8, 8, 1, vec![level; 64]);
//! let sheet = Sheet {
//!     title: "Two greys".into(),
//!     columns: vec!["dark".into(), "light".into()],
//!     rows: vec![("source".into(), vec![grey(60), grey(200)])],
//! };
//! assert!(sheet.render().to_png()?.starts_with(b"\x89PNG"));
//! # Ok::<(), factorflow_report::Error>(())
//! ```

mod animation;
mod chart;
mod curves;
mod drawing;
mod frame;
mod heat_map;
mod mesh;
mod page;
mod picture;
mod scatter;
mod sheet;
mod spreadsheet;
mod tensorboard;
mod text;
mod text_table;
mod typeset;

pub use animation::animation;
pub use chart::Chart;
pub use drawing::Drawing;
pub use heat_map::{draw_heat_map, heat_map, shade};
pub use mesh::mesh_picture;
pub use page::Page;
pub use picture::Picture;
pub use scatter::scatter;
pub use sheet::Sheet;
pub use tensorboard::Events;
pub use text_table::text_table;
pub use typeset::Typeset;

#[doc(hidden)]
pub use self::{curves::Curve, mesh::centre_mesh, spreadsheet::spreadsheet_text, typeset::Manuscript};

/// The name of the page in a run's or a study's folder.
#[doc(hidden)]
pub const PAGE_FILE: &str = "report.html";

/// Why a picture or an animation cannot be encoded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no frame, or no pixel.
    #[error("there is nothing to draw")]
    Empty,
    /// A side is longer than the format allows.
    #[error("a picture of {width} x {height} pixels is too large for {format}; draw fewer rows or columns")]
    TooLarge {
        /// The picture's width in pixels.
        width: usize,
        /// The picture's height in pixels.
        height: usize,
        /// `PNG` or `GIF`.
        format: &'static str,
    },
    /// The encoder failed, with this message.
    #[error("cannot encode the picture: {0}")]
    Encode(String),
}
