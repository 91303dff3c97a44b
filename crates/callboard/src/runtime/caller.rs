//! Whose sessions, tasks and sealed state are whose.

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::reply::Exchange;
use super::session::{Session, Transport};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Caller {
    /// The user who started a stdio server.
    Local,
    /// Anyone over HTTP. They count as one user, whose things only an unguessable id leads to.
    #[default]
    Anonymous,
}

impl Caller {
    fn on(session: Option<&Session>) -> Self {
        match session.map(|session| session.transport) {
            Some(Transport::Stdio) => Self::Local,
            _ => Self::Anonymous,
        }
    }

    /// What is stored with their things.
    pub(crate) fn key(&self) -> &str {
        match self {
            Self::Local => "local",
            Self::Anonymous => "anonymous",
        }
    }

    pub(crate) fn may_list(&self) -> bool {
        !matches!(self, Self::Anonymous)
    }
}

impl Exchange {
    pub(crate) fn caller(&self) -> Caller {
        Caller::on(self.session.as_deref())
    }
}

impl Call {
    pub(crate) fn caller(&self) -> Caller {
        match self.relayed() {
            Some(relayed) => relayed.brief.caller.clone(),
            None => Caller::on(self.session.as_deref()),
        }
    }
}
