use super::*;

fn overrides(sets: &[&str]) -> Vec<(String, String)> {
    sets.iter().map(|set| set.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into())).collect()
}

fn smoke(sets: &[&str]) -> Result<Config, String> {
    Config::load("smoke", &overrides(sets)).map_err(|error| error.to_string())
}

fn from_text(text: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.toml");
    std::fs::write(&path, text).unwrap();
    Config::load(path.to_str().unwrap(), &[]).map_err(|error| error.to_string())
}

#[test]
fn every_preset_resolves_to_text_that_resolves_to_itself() {
    for preset in Preset::ALL {
        let resolved = Config::load(preset.name, &[]).unwrap().to_toml();
        assert_eq!(from_text(&resolved).unwrap().to_toml(), resolved, "{}", preset.name);
    }
}

#[test]
fn the_manual_lists_every_key() {
    let read = |page| std::fs::read_to_string(format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let manual = read("config") + &read("data");
    for key in registry().methods().flat_map(|method| from_text(&format!("method = '{method}'")).unwrap().keys()) {
        // These tables have the keys of others.
        let key = key.replace("base.unet.", "model.unet.").replace("base.diffusion.", "diffusion.");
        let short = ["data.", "base.train.", "generator.train."].iter().find_map(|table| key.strip_prefix(table));
        let short = short.unwrap_or(&key);
        assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("`{short}`")), "{key}");
    }
}

#[test]
fn an_unknown_key_gets_its_line_and_the_nearest_valid_one() {
    let cases = [
        ("seed = 1\n\n[train]\nstep = 5\n", 4, "train.steps"),
        ("[train]\nlr = 0.1\n", 2, "train.learning_rate"),
        ("[train]\nbatch_size = 4\n", 2, "train.batch"),
        ("[Train]\nSteps = 5\n", 2, "train.steps"),
        ("steps = 5\n", 1, "train.steps"),
        ("[model]\r\nunet = { heds = 2 }\r\n", 2, "model.unet.heads"),
        ("\u{feff}[model]\northogonality = 0\n", 2, "loss.orthogonality"),
        ("[data]\nlabel = \"a.csv\"\n", 2, "data.labels"),
    ];
    for (text, line, nearest) in cases {
        let message = from_text(text).unwrap_err();
        assert!(message.contains(&format!("mine.toml, line {line}:")), "{message}");
        assert!(message.ends_with(&format!("`{nearest}`")), "{message}");
    }
}

#[test]
fn a_wrong_value_gets_its_key_and_where_it_was_set() {
    let message = from_text("[train]\nsteps = 5\nbatch = \"many\"\n").unwrap_err();
    assert!(message.contains("line 3") && message.contains("`train.batch`"), "{message}");
    assert!(from_text("[train\n").unwrap_err().contains("line 1"));
    let wrong = [
        "train.steps=0",
        "train.steps=-1",
        "train.steps=1.5",
        "train.batch=1",
        "train.keep=1",
        "train.log_every=0",
        "train.learning_rate=nan",
        "train.learning_rate=inf",
        "train.precision=half",
        "loss.orthogonality=-1",
        "model.units=0",
        "model.unet.heads=3",
        "model.unet.groups=0",
        "model.unet.multipliers=[]",
        "model.encoder.widths=8,8,8,8,8",
        "evaluate.metrics=dcy",
        "method=gan",
        "train=3",
    ];
    for set in wrong {
        let message = smoke(&[set]).unwrap_err();
        assert!(message.starts_with(&format!("override {set}: ")), "{message}");
    }
    assert!(smoke(&["data.size=18"]).unwrap_err().contains("data.size"));
    assert!(smoke(&["model.unet.width=8192", "model.unet.multipliers=8192,8192"]).unwrap_err().contains("limit"));
}

#[test]
fn overrides_are_read_as_people_type_them() {
    let config =
        smoke(&["train.steps=3e4", "loss.orthogonality=0", "evaluate.metrics=dci, mig", "data.source=2024"]).unwrap();
    assert_eq!(config.0.common().train.steps, 30_000);
    assert_eq!(config.0.common().evaluate.metrics, ["dci", "mig"]);
    assert_eq!(std::path::Path::new(&config.data().source), std::env::current_dir().unwrap().join("2024"));
    assert!(config.to_toml().contains("orthogonality = 0.0"));
    assert_eq!(smoke(&["data.crop=0,1,16,8"]).unwrap().data().crop, Some([0, 1, 16, 8]));
}

#[test]
fn paths_in_a_file_are_relative_to_it() {
    let config = from_text("[data]\nsource = \"images\"\n").unwrap();
    let source = std::path::Path::new(&config.data().source);
    assert!(source.starts_with(std::env::temp_dir()) && source.ends_with("images"), "{source:?}");
}

#[test]
fn only_changes_to_the_experiment_are_differences() {
    let differences = |sets| smoke(sets).unwrap().0.differences(&smoke(&[]).unwrap().0);
    assert!(differences(&["train.steps=31", "train.micro_batch=2", "train.save_every=1", "sample.steps=2"]).is_empty());
    assert_eq!(differences(&["train.steps=29"]), ["  train.steps is 30 there, and 29 here"]);
    assert_eq!(differences(&["seed=1", "model.unet.dropout=0", "autoencoder.steps=21"]).len(), 3);
}

#[test]
fn a_method_has_its_own_keys_and_defaults() {
    let resolved = from_text("method = 'beta-vae'\n[model.encoder]\nhidden = [8]\n").unwrap().to_toml();
    assert!(
        ["kernels = [4, 4, 2, 2]", "hidden = [8]", "steps = 300000", "kl = 4.0"]
            .iter()
            .all(|line| resolved.contains(line))
    );
    for (method, key) in
        [("beta-vae", "loss.total_correlation"), ("encdiff", "model.routing_width"), ("flow", "pairs.distinct")]
    {
        let message = from_text(&format!("method = '{method}'\n{key} = 1\n")).unwrap_err();
        assert!(message.contains(&format!("line 2: unknown key `{key}`")), "{message}");
    }
}

#[test]
fn a_file_can_extend_a_preset() {
    let extended = from_text("extends = 'smoke'\nmodel.unet.heads = 4\n").unwrap();
    assert_eq!(extended.to_toml(), smoke(&["model.unet.heads=4"]).unwrap().to_toml());
    assert!(from_text("extends = 'smok'\n").unwrap_err().contains("`smoke`"));
}
