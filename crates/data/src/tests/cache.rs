//! When the cache is used, when it is made anew, and what it survives.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{Scratch, all_images, config, label_rows, layout};
use crate::{Cache, DataConfig, Dataset, Progress, Shape, catalogue};

/// Counts the rows imported.
#[derive(Default)]
struct Imported(AtomicU64);

impl Progress for Imported {
    fn update(&self, _: &str, _: u64, _: Option<u64>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

fn imports(config: &DataConfig, cache: &Cache) -> bool {
    let imported = Imported::default();
    Dataset::open(config, cache, &imported).unwrap();
    imported.0.into_inner() > 0
}

#[test]
fn every_change_to_a_folder_is_noticed() {
    let scratch = Scratch::new();
    let folder = config(scratch.path("d"), 1);
    scratch.grey("d/a.pgm", 1);
    assert_eq!(Dataset::peek(&folder, &scratch.cache).unwrap(), Shape::square(1, 1));
    assert!(!scratch.cache.root().exists());
    assert!(imports(&folder, &scratch.cache));
    assert!(!imports(&folder, &scratch.cache));
    let first = scratch.open(&folder);

    scratch.grey("d/b.pgm", 2);
    assert_eq!(all_images(&scratch.open(&folder)), [1, 2]);
    fs::rename(scratch.path("d/a.pgm"), scratch.path("d/c.pgm")).unwrap();
    assert_eq!(all_images(&scratch.open(&folder)), [2, 1]);
    fs::remove_file(scratch.path("d/c.pgm")).unwrap();
    assert_eq!(all_images(&scratch.open(&folder)), [2]);

    if cfg!(unix) {
        // The same size and modification time, as `cp -p` leaves them. The wait outlasts a tick of the file clock.
        let modified = fs::metadata(scratch.path("d/b.pgm")).unwrap().modified().unwrap();
        std::thread::sleep(Duration::from_millis(30));
        scratch.grey("d/b.pgm", 3);
        File::options().write(true).open(scratch.path("d/b.pgm")).unwrap().set_modified(modified).unwrap();
        assert_eq!(all_images(&scratch.open(&folder)), [3]);
    }
    assert_eq!(all_images(&first), [1], "an open dataset keeps what it had");
    assert_eq!(scratch.files().iter().filter(|name| name.ends_with(".data")).count(), 1);
}

#[test]
fn a_changed_array_is_noticed() {
    let scratch = Scratch::new();
    let mut bytes = fs::read(layout("arrays/same/bytes.npy")).unwrap();
    let array = config(scratch.write("a.npy", &bytes), 8);
    let before = scratch.open(&array);
    std::thread::sleep(Duration::from_millis(30));
    *bytes.last_mut().unwrap() = 1;
    scratch.write("a.npy", &bytes);
    let after = scratch.open(&array);
    assert_eq!(all_images(&after).last(), Some(&1));
    assert_ne!(before.fingerprint(), after.fingerprint());
}

#[test]
fn the_fingerprint_is_of_the_pixels_alone() {
    let scratch = Scratch::new();
    scratch.grey("here/a.pgm", 65);
    scratch.grey("there/other.pgm", 65);
    for folder in ["here", "there"] {
        // printf 'image 2 2 1\nAAAA' | sha256sum
        let digest = "04ab7ad3d9d4d7fd9d284c21e7863394d2de7b7a2260b444452f95f96cbaa39d";
        assert_eq!(scratch.open(&config(scratch.path(folder), 2)).fingerprint(), digest);
    }
}

#[test]
fn damage_and_leftovers_are_repaired() {
    let scratch = Scratch::new();
    scratch.grey("d/a.pgm", 1);
    let folder = config(scratch.path("d"), 1);
    scratch.open(&folder);
    let path = catalogue::list(&scratch.cache).pop().unwrap().cached.unwrap();
    let whole = fs::read(&path).unwrap();
    for damaged in [&[], &whole[..whole.len() - 1], &whole[1..]] {
        fs::write(&path, damaged).unwrap();
        fs::write(path.with_extension("partial"), [9; 5000]).unwrap();
        assert_eq!(all_images(&scratch.open(&folder)), [1]);
        assert_eq!(fs::read(&path).unwrap(), whole);
        assert!(!path.with_extension("partial").exists());
    }
}

/// The lock belongs to an open file and not to a process, so threads contend for it as processes do.
#[test]
fn of_several_openers_one_imports() {
    let scratch = Scratch::new();
    let folder = config(layout("pictures/files"), 32);
    let start = std::sync::Barrier::new(4);
    let open = || {
        start.wait();
        imports(&folder, &scratch.cache)
    };
    let imported = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(open)).map(|opener| opener.join().unwrap()));
    assert_eq!(imported.iter().filter(|&&imported| imported).count(), 1);
}

/// These files were written once, by importing the layouts, and are never written again.
#[test]
fn format_1_still_opens() {
    let scratch = Scratch::new();
    for name in ["datasets/v1/dsprites.data", "datasets/v1/faust.data"] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cache-format-1").join(name);
        scratch.write(&format!("cache/{name}"), fs::read(fixture).unwrap());
    }
    let (sprites, expected) =
        (scratch.open(&config("dsprites", 64)), scratch.open(&config(layout("dsprites/expected.npz"), 64)));
    assert_eq!((all_images(&sprites), label_rows(&sprites)), (all_images(&expected), label_rows(&expected)));
    assert_eq!((sprites.fingerprint(), &*sprites.caveats()[0]), (expected.fingerprint(), "partial: 3 of 737,280 rows"));

    let bodies = scratch.open(&config("faust", 64));
    assert_eq!((bodies.row_name(0), bodies.faces()), (Some("tr_reg_003.ply"), &[[0, 1, 2], [6889, 2, 1]][..]));
    assert_eq!(bodies.vertices(&[0])[..3], [3.0, 3.25, 3.5]);
}
