//! An issuer's public keys: from a file, a URL or discovery, and kept up to date.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::time::Instant;

use super::fetch::{client_for, discover, get};
use super::jwt::Verified;
use super::{AuthError, decode, web_address};
use crate::primitives::Table;

/// How soon a key that the issuer has withdrawn stops working.
const FETCH_EVERY: Duration = Duration::from_secs(5 * 60);
/// However many unknown key ids arrive, the issuer is asked no more often than this.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(5);
/// Keys outlast an outage of their issuer by this long, and then nothing is accepted.
const TRUSTED_FOR: Duration = Duration::from_secs(60 * 60);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub(super) struct KeySource {
    place: Place,
    current: RwLock<Result<Arc<KeySet>, String>>,
    has_changed: AtomicBool,
    /// Held during a fetch, so that there is one at a time.
    times: Arc<tokio::sync::Mutex<Times>>,
}

enum Place {
    File(String),
    Url(reqwest::Client, String),
    Issuer(reqwest::Client, String),
}

#[derive(Default)]
struct Times {
    tried: Option<Instant>,
    fetched: Option<Instant>,
    /// When a token last caused a fetch.
    prompted: Option<Instant>,
}

pub(super) struct KeySet {
    document: Value,
    keys: Vec<Key>,
    pub(super) verified: Table<Box<str>, Verified>,
}

struct Key {
    id: Option<String>,
    algorithm: Option<Value>,
    key: DecodingKey,
}

impl KeySet {
    /// Keys of a kind that cannot be used are passed over, as RFC 7517 says.
    fn parse(document: Value) -> Result<Self, String> {
        let parse = |json: &Value| {
            let key =
                DecodingKey::from_jwk(&serde_json::from_value::<Jwk>(json.clone()).ok()?).ok()?;
            // With a shared secret, whoever can read the keys could sign.
            let is_usable = key.family() != AlgorithmFamily::Hmac && json["use"] != "enc";
            let (id, algorithm) = (json["kid"].as_str().map(Into::into), json.get("alg").cloned());
            is_usable.then_some(Key { id, algorithm, key })
        };
        let listed =
            document["keys"].as_array().ok_or("it is not a JWKS, which has a list of `keys`")?;
        Ok(Self {
            keys: listed.iter().filter_map(parse).collect(),
            document,
            verified: Table::default(),
        })
    }

    pub(super) fn for_header<'a>(
        &'a self,
        header: &'a Header,
    ) -> impl Iterator<Item = &'a DecodingKey> {
        let algorithm = serde_json::json!(header.alg);
        (self.keys.iter())
            .filter(|key| header.kid.is_none() || key.id.is_none() || key.id == header.kid)
            .filter(move |key| key.algorithm.as_ref().is_none_or(|stated| *stated == algorithm))
            .map(|key| &key.key)
            .filter(|key| key.family() == header.alg.family())
    }
}

impl KeySource {
    pub(super) fn new(issuer: &str, jwks: Option<&str>) -> Result<Self, String> {
        web_address("--auth-issuer", issuer)?;
        let mut current = Err("the issuer's keys have not been fetched yet".into());
        let place = match jwks.map(|jwks| jwks.strip_prefix("file://").unwrap_or(jwks)) {
            None => Place::Issuer(client_for("--auth-issuer", issuer)?, issuer.into()),
            Some(url) if url.contains("://") => {
                Place::Url(client_for("--auth-jwks", url)?, url.into())
            }
            Some(path) => {
                let keys = read_file(path, std::fs::read(path)).and_then(KeySet::parse);
                let keys = keys.map_err(|cause| format!("--auth-jwks {path}: {cause}"))?;
                if keys.keys.is_empty() {
                    return Err(format!(
                        "--auth-jwks {path} has no RSA, EC or EdDSA key for signing"
                    ));
                }
                current = Ok(Arc::new(keys));
                Place::File(path.into())
            }
        };
        Ok(Self {
            place,
            current: RwLock::new(current),
            has_changed: false.into(),
            times: Default::default(),
        })
    }

    /// Whether the keys have changed since this was last asked.
    pub(super) fn take_change(&self) -> bool {
        self.has_changed.swap(false, Relaxed)
    }

    pub(super) fn with_current<T>(&self, look: impl FnOnce(&KeySet) -> Option<T>) -> Option<T> {
        look(self.current.read().as_ref().ok()?)
    }

    /// The keys, fetched again first if none suits the token, as after a rotation.
    pub(super) async fn having(
        self: &Arc<Self>,
        header: &Header,
    ) -> Result<Arc<KeySet>, AuthError> {
        let current = self.current.read().clone();
        match current.ok().filter(|keys| keys.for_header(header).next().is_some()) {
            Some(keys) => Ok(keys),
            None => self.renewed().await,
        }
    }

    pub(super) async fn renewed(self: &Arc<Self>) -> Result<Arc<KeySet>, AuthError> {
        let (asked, mut times) = (Instant::now(), self.times.clone().lock_owned().await);
        let was_just_tried = times.tried.is_some_and(|tried| tried >= asked);
        if !was_just_tried && is_older(times.prompted, FETCH_AT_MOST_EVERY) {
            // Apart from the request, or a client that hangs up would undo the fetch and its count.
            let source = self.clone();
            let fetch = tokio::spawn(async move {
                source.refresh(&mut times).await;
                times.prompted = times.tried;
            });
            let _ = fetch.await;
        }
        self.current.read().clone().map_err(AuthError::Unavailable)
    }

    pub(super) async fn refresh_if_due(&self) {
        let mut times = self.times.lock().await;
        let is_due =
            is_older(times.fetched, FETCH_EVERY) && is_older(times.tried, FETCH_AT_MOST_EVERY);
        if is_due || matches!(self.place, Place::File(_)) {
            self.refresh(&mut times).await;
        }
    }

    async fn refresh(&self, times: &mut Times) {
        let fetched = tokio::time::timeout(ANSWER_WITHIN, self.fetch()).await;
        let fetched = fetched.unwrap_or_else(|_| Err("the issuer did not answer in time".into()));
        let was_well = times.tried == times.fetched;
        times.tried = Some(Instant::now());
        let mut current = self.current.write();
        let keys = fetched.and_then(|document| match &*current {
            Ok(keys) if keys.document == document => Ok(keys.clone()),
            _ => KeySet::parse(document).map(Arc::new),
        });
        match &keys {
            Ok(_) => times.fetched = times.tried,
            Err(cause) if was_well => tracing::error!(cause, "cannot get the issuer's keys"),
            Err(_) => {}
        }
        if keys.is_ok()
            || is_older(times.fetched, TRUSTED_FOR)
            || matches!(self.place, Place::File(_))
        {
            let address = |keys: &Result<Arc<KeySet>, _>| keys.as_ref().ok().map(Arc::as_ptr);
            self.has_changed.fetch_or(address(&current) != address(&keys), Relaxed);
            *current = keys;
        }
    }

    async fn fetch(&self) -> Result<Value, String> {
        match &self.place {
            Place::File(path) => read_file(path, tokio::fs::read(path).await),
            Place::Url(client, url) => get(client, url).await,
            Place::Issuer(client, issuer) => get(client, &discover(client, issuer).await?).await,
        }
    }
}

fn is_older(time: Option<Instant>, age: Duration) -> bool {
    time.is_none_or(|time| time.elapsed() >= age)
}

fn read_file(path: &str, bytes: std::io::Result<Vec<u8>>) -> Result<Value, String> {
    let text = decode(&bytes.map_err(|error| format!("cannot read {path}: {error}"))?);
    serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))
}
