//! Folders of images and of meshes as the source.

use std::fs;

use super::{Scratch, all_images, assert_refused, config, label_rows, largest_difference, layout};
use crate::{DataConfig, Error, Fit, Shape, load_image};

#[test]
fn every_kind_of_file_comes_out_as_pillow_has_it() {
    let (scratch, files) = (Scratch::new(), layout("pictures/files"));
    for (fit, array) in [(Fit::Crop, "crop"), (Fit::Pad, "pad"), (Fit::Stretch, "stretch")] {
        let expected =
            scratch.open(&DataConfig { array: Some(array.into()), ..config(layout("pictures/expected.npz"), 16) });
        let config = DataConfig { fit, ..config(&files, 16) };
        let dataset = scratch.open(&config);
        assert_eq!(dataset.len(), expected.len());
        for row in 0..dataset.len() {
            let (name, image) = (dataset.row_name(row).unwrap(), dataset.images(&[row]));
            // JPEG leaves decoders free to round differently.
            let allowed = if name.to_lowercase().contains(".jp") { 3 } else { 2 };
            let difference = largest_difference(&image, &expected.images(&[row]));
            assert!(difference <= allowed, "{name} with {array} differs by {difference}");
            assert_eq!(load_image(&files.join(name), &config, 3).unwrap(), image);
        }
    }
}

#[test]
fn grey_stays_grey_until_one_image_has_colour() {
    let scratch = Scratch::new();
    scratch.grey("d/a.pgm", 7);
    let folder = config(scratch.path("d"), 1);
    assert_eq!(all_images(&scratch.open(&folder)), [7]);
    scratch.write("d/b.ppm", b"P6 1 1 255\n\xff\x00\x00");
    assert_eq!(all_images(&scratch.open(&folder)), [7, 7, 7, 255, 0, 0]);
    assert_eq!(all_images(&scratch.open(&DataConfig { channels: Some(1), ..folder })), [7, 76]);
}

#[test]
fn the_window_and_the_background_are_config() {
    let scratch = Scratch::new();
    scratch.write("d/a.pgm", b"P5 4 2 255\n\x01\x02\x03\x04\x05\x06\x07\x08");
    let folder = || config(scratch.path("d"), 2);
    assert_eq!(all_images(&scratch.open(&folder())), [2, 3, 6, 7]);
    assert_eq!(all_images(&scratch.open(&DataConfig { crop: Some([2, 0, 2, 2]), ..folder() })), [3, 4, 7, 8]);
    let padded = DataConfig { fit: Fit::Pad, background: 9, size: 4, ..folder() };
    assert_eq!(all_images(&scratch.open(&padded)), [9, 9, 9, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 9]);
    let outside = DataConfig { crop: Some([3, 0, 2, 2]), skip_broken: true, ..folder() };
    assert_refused(scratch.try_open(&outside), &["a.pgm", "data.crop", "4x2"]);
}

#[test]
fn stray_files_are_passed_over() {
    let scratch = Scratch::new();
    for stray in [".DS_Store", "._a.pgm", "Thumbs.db", "notes.txt", "__MACOSX/a.png", ".ipynb_checkpoints/a.png"] {
        scratch.write(&format!("d/{stray}"), "not an image");
    }
    scratch.grey("d/z/deep/A.PGM", 2);
    scratch.grey("d/a.pgm", 1);
    #[cfg(unix)]
    std::os::unix::fs::symlink(scratch.path("d"), scratch.path("d/z/loop")).unwrap();
    let dataset = scratch.open(&config(scratch.path("d"), 1));
    assert_eq!((all_images(&dataset), dataset.row_name(1)), (vec![1, 2], Some("z/deep/A.PGM")));
}

#[test]
fn broken_images_are_named_together_and_skipped_only_on_request() {
    let scratch = Scratch::new();
    let file = |name: &str| fs::read(layout("pictures/files").join(name)).unwrap();
    let (jpeg, png) = (file("turned.jpg"), file("alpha.png"));
    scratch.write("d/cut.jpg", &jpeg[..jpeg.len() - 60]);
    scratch.write("d/cut.png", &png[..png.len() / 2]);
    scratch.write("d/empty.png", "");
    scratch.write("d/huge.pgm", "P5 30000 30000 255\n");
    scratch.write("d/page.jpg", "<html>Not found</html>");
    scratch.write("d/phone.HEIC", "\0\0\0\x18ftypheic");
    scratch.write("d/trailer.jpg", [&jpeg[..], b"\xff\xda a video follows"].concat());
    scratch.write("d/labels.csv", "file,kind\ncut.jpg,1\ntrailer.jpg,2\n");
    let folder = config(scratch.path("d"), 4);

    let Err(Error::BrokenImages { files, .. }) = scratch.try_open(&folder) else { panic!("nothing was found broken") };
    let names: Vec<_> = files.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["cut.jpg", "cut.png", "empty.png", "huge.pgm", "page.jpg", "phone.HEIC"]);
    assert_refused(scratch.try_open(&folder), &["cut short", "250,000,000 pixels", "data.skip_broken"]);
    assert!(scratch.files().iter().all(|name| !name.ends_with(".data") && !name.ends_with(".partial")));

    let dataset = scratch.open(&DataConfig { skip_broken: true, ..folder.clone() });
    assert_eq!((dataset.row_name(0), label_rows(&dataset)), (Some("trailer.jpg"), vec![vec![2.0]]));
    assert_eq!(dataset.caveats(), ["skipped as broken: 6 of 7 images"]);
    assert_refused(scratch.try_open(&folder), &["6 of the images"]);
    assert_refused(load_image(&scratch.path("d/cut.jpg"), &folder, 3), &["cut.jpg", "cut short"]);
}

#[test]
fn meshes_of_any_format_share_one_set_of_faces() {
    let scratch = Scratch::new();
    scratch.write("d/a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n");
    scratch.write("d/b.OFF", "OFF\n3 1 0\n0 0 0\n2 0 0\n0 2 0.5\n3 0 1 2\n");
    scratch.write("d/labels.csv", "mesh,size\nb,2\na,1\n");
    scratch.grey("d/texture.pgm", 0);
    let folder = config(scratch.path("d"), 64);
    let dataset = scratch.open(&folder);
    assert_eq!((dataset.shape(), dataset.faces()), (Shape::Mesh { vertices: 3 }, &[[0, 1, 2]][..]));
    assert_eq!(dataset.vertices(&[1]), [0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0, 0.5]);
    assert_eq!(label_rows(&dataset), [[1.0], [2.0]]);

    scratch.write("d/0.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n");
    scratch.write("d/c.ply", "nonsense");
    assert_refused(
        scratch.try_open(&folder),
        &["0.obj: has 4 vertices, but a.obj has 3", "c.ply: this is not a valid PLY"],
    );
}
