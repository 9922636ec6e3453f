//! One login and its password, as the Secret holds them.

use wopf::{
    k8s_openapi::{ByteString, api::core::v1::Secret},
    prelude::*,
};

use crate::{ROTATE, server::Server};

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub username: String,
    pub password: String,
    /// The request that they answer. It is stored with the password, so that one request is one rotation.
    pub rotation: Option<String>,
}

/// The two roles that applications log in as.
pub fn logins(name: &str) -> [String; 2] {
    [format!("{name}_a"), format!("{name}_b")]
}

impl Credentials {
    /// Those of the Secret of this name, or else of the one from before `secretName` was changed.
    pub fn find(mut secrets: Vec<Secret>, secret_name: &str, name: &str) -> Option<Self> {
        secrets.sort_by_key(|secret| secret.name_any() != secret_name);
        secrets.iter().find_map(|secret| {
            let text = |key: &str| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
            Some(Self {
                // Whoever may edit the Secret must not choose whose password is set.
                username: text("username").filter(|username| logins(name).contains(username))?,
                password: text("password").filter(|password| !password.is_empty())?,
                rotation: secret.annotations().get(ROTATE).cloned(),
            })
        })
    }

    /// Taking the annotation off asks for nothing.
    pub fn is_superseded_by(&self, request: Option<&str>) -> bool {
        request.is_some() && request != self.rotation.as_deref()
    }

    /// A new password, for the login that is not `in_use`.
    pub fn after(in_use: Option<String>, name: &str, request: Option<&str>) -> Result<Self> {
        let [a, b] = logins(name);
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(Error::msg)?;
        let username = if in_use.as_ref() == Some(&a) { b } else { a };
        Ok(Self { username, password: hex::encode(random), rotation: request.map(str::to_owned) })
    }

    pub fn to_secret(&self, secret_name: &str, database: &str, server: &Server) -> Secret {
        let url = server.url_for(self, database);
        let texts =
            [("username", &*self.username), ("password", &self.password), ("database", database), ("url", &url)];
        let values =
            texts.into_iter().map(|(key, text)| (key, text.as_bytes())).chain(server.ca().map(|ca| ("ca.crt", ca)));
        let data = values.map(|(key, value)| (key.to_owned(), ByteString(value.to_vec()))).collect();
        let mut secret = Secret { data: Some(data), ..Secret::default() };
        secret.metadata.name = Some(secret_name.to_owned());
        secret.metadata.annotations = self.rotation.clone().map(|request| [(ROTATE.to_owned(), request)].into());
        secret
    }
}
