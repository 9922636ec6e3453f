//! One entry of the deployer's list of hosts.

use std::{net::IpAddr, str::FromStr};

use http::{Uri, uri::Scheme};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use wildmatch::WildMatch;

/// What a plugin may do with an allowed host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Send HTTP and HTTPS requests.
    Http,
    /// Open TCP connections, and speak any protocol on them.
    Tcp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllowedHost {
    pub protocol: Protocol,
    /// A glob over names, or one IP address.
    pub host: String,
    /// For HTTP, the scheme's own port by default.
    pub port: Option<u16>,
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<String>,
    /// Requests or connections a second.
    pub rate: Option<f64>,
}

/// `HOST[:PORT]` or `tcp://HOST:PORT`, and then `[,ca=FILE][,rate=N]`.
impl FromStr for AllowedHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "{text:?} is not HOST[:PORT][,ca=FILE][,rate=N], such as *.example.com:8443 or tcp://db.example.com:5432"
            )
        };
        let mut parts = text.split(',');
        let address = parts.next().unwrap_or_default();
        let (protocol, address) = match address.split_once("://") {
            Some((scheme, address)) if scheme.eq_ignore_ascii_case("tcp") => (Protocol::Tcp, address),
            Some(_) => return Err(invalid()),
            None => (Protocol::Http, address),
        };
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| invalid())?)),
            None => (address, None),
        };
        let mut allowed = Self { protocol, host: host.to_owned(), port, ca: None, rate: None };
        for option in parts {
            match option.split_once('=') {
                Some(("ca", file)) => {
                    allowed.ca = Some(
                        std::fs::read_to_string(file).map_err(|error| format!("cannot read the CA {file}: {error}"))?,
                    )
                }
                Some(("rate", rate)) => allowed.rate = Some(rate.parse().map_err(|_| invalid())?),
                _ => return Err(invalid()),
            }
        }
        allowed.checked()
    }
}

pub(super) fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// A name in lower case and without a dot at its end, or an address in its usual form and without brackets.
pub(super) fn canonical(host: &str) -> String {
    match address_of(host) {
        Some(address) => address.to_string(),
        None => host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase(),
    }
}

/// PEM without the byte order mark that some editors write, which would hide its first line.
pub(super) fn without_mark(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').trim_start().as_bytes()
}

pub(super) fn certificates(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(without_mark(pem)).map_while(Result::ok));
    roots
}

impl AllowedHost {
    pub fn checked(self) -> Result<Self, String> {
        let host = self.host.to_ascii_lowercase();
        let is_glob = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*".contains(c));
        if !(is_glob || (host.starts_with('[') && address_of(&host).is_some())) {
            return Err(format!("{host:?} is not a host name, a glob such as *.example.com, or an address"));
        }
        if self.protocol == Protocol::Tcp && self.port.is_none_or(|port| port == 0) {
            return Err(format!("TCP to {host} needs a port, as in tcp://{host}:5432"));
        }
        if self.rate.is_some_and(|rate| !(0.001..=1e6).contains(&rate)) {
            return Err(format!("the rate for {host} must be from 0.001 to 1000000 requests a second"));
        }
        if self.ca.is_some() && self.roots().is_empty() {
            return Err(format!("the CA for {host} holds no PEM certificate"));
        }
        Ok(Self { host, ..self })
    }

    pub(super) fn roots(&self) -> RootCertStore {
        self.ca.as_deref().map_or_else(system_roots, certificates)
    }

    /// Whether it names one host, and is no glob.
    pub(super) fn is_exact(&self) -> bool {
        !self.host.contains('*')
    }

    pub(super) fn allows(&self, uri: &Uri) -> bool {
        let default_port = if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
        self.protocol == Protocol::Http
            && self.port.unwrap_or(default_port) == uri.port_u16().unwrap_or(default_port)
            && self.matches(uri.host().unwrap_or_default())
    }

    pub(super) fn allows_tcp(&self, host: &str, port: u16) -> bool {
        self.port == Some(port) && self.allows_lookup(host)
    }

    pub(super) fn allows_lookup(&self, host: &str) -> bool {
        self.protocol == Protocol::Tcp && self.matches(host)
    }

    /// A glob never matches an address, so `*` does not open the node's or the cloud's own endpoints.
    fn matches(&self, host: &str) -> bool {
        match address_of(host) {
            Some(address) => address_of(&self.host) == Some(address),
            None if is_old_form_of_address(host) => self.is_exact() && self.host.eq_ignore_ascii_case(host),
            None => WildMatch::new(&canonical(&self.host)).matches(&canonical(host)),
        }
    }
}

/// The system's resolver also reads `10.1`, `167772161` and `0xa000001` as addresses. No name ends in a number.
fn is_old_form_of_address(host: &str) -> bool {
    let name = canonical(host);
    let last = name.rsplit('.').next().unwrap_or_default();
    last.strip_prefix("0x")
        .map_or(last.bytes().all(|b| b.is_ascii_digit()), |hex| hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_allows_its_hosts_and_its_port_alone() {
        for (entry, url, allowed) in [
            ("example.com", "https://EXAMPLE.com/x", true),
            ("example.com", "http://example.com", true),
            ("example.com", "https://example.com:8443", false),
            ("example.com", "http://example.com:443", false),
            ("example.com", "https://example.com@evil.test", false),
            ("*.example.com:8443", "https://a.example.com:8443", true),
            ("*.example.com", "https://example.com.evil.test", false),
            ("*", "http://192.0.2.1", false),
            ("*", "http://3221225985", false),
            ("*", "http://192.0.0x201", false),
            ("tcp://example.com:80", "http://example.com", false),
            ("192.0.2.1", "http://192.0.2.1", true),
            ("[::1]:81", "http://[0::1]:81", true),
        ] {
            assert_eq!(entry.parse::<AllowedHost>().unwrap().allows(&url.parse().unwrap()), allowed, "{entry} {url}");
        }
    }

    #[test]
    fn malformed_entries_are_refused() {
        for entry in
            ["", "https://example.com", "a:b", "a:99999", "a/b", "a,rate=0", "a,speed=1", "::1", "tcp://a", "udp://a:1"]
        {
            assert!(entry.parse::<AllowedHost>().is_err(), "{entry}");
        }
    }
}
