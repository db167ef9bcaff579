//! Labels in names, labels with gaps, and learning from a few.

use std::fs;

use crate::scratch::{Scratch, train};

#[test]
fn labels_in_paths_give_the_scores_of_a_table() {
    let scratch = Scratch::trained();
    for line in &scratch.lines("shapes/labels.csv")[1..] {
        let [file, colour, x, y] = line.split(',').collect::<Vec<_>>()[..] else { unreachable!() };
        scratch.write(&format!("named/{}-{colour}/{x}_0{y}.PNG", &file[..2]), scratch.read(&format!("shapes/{file}")));
    }
    scratch.write("named/notes/sketch.png", scratch.read("shapes/00.png"));
    let named = r"evaluate run --metrics mig --data named --set data.labels_from=(?<colour>[a-z]+)/(?<x>\d)_(?<y>\d+)";
    scratch.refuses(1, named, &["data.labels_from", "notes/sketch.png", "data.include"]);
    let expected = &scratch.printed("evaluate run --metrics mig")["scores"];
    assert_eq!(&scratch.printed(&format!("{named} --set data.include=*_*.png"))["scores"], expected);
    assert_eq!(&scratch.printed(&format!("{named} --set data.label_gaps=true"))["scores"], expected);

    let preview = "data preview named --out preview.png --set";
    assert!(scratch.ok(&format!("{preview} data.include=*red,*blue/0_*")).out.contains("20 rows"));
    scratch.refuses(1, &format!("{preview} data.include=*.gif"), &["matches no path", "notes/sketch.png"]);
    scratch.refuses(1, &format!("{preview} data.labels_from=(red)"), &["no named group"]);
    scratch.refuses(1, "data preview rooms --out preview.png --set data.include=a", &["rooms is none"]);
}

#[test]
fn a_key_picks_the_columns_that_are_factors() {
    let scratch = Scratch::with_shapes();
    scratch.write("shapes/labels.csv", scratch.text("shapes/labels.csv").replace("00.png,red,0", "00.png,red,"));
    let preview = |data: &str, factors: &str| format!("data preview {data} --out a.png --set data.factors={factors}");
    assert!(scratch.ok(&preview("shapes", "Y,colour")).out.contains("factors: y (4), colour (3)"));
    assert!(scratch.ok(&preview("rooms", "shape")).out.contains("factors: shape (4)\n"));
    scratch.refuses(1, &preview("shapes", "z"), &["no column `z`", "file, colour, x, y"]);
    scratch.refuses(1, &preview("shapes", "x"), &["line 2", "has no value"]);
}

#[test]
fn a_few_labels_put_a_factor_in_its_unit_for_rows_that_have_none() {
    let scratch = Scratch::with_tints();
    fs::rename(scratch.path("shapes/labels.csv"), scratch.path("all.csv")).unwrap();
    let some = scratch.lines("all.csv").into_iter().enumerate().filter(|(line, _)| line % 3 != 2).map(|(_, line)| line);
    scratch.write("some.csv", some.collect::<Vec<_>>().join("\n").replace("00.png,red,0", "00.png,,NA"));

    let vae = "train beta-vae-rooms-small --set data.source=shapes --set data.size=16 --set train.steps=300";
    for (run, command) in [
        ("flow", train("flow", "--set train.steps=600 --set train.ema=0 --set train.save_every=600")),
        ("vae", format!("{vae} --out vae")),
    ] {
        scratch.ok(&format!("{command} --set data.labels=some.csv --set supervise.units.y=2 --set evaluate.metrics="));
        scratch.ok(&format!("encode {run} --representation scalars --out codes.npy"));
        let codes = factorflow_data::read_features(scratch.path("codes.npy")).unwrap();
        let unit = codes.column(2).to_owned().into_shape_with_order([12, 4]).unwrap();
        let within = unit.var_axis(ndarray::Axis(0), 0.0).mean().unwrap() / unit.var(0.0);
        assert!(within < 0.1, "{run}: {within} of the variance is within the values of y");
    }
    let report = scratch.printed("evaluate vae --metrics mig");
    assert!(report["protocol"]["rows"] == 31 && report["protocol"]["model"]["uses_labels"] == true);

    let unsupervised = train("other", "--set data.labels=some.csv");
    scratch.refuses(1, &format!("{unsupervised} --set data.factors=y"), &["has no line for", "data.label_gaps"]);
    scratch.refuses(2, &format!("{unsupervised} --set supervise.units.x=4"), &["supervise.units.x", "from 0 to 3"]);
    scratch.refuses(2, &format!("{unsupervised} --set supervise.units.z=0"), &["The factors are colour, x, y"]);
    scratch.refuses(
        2,
        &format!("{unsupervised} --set supervise.units.x=0 --set supervise.rows=2"),
        &["label more rows"],
    );
}
