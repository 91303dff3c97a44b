//! The OAuth resource server: who is calling, and what they may do.

mod api_keys;

#[cfg(feature = "oauth")]
mod fetch;
mod hierarchy;
#[cfg(feature = "oauth")]
mod jwt;
#[cfg(feature = "oauth")]
mod keys;
mod lapse;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Uri;

use crate::caller::{Claims, check_scope};
use crate::runtime::{Extension, Runtime};
use crate::settings::Settings;
use crate::supervision::run_in_background;
use api_keys::ApiKeys;
use hierarchy::Hierarchy;
pub(crate) use lapse::Grant;

/// How soon a change to a file of keys takes effect.
const REFRESH_EVERY: Duration = Duration::from_secs(1);

/// Checks bearer tokens in a way of your own, such as by asking their issuer. Any
/// `async fn(String) -> Result<Claims, AuthError>` is a verifier.
pub trait Verifier: Send + Sync + 'static {
    /// Called on each request whose token is not an API key or one of the issuer's JWTs.
    fn verify(&self, token: String) -> BoxFuture<'_, Result<Claims, AuthError>>;
}

impl<F, Verifying> Verifier for F
where
    F: Fn(String) -> Verifying + Send + Sync + 'static,
    Verifying: Future<Output = Result<Claims, AuthError>> + Send + 'static,
{
    fn verify(&self, token: String) -> BoxFuture<'_, Result<Claims, AuthError>> {
        self(token).boxed()
    }
}

/// Why a token was not accepted. Neither message may quote the token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AuthError {
    /// It is no good. The client gets 401 and this reason.
    #[error("{0}")]
    Invalid(String),
    /// It cannot be checked for now. The client gets 503, and the log this reason.
    #[error("{0}")]
    Unavailable(String),
}

pub(crate) struct Auth {
    api_keys: Option<ApiKeys>,
    #[cfg(feature = "oauth")]
    issuer: Option<jwt::Issuer>,
    own: Option<Box<dyn Verifier>>,
    hierarchy: Hierarchy,
    keys_changed: tokio::sync::watch::Sender<()>,
}

impl Auth {
    /// `None` if nothing authenticates callers.
    pub(crate) fn new(
        settings: &Settings,
        own: Option<Box<dyn Verifier>>,
    ) -> Result<Option<Arc<Self>>, String> {
        settings.public_url.as_deref().map(|url| web_address("--public-url", url)).transpose()?;
        settings.auth_scope.iter().try_for_each(|scope| check_scope(scope))?;
        if settings.auth_issuer.is_none()
            && (settings.auth_jwks.is_some() || settings.auth_audience.is_some())
        {
            return Err("--auth-jwks and --auth-audience need --auth-issuer".into());
        }
        if settings.auth_issuer.is_none() && settings.api_keys.is_none() && own.is_none() {
            return match settings.auth_scope.is_empty() {
                true => Ok(None),
                false => Err("--auth-scope needs --auth-issuer or --api-keys".into()),
            };
        }
        // With a verifier of one's own, the issuer is only there to be advertised.
        if cfg!(not(feature = "oauth")) && settings.auth_issuer.is_some() && own.is_none() {
            return Err(
                "--auth-issuer needs a server built with callboard's `oauth` feature".into()
            );
        }
        if settings.auth_issuer.is_some() && settings.public_url.is_none() {
            return Err(
                "--auth-issuer needs --public-url, which is the audience of its tokens".into()
            );
        }
        let hierarchy = Hierarchy::parse(&settings.scope_implies)?;
        Ok(Some(Arc::new(Self {
            api_keys: settings
                .api_keys
                .as_deref()
                .map(|path| ApiKeys::open(path, &hierarchy))
                .transpose()?,
            #[cfg(feature = "oauth")]
            issuer: jwt::Issuer::new(settings)?,
            own,
            hierarchy,
            keys_changed: Default::default(),
        })))
    }

    /// The quick way, for a token that needs no cryptography and no waiting.
    pub(crate) fn recognize(&self, token: &str) -> Option<Arc<Claims>> {
        #[cfg(feature = "oauth")]
        if let Some(claims) = self.issuer.as_ref().and_then(|issuer| issuer.recognize(token)) {
            return Some(claims);
        }
        self.api_keys.as_ref()?.find(token).ok()
    }

    pub(crate) async fn verify(&self, token: &str) -> Result<Arc<Claims>, AuthError> {
        let unknown =
            || Err(AuthError::Invalid("The token is not one that this server knows".into()));
        let verdict = self.api_keys.as_ref().map_or_else(unknown, |keys| keys.find(token));
        #[cfg(feature = "oauth")]
        let verdict = match &self.issuer {
            Some(issuer) if verdict.is_err() && jwt::looks_like_one(token) => {
                issuer.verify(token, &self.hierarchy).await
            }
            _ => verdict,
        };
        match &self.own {
            Some(own) if verdict.is_err() => match own.verify(token.into()).await {
                Ok(claims) => Ok(Arc::new(self.hierarchy.widen(claims))),
                // A client that is told that a good token is bad throws it away.
                Err(_) if matches!(verdict, Err(AuthError::Unavailable(_))) => verdict,
                Err(error) => Err(error),
            },
            _ => verdict,
        }
    }
}

impl Extension for Arc<Auth> {
    fn start(&self, runtime: &Arc<Runtime>) {
        run_in_background(&runtime.supervisor, "refreshing keys", self.clone(), refresh);
    }
}

/// Follows changes to the keys.
async fn refresh(auth: Arc<Auth>) {
    let of_file = async {
        while let Some(keys) = &auth.api_keys {
            tokio::time::sleep(REFRESH_EVERY).await;
            if keys.refresh(&auth.hierarchy).await {
                auth.keys_changed.send_replace(());
            }
        }
    };
    let of_issuer = async {
        #[cfg(feature = "oauth")]
        while let Some(issuer) = &auth.issuer {
            issuer.keys.refresh_if_due().await;
            if issuer.keys.take_change() {
                auth.keys_changed.send_replace(());
            }
            tokio::time::sleep(REFRESH_EVERY).await;
        }
    };
    tokio::join!(of_file, of_issuer);
}

fn web_address(flag: &str, url: &str) -> Result<Uri, String> {
    let is_whole =
        |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
    (url.parse().ok().filter(|uri| is_whole(uri) && !url.contains(['#', '"', '\\'])))
        .ok_or_else(|| format!("{flag} must be a whole URL, such as https://mcp.example.com/mcp"))
}

/// Windows editors and shells add byte-order marks, and may write UTF-16.
fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
