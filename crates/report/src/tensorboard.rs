//! TensorBoard's event files: TFRecord frames around `Event` messages, of which only the fields in use are declared.

use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = "4")]
    image: Option<Image>,
}

#[derive(Message)]
struct Image {
    #[prost(uint64, tag = "1")]
    height: u64,
    #[prost(uint64, tag = "2")]
    width: u64,
    #[prost(bytes = "vec", tag = "4")]
    png: Vec<u8>,
}

#[derive(Message)]
struct SessionLog {
    /// 1 is a start.
    #[prost(int32, tag = "1")]
    status: i32,
}

/// Writes one event file. Each call is one write, so a reader sees it at once.
pub struct Events<W>(W);

impl<W: Write> Events<W> {
    /// A name that TensorBoard takes for an event file, and that sorts after those of earlier files.
    pub fn file_name() -> String {
        format!("events.out.tfevents.{:017.6}.factorflow", now())
    }

    /// Begins a file whose first step is `step`. Readers drop what earlier files hold from that step on.
    pub fn start(writer: W, step: u64) -> io::Result<Self> {
        let mut events = Self(writer);
        events.write(Event { file_version: Some("brain.Event:2".to_owned()), ..Event::default() })?;
        events.write(Event { step, session_log: Some(SessionLog { status: 1 }), ..Event::default() })?;
        Ok(events)
    }

    /// Adds a value to each named curve.
    pub fn scalars(&mut self, step: u64, values: impl IntoIterator<Item = (String, f32)>) -> io::Result<()> {
        let values = values.into_iter().map(|(tag, value)| Value { tag, simple_value: Some(value), image: None });
        self.summary(step, values.collect())
    }

    /// Adds a picture.
    pub fn image(&mut self, step: u64, tag: &str, picture: &crate::Picture) -> io::Result<()> {
        let png = picture.to_png().map_err(io::Error::other)?;
        let image = Image { height: picture.height() as u64, width: picture.width() as u64, png };
        self.summary(step, vec![Value { tag: tag.to_owned(), simple_value: None, image: Some(image) }])
    }

    fn summary(&mut self, step: u64, values: Vec<Value>) -> io::Result<()> {
        self.write(Event { step, summary: Some(Summary { values }), ..Event::default() })
    }

    fn write(&mut self, event: Event) -> io::Result<()> {
        let data = Event { wall_time: now(), ..event }.encode_to_vec();
        let length = (data.len() as u64).to_le_bytes();
        self.0.write_all(&[&length[..], &masked_crc(&length), &data, &masked_crc(&data)].concat())
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
