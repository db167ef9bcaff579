//! Downloads from a server that misbehaves.

use std::fs;
use std::io::Read;
use std::net::TcpListener;

use super::server::Reply::{self, *};
use super::server::{Server, downloader};
use super::{Scratch, assert_refused};
use crate::{Error, digest};

fn content() -> Vec<u8> {
    (0..10_000u32).map(|index| (index * index % 251) as u8).collect()
}

fn get(server: &Server, scratch: &Scratch, sha256: Option<&str>) -> Result<(), Error> {
    downloader().download(&format!("{}/f", server.url), &scratch.path("f.bin"), sha256, &())
}

#[track_caller]
fn assert_arrived(scratch: &Scratch) {
    assert_eq!(fs::read(scratch.path("f.bin")).unwrap(), content());
    assert_eq!(scratch.files(), ["f.bin"]);
}

#[test]
fn the_right_bytes_arrive_even_without_a_checksum() {
    let cases: [(&[Reply], &[usize]); 7] = [
        (&[Honest], &[0]),
        (&[Drop(1500)], &[0, 1500, 3000, 4500, 6000, 7500, 9000]),
        (&[Stall(4000), Honest], &[0, 4000]),
        (&[Drop(4000), IgnoreRange], &[0, 4000]),
        (&[Drop(4000), WrongRange, Honest], &[0, 4000, 0]),
        (&[Redirect, Drop(4000), Redirect, Honest], &[0, 0, 4000, 4000]),
        (&[Status(503), Status(429), Honest], &[0, 0, 0]),
    ];
    for (replies, offsets) in cases {
        let (server, scratch) = (Server::start(&content(), replies), Scratch::new());
        get(&server, &scratch, None).unwrap();
        assert_arrived(&scratch);
        assert_eq!(server.offsets(), offsets);
    }
}

#[test]
fn what_cannot_succeed_stops_with_the_cause() {
    for (reply, words, requests) in
        [(Page, "web page", 1), (Status(404), "404", 1), (Status(500), "5 attempts", 5), (Redirect, "redirects", 11)]
    {
        let (server, scratch) = (Server::start(&content(), &[reply]), Scratch::new());
        assert_refused(get(&server, &scratch, None), &[&server.url, words]);
        assert_eq!((server.requests().len(), scratch.files()), (requests, vec![]));
    }
}

#[test]
fn a_later_call_resumes_and_an_error_page_costs_nothing() {
    let (server, scratch) = (Server::start(&content(), &[Drop(4000), Page, Honest]), Scratch::new());
    assert_refused(get(&server, &scratch, None), &["web page"]);
    assert!(!scratch.path("f.bin").exists());
    get(&server, &scratch, None).unwrap();
    get(&server, &scratch, None).unwrap();
    assert_arrived(&scratch);
    assert_eq!(server.offsets(), [0, 4000, 4000]);
}

#[test]
fn leftovers_are_kept_only_if_they_belong_to_the_file() {
    let sha256 = digest::of_bytes(content());
    for (part, version, sha256, offsets) in [
        (content(), "\"1\"", None, &[10_000][..]),
        (vec![7; 4000], "\"0\"", None, &[4000]),
        (vec![7; 12_000], "", None, &[12_000, 0]),
        (vec![7; 4000], "", Some(&*sha256), &[4000, 0]),
    ] {
        let (server, scratch) = (Server::start(&content(), &[Honest]), Scratch::new());
        scratch.write("f.bin.part", part);
        scratch.write("f.bin.version", version);
        get(&server, &scratch, sha256).unwrap();
        assert_arrived(&scratch);
        assert_eq!(server.offsets(), offsets);
    }
}

#[test]
fn only_a_file_with_the_right_checksum_is_left_in_place() {
    let (server, scratch) = (Server::start(&content(), &[Honest]), Scratch::new());
    let (right, wrong) = (digest::of_bytes(content()), digest::of_bytes("other"));
    assert_refused(get(&server, &scratch, Some(&wrong)), &[&right, &wrong]);
    assert_eq!(scratch.files(), [""; 0]);
    scratch.write("f.bin", "damaged");
    get(&server, &scratch, Some(&right.to_uppercase())).unwrap();
    assert_arrived(&scratch);
}

#[test]
fn https_opens_with_a_handshake() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/f", listener.local_addr().unwrap());
    let (sender, first_bytes) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut first = [0];
            let _ = stream.read_exact(&mut first).map(|()| sender.send(first));
        }
    });
    assert_refused(downloader().download(&url, &Scratch::new().path("f.bin"), None, &()), &[&url]);
    assert_eq!(first_bytes.try_recv(), Ok([0x16]));
}

#[test]
fn of_several_callers_one_downloads() {
    let (server, scratch) = (Server::start(&content(), &[Drop(4000), Honest]), Scratch::new());
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| get(&server, &scratch, None).unwrap())));
    assert_arrived(&scratch);
    assert_eq!(server.offsets(), [0, 4000]);
}
