//! Downloads through proxies, and from a stand-in for the Hugging Face Hub.

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::server::Reply::*;
use super::server::Server;
use super::{Scratch, assert_refused};
use crate::download::Downloader;
use crate::{Error, digest};

const FILE: &[u8] = b"the file's bytes";
const ON_HUB: &str = "https://huggingface.co/owner/model/resolve/abc123/weights.bin";

/// Downloads with these variables and no others.
fn get(url: &str, variables: &[(&str, &str)]) -> Result<Vec<u8>, Error> {
    let find = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|&(_, value)| value.to_owned());
    let (scratch, downloader) = (Scratch::new(), Downloader::with(&find, Duration::ZERO, Duration::from_secs(2)));
    downloader.download(url, &scratch.path("f"), Some(&digest::of_bytes(FILE)), &())?;
    Ok(fs::read(scratch.path("f")).unwrap())
}

#[test]
fn plain_http_goes_through_a_proxy_that_refuses_tunnels() {
    for variable in ["http_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        let (origin, proxy) =
            (Server::start(b"", &[Status(404)]), Server::start(FILE, &[Redirect, Status(503), Honest]));
        let (url, address) = (format!("{}/f", origin.url), proxy.url.replace("//", "//ann:p%40ss@"));
        assert_eq!(get(&url, &[(variable, &address)]).unwrap(), FILE);
        assert_eq!(proxy.requests(), [(url.clone(), 0), (format!("{}/moved", origin.url), 0), (url, 0)]);
        // `printf ann:p@ss | base64`, in lower case.
        assert_eq!(proxy.lines("proxy-authorization: "), ["basic yw5uonbac3m="; 3]);
        assert_eq!(origin.requests(), []);
    }
}

#[test]
fn a_socks_proxy_for_all_hides_no_other() {
    let (origin, proxy) = (Server::start(b"", &[Status(404)]), Server::start(FILE, &[Honest]));
    let socks = TcpListener::bind("127.0.0.1:0").unwrap();
    socks.set_nonblocking(true).unwrap();
    let variables = [("ALL_PROXY", &*format!("socks5://{}", socks.local_addr().unwrap())), ("HTTPS_PROXY", &proxy.url)];
    assert_eq!(get(&format!("{}/f", origin.url), &variables).unwrap(), FILE);
    assert_refused(get(&origin.url.replace("http", "https"), &variables), &["403"]);
    assert_eq!(proxy.lines("connect ")[0], format!("{} http/1.1", &origin.url["http://".len()..]));
    assert!(socks.accept().is_err() && origin.requests().is_empty());
}

#[test]
fn an_exempt_host_is_reached_directly() {
    let (origin, proxy) = (Server::start(FILE, &[Honest]), Server::start(b"", &[Status(404)]));
    let variables = [("HTTP_PROXY", &*proxy.url), ("no_proxy", "localhost, 127.0.0.1")];
    assert_eq!(get(&format!("{}/f", origin.url), &variables).unwrap(), FILE);
    assert_eq!((origin.requests(), proxy.requests()), (vec![("/f".to_owned(), 0)], vec![]));
}

#[test]
fn the_hubs_endpoint_alone_gets_the_token() {
    let (hub, other, home) = (Server::start(FILE, &[Honest]), Server::start(FILE, &[Honest]), Scratch::new());
    home.write("token", "stored\n");
    let (endpoint, home) = (format!("{}/", hub.url), home.path(""));
    let variables = [("HF_ENDPOINT", &*endpoint), ("HF_HOME", home.to_str().unwrap()), ("HF_TOKEN", "given")];
    for (url, variables) in [(ON_HUB, &variables[..]), (ON_HUB, &variables[..2]), (&other.url, &variables[..])] {
        assert_eq!(get(url, variables).unwrap(), FILE);
    }
    assert_eq!(hub.requests()[0].0, "/owner/model/resolve/abc123/weights.bin");
    assert_eq!(hub.lines("authorization: "), ["bearer given", "bearer stored"]);
    assert_eq!(other.lines("authorization: "), [""; 0]);
}

#[test]
fn offline_only_a_sound_copy_in_the_hubs_cache_serves() {
    let (hub, scratch) = (Server::start(FILE, &[Honest]), Scratch::new());
    let (home, copy) = (scratch.path(""), "hub/models--owner--model/snapshots/abc123/weights.bin");
    let variables = [("HF_ENDPOINT", &*hub.url), ("HF_HOME", home.to_str().unwrap()), ("HF_HUB_OFFLINE", "1")];
    assert_refused(get(ON_HUB, &variables), &["HF_HUB_OFFLINE", "hf download owner/model weights.bin"]);
    scratch.write(copy, "damaged");
    assert_refused(get(ON_HUB, &variables), &["no sound copy"]);
    scratch.write(copy, FILE);
    assert_eq!((get(ON_HUB, &variables).unwrap(), hub.requests()), (FILE.to_vec(), vec![]));
}

#[test]
fn a_busy_server_is_left_alone_for_as_long_as_it_asks() {
    for header in ["Retry-After: 1", "RateLimit: \"resolvers\";r=0;t=1"] {
        let (server, start) = (Server::start(FILE, &[Busy(header), Honest]), Instant::now());
        assert_eq!(get(&server.url, &[]).unwrap(), FILE);
        assert!(start.elapsed() >= Duration::from_secs(1) && server.requests().len() == 2);
    }
    for header in ["Retry-After: 3600", "Retry-After: Fri, 01 Jan 2100 00:00:00 GMT"] {
        let server = Server::start(FILE, &[Busy(header), Honest]);
        assert_refused(get(&server.url, &[]), &["429", "asks to wait", "again after that"]);
    }
}
