//! Who is calling. One notion of caller owns sessions, tasks and sealed state.

use std::sync::Arc;

use callboard_protocol::{JsonObject, RpcError, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::outcome::RpcResult;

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Caller {
    /// The user who started a stdio server, and could as well start anything else.
    Local,
    /// Anyone over HTTP. They count as one user, whose things only an unguessable id leads to.
    #[default]
    Anonymous,
    Known(Arc<Claims>),
}

impl Caller {
    pub(crate) fn claims(&self) -> Option<&Arc<Claims>> {
        match self {
            Self::Known(claims) => Some(claims),
            _ => None,
        }
    }

    /// What is stored with their things.
    pub(crate) fn key(&self) -> &str {
        match self {
            Self::Local => "local",
            Self::Anonymous => "anonymous",
            Self::Known(claims) => &claims.key,
        }
    }

    pub(crate) fn may_list(&self) -> bool {
        !matches!(self, Self::Anonymous)
    }

    pub(crate) fn has_scopes(&self, scopes: &[String]) -> bool {
        match self {
            Self::Local => true,
            Self::Anonymous => scopes.is_empty(),
            Self::Known(claims) => scopes.iter().all(|scope| claims.has_scope(scope)),
        }
    }

    pub(crate) fn demand(&self, what: &str, scopes: &[String]) -> RpcResult<()> {
        if self.has_scopes(scopes) {
            return Ok(());
        }
        let hint = self.claims().map_or(", and this server authenticates no one", |_| "");
        let message = format!("This {what} needs the scope {}{hint}", scopes.join(" and "));
        let data = serde_json::json!({ "requiredScopes": scopes });
        Err(RpcError::new(RpcError::FORBIDDEN, message).with_data(data))
    }
}
