//! Which proxy a URL is reached through, and the way through it. The rules are kubectl's, for the API server and for
//! plugins' HTTP requests alike.

use std::net::IpAddr;

use http::{HeaderValue, Uri, uri::Scheme};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

/// A connection to a server or to its proxy. Only one to an `https://` proxy has TLS of its own.
pub type Hop = MaybeHttpsStream<TokioIo<TcpStream>>;

const SOCKS_PORT: u16 = 1080;

/// It names where the proxy was set, and not its URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not the URL of an http, https or socks5 proxy; in a password, write characters such as @ and # as %40 and %23"
)]
pub struct InvalidProxy(&'static str);

#[derive(Clone, Debug)]
pub struct Proxy(Intercept);

impl Proxy {
    /// `setting` says where `url` was given. Without a scheme it is an HTTP proxy.
    pub(crate) fn parse(url: &str, setting: &'static str) -> Result<Self, InvalidProxy> {
        let url = if url.contains("://") { url.trim().to_owned() } else { format!("http://{}", url.trim()) };
        let proxy = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://any.invalid"));
        let is_supported = |proxy: &Intercept| !matches!(proxy.uri().scheme_str(), Some("socks4" | "socks4a"));
        proxy.filter(is_supported).map(Self).ok_or(InvalidProxy(setting))
    }

    /// The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose. Loopback never has one.
    pub fn for_url(url: &Uri) -> Result<Option<Self>, InvalidProxy> {
        Self::choose(url, |name| std::env::var(name).ok())
    }

    fn choose(url: &Uri, environment: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, InvalidProxy> {
        let read = |name: &str| {
            [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|value| !value.trim().is_empty())
        };
        let name = if is_plain(url) { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        match read(name) {
            Some(proxy) if !is_exempt(url, &read("NO_PROXY").unwrap_or_default()) => {
                Self::parse(&proxy, name).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether requests for `url` are handed to the proxy whole. Most proxies open tunnels only for HTTPS.
    pub fn forwards(&self, url: &Uri) -> bool {
        is_plain(url) && !self.is_socks()
    }

    /// The `Proxy-Authorization` of a request that is forwarded.
    pub fn authorization(&self) -> Option<HeaderValue> {
        self.0.basic_auth().cloned()
    }

    /// Connects to the proxy itself.
    pub async fn connect(&self, connector: HttpsConnector<HttpConnector>) -> Result<Hop, BoxError> {
        connector.oneshot(self.0.uri().clone()).await.map_err(|error| self.failure(&*error))
    }

    /// Opens a tunnel to the server of `url`. The proxy looks its name up.
    pub async fn tunnel(&self, connector: HttpsConnector<HttpConnector>, url: &Uri) -> Result<Hop, BoxError> {
        let target = format!("http://{}:{}", url.host().unwrap_or_default(), port_of(url)).parse::<Uri>()?;
        let proxy = self.0.uri();
        if self.is_socks() {
            let (host, port) = (proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(SOCKS_PORT));
            let mut socks = SocksV5::new(format!("http://{host}:{port}").parse()?, connector);
            if let Some((user, password)) = self.0.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return socks.oneshot(target).await.map_err(|error| self.failure(error));
        }
        let mut tunnel = Tunnel::new(proxy.clone(), connector);
        if let Some(login) = self.authorization() {
            tunnel = tunnel.with_auth(login);
        }
        tunnel.oneshot(target).await.map_err(|error| self.failure(crate::error::root_cause(&error)))
    }

    fn is_socks(&self) -> bool {
        matches!(self.0.uri().scheme_str(), Some("socks5" | "socks5h"))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> BoxError {
        format!("through the proxy {}: {cause}", self.0.uri()).into()
    }
}

fn is_plain(url: &Uri) -> bool {
    url.scheme() == Some(&Scheme::HTTP)
}

fn port_of(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if is_plain(url) { 80 } else { 443 })
}

fn is_exempt(url: &Uri, no_proxy: &str) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    if host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return true;
    }
    // hyper-util matches names and networks. It lacks `*.name`, ports, and a `*` that also covers addresses.
    let port = format!(":{}", port_of(url));
    let entries = no_proxy.split(',').map(str::trim).map(|entry| {
        let entry = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
        entry.strip_prefix("*.").unwrap_or(entry)
    });
    let entries: Vec<_> = entries.collect();
    let matcher = Matcher::builder().all("http://any.invalid").no(entries.join(",")).build();
    entries.contains(&"*") || matcher.intercept(url).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>, InvalidProxy> {
        let environment =
            |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
        Ok(Proxy::choose(&url.parse().unwrap(), environment)?.map(|proxy| proxy.0.uri().to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (url, no_proxy, is_proxied) in [
            ("https://api.corp.test", "", true),
            ("https://127.0.0.2:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost", "", false),
            ("https://api.corp.test", "other.test, corp.test,", false),
            ("https://api.corp.test", ".corp.test", false),
            ("https://api.corp.test", "*.corp.test", false),
            ("https://api.notcorp.test", "corp.test", true),
            ("https://api.corp.test:6443", "api.corp.test:6443", false),
            ("https://api.corp.test:6443", "api.corp.test:443", true),
            ("https://192.0.2.7", "192.0.2.0/24", false),
            ("https://192.0.2.7", "*", false),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false),
        ] {
            let proxy = chosen(url, &[("HTTPS_PROXY", "proxy.test:3128"), ("no_proxy", no_proxy)]).unwrap();
            assert_eq!(proxy.as_deref(), is_proxied.then_some("http://proxy.test:3128/"), "{url} {no_proxy}");
        }
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_a_bad_one_is_named_without_its_password() {
        assert_eq!(chosen("http://a.test", &[("HTTPS_PROXY", "proxy.test")]).unwrap(), None);
        assert!(chosen("https://a.test", &[("HTTPS_PROXY", ""), ("https_proxy", "proxy.test")]).unwrap().is_some());
        let error = chosen("http://a.test", &[("http_proxy", "ftp://me:private@proxy.test")]).unwrap_err().to_string();
        assert!(error.contains("HTTP_PROXY") && !error.contains("private"), "{error}");
    }
}
