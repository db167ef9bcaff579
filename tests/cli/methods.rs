//! One test that every method passes, and what the methods that learn from pairs ask of their data.

use factorflow_data::read_codes;

use crate::scratch::{Scratch, wait_until};

pub(crate) const METHODS: [&str; 15] = [
    "flow",
    "flow-pmp",
    "encdiff",
    "pmp",
    "beta-vae",
    "beta-tcvae",
    "factor-vae",
    "ada-gvae",
    "dava",
    "dyga",
    "disdiff",
    "fdae",
    "closed-form",
    "ganspace",
    "disco",
];

const BACKBONE: &str = "
data.size = 16
model = { units = 4, encoder = { widths = [8, 8], hidden = [16] }, decoder = { hidden = [16], widths = [8, 8] } }
train = { batch = 8, learning_rate = 2e-3 }
";
const GAN: &str = "
data.size = 16
generator = { width = 8, widths = [8, 8, 8], discriminator = [8, 8], train = { steps = 10, batch = 4 } }
model = { units = 4, inverse = [16], encoder = { widths = [8, 8], hidden = [16] } }
train = { batch = 4, learning_rate = 2e-3 }
";
const DISDIFF: &str = "
data.size = 16
autoencoder = { widths = [8, 8], blocks = 1, codes = 32, groups = 4, steps = 20, batch = 8 }
base.unet = { width = 8, multipliers = [1, 2], blocks = 1, attention = [2], heads = 2, groups = 4 }
base.train = { steps = 10, batch = 4, warmup = 0 }
model = { units = 4, width = 3, decoded = 2, encoder.widths = [8, 8] }
train = { batch = 4, learning_rate = 2e-3, warmup = 0 }
sample.steps = 4
";
const FDAE: &str = "
data.size = 16
model = { units = 4, width = 9, patch = 2, masks = [8], encoder = { widths = [8, 8], blocks = 1 } }
train = { batch = 4, learning_rate = 2e-3, warmup = 0 }
sample.steps = 2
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
        "encdiff" | "dyga" => scratch
            .ok("presets smoke")
            .out
            .replace("method = \"flow\"", "")
            .replace("routing_width = 8", "")
            .replace("euler", "ddim"),
        "closed-form" | "ganspace" | "disco" => GAN.to_owned(),
        "disdiff" => DISDIFF.to_owned(),
        "fdae" => {
            FDAE.replace("} }", "}, unet = { width = 8, multipliers = [1, 2], blocks = 1, heads = 2, groups = 4 } }")
        }
        "pmp" => format!("{BACKBONE}{SCHEDULE}"),
        "factor-vae" => format!("{BACKBONE}discriminator.hidden = [16, 16]"),
        _ => BACKBONE.to_owned(),
    };
    scratch.write("tiny.toml", format!("method = '{method}'\n{text}"));
    let steps = "--set train.steps=40 --set train.save_every=7 --set train.log_every=1";
    // Anchors are fitted before the first stop, between the stops and after them.
    let anchors = if method == "dyga" { " --set anchors.every=6" } else { "" };
    format!("train tiny.toml --device cpu --set data.source={data} {steps}{anchors}")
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
    assert_eq!(
        scratch.text("shared/report.html").contains("Routing maps"),
        ["flow", "flow-pmp", "fdae"].contains(&method)
    );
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
fn dava() {
    let adversarial = ["encoder_adversarial", "decoder_adversarial", "discriminator", "accuracy"];
    works("dava", &[&["reconstruction", "excess", "capacity"][..], &adversarial].concat(), 1, "scalars");
}

#[test]
fn dyga() {
    works("dyga", &["denoising"], 8, "pca");
}

#[test]
fn disdiff() {
    works("disdiff", &["denoising", "disentangling"], 3, "pca");
}

#[test]
fn fdae() {
    works("fdae", &["denoising", "entropy", "decorrelation"], 9, "pca36");
}

#[test]
fn closed_form() {
    works("closed-form", &["regression", "inversion", "reconstruction"], 1, "scalars");
}

#[test]
fn ganspace() {
    works("ganspace", &["regression", "inversion", "reconstruction"], 1, "scalars");
}

#[test]
fn disco() {
    works("disco", &["contrast", "entropy", "inversion", "reconstruction"], 1, "scalars");
}

#[test]
fn a_run_without_labels_has_the_unsupervised_scores() {
    let scratch = Scratch::with_shapes();
    scratch.ok(&format!("{} --out run", tiny(&scratch, "beta-vae", "shapes")));
    let scores = || {
        let printed = scratch.ok("evaluate run --metrics unsupervised --json").out;
        serde_json::from_str::<serde_json::Value>(&printed).unwrap()["scores"].take()
    };
    let labelled = scores();
    std::fs::remove_file(scratch.path("shapes/labels.csv")).unwrap();
    assert!(labelled.as_object().unwrap().len() == 4 && scores() == labelled, "{labelled}");
}

#[test]
fn three_methods_share_one_generator() {
    let scratch = Scratch::with_shapes();
    let stages = ["disco", "ganspace", "closed-form"].map(|method| {
        scratch.ok(&format!("{} --out {method}", tiny(&scratch, method, "shapes")));
        scratch.text(&format!("{method}/log.jsonl")).contains("\"stage\":\"generator\"")
    });
    assert_eq!(stages, [true, false, false]);
}

#[test]
fn the_flow_takes_anchors_and_dropped_skips() {
    let scratch = Scratch::with_shapes();
    let train = tiny(&scratch, "flow", "shapes");
    let switches = ["seed=0", "anchors.blend=0.5 --set anchors.every=20", "model.unet.skip_dropout=0.2"];
    let [plain, anchored, dropped] = [0, 1, 2].map(|run| {
        scratch.ok(&format!("{train} --out run{run} --set {}", switches[run]));
        let log = scratch.learned(&format!("run{run}")).1;
        log[log.len() - 40..].to_vec()
    });
    assert!(plain[..20] == anchored[..20] && plain[20] != anchored[20] && plain[19] != dropped[19]);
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
