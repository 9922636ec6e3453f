//! The SQL that makes, mends and drops one database with its three roles.
//!
//! A role is marked in the transaction that creates it. `CREATE DATABASE` cannot be in a transaction, so a database is
//! ours also if our role owns it.

use postgres_protocol::{
    escape::{escape_identifier, escape_literal},
    password::scram_sha_256,
};
use tokio_postgres::{Client, types::Type};
use wopf::prelude::*;

use crate::{
    credentials::{Credentials, logins},
    mark::{IN_USE, Mark},
};

/// PostgreSQL cuts names at 63 bytes, and the logins add two.
const MAX_NAME: usize = 61;
/// A statement that waits ends before the plugin gives up on it, and so leaves no process behind on the server.
const SETTINGS: &str = "SET search_path = pg_catalog; SET lock_timeout = '20s'; SET client_min_messages = warning";
/// A role's comment, and whether it has all that `provide` gives it. `$2` is the name of the owning role.
const ROLE: &str = "
    SELECT coalesce(shobj_description(role.oid, 'pg_authid'), ''),
           role.rolname = $2 OR (role.rolcanlogin AND EXISTS (
               SELECT FROM pg_auth_members JOIN pg_roles owner ON owner.oid = roleid
               WHERE member = role.oid AND owner.rolname = $2))
    FROM pg_roles role WHERE role.rolname = $1";
/// A database's comment, and whether the role of the same name owns it.
const DATABASE: &str = "
    SELECT coalesce(shobj_description(oid, 'pg_database'), ''), pg_get_userbyid(datdba) = $2
    FROM pg_database WHERE datname = $1";

/// How a role or the database stands.
#[derive(PartialEq)]
enum Found {
    Absent,
    /// With its comment.
    Foreign(String),
    Ours {
        is_sound: bool,
        is_in_use: bool,
    },
}

impl Found {
    fn is_ours(&self) -> bool {
        matches!(self, Self::Ours { .. })
    }

    fn is_sound(&self) -> bool {
        matches!(self, Self::Ours { is_sound: true, .. })
    }

    fn is_in_use(&self) -> bool {
        matches!(self, Self::Ours { is_in_use: true, .. })
    }
}

pub struct Catalog<'a> {
    client: &'a Client,
    name: &'a str,
    mark: Mark,
}

impl<'a> Catalog<'a> {
    /// Waits for other sessions that work on this name, such as that of a host which has just crashed.
    pub async fn lock(client: &'a Client, name: &'a str, mark: Mark) -> Result<Self> {
        client.batch_execute(SETTINGS).await?;
        let key = format!("wopf-postgres {}", name.escape_default());
        client.query_typed("SELECT pg_advisory_lock(hashtextextended($1, 0))", &[(&key, Type::TEXT)]).await?;
        Ok(Self { client, name, mark })
    }

    /// Changes nothing if any of the four names is someone else's. Returns the login that is noted as in use.
    pub async fn provide(&self, cx: &Context) -> Result<Option<String>> {
        if !self.has_usable_name() {
            let message = format!("spec.name must have at most {MAX_NAME} bytes, and no control characters");
            return Err(Error::permanent(message).with_reason("InvalidSpec"));
        }
        let (roles, database) = self.inspect().await?;
        let named = roles.iter().map(|(role, found)| (format!("the role {role:?}"), found));
        for (what, found) in named.chain([(format!("the database {:?}", self.name), &database)]) {
            if let Found::Foreign(comment) = found {
                return Err(self.mark.refusal(&what, comment));
            }
        }
        let (name, comment) = (escape_identifier(self.name), escape_literal(&self.mark.comment()));
        if roles.iter().any(|(_, found)| !found.is_sound()) {
            self.run(&roles.iter().map(|(role, found)| self.role_statements(role, found)).collect::<String>()).await?;
        }
        if database == Found::Absent {
            self.run(&format!("CREATE DATABASE {name} OWNER {name}")).await?;
            _ = cx.emit(Event::normal("Created", format!("created the empty database {:?}", self.name)));
        }
        if !database.is_sound() {
            // By default every role of the server may connect to a new database.
            self.run(&format!(
                "ALTER DATABASE {name} OWNER TO {name}; REVOKE ALL ON DATABASE {name} FROM PUBLIC;
                 COMMENT ON DATABASE {name} IS {comment}"
            ))
            .await?;
        }
        Ok(roles.into_iter().find(|(_, found)| found.is_in_use()).map(|(role, _)| role))
    }

    pub async fn note_in_use(&self, username: &str) -> Result<()> {
        self.run(&logins(self.name).map(|login| self.marking(&login, login == username)).concat()).await
    }

    /// The server is sent only a SCRAM verifier, so the password is in none of its logs.
    pub async fn set_password(&self, Credentials { username, password, .. }: &Credentials) -> Result<()> {
        let verifier = escape_literal(&scram_sha_256(password.as_bytes()));
        self.run(&format!("ALTER ROLE {} PASSWORD {verifier}", escape_identifier(username))).await
    }

    /// Drops what is ours, and leaves the rest.
    pub async fn remove(&self, cx: &Context) -> Result<()> {
        if !self.has_usable_name() {
            return Ok(());
        }
        let (roles, database) = self.inspect().await?;
        if database.is_ours() {
            self.run(&format!("DROP DATABASE {} WITH (FORCE)", escape_identifier(self.name))).await?;
            _ = cx.emit(Event::normal("Dropped", format!("dropped the database {:?}", self.name)));
        }
        for (role, _) in roles.iter().rev().filter(|(_, found)| found.is_ours()) {
            self.run(&format!("DROP ROLE {}", escape_identifier(role))).await?;
        }
        Ok(())
    }

    fn has_usable_name(&self) -> bool {
        self.name.len() <= MAX_NAME && !self.name.contains(char::is_control)
    }

    /// The owning role and the two logins, and then the database.
    async fn inspect(&self) -> Result<(Vec<(String, Found)>, Found)> {
        let mut roles = Vec::new();
        for role in [self.name.to_owned()].into_iter().chain(logins(self.name)) {
            let found = self.look_up(ROLE, &role).await?.map_or(Found::Absent, |row| self.judge(row, false));
            roles.push((role, found));
        }
        let owner_is_ours = roles[0].1.is_ours();
        let database = self.look_up(DATABASE, self.name).await?;
        Ok((
            roles,
            database.map_or(Found::Absent, |(comment, is_owned)| {
                self.judge((comment, is_owned), is_owned && owner_is_ours)
            }),
        ))
    }

    async fn look_up(&self, query: &str, name: &str) -> Result<Option<(String, bool)>> {
        let rows = self.client.query_typed(query, &[(&name, Type::NAME), (&self.name, Type::NAME)]).await?;
        rows.first().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
    }

    fn judge(&self, (comment, is_whole): (String, bool), is_owned_by_ours: bool) -> Found {
        if !self.mark.claims(&comment) && !is_owned_by_ours {
            return Found::Foreign(comment);
        }
        let is_sound = is_whole && comment.trim_end_matches(IN_USE) == self.mark.comment();
        Found::Ours { is_sound, is_in_use: comment.ends_with(IN_USE) }
    }

    fn marking(&self, role: &str, is_in_use: bool) -> String {
        let comment = self.mark.comment() + if is_in_use { IN_USE } else { "" };
        format!("COMMENT ON ROLE {} IS {};", escape_identifier(role), escape_literal(&comment))
    }

    /// An administrator who is no superuser must be a member of a role to act for it, or to end its sessions.
    fn role_statements(&self, role: &str, found: &Found) -> String {
        let marking = self.marking(role, found.is_in_use());
        let (is_login, owner, role) = (role != self.name, escape_identifier(self.name), escape_identifier(role));
        let mut sql = if *found == Found::Absent { format!("CREATE ROLE {role};") } else { String::new() };
        sql += &marking;
        sql += &format!("GRANT {role} TO CURRENT_USER;");
        if is_login {
            // A login acts as the owner, so what one creates the other can use.
            sql += &format!("ALTER ROLE {role} LOGIN; GRANT {owner} TO {role}; ALTER ROLE {role} SET role = {owner};");
        }
        sql
    }

    /// Several statements are one transaction.
    async fn run(&self, sql: &str) -> Result<()> {
        // The server's DETAIL is on a line of its own, and an Event shows only the first.
        let one_line = |error| Error::msg(Error::from(error).to_string().replace('\n', "; "));
        self.client.batch_execute(sql).await.map_err(one_line).with_reason("StatementFailed")
    }
}
