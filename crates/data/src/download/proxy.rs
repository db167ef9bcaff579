//! The proxies that the environment names, and plain HTTP through one of them.
//!
//! ureq takes one proxy for all addresses, and tunnels every request with `CONNECT`, which Squid allows only to port
//! 443. So a request for an `http` address is handed to the proxy itself, as RFC 9112, section 3.2.2, has it.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::config::Config;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, Either, NextTimeout, Transport,
};
use ureq::{Error, Proxy, ProxyProtocol};

use super::Variables;

pub(super) struct Proxies {
    /// For `https` addresses, and for all if there is no other.
    pub(super) tunnel: Option<Proxy>,
    /// An HTTP proxy for `http` addresses.
    pub(super) relay: Option<Proxy>,
}

impl Proxies {
    pub(super) fn new(variables: Variables) -> Self {
        let either_case = |name: &str| variables(&name.to_lowercase()).or_else(|| variables(name));
        let exempt = either_case("NO_PROXY").unwrap_or_default();
        let [http, https, all] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| {
            let ignore = |_: &Error| tracing::warn!("{name} is ignored, since it is not like http://HOST:PORT");
            parse(&either_case(name)?, &exempt).inspect_err(ignore).ok()
        });
        let speaks_http = |proxy: &&Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let relay = [&http, &https, &all].into_iter().flatten().find(speaks_http).cloned();
        Self { tunnel: https.or(all).or(http), relay }
    }
}

/// The proxy at `address`, for all hosts but the `exempt`. Only ureq's builder takes those.
fn parse(address: &str, exempt: &str) -> Result<Proxy, Error> {
    let proxy = Proxy::new(address)?;
    let mut builder = Proxy::builder(proxy.protocol()).host(proxy.host()).port(proxy.port());
    if let Some(name) = proxy.username() {
        builder = builder.username(name);
    }
    if let Some(password) = proxy.password() {
        builder = builder.password(password);
    }
    exempt.split(',').fold(builder, |builder, host| builder.no_proxy(host.trim())).build()
}

/// Connects to `proxy` in place of an `http` server, and leaves all else to ureq.
#[derive(Debug)]
pub(super) struct Relay {
    pub(super) proxy: Option<Proxy>,
    /// The agent's settings, without a proxy.
    pub(super) direct: Config,
    pub(super) usual: DefaultConnector,
}

impl Connector for Relay {
    type Out = Either<Box<dyn Transport>, Relayed>;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        // The connection to a tunnel's own proxy also comes through here, with none in its settings.
        let is_plain = !details.needs_tls() && details.config.proxy().is_some();
        let Some(proxy) = self.proxy.as_ref().filter(|proxy| is_plain && !proxy.is_no_proxy(details.uri)) else {
            return Ok(self.usual.connect(details, None)?.map(Either::A));
        };
        let to_proxy = ConnectionDetails {
            uri: proxy.uri(),
            addrs: details.resolver.resolve(proxy.uri(), &self.direct, details.timeout)?,
            config: &self.direct,
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        let port = details.uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("http://{}{port}", details.uri.host().unwrap_or_default());
        let header = proxy.username().map_or_else(String::new, |name| {
            let credentials = BASE64_STANDARD.encode(format!("{name}:{}", proxy.password().unwrap_or_default()));
            format!("\r\nProxy-Authorization: Basic {credentials}")
        });
        Ok(self.usual.connect(&to_proxy, None)?.map(|connection| Either::B(Relayed { connection, origin, header })))
    }
}

/// A connection to a proxy, on which `GET /path` becomes `GET http://host/path`.
#[derive(Debug)]
pub(super) struct Relayed {
    connection: Box<dyn Transport>,
    origin: String,
    /// Follows the first line of each request.
    header: String,
}

impl Transport for Relayed {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let mut output = self.connection.buffers().output();
        let request = String::from_utf8_lossy(&output[..amount]).into_owned();
        let Some((target, rest)) = request.strip_prefix("GET ").and_then(|request| request.split_once("\r\n")) else {
            return self.connection.transmit_output(amount, timeout);
        };
        let request = format!("GET {}{target}{}\r\n{rest}", self.origin, self.header);
        output.write_all(request.as_bytes())?;
        self.connection.transmit_output(request.len(), timeout)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.connection.buffers()
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.connection.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.connection.is_open()
    }
}
