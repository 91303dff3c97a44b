//! Whose sessions, tasks and sealed state are whose, and who may use what.

use std::sync::Arc;

use callboard_protocol::RpcError;
use serde::{Deserialize, Serialize};

use super::Runtime;
use super::call::Call;
use super::entry::Entry;
use crate::Claims;
use crate::auth::quotas::Quota;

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

    pub(crate) fn check_scopes(&self, entry: &Entry) -> Result<(), RpcError> {
        self.demand(entry.kind(), &entry.scopes)
    }

    pub(crate) fn demand(&self, what: &str, scopes: &[String]) -> Result<(), RpcError> {
        if self.has_scopes(scopes) {
            return Ok(());
        }
        let hint = self.claims().map_or(", and this server authenticates no one", |_| "");
        let message = format!("This {what} needs the scope {}{hint}", scopes.join(" and "));
        let data = serde_json::json!({ "requiredScopes": scopes });
        Err(RpcError::new(RpcError::FORBIDDEN, message).with_data(data))
    }
}

impl Call {
    pub(crate) fn caller(&self) -> &Caller {
        &self.input.caller
    }
}

impl Runtime {
    pub(crate) fn quota_of<T>(&self, caller: &Caller, take: impl FnOnce(&Quota) -> T) -> Option<T> {
        self.quotas.with(&self.settings, caller, take)
    }
}
