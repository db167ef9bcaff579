//! Learning from meshes, and writing them.

use factorflow_data::Mesh;

use crate::{methods::tiny, scratch::Scratch};

const SMALL: &str = "--set model.mesh.points=8,16 --set model.mesh.hidden=16 --set model.mesh.decoder=32";

/// With `boxes`: 4 widths by 4 heights, in millimetres and far from the origin.
fn with_boxes() -> Scratch {
    let (scratch, mut labels) = (Scratch::new(), "file,width,height\n".to_owned());
    for (width, height) in (0..16).map(|row| (row / 4, row % 4)) {
        let sides = [100.0 + 100.0 * width as f32, 100.0 + 100.0 * height as f32, 100.0];
        let corners =
            (0..8).flat_map(|corner| [0, 1, 2].map(|axis| 5000.0 + sides[axis] * (corner >> axis & 1) as f32));
        scratch.write(
            &format!("boxes/{width}{height}.ply"),
            Mesh::new(corners.collect(), vec![[0, 1, 3], [4, 7, 5]]).to_ply(),
        );
        labels += &format!("{width}{height}.ply,{width},{height}\n");
    }
    scratch.write("boxes/labels.csv", labels);
    scratch
}

#[test]
fn outputs_are_meshes_in_the_files_unit_and_need_no_data() {
    let scratch = with_boxes();
    let long = "--set train.steps=600 --set train.save_every=600 --set train.log_every=600 --set subspaces.start=600";
    scratch.ok(&format!("{} {SMALL} {long} --out run", tiny(&scratch, "pmp", "boxes")));
    let scores: serde_json::Value = serde_json::from_str(&scratch.ok("evaluate run --metrics all --json").out).unwrap();
    assert!(scores["protocol"]["swap"]["judge_accuracy"].as_f64().unwrap() > 0.9, "{scores}");
    assert!(scores["protocol"]["skipped"]["fid"].as_str().unwrap().contains("meshes"));

    scratch.ok("export run --out shared");
    scratch.write("wide.ply", scratch.read("boxes/30.ply"));
    scratch.write("tall.ply", scratch.read("boxes/03.ply"));
    scratch.remove("boxes");
    scratch.ok("swap shared --source wide.ply --target tall.ply --units all --out swapped");
    let mesh = Mesh::read(scratch.path("swapped/000000.ply")).unwrap();
    assert_eq!(mesh.faces, [[0, 1, 3], [4, 7, 5]]);
    let errors = mesh.vertices[21..].iter().zip([50.0, 200.0, 50.0]).map(|(found, corner)| (found - corner).abs());
    assert!(errors.fold(0.0, f32::max) < 25.0, "{:?}", mesh.vertices);

    scratch.ok("traverse shared --frames 2 --out way");
    assert_eq!(scratch.list("way").iter().filter(|name| name.ends_with(".ply")).count(), 8);
    scratch.ok("traverse shared --out way.png");
    assert!(scratch.pixels("way.png").chunks(3).any(|pixel| pixel[2] > pixel[0].saturating_add(40)));
    scratch.write("point.ply", Mesh::new(vec![0.0; 3], Vec::new()).to_ply());
    scratch.refuses(1, "traverse shared --input point.ply", &["point.ply", "1 vertices", "8 vertices"]);
    scratch.refuses(1, "encode shared --data rooms --out codes.npy", &["rooms", "8 vertices"]);
}

#[test]
fn a_model_can_see_a_subset_of_the_vertices() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{} {SMALL} --set model.mesh.vertices=50 --out run", tiny(&scratch, "ada-gvae", "bodies")));
    scratch.ok("sample run --count 1 --from data --out samples");
    let mesh = Mesh::read(scratch.path("samples/000000.ply")).unwrap();
    assert!(mesh.vertex_count() == 50 && mesh.faces.len() > 40);
    scratch.refuses(1, "train smoke --set data.source=bodies --out flow", &["meshes", "pmp"]);
}
