//! A run's page. It is made from the run's folder alone, without the data.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use factorflow_core::{
    Groups, Model, On, Traversal,
    score::{Matches, stored_scores, stored_scores_on},
    write_atomically,
};
use factorflow_report::{Chart, Curve, PAGE_FILE, Page, Picture, Sheet, shade};
use ndarray::Axis;
use serde_json::Value;

use crate::{
    figures::{number, quick_sampler},
    groups::{GROUP_COLUMNS, Measured},
    shown::Shown,
    swaps::{Group, least_mover},
};

/// The most units that are traversed, with the frames of each, and the images whose routing is drawn.
const UNITS: usize = 32;
const FRAMES: usize = 7;
const ROUTED: usize = 6;

/// Writes the page into the run's folder.
pub(crate) fn report_run(model: &Model) -> Result<PathBuf> {
    let (run, config) = (model.folder(), model.config());
    let name = std::path::absolute(run)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut page = Page::new(&name);
    page.text(&format!(
        "{} on {}, with {} units and seed {}, at step {} of {}. It learns from {}.",
        config.method(),
        Path::new(&config.data().source).file_name().unwrap_or_default().display(),
        model.units(),
        config.seed(),
        model.step(),
        config.steps(),
        match (config.uses_pairs(), config.uses_labels()) {
            (true, true) => "pairs that differ in few factors, and some labels",
            (true, false) => "pairs that differ in few factors",
            (false, true) => "the data and some labels",
            (false, false) => "the data alone, without labels",
        },
    ));
    model.provenance().iter().for_each(|sentence| page.text(&format!("Its {sentence}.")));
    let stored = |page: &mut Page, description: &str, name: &str| {
        fs::read(model.figures().join(name)).map(|png| page.png(description, &png)).is_ok()
    };

    page.heading("Scores");
    let read = |path: PathBuf| Some((serde_json::from_slice::<Value>(&fs::read(&path).ok()?).ok()?, path));
    let scores = stored_scores(model, &[]).and_then(read);
    if let Some((scores, path)) = &scores {
        add_scores(&mut page, scores);
        if let Ok(png) = fs::read(path.with_file_name("figures").join("heatmap.png")) {
            page.png("Codes against factors", &png);
        }
        stored(&mut page, "Subspaces", "subspaces.png");
    }
    let parts = [(On::Holdout, "On the held-out rows"), (On::Train, "On the rows that it learned from")];
    let parts: Vec<_> =
        parts.into_iter().filter_map(|(on, title)| Some((title, stored_scores_on(model, on)?))).collect();
    for (title, scores) in &parts {
        page.subheading(title);
        add_scores(&mut page, scores);
    }
    if scores.is_none() && parts.is_empty() {
        page.text("These weights have not been scored. `factorflow evaluate` does that.");
    }

    add_curves(&mut page, model);

    page.heading("Swaps");
    if scores.is_some() {
        stored(&mut page, "Swaps of factors", "swap-factors.png");
    }
    if !stored(&mut page, "Swaps of units", &format!("swap-{:08}.png", model.step()))
        && !stored(&mut page, "Swaps", "swap.png")
    {
        page.text("None are drawn yet. `factorflow swap` does that.");
    }
    page.heading("Groups");
    add_groups(&mut page, model)?;
    let groups = Group::each_subspace(model, Matches::stored(model).as_ref());
    let groups = &groups[..groups.len().min(UNITS)];
    page.heading("Traversals");
    page.png("Traversals", &traversals(model, groups)?.to_png()?);
    if let Some(maps) = routing_maps(model, groups)? {
        page.heading("Routing");
        page.png("Routing maps", &maps.to_png()?);
    }

    page.heading("Repeating it");
    page.text("From the folder that holds the run:");
    let [file, again] = [format!("./{name}/config.toml"), format!("./{name}-again")];
    page.code(&shlex::try_join(["factorflow", "train", &file, "--out", &again])?);
    page.code(&config.to_toml());

    let path = run.join(PAGE_FILE);
    write_atomically(&path, page.to_html().as_bytes())?;
    Ok(path)
}

fn add_curves(page: &mut Page, model: &Model) {
    let (scores, mut losses): (Vec<_>, Vec<_>) =
        Curve::of_run(model.folder()).into_iter().partition(|curve| curve.part == Some(Curve::SCORES));
    let held_out: Vec<_> = losses.extract_if(.., |curve| curve.part.is_some()).collect();
    if !scores.is_empty() {
        page.subheading("During training");
        page.charts(&scores.iter().map(|curve| Chart::curves(&curve.term, &[(0, &curve.points)])).collect::<Vec<_>>());
    }
    page.heading("Losses");
    page.text("Against steps. `loss` is the weighted sum, and each term is shown before its weight.");
    if !held_out.is_empty() {
        page.legend(&["training".to_owned(), "held out, with each weight at the end of its schedule".to_owned()]);
    }
    for stage in losses.chunk_by(|a, b| a.stage == b.stage).rev() {
        let chart = |curve: &Curve| {
            let twin = held_out.iter().filter(|other| other.stage == curve.stage && other.term == curve.term);
            let both: Vec<_> = [curve].into_iter().chain(twin).map(|curve| &curve.points[..]).enumerate().collect();
            Chart::curves(&curve.term, &both)
        };
        page.subheading(&format!("The {} stage", stage[0].stage));
        page.charts(&stage.iter().map(chart).collect::<Vec<_>>());
    }
}

fn add_scores(page: &mut Page, stored: &Value) {
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let cell = |value: &Value| value.as_f64().map_or("-".to_owned(), number);
    let protocol = &stored["protocol"];
    let row = |(key, value): (String, Value)| {
        let remarks = [
            protocol["spread"][&key]["deviation"].as_f64().map(|deviation| format!(" ± {}", number(deviation))),
            protocol["shuffled"][&key].as_f64().map(|level| format!(" (shuffled: {})", number(level))),
            protocol["unsound"][&key].as_str().map(|_| " (unsound)".to_owned()),
        ];
        vec![key, remarks.into_iter().flatten().fold(cell(&value), |cell, remark| cell + &remark)]
    };
    let rows: Vec<_> = entries(&stored["scores"]).into_iter().map(row).collect();
    page.table(&["score".to_owned(), "value".to_owned()], &rows);
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let earlier = list(&protocol["earlier"]).into_iter().flat_map(|earlier| list(&earlier["protocol"]["warnings"]));
    let warnings = earlier.chain(list(&protocol["warnings"])).filter_map(|warning| warning.as_str().map(str::to_owned));
    warnings.collect::<BTreeSet<_>>().iter().for_each(|warning| page.text(&format!("Warning: {warning}.")));

    let per_factor = entries(&protocol["per_factor"]);
    if let Some(first) = per_factor.values().next() {
        let header: Vec<_> = ["factor".to_owned()].into_iter().chain(per_factor.keys().cloned()).collect();
        let row =
            |name: &String| [name.clone()].into_iter().chain(per_factor.values().map(|all| cell(&all[name]))).collect();
        page.table(&header, &entries(first).keys().map(row).collect::<Vec<_>>());
    }
    if let Some(held_out) = protocol["model"]["trained_on"]["holdout"]["rows"].as_u64() {
        page.text(&format!("These are of {} rows. The run held out {held_out}.", protocol["dataset"]["rows"]));
    }
    for caveat in protocol["dataset"]["caveats"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        page.text(&format!("The data is {caveat}."));
    }
    for (key, reason) in entries(&protocol["skipped"]) {
        page.text(&format!("{key} is left out: {}", reason.as_str().unwrap_or_default()));
    }
    page.folded("Protocol", &format!("{protocol:#}"));
}

fn add_groups(page: &mut Page, model: &Model) -> Result<()> {
    match Groups::stored(model) {
        Ok(Some(groups)) => {
            let measured = Measured::new(model, groups, &())?;
            page.table(&GROUP_COLUMNS.map(str::to_owned), &measured.rows());
            page.png("Swaps of groups", &measured.sheet()?.render().to_png()?);
        }
        Ok(None) => page.text("None are found yet for these weights. `factorflow groups` does that."),
        Err(error) => {
            tracing::warn!("{error}");
            page.text("The run's groups.toml cannot be used. `factorflow groups` says why.");
        }
    }
    Ok(())
}

fn traversals(model: &Model, groups: &[Group]) -> Result<Picture> {
    let mut traversal = Traversal::new(model.remembered(0), FRAMES);
    traversal.jointly = true;
    let row = |group: &Group| {
        let frames = model.traverse(&traversal, &group.units, 0, &quick_sampler(model))?;
        let frames = Shown::of(model, &frames);
        Ok((group.label.clone(), frames.into_iter().map(|shown| shown.picture).collect()))
    };
    let title = format!("One {} at a time moves over its range in the data", least_mover(model));
    Ok(Sheet { title, columns: Vec::new(), rows: groups.iter().map(row).collect::<Result<_>>()? }.render())
}

fn routing_maps(model: &Model, groups: &[Group]) -> Result<Option<Picture>> {
    let indices: Vec<usize> = (0..ROUTED).collect();
    let sampler = quick_sampler(model);
    let images = model.generate(model.remembered_rows(0..ROUTED).view(), &indices, 0, &sampler)?;
    let Some(shares) = model.routing(&images, 0) else { return Ok(None) };
    let mut rows =
        vec![("image".to_owned(), Shown::of(model, &images).into_iter().map(|shown| shown.picture).collect())];
    let shares: Vec<_> = groups.iter().map(|group| shares.select(Axis(3), &group.units).sum_axis(Axis(3))).collect();
    let top = shares.iter().flatten().fold(0.0, |top: f32, &share| top.max(share));
    for (group, shares) in groups.iter().zip(&shares) {
        rows.push((group.label.clone(), shares.outer_iter().map(|image| shade(image, top)).collect()));
    }
    let title = format!(
        "Each {}'s share of the velocity\nAt each position of the latent, from 0 (pale) to {top:.2} (dark).",
        least_mover(model)
    );
    Ok(Some(Sheet { title, columns: Vec::new(), rows }.render()))
}
