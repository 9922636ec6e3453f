//! Where a server is, and sessions on it.

use std::io::{Read, Write};

use futures_util::future::join;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::{
    Client, Config, NoTls,
    config::{Host, SslMode},
    error::SqlState,
};
use wopf::{Tls, k8s_openapi::api::core::v1::Secret, net::Stream, prelude::*};

use crate::credentials::Credentials;

/// The message with which a client asks for TLS: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The host does the TLS, and the client crate does not know all of libpq's options for it, nor those of other clients.
const SET_ASIDE: [&str; 10] = [
    "channel_binding",
    "gssencmode",
    "pgbouncer",
    "ssl",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslnegotiation",
    "sslrootcert",
    "sslsni",
];

#[derive(PartialEq)]
pub enum Login {
    Works,
    /// `pg_hba.conf` keeps the role out from here, and may let it in from where the application runs.
    NotFromHere,
    Refused(String),
}

pub struct Server {
    host: String,
    port: u16,
    administrator: Config,
    /// The `sslmode` for applications, if connections have TLS.
    ssl_mode: Option<String>,
    ca: Option<Vec<u8>>,
}

impl Server {
    /// No error quotes the URL, or a part of it that could be a part of the password.
    pub fn read(secret: Secret) -> Result<Self> {
        let mut data = secret.data.unwrap_or_default();
        let url = String::from_utf8(data.remove("url").context("it has no key url")?.0).context("its url")?;
        let url = url.trim_start_matches('\u{feff}').trim();
        let invalid = |why: &str| Error::msg(format!("its url {why}"));
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid("must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE"));
        }
        let (login, place) = url.split_once('@').ok_or_else(|| invalid("needs USER:PASSWORD@ before the host"))?;
        if place.contains('@') {
            return Err(invalid("has more than one @; in a user name or a password, write it as %40"));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let options = query.split('&').filter(|option| !option.is_empty());
        let (for_tls, others): (Vec<_>, Vec<_>) =
            options.partition(|option| SET_ASIDE.contains(&option.split('=').next().unwrap_or_default()));
        let mut administrator: Config = format!("{login}@{place}?{}", others.join("&")).parse().context("its url")?;
        administrator.ssl_mode(SslMode::Disable).application_name("wopf-postgres");
        if administrator.get_dbname().is_none() {
            administrator.dbname("postgres");
        }
        let [Host::Tcp(host)] = administrator.get_hosts() else { return Err(invalid("must name exactly one host")) };

        let ca = data.remove("ca.crt").map(|pem| pem.0).filter(|pem| !pem.is_empty());
        let implies_tls = |option: &&str| {
            ["ssl=true", "ssl=1", "channel_binding=require"].contains(&option.to_ascii_lowercase().as_str())
                || option.starts_with("sslrootcert=")
        };
        let ssl_mode = match for_tls.iter().rev().find_map(|option| option.strip_prefix("sslmode=")) {
            Some("disable") => None,
            None | Some("allow" | "prefer") => (ca.is_some() || for_tls.iter().any(implies_tls)).then_some("require"),
            Some(mode @ ("require" | "verify-ca" | "verify-full")) => Some(mode),
            Some(_) => return Err(invalid("has an sslmode that is not one of libpq's")),
        };
        let (host, port) = (host.clone(), administrator.get_ports().last().copied().unwrap_or(5432));
        Ok(Self { host, port, administrator, ssl_mode: ssl_mode.map(str::to_owned), ca })
    }

    pub fn ca(&self) -> Option<&[u8]> {
        self.ca.as_deref()
    }

    pub fn url_for(&self, login: &Credentials, database: &str) -> String {
        let [user, password, database] =
            [&*login.username, &login.password, database].map(|text| utf8_percent_encode(text, ESCAPED));
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        let query = self.ssl_mode.as_ref().map(|mode| format!("?sslmode={mode}")).unwrap_or_default();
        format!("postgresql://{user}:{password}@{host}:{}/{database}{query}", self.port)
    }

    pub async fn try_login(&self, cx: &Context, login: &Credentials, database: &str) -> Result<Login> {
        let mut config = self.administrator.clone();
        config.user(&login.username).password(&login.password).dbname(database);
        Ok(match config.connect_raw(self.connect(cx)?, NoTls).await {
            Ok((client, connection)) => {
                drop(client);
                connection.await.map(|()| Login::Works)?
            }
            Err(error) if error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => Login::NotFromHere,
            Err(error) => Login::Refused(error.as_db_error().context("cannot try the login")?.message().to_owned()),
        })
    }

    pub async fn as_administrator<T>(&self, cx: &Context, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let logged_in = self.administrator.connect_raw(self.connect(cx)?, NoTls).await;
        let (client, connection) = logged_in.context("cannot log in").with_reason("LoginFailed")?;
        // The connection says goodbye and ends when the client is dropped.
        match join(async move { work(&client).await }, connection).await {
            (Err(error), Err(cause)) => Err(Error::msg(format!("{error} ({})", Error::from(cause)))),
            (result, _) => result,
        }
    }

    fn connect(&self, cx: &Context) -> Result<Stream> {
        let mut stream = cx.connect(&self.host, self.port)?;
        if self.ssl_mode.is_some() {
            let mut answer = [0];
            stream
                .write_all(&SSL_REQUEST)
                .and_then(|()| stream.read_exact(&mut answer))
                .context("cannot ask for TLS")?;
            if answer != *b"S" {
                return Err(Error::msg("the server does not offer TLS").with_reason(CallError::TLS_FAILED));
            }
            stream.start_tls(&self.ca().map_or_else(Tls::new, |ca| Tls::new().ca(ca)))?;
        }
        Ok(stream)
    }
}
