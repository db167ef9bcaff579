//! Studies with another program's codes, a holdout and labels, and their table for a paper.

use crate::scratch::Scratch;

const STUDY: &str = r#"
title = "Shapes"
datasets = ["shapes"]
seeds = [1, 2]
scores = ["mig", "reconstruction"]
evaluate = { on = "holdout" }
set = { data.holdout = 0.5 }

[[methods]]
name = "ours"
preset = "smoke"
set = { supervise.units = { x = 0 } }
sweep = { data.holdout = [0.5, { colour = ["red"] }] }

[[methods]]
name = "theirs"
codes = "rival/{dataset}-{seed}.csv"
"#;

#[test]
fn a_rival_is_scored_like_a_run_and_the_table_is_fit_for_a_paper() {
    let scratch = Scratch::with_shapes();
    scratch.write("mine.toml", STUDY);
    scratch.refuses(2, "study mine.toml", &["theirs", "shapes-1.csv"]);
    // The factors themselves, with the last file first.
    let lines = (0..48).rev().map(|row| format!("{row:02}.png,{},{},{}\n", row / 16, row / 4 % 4, row % 4));
    let perfect = "file,a,b,c\n".to_owned() + &lines.collect::<String>();
    for seed in [1, 2] {
        scratch.write(&format!("rival/shapes-{seed}.csv"), &perfect);
    }
    scratch.ok("study mine.toml");

    let scores = |run: &str| scratch.json(&format!("studies/mine/runs/{run}-shapes-seed1/study-scores.json"));
    let held: Vec<usize> =
        serde_json::from_value(scratch.json("studies/mine/runs/ours-data.holdout=0.5-shapes-seed1/holdout.json"))
            .unwrap();
    let only = |text: &str| {
        let mut lines: Vec<_> =
            text.lines().filter(|line| line[..2].parse().map_or(true, |row| held.contains(&row))).collect();
        lines[1..].sort_unstable();
        lines.join("\n")
    };
    scratch.write("codes.csv", only(&perfect));
    scratch.write("factors.csv", only(&scratch.text("shapes/labels.csv")));
    assert_eq!(
        scores("theirs")["scores"],
        scratch.printed("evaluate --codes codes.csv --factors factors.csv --metrics mig")["scores"]
    );
    assert_eq!(scores("ours-data.holdout=-colour-=-red")["protocol"]["rows"], 16);

    let latex = scratch.text("studies/mine/table.tex");
    for part in [
        "\\caption{Shapes. Mean $\\pm$ standard deviation of 2 seeds.}\n\\label{tab:mine}",
        "Method & MIG $\\uparrow$ & MSE $\\downarrow$",
        "=0.5 $^\\ddagger$ & 0.",
        "theirs & \\textbf{0.",
    ] {
        assert!(latex.contains(part), "{part}\n{latex}");
    }
    assert!(latex.matches("\\textbf").count() == 2 && !latex.contains("n=2"), "{latex}");

    scratch.write("rival/shapes-2.csv", "a,b\n0.5,1\n1.5,2\n");
    assert!(scratch.ok("study mine.toml --dry-run").out.contains("5 done, and 1 to"));
    scratch.refuses(1, "study mine.toml", &["has codes for 2 rows, and shapes has 48"]);
}
