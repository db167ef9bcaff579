//! A drawing as a PDF of one page, with its fonts embedded.

use std::collections::BTreeMap;

use ab_glyph::Font;
use miniz_oxide::deflate::compress_to_vec_zlib;
use pdf_writer::types::{CidFontType, FontFlags, SystemInfo, TextRenderingMode, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref, Str};

use super::{Drawing, Mark, Text};
use crate::Picture;
use crate::text::{FONTS, font_number};

/// In a pixel.
const POINTS: f32 = 0.75;
const FONT_NAMES: [Name; 2] = [Name(b"Ubuntu-Light"), Name(b"Hack-Regular")];
const IDENTITY: SystemInfo = SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

/// For each font, the letter of each glyph that is used.
type Glyphs = [BTreeMap<u16, char>; 2];

impl Drawing {
    /// A PDF file of the drawing's size. Its text can be searched and copied, and its pictures keep their own pixels.
    pub fn to_pdf(&self) -> Vec<u8> {
        let (mut pdf, mut next) = (Pdf::new(), Ref::new(1));
        let [catalog, pages, page, contents] = [(); 4].map(|()| next.bump());
        let (mut content, mut images, mut glyphs) = (Content::new(), Vec::new(), Glyphs::default());
        let [width, height] = [self.width, self.height].map(|side| POINTS * side as f32);
        content.transform([POINTS, 0.0, 0.0, -POINTS, 0.0, height]);
        for mark in &self.marks {
            content.save_state();
            match mark {
                Mark::Fill(area, colour) => {
                    let ([x, y, width, height], [r, g, b]) = (area.map(|at| at as f32), colour.map(share));
                    content.set_fill_rgb(r, g, b).rect(x, y, width, height).fill_nonzero();
                }
                Mark::Picture(picture, [x, y], zoom) => {
                    let (id, name) = (next.bump(), format!("P{}", images.len()));
                    let [width, height] = [picture.width(), picture.height()].map(|side| (side * zoom) as f32);
                    content.transform([width, 0.0, 0.0, -height, *x as f32, *y as f32 + height]);
                    content.x_object(Name(name.as_bytes()));
                    embed_picture(&mut pdf, id, picture);
                    images.push((name, id));
                }
                Mark::Text(text) => show(&mut content, text, &mut glyphs),
            }
            content.restore_state();
        }
        let used = glyphs.iter().enumerate().filter(|(_, glyphs)| !glyphs.is_empty());
        let fonts: Vec<_> =
            used.map(|(font, own)| (FONT_NAMES[font], embed_font(&mut pdf, &mut next, font, own))).collect();

        pdf.stream(contents, &deflate(&content.finish())).filter(Filter::FlateDecode);
        pdf.catalog(catalog).pages(pages);
        pdf.pages(pages).kids([page]).count(1);
        let mut page = pdf.page(page);
        page.parent(pages).media_box(Rect::new(0.0, 0.0, width, height)).contents(contents);
        let mut resources = page.resources();
        resources.fonts().pairs(fonts);
        resources.x_objects().pairs(images.iter().map(|(name, id)| (Name(name.as_bytes()), *id)));
        resources.finish();
        page.finish();
        pdf.finish()
    }
}

fn share(level: u8) -> f32 {
    f32::from(level) / 255.0
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec_zlib(bytes, 6)
}

/// A thin outline gives the light font the weight that it has in pixels.
fn show(content: &mut Content, text: &Text, glyphs: &mut Glyphs) {
    let (style, [r, g, b]) = (text.label.style, text.ink.map(share));
    content.set_fill_rgb(r, g, b).set_stroke_rgb(r, g, b).set_line_width(style.weight * 0.7);
    content.begin_text().set_text_rendering_mode(TextRenderingMode::FillStroke).set_char_spacing(style.weight / 2.0);
    for line in text.label.lines(text.align) {
        let [x, y] = text.point(&line, 0.0);
        content.set_text_matrix(if text.upwards { [0.0, -1.0, -1.0, 0.0, x, y] } else { [1.0, 0.0, 0.0, -1.0, x, y] });
        let letters: Vec<char> = line.text.chars().collect();
        for run in letters.chunk_by(|&a, &b| font_number(a) == font_number(b)) {
            let font = font_number(run[0]);
            let ids: Vec<u16> = run.iter().map(|&letter| FONTS[font].glyph_id(letter).0).collect();
            glyphs[font].extend(ids.iter().copied().zip(run.iter().copied()));
            let bytes: Vec<u8> = ids.into_iter().flat_map(u16::to_be_bytes).collect();
            content.set_font(FONT_NAMES[font], style.em_in(&FONTS[font])).show(Str(&bytes));
        }
    }
    content.end_text();
}

fn embed_picture(pdf: &mut Pdf, id: Ref, picture: &Picture) {
    let (pixels, is_grey) = picture.bytes();
    let packed = deflate(pixels);
    let mut image = pdf.image_xobject(id, &packed);
    image.width(picture.width() as i32).height(picture.height() as i32).bits_per_component(8);
    image.color_space_name(Name(if is_grey { b"DeviceGray" } else { b"DeviceRGB" })).filter(Filter::FlateDecode);
}

fn embed_font(pdf: &mut Pdf, next: &mut Ref, number: usize, glyphs: &BTreeMap<u16, char>) -> Ref {
    let [font, cid, descriptor, file, letters] = [(); 5].map(|()| next.bump());
    let (face, name) = (&FONTS[number], FONT_NAMES[number]);
    let in_thousandths = |units: f32| 1000.0 * units / face.units_per_em().expect("the embedded fonts are valid");
    pdf.type0_font(font)
        .base_font(name)
        .encoding_predefined(Name(b"Identity-H"))
        .descendant_font(cid)
        .to_unicode(letters);

    let mut cid = pdf.cid_font(cid);
    cid.subtype(CidFontType::Type2).base_font(name).system_info(IDENTITY).font_descriptor(descriptor);
    cid.cid_to_gid_map_predefined(Name(b"Identity"));
    let (mut widths, mut map) = (cid.widths(), UnicodeCmap::<u16>::new(Name(b"Letters"), IDENTITY));
    for (&glyph, &letter) in glyphs {
        widths.consecutive(glyph, [in_thousandths(face.h_advance_unscaled(face.glyph_id(letter)))]);
        map.pair(glyph, letter);
    }
    widths.finish();
    cid.finish();
    pdf.cmap(letters, &map.finish());

    let [ascent, descent] = [face.ascent_unscaled(), face.descent_unscaled()].map(in_thousandths);
    let mut about = pdf.font_descriptor(descriptor);
    about.name(name).flags(FontFlags::SYMBOLIC).bbox(Rect::new(0.0, descent, 1000.0, ascent)).font_file2(file);
    about.italic_angle(0.0).ascent(ascent).descent(descent).cap_height(ascent).stem_v(60.0);
    about.finish();
    let bytes = face.font_data();
    pdf.stream(file, &deflate(bytes)).filter(Filter::FlateDecode).pair(Name(b"Length1"), bytes.len() as i32);
    font
}
