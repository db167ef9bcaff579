//! What `study --slurm` refuses before it submits. `external.rs` has the tests against Slurm itself.

use crate::study::{study_text, with_study};

fn assert_refused(slurm: &str, flags: &str, parts: &[&str]) {
    let scratch = with_study();
    scratch.write("mine.toml", format!("{}\n[slurm]\n{slurm}\n", study_text()));
    scratch.refuses(1, &format!("study mine.toml --slurm {flags}"), parts);
    assert!(!scratch.path("studies").exists());
}

#[test]
#[cfg(not(any(feature = "cuda", feature = "wgpu")))]
fn a_binary_without_gpu_support_asks_for_no_gpus() {
    for request in ["gres = 'gpu'", "gres = 'tmp:1G,gpu:a100:2'", "gpus = 1", "gpus_per_node = 'h100:1'"] {
        assert_refused(request, "", &["would ask for GPUs", "--features cuda"]);
    }
    assert_refused("", "--devices cuda", &["cannot use cuda:0", "--features cuda"]);
}

#[test]
fn limits_are_whole_numbers() {
    assert_refused("max_running = 0", "", &["`slurm.max_running`", "at least 1"]);
    assert_refused("max-array = 'few'", "", &["`slurm.max_array`"]);
    assert_refused("max_requeues = -1", "", &["`slurm.max_requeues`"]);
    assert_refused("array = '%4'", "", &["`slurm.max_running`"]);
}
