//! Figures as SVG and PDF, with the rows and titles that the user chooses.

use crate::scratch::Scratch;

#[test]
fn every_figure_takes_the_formats_and_the_flags() {
    let scratch = Scratch::trained();
    scratch.ok("encode run --out codes.npy");
    for command in [
        "swap run --out",
        "traverse run --out",
        "sample run --out",
        "groups run --out",
        "subspaces run --out",
        "decode run --codes codes.npy --out",
        "evaluate run --metrics mig --plot",
    ] {
        scratch.ok(&format!("{command} a.svg --title R&D --rows 2,1 --row-titles <second>,first"));
        let svg = scratch.text("a.svg");
        let places = [">R&amp;D</text>", ">&lt;second&gt;</text>", ">first</text>"].map(|text| svg.find(text));
        assert!(places[0].is_some() && places.is_sorted() && !svg.contains("at step"), "{command}");
        scratch.ok(&format!("{command} a.PDF"));
        assert!(scratch.read("a.PDF").starts_with(b"%PDF"));
    }
    scratch.ok("swap run --count 3 --rows target,source --out a.svg");
    assert_eq!(scratch.text("a.svg").matches("<image").count(), 6);
    scratch.refuses(2, "swap run --rows pose --out a.svg", &["`pose`", "1 source", "3 unit 0"]);
    scratch.refuses(2, "swap run --title a --out folder", &["give a .png, .svg or .pdf"]);
}
