//! Noticing that the token which opened a stream is no longer good.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::timeout;

use super::{Auth, AuthError};
use crate::caller::Claims;

/// For a verifier of one's own, which cannot say when it changes its mind. It also makes up for a
/// clock that was set, or a machine that slept.
const CHECK_EVERY: Duration = Duration::from_secs(30);

/// A token, and what it granted when its request came.
pub(crate) struct Grant {
    pub(crate) auth: Arc<Auth>,
    pub(crate) token: Box<str>,
    pub(crate) claims: Arc<Claims>,
}

impl Grant {
    /// Returns once the token has expired, has been withdrawn or grants less.
    pub(crate) async fn lapse(self) {
        let auth = &self.auth;
        let mut keys = auth.keys_changed.subscribe();
        // The keys may have changed since the request came. A verifier has only just been asked.
        let mut is_due = auth.own.is_none();
        loop {
            let now = match auth.recognize(&self.token) {
                Some(claims) => Ok(claims),
                None if is_due => auth.verify(&self.token).await,
                None => Ok(self.claims.clone()),
            };
            let time_left = self.time_left();
            let holds = match now {
                Ok(now) => {
                    now.key == self.claims.key
                        && self.claims.scopes().iter().all(|it| now.has_scope(it))
                }
                // A directory that is down for a moment has withdrawn nothing.
                Err(AuthError::Unavailable(_)) => auth.own.is_some() && time_left.is_some(),
                Err(AuthError::Invalid(_)) => false,
            };
            if !holds {
                return;
            }
            let _ =
                timeout(time_left.unwrap_or(CHECK_EVERY).min(CHECK_EVERY), keys.changed()).await;
            is_due = true;
        }
    }

    /// `None` once it has passed the expiry that it states.
    fn time_left(&self) -> Option<Duration> {
        let Some(end) = self.claims.get("exp").and_then(|exp| exp.as_f64()) else {
            return Some(Duration::MAX);
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        (end >= now).then(|| Duration::try_from_secs_f64(end - now).unwrap_or(Duration::MAX))
    }
}
