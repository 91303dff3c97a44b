//! What is known of an authenticated caller.

use callboard_protocol::{JsonObject, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Who a token says that the caller is, and what it grants.
///
/// Sessions, tasks and kept output belong to the issuer and the subject together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    issuer: String,
    subject: String,
    scopes: Vec<String>,
    others: JsonObject,
    pub(crate) key: String,
}

impl Claims {
    /// A caller with no scopes.
    pub fn new(issuer: impl Into<String>, subject: impl Into<String>) -> Self {
        let (issuer, subject) = (issuer.into(), subject.into());
        let key = serde_json::json!([issuer, subject]).to_string();
        Self { issuer, subject, scopes: Vec::new(), others: JsonObject::new(), key }
    }

    /// Grants scopes.
    #[must_use]
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Adds any other claim. It is stored with the caller's tasks, so it should be no secret.
    #[must_use]
    pub fn with_claim(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.others.insert(name.into(), value.into());
        self
    }

    /// Who vouches for the caller. For an API key, `api-key`.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// Who the caller is to that issuer.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The scopes that were granted, and those that they imply.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }

    /// Whether this scope is among them.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes.iter().any(|granted| granted == scope)
    }

    /// Any claim of a JWT, such as `email`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.others.get(name)
    }
}

/// Which scopes include which others.
pub(super) struct Hierarchy(Vec<(String, String)>);

impl Hierarchy {
    pub(super) fn parse(rules: &[String]) -> Result<Self, String> {
        let parse = |rule: &String| {
            let (wide, narrow) =
                rule.split_once('=').ok_or("--scope-implies is written as admin=write")?;
            let [wide, narrow] = [wide, narrow].map(str::trim);
            check_scope(wide).and(check_scope(narrow)).map(|()| (wide.into(), narrow.into()))
        };
        rules.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn widen(&self, mut claims: Claims) -> Claims {
        while let Some((_, implied)) =
            self.0.iter().find(|(wide, narrow)| claims.has_scope(wide) && !claims.has_scope(narrow))
        {
            claims.scopes.push(implied.clone());
        }
        claims
    }
}

/// Holds a scope to RFC 6749, which also makes it safe in a header.
pub(crate) fn check_scope(scope: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if scope.is_empty() || !scope.bytes().all(is_allowed) {
        return Err(format!(
            "{:?} is not one scope: ASCII, with no spaces or quotes",
            excerpt(scope)
        ));
    }
    Ok(())
}
