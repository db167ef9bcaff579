//! A web server on the loopback interface that misbehaves to order.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::download::Downloader;

/// What to do with one request.
#[derive(Clone, Copy)]
pub(crate) enum Reply {
    /// Serves the file, or the range asked for.
    Honest,
    /// The same, but hangs up after this many bytes.
    Drop(usize),
    /// The same, but falls silent after this many bytes.
    Stall(usize),
    /// Serves the whole file, whatever was asked for.
    IgnoreRange,
    /// Claims to serve a range, but one that starts at the beginning.
    WrongRange,
    Redirect,
    Page,
    Status(u16),
    /// A 429 with this header.
    Busy(&'static str),
}

/// Its lines in lower case, and the first byte that it asks for.
type Request = (Vec<String>, usize);

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// Uses no proxy, and does not wait between attempts.
pub(crate) fn downloader() -> Downloader {
    Downloader::with(&|_| None, Duration::ZERO, Duration::from_secs(2))
}

impl Server {
    /// Gives the replies in turn, and repeats the last. The file's version is `"1"`.
    pub(crate) fn start(file: &[u8], replies: &[Reply]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (file, replies, requests) = (file.to_vec(), replies.to_vec(), server.requests.clone());
        std::thread::spawn(move || {
            for (turn, stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> =
                    lines.take_while(|line| !line.is_empty()).map(|line| line.to_lowercase()).collect();
                let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
                let asked = header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
                requests.lock().unwrap().push((head.clone(), asked));
                let start = if header("if-range: ").is_none_or(|version| version == "\"1\"") { asked } else { 0 };
                // As Squid does, for any port but 443.
                let is_tunnel = head[0].starts_with("connect ");
                let reply = if is_tunnel { Reply::Status(403) } else { replies[turn.min(replies.len() - 1)] };
                // The client may hang up first, which is no fault of the test.
                let _ = answer(stream, reply, &file, start);
            }
        });
        server
    }

    /// The path and the first byte asked for, of each request so far.
    pub(crate) fn requests(&self) -> Vec<(String, usize)> {
        let requests = self.requests.lock().unwrap();
        requests.iter().map(|(head, asked)| (head[0].split(' ').nth(1).unwrap().to_owned(), *asked)).collect()
    }

    /// What follows `start` on each line of the requests that has it, in lower case.
    pub(crate) fn lines(&self, start: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .flat_map(|(head, _)| head)
            .filter_map(|line| Some(line.strip_prefix(start)?.to_owned()))
            .collect()
    }

    pub(crate) fn offsets(&self) -> Vec<usize> {
        self.requests().into_iter().map(|(_, offset)| offset).collect()
    }
}

fn answer(mut stream: TcpStream, reply: Reply, file: &[u8], start: usize) -> std::io::Result<()> {
    let total = file.len();
    let range = |start: usize| format!("Content-Range: bytes {start}-{}/{total}\r\n", total - 1);
    let (status, headers, body): (u16, String, &[u8]) = match reply {
        Reply::Status(status) => (status, String::new(), b"no"),
        Reply::Busy(header) => (429, format!("{header}\r\n"), b"later"),
        Reply::Redirect => (302, "Location: /moved\r\n".into(), b""),
        Reply::Page => (200, "Content-Type: text/html\r\n".into(), b"\n<!DOCTYPE html><title>Quota exceeded</title>"),
        Reply::WrongRange => (206, range(0), file),
        Reply::IgnoreRange => (200, String::new(), file),
        _ if start == 0 => (200, String::new(), file),
        _ if start >= total => (416, format!("Content-Range: bytes */{total}\r\n"), b""),
        _ => (206, range(start), &file[start..]),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{headers}ETag: \"1\"\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    )?;
    stream.write_all(if let Reply::Drop(sent) | Reply::Stall(sent) = reply {
        &body[..sent.min(length)]
    } else {
        body
    })?;
    if matches!(reply, Reply::Stall(_)) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
