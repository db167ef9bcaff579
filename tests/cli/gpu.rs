//! The GPU path against the CPU. The device is wgpu, where software Vulkan will do, or `FACTORFLOW_TEST_DEVICE`.

use serde_json::Value;

use crate::{
    methods::{METHODS, tiny},
    scratch::{Scratch, largest_difference, wait_until},
};

fn name() -> String {
    std::env::var("FACTORFLOW_TEST_DEVICE").unwrap_or(if cfg!(feature = "wgpu") { "wgpu" } else { "cuda" }.to_owned())
}

fn device() -> String {
    format!("--device {}", name())
}

fn losses(scratch: &Scratch, run: &str) -> Vec<f64> {
    let records = scratch.learned(run).1.into_iter().filter(|record| record["stage"] == "main");
    records.map(|record| record["loss"].as_f64().unwrap()).collect()
}

#[test]
fn every_method_passes_the_check_and_is_recorded() {
    let scratch = Scratch::new();
    for method in METHODS {
        tiny(&scratch, method, "rooms");
        let printed = scratch.ok(&format!("check tiny.toml --all --set train.steps=60 {}", device()));
        assert!(printed.out.contains("replay.main.weights"), "{method}: {}", printed.log);
    }
    for (method, sets) in
        [("disdiff", "base.output=velocity"), ("ganspace", "generator.convolutions=1 --set generator.calm_start=true")]
    {
        tiny(&scratch, method, "rooms");
        scratch.ok(&format!("check tiny.toml --set {sets} {}", device()));
    }
    let others = "--set autoencoder.kind=plain --set model.unet.positions=true --set model.unet.multipliers=1,2,2";
    scratch.ok(&format!("check smoke {others} --set train.optimizer=muon --set train.micro_batch=3 {}", device()));
    let sharp = "--set autoencoder.perceptual=1 --set autoencoder.adversarial=0.75 --set autoencoder.discriminator=4";
    let printed = scratch.ok(&format!("check smoke --all --count 2 {sharp} {}", device()));
    assert!(printed.out.contains("replay.autoencoder.weights"), "{}", printed.log);
}

/// Muon's products add a residual where these layers, of the same sizes, add a bias. CUDA stores both kernels.
#[test]
fn stored_kernels_that_differ_only_in_an_optional_buffer_are_kept_apart() {
    let sets = "data.size=8 model.encoder.widths=4,8 model.decoder.widths=4,4 model.encoder.hidden=16 \
                model.decoder.hidden=16 discriminator.hidden=8,8";
    let sets: String = sets.split(' ').map(|set| format!(" --set {set}")).collect();
    let printed = Scratch::new().ok(&format!("check factor-vae-rooms-small --all --count 4 {sets} {}", device()));
    assert!(printed.out.contains("optimiser.main.weights"), "{}", printed.out);
}

#[test]
fn a_run_follows_the_cpus_and_resumes_to_the_same_weights() {
    let scratch = Scratch::with_shapes();
    let on_cpu = tiny(&scratch, "flow", "shapes") + " --set evaluate.metrics=[]";
    let train = on_cpu.replace("--device cpu", &device());
    // The runs share this one's first stage.
    let log = scratch.ok(&format!("{train} --out unbroken")).log;
    assert!(!log.contains("cannot be recorded"), "{log}");
    scratch.ok(&format!("{on_cpu} --out cpu"));
    for (found, expected) in losses(&scratch, "unbroken").into_iter().zip(losses(&scratch, "cpu")) {
        assert!((found / expected - 1.0).abs() < 0.02, "{found} for {expected}");
    }

    let mut child = scratch.start(&format!("{train} --out run"));
    wait_until("step 17", || scratch.text("run/log.jsonl").contains("\"stage\":\"main\",\"step\":17,"));
    child.kill().unwrap();
    child.wait().unwrap();
    scratch.ok(&format!("{train} --out run"));
    assert!(scratch.learned("run").0 == scratch.learned("unbroken").0);

    let swap = "swap run --source 0 --target 47 --units 1";
    scratch.ok(&format!("{swap} --out here {}", device()));
    scratch.ok(&format!("{swap} --out there --device cpu"));
    let [here, there] = ["here", "there"].map(|folder| scratch.pixels(&format!("{folder}/000000.png")));
    // Where tensor cores round, a latent may choose a neighbouring code.
    assert!(largest_difference(&here, &there) <= 24);
    assert!(scratch.list("cache/kernels-1").iter().any(|name| name.ends_with(".db")));
}

/// The paper's layers, on maps and widths that a software device can bear. Launches hardly depend on those.
#[test]
fn the_papers_step_has_few_launches_and_uploads() {
    let sets = "data.size=32 train.batch=2 autoencoder.batch=2 autoencoder.steps=1 model.unet.width=8 model.unet.groups=4 \
         autoencoder.perceptual=0 autoencoder.adversarial=0";
    let sets: String = sets.split(' ').map(|set| format!(" --set {set}")).collect();
    let printed = Scratch::new().ok(&format!("profile flow-cars3d --steps 1 --json {sets} {}", device())).out;
    let main = &serde_json::from_str::<Value>(&printed).unwrap()[1];
    assert!((500..=2_500).contains(&main["launches"].as_u64().unwrap()), "{}", main["launches"]);
    assert_eq!(main["uploads"], 5);
}

#[test]
fn both_feature_networks_agree_with_pytorch() {
    crate::features::agree_with_pytorch(name().parse().unwrap(), if name() == "wgpu" { 1e-4 } else { 1e-2 });
}

#[test]
fn a_misspelt_switch_is_refused() {
    let mut command = Scratch::new().command(&format!("check {}", device()));
    let output = command.current_dir(".").env("FACTORFLOW_GPU_OFF", "graphs").output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("`graphs`"));
}
