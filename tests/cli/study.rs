//! Studies on this machine.

use factorflow_data::{Cache, DataConfig, Dataset, Progress};

use crate::scratch::{Scratch, wait_until};

/// A name that is markup in HTML, Markdown, LaTeX, a spreadsheet and a shell.
pub(crate) const NASTY: &str = "=<img src=x onerror=document.title=1>$(touch y) 'a' \\b|_%&";

/// Three rows of two seeds on `shapes`, of which two rows share a first stage.
pub(crate) fn study_text() -> String {
    let name = serde_json::to_string(NASTY).unwrap();
    format!(
        r#"title = {name}
datasets = ["shapes"]
seeds = [1, 2]
scores = ["dci", "mig"]
compare = [["smoke, loss.orthogonality=0", "smoke, loss.orthogonality=1"]]

[[methods]]
preset = "smoke"
sweep = {{ loss.orthogonality = [0, 1] }}

[[methods]]
name = {name}
preset = "ada-gvae-rooms-small"
set = {{ data.size = 8, train.steps = 20 }}

[[published]]
source = "A paper"
rows = {{ GAN = {{ shapes = ["0.50 ± 0.25", "-"] }}, {name} = {{ shapes = ["0.1", "0.2"] }} }}
"#
    )
}

pub(crate) fn with_study() -> Scratch {
    let scratch = Scratch::with_shapes();
    scratch.write("mine.toml", study_text());
    scratch
}

fn cells(csv: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect()
}

#[test]
fn a_study_trains_what_is_missing_and_its_cells_are_its_runs_scores() {
    let scratch = with_study();
    assert!(scratch.ok("study mine.toml --dry-run").out.ends_with("6 runs: 0 done, and 6 to train or score\n"));
    assert!(scratch.ok("study mine.toml --table").out.contains("- (n=0)"));
    assert!(!scratch.path("studies").exists());

    scratch.ok("study mine.toml --seeds 1");
    let printed = scratch.ok("study mine.toml --devices cpu,cpu");
    assert!(printed.log.contains("6 runs: 3 done") && printed.log.matches("starting").count() == 3, "{}", printed.log);
    assert_eq!(printed.out, scratch.text("studies/mine/table.md"));
    assert_eq!(printed.out, scratch.ok("study studies/mine --table").out);
    let runs = scratch.list("studies/mine/runs");
    let trained_a_stage =
        |run: &&String| scratch.text(&format!("studies/mine/runs/{run}/log.jsonl")).contains("autoencoder");
    assert_eq!(runs.iter().filter(trained_a_stage).count(), 1);

    let [a, b] = [1, 2].map(|seed| {
        scratch
            .ok(&format!("train smoke --set data.source=shapes --set loss.orthogonality=1 --seed {seed} --out {seed}"));
        scratch.ok(&format!("evaluate {seed} --metrics mig"));
        scratch.json(&format!("{seed}/scores.json"))["scores"]["mig"].as_f64().unwrap()
    });
    let cells = cells(&scratch.ok("study mine.toml --table --format csv").out);
    let [value, deviation] = [4, 5].map(|column| cells[3][column].parse::<f64>().unwrap());
    assert_eq!([&cells[3][0], &cells[3][3], &cells[3][6]], ["smoke, loss.orthogonality=1", "mig", "2"]);
    assert!(a != b && (value - (a + b) / 2.0).abs() < 1e-12 && (deviation - (a - b).abs() / 2f64.sqrt()).abs() < 1e-12);
    assert_eq!([&cells[4][0], &cells[4][1]], [&format!("'{NASTY}"), "true"]);
    assert_eq!(
        cells[8].iter().take(8).collect::<Vec<_>>().join("|"),
        "GAN|false|shapes|dci.disentanglement|0.5|0.25||published: A paper"
    );
    assert!(printed.out.contains("GAN, published (1)") && printed.out.contains(" † ") && printed.out.contains("95%"));
    assert!(scratch.text("studies/mine/table.tex").contains(r"\textbackslash{}b$|$\_\%\&"));

    scratch.refuses(1, "study mine.toml --set model.units=3", &["different experiment", "model.units", "--out"]);
    assert!(scratch.ok("study mine.toml --set train.steps=31").log.contains("6 runs: 0 done"));
    assert!(scratch.ok("study mine.toml --table").out.contains("train.steps=31"));
}

#[test]
fn a_failed_run_is_reported_and_the_others_go_on() {
    let scratch = with_study();
    scratch.write("studies/mine/runs/smoke-loss.orthogonality=0-shapes-seed1/notes.txt", "mine");
    scratch.refuses(1, "study mine.toml", &["studies/mine holds other files"]);
    scratch.write("studies/mine/logs/.keep", "");
    scratch.write("studies/mine/.lock", "");
    let printed = scratch.exits(1, "study mine.toml");
    assert!(printed.log.contains("seed1.log:") && printed.log.contains("holds other files"), "{}", printed.log);
    assert!(printed.out.contains("(n=1)") && printed.out.contains("Failed") && printed.log.contains("1 of 6 runs"));
    assert!(
        scratch
            .text("studies/mine/report.html")
            .contains("href=\"logs/smoke-loss.orthogonality%3D0-shapes-seed1.log\"")
    );

    scratch.remove("studies/mine/runs/smoke-loss.orthogonality=0-shapes-seed1");
    let printed = scratch.ok("study mine.toml");
    assert!(printed.log.contains("5 done") && !printed.out.contains("(n=1)") && !printed.out.contains("Failed"));
}

#[test]
fn the_runs_of_a_killed_study_save_and_stop() {
    let (scratch, run) = (with_study(), "studies/mine/runs/smoke-loss.orthogonality=1-shapes-seed1");
    let endless = "study mine.toml --devices cpu,cpu --set train.steps=1000000 --set train.save_every=1000000";
    let mut study = scratch.start(endless);
    wait_until("a run trains", || scratch.text(&format!("{run}/log.jsonl")).contains("main"));
    scratch.refuses(1, endless, &["another process", "--table"]);
    study.kill().unwrap();
    study.wait().unwrap();
    let stopped = |run: &String| scratch.text(&format!("studies/mine/runs/{run}/run.json")).contains("stopped");
    wait_until("the runs stop", || scratch.list("studies/mine/runs").iter().all(stopped));
    assert_eq!(scratch.list(&format!("{run}/checkpoints")).len(), 1);
}

#[test]
fn a_wrong_study_is_refused_before_anything_is_written() {
    let scratch = with_study();
    let cases = [
        ("seeds = [1, 2]", "seed = [1, 2]", "line 3"),
        ("seeds = [1, 2]", "seeds = []", "`seeds` is empty"),
        ("seeds = [1, 2]", "seeds = [1, 1]", "share the folder"),
        ("\"mig\"]", "\"dci.total\"]", "dci.completeness"),
        ("\"smoke\"", "\"smok\"", "`smoke`"),
        ("[0, 1]", "[0, -1]", "`loss.orthogonality` is -1"),
        ("[0, 1]", "0", "a list of values"),
        ("[0, 1]", "[0, 2]", "`compare`"),
        ("data.size", "time.shift", "unknown key `time.shift`"),
        ("data.size", "seed", "cannot be set\nhint: --seeds"),
        ("\"0.1\", ", "", "a list of 2 figures"),
    ];
    for (right, wrong, message) in cases {
        scratch.write("wrong.toml", study_text().replace(right, wrong));
        scratch.refuses(2, "study wrong.toml", &["wrong.toml", message]);
    }
    scratch.refuses(2, "study mine.toml --set train.step=3", &["`train.steps`"]);
    scratch.refuses(2, "study mine.toml --set loss.orthogonality=3", &["is swept"]);
    scratch.refuses(2, "study flow-table-5", &["flow-table-4"]);
    assert!(!scratch.path("studies").exists());
}

struct Quiet;

impl Progress for Quiet {
    fn update(&self, _: &str, _: u64, _: Option<u64>) {}
}

#[test]
fn every_built_in_study_runs_for_a_few_steps() {
    // A corner of the built-in rooms, since scoring all of them for each run would take minutes.
    let scratch = Scratch::new();
    let rooms = DataConfig { size: 16, ..DataConfig::new("rooms") };
    let rooms = Dataset::open(&rooms, &Cache::at(scratch.path("cache")), &Quiet).unwrap();
    let labels = rooms.labels().unwrap().values();
    let rows: Vec<usize> = (0..rooms.len()).filter(|&row| labels.row(row).iter().all(|&level| level < 2.0)).collect();
    let pixels: Vec<f32> = rooms.images(&rows).into_iter().map(f32::from).collect();
    scratch.write_npy("rooms.npy", &[rows.len(), 16, 16, 3], &pixels);
    let line = |&row: &usize| labels.row(row).iter().map(f64::to_string).collect::<Vec<_>>().join(",") + "\n";
    scratch.write(
        "labels.csv",
        "elevation,azimuth,object,d,e,f\n".to_owned() + &rows.iter().map(line).collect::<String>(),
    );

    let listed = scratch.ok("presets").out;
    let studies: Vec<_> = listed.lines().skip_while(|line| !line.starts_with("study")).skip(2).collect();
    assert_eq!(
        studies.len(),
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/crates/study/studies")).unwrap().count()
    );
    for study in studies.iter().map(|line| line.split(' ').next().unwrap()) {
        let text = scratch.ok(&format!("presets {study}")).out;
        let mut sets =
            "train.steps=3 train.batch=4 model.encoder.widths=4,4 model.encoder.hidden=8 data.size=16".to_owned();
        sets += match text.contains("faust") {
            true => {
                " data.source=bodies model.mesh.vertices=16 model.mesh.points=8 model.mesh.hidden=8 model.mesh.decoder=8"
            }
            false => " data.source=rooms.npy data.labels=labels.csv",
        };
        if ["flow", "quickstart", "standard"].iter().any(|name| text.contains(&format!("preset = \"{name}"))) {
            sets += " autoencoder.perceptual=0 autoencoder.discriminator=4 \
                     autoencoder.steps=2 autoencoder.batch=4 autoencoder.widths=8,8 autoencoder.groups=4 sample.solver=euler \
                     sample.steps=1 model.encoder.stem=0 model.unet.width=8 model.unet.groups=4 model.unet.heads=2 \
                     model.unet.multipliers=1 model.unet.attention=1 model.unet.blocks=1";
        }
        let generator = "generator.train.steps=2 generator.train.batch=4 \
                         generator.width=64 generator.widths=8,8 generator.discriminator=8,8 model.inverse=8";
        let base = "base.train.steps=2 base.train.batch=4 base.unet.width=8 base.unet.groups=4 \
                    base.unet.heads=2 base.unet.multipliers=1 base.unet.attention=1 base.unet.blocks=1 model.decoded=2";
        for (preset, more) in [
            ("disco", generator),
            ("disdiff", base),
            ("fdae", "model.masks=8 model.encoder.blocks=1"),
            ("dava", "model.decoder.widths=4,4"),
        ] {
            if text.contains(&format!("preset = \"{preset}")) {
                sets += &format!(" {more}");
            }
        }
        let sets: String = sets.split_whitespace().map(|set| format!(" --set {set}")).collect();
        let table = scratch.ok(&format!("study {study} --seeds 0 --devices cpu,cpu --format csv{sets}")).out;
        for cell in cells(&table).iter().filter(|cell| &cell[7] == "measured") {
            assert!(&cell[6] == "1" || cell[8].contains(&format!("{} is left out", &cell[3])), "{study}: {cell:?}");
        }
        assert_eq!(table.contains("published: "), text.contains("[[published]]"), "{study}");
    }
}

#[test]
fn a_method_can_have_a_representation_of_its_own() {
    let scratch = with_study();
    let study = "datasets = ['shapes']\nseeds = [0]\nscores = ['mig']\n[[methods]]\npreset = 'smoke'\n";
    for (line, representation) in [("", "pca"), ("representation = 'scalars'", "scalars")] {
        scratch.write("one.toml", format!("{study}{line}"));
        scratch.ok("study one.toml --out s");
        let scores = scratch.json("s/runs/smoke-shapes-seed0/study-scores.json");
        assert_eq!(scores["protocol"]["representation"], representation);
    }
    scratch.write("one.toml", format!("{study}representation = 'other'"));
    scratch.refuses(2, "study one.toml --out s", &["pca, pca36, sum, scalars or flat"]);
}
