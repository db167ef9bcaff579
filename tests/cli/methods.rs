//! One test that every method passes, and what the methods that learn from pairs ask of their data.

use factorflow_data::read_codes;

use crate::scratch::{Scratch, wait_until};

pub(crate) const METHODS: [&str; 8] =
    ["flow", "flow-pmp", "encdiff", "pmp", "beta-vae", "beta-tcvae", "factor-vae", "ada-gvae"];

const BACKBONE: &str = "
data.size = 16
model = { units = 4, encoder = { widths = [8, 8], hidden = [16] }, decoder = { hidden = [16], widths = [8, 8] } }
train = { batch = 8, learning_rate = 2e-3 }
";
/// Every term comes in before the run ends.
const SCHEDULE: &str = "subspaces = { start = 4, distance_at = 20, consistency_at = 24, ramp = 4, epoch = 2 }\n";

/// Writes a tiny config, and gives the command that trains it.
pub(crate) fn tiny(scratch: &Scratch, method: &str, data: &str) -> String {
    let text = match method {
        "flow" => "extends = 'smoke'".to_owned(),
        "flow-pmp" => {
            format!("extends = 'smoke'\n{SCHEDULE}loss = {{ sparsity = 0.1, consistency = 1, regularisation = 0.01 }}")
        }
        "encdiff" => scratch
            .ok("presets smoke")
            .out
            .replace("method = \"flow\"", "")
            .replace("routing_width = 8", "")
            .replace("euler", "ddim"),
        "pmp" => format!("{BACKBONE}{SCHEDULE}"),
        "factor-vae" => format!("{BACKBONE}discriminator.hidden = [16, 16]"),
        _ => BACKBONE.to_owned(),
    };
    scratch.write("tiny.toml", format!("method = '{method}'\n{text}"));
    let steps = "--set train.steps=40 --set train.save_every=7 --set train.log_every=1";
    format!("train tiny.toml --device cpu --set data.source={data} {steps}")
}

/// `terms` are all that are ever logged, and `width` is that of a unit's code.
fn works(method: &str, terms: &[&str], width: usize, representation: &str) {
    let scratch = Scratch::with_shapes();
    let train = tiny(&scratch, method, "shapes");
    scratch.ok(&format!("{train} --out unbroken"));
    let (log, prefix) = (scratch.text("unbroken/log.jsonl"), ["stage", "step", "seconds", "learning_rate", "loss"]);
    let main = log.lines().filter(|line| line.contains("\"main\""));
    let keys = main
        .flat_map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).unwrap().into_iter().map(|entry| entry.0));
    let logged: std::collections::BTreeSet<String> = keys.filter(|key| !prefix.contains(&key.as_str())).collect();
    assert_eq!(logged, terms.iter().map(|&term| term.to_owned()).collect());

    // The first process stops short, so that there is a resumption even if the kill comes too late.
    scratch.ok(&format!("{train} --out run --set train.steps=7"));
    let mut child = scratch.start(&format!("{train} --out run"));
    wait_until("step 17", || scratch.text("run/log.jsonl").contains("\"stage\":\"main\",\"step\":17,"));
    child.kill().unwrap();
    child.wait().unwrap();
    scratch.ok(&format!("{train} --out run"));
    // Only the first run trains the first stage, so only its log has that.
    let [resumed, unbroken] = ["run", "unbroken"].map(|run| scratch.learned(run));
    assert!(resumed.0 == unbroken.0 && resumed.1 == unbroken.1[unbroken.1.len() - 40..]);

    scratch.ok("export run --out shared");
    scratch.ok("encode shared --out codes.npy");
    assert_eq!(read_codes(scratch.path("codes.npy")).unwrap().values.dim(), (48, 4, width));
    scratch.ok("sample shared --count 3 --out samples");
    assert_ne!(scratch.pixels("samples/000000.png"), scratch.pixels("samples/000001.png"));

    // With every unit swapped, only the target matters.
    scratch.ok("swap shared --source 0 --target 47 --units all --out from-0");
    scratch.ok("swap shared --source 20 --target 47 --units all --out from-20");
    assert_eq!(scratch.pixels("from-0/000000.png"), scratch.pixels("from-20/000000.png"));
    scratch.ok("swap shared --source 0 --target 47 --units 1 --out one");
    scratch.ok("traverse shared --input 0 --to 47 --frames 2 --out way");
    assert!(
        crate::scratch::largest_difference(&scratch.pixels("way/000003.png"), &scratch.pixels("one/000000.png")) <= 1
    );

    let evaluated = scratch.ok("evaluate shared --metrics dci,mig_km,swap,reconstruction --count 8 --json").out;
    let evaluated: serde_json::Value = serde_json::from_str(&evaluated).unwrap();
    for key in ["dci.disentanglement", "mig_km", "swap.success", "reconstruction"] {
        assert!((0.0..=1.0).contains(&evaluated["scores"][key].as_f64().unwrap()), "{key}");
    }
    assert_eq!(evaluated["protocol"]["representation"], representation);
    assert_eq!(evaluated["protocol"]["model"]["uses_pairs"], ["pmp", "flow-pmp", "ada-gvae"].contains(&method));
    assert_eq!(
        scratch.ok("subspaces shared").out.lines().filter(|line| line.contains('e') && line.contains('.')).count(),
        5
    );
    scratch.ok("report shared");
    assert_eq!(scratch.text("shared/report.html").contains("Routing maps"), method.starts_with("flow"));
}

#[test]
fn flow() {
    works("flow", &["flow", "orthogonality"], 8, "pca");
}

#[test]
fn flow_pmp() {
    works(
        "flow-pmp",
        &["flow", "orthogonality", "distance", "contrast", "sparsity", "consistency", "regularisation"],
        8,
        "pca",
    );
}

#[test]
fn encdiff() {
    works("encdiff", &["denoising"], 8, "scalars");
}

#[test]
fn pmp() {
    works("pmp", &["reconstruction", "distance", "sparsity", "consistency", "regularisation"], 10, "sum");
}

#[test]
fn beta_vae() {
    works("beta-vae", &["reconstruction", "kl"], 1, "scalars");
}

#[test]
fn beta_tcvae() {
    works("beta-tcvae", &["reconstruction", "kl", "total_correlation"], 1, "scalars");
}

#[test]
fn factor_vae() {
    works("factor-vae", &["reconstruction", "kl", "total_correlation", "discriminator"], 1, "scalars");
}

#[test]
fn ada_gvae() {
    works("ada-gvae", &["reconstruction", "kl"], 1, "scalars");
}

#[test]
fn pairs_come_from_a_table_or_from_labels_and_may_not_change() {
    let scratch = Scratch::with_shapes();
    let train = tiny(&scratch, "pmp", "shapes");
    scratch.refuses(1, &format!("{train} --out run --set pairs.groups=x+z"), &["`z`", "colour, x, y"]);
    scratch.ok(&format!("{train} --out grouped --set pairs.groups=x+y"));
    scratch.write("shapes/labels.csv", scratch.text("shapes/labels.csv").replace("00.png,red", "00.png,blue"));
    scratch.refuses(1, &format!("{train} --out grouped --set pairs.groups=x+y"), &["labels", "have changed"]);

    std::fs::remove_file(scratch.path("shapes/labels.csv")).unwrap();
    scratch.refuses(1, &format!("{train} --out run"), &["data.pairs", "data.labels"]);
    assert!(!scratch.path("run").exists());
    scratch.write("names.csv", "first,second\n00.png,01.png\n04.png,20.png\n");
    scratch.write("numbers.csv", "0;1\n4;20\n");
    scratch.write("others.csv", "0,1\n4,21\n");
    scratch.ok(&format!("{train} --out run --set data.pairs=names.csv"));
    scratch.ok(&format!("{train} --out run --set data.pairs=numbers.csv --set train.steps=41"));
    scratch.refuses(
        1,
        &format!("{train} --out run --set data.pairs=others.csv --set train.steps=42"),
        &["have changed"],
    );
}

#[test]
fn mined_pairs_owe_nothing_to_the_labels() {
    let scratch = Scratch::with_shapes();
    let train = tiny(&scratch, "pmp", "shapes") + " --set pairs.mined=3";
    scratch.refuses(1, &format!("{train} --out run --set pairs.groups=x+y"), &["pairs.mined", "pairs.groups"]);
    scratch.refuses(1, &format!("{train} --out run --set data.source=bodies"), &["pairs.mined", "meshes"]);
    scratch.ok(&format!("{train} --out labelled"));
    scratch.ok("evaluate labelled --metrics mig");
    assert_eq!(scratch.json("labelled/scores.json")["protocol"]["model"]["uses_pairs"], false);
    std::fs::remove_file(scratch.path("shapes/labels.csv")).unwrap();
    scratch.ok(&format!("{train} --out bare"));
    assert!(scratch.learned("labelled") == scratch.learned("bare"));
}
