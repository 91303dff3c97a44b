//! Static keys from a file, each on a line with its subject and any scopes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use super::hierarchy::Hierarchy;
use super::{AuthError, decode};
use crate::caller::{Claims, check_scope};

const ISSUER: &str = "api-key";
/// Too many to guess. It also catches a line whose subject and key have changed places.
const SHORTEST_KEY: usize = 16;

/// By the key's hash, so that the time of a lookup says nothing of any key.
type Keys = HashMap<[u8; 32], Arc<Claims>>;

pub(super) struct ApiKeys {
    path: String,
    /// While the file is missing or wrong, no key works.
    keys: RwLock<Result<Keys, String>>,
}

impl ApiKeys {
    pub(super) fn open(path: &str, hierarchy: &Hierarchy) -> Result<Self, String> {
        let keys = Self::parse(path, std::fs::read(path), hierarchy)?;
        Ok(Self { path: path.into(), keys: RwLock::new(Ok(keys)) })
    }

    /// Says whether they have changed.
    pub(super) async fn refresh(&self, hierarchy: &Hierarchy) -> bool {
        let keys = Self::parse(&self.path, tokio::fs::read(&self.path).await, hierarchy);
        if let Err(cause) = &keys
            && self.keys.read().as_ref().err() != Some(cause)
        {
            tracing::error!(cause, "no API key works until its file is mended");
        }
        let has_changed = *self.keys.read() != keys;
        *self.keys.write() = keys;
        has_changed
    }

    pub(super) fn find(&self, key: &str) -> Result<Arc<Claims>, AuthError> {
        let hash: [u8; 32] = Sha256::digest(key).into();
        match &*self.keys.read() {
            Ok(keys) => {
                keys.get(&hash).cloned().ok_or_else(|| AuthError::Invalid("Unknown API key".into()))
            }
            Err(cause) => Err(AuthError::Unavailable(cause.clone())),
        }
    }

    /// No error quotes the file, since any word in it may be a key.
    fn parse(
        path: &str,
        file: std::io::Result<Vec<u8>>,
        hierarchy: &Hierarchy,
    ) -> Result<Keys, String> {
        let text =
            decode(&file.map_err(|error| format!("cannot read --api-keys {path}: {error}"))?);
        let mut keys = Keys::new();
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let wrong = |why: &str| format!("{path}, line {number}: {why}");
            let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let Some(key) = words.next() else { continue };
            let subject = words.next().filter(|word| is_subject(word));
            let subject = subject
                .ok_or_else(|| wrong("expected KEY SUBJECT [SCOPE…], with only spaces between"))?;
            let scopes: Vec<_> =
                words.flat_map(|word| word.split(',')).filter(|it| !it.is_empty()).collect();
            scopes
                .iter()
                .try_for_each(|it| check_scope(it))
                .map_err(|_| wrong("a scope is not plain ASCII"))?;
            let claims = hierarchy.widen(Claims::new(ISSUER, subject).with_scopes(scopes));
            if keys.insert(hash_of(key).map_err(wrong)?, Arc::new(claims)).is_some() {
                return Err(wrong("this key is also on an earlier line"));
            }
        }
        Ok(keys)
    }
}

/// Were the `=` of `KEY = ada` taken for a subject, all callers would share their things.
fn is_subject(word: &str) -> bool {
    word.contains(char::is_alphanumeric) && !word.contains([',', ';', '"'])
}

fn hash_of(key: &str) -> Result<[u8; 32], &'static str> {
    let Some(hex) = key.strip_prefix("sha256:") else {
        // RFC 6750's alphabet, so that neither an email address nor `KEY,` passes for a key.
        let is_plain = key.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~+/=".contains(&it));
        return match key.len() >= SHORTEST_KEY && is_plain {
            true => Ok(Sha256::digest(key).into()),
            false => Err("a line starts with its key: 16 or more letters, digits or -._~+/="),
        };
    };
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<_>> = (0..hex.len()).step_by(2).map(byte).collect();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("sha256: must be followed by 64 hex digits")
}
