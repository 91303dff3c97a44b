//! Verifying an issuer's JWTs.

use std::sync::Arc;
use std::time::SystemTime;

use callboard_protocol::JsonObject;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation};
use serde_json::Value;

use super::AuthError;
use super::hierarchy::Hierarchy;
use super::keys::{KeySet, KeySource};
use crate::caller::Claims;
use crate::settings::Settings;

/// An issuer's clock may be this many seconds ahead. An expiry gets no such allowance.
const CLOCK_SKEW: f64 = 30.0;
/// A few kilobytes each. Past this, all are forgotten and verified anew as they come.
const MOST_REMEMBERED: usize = 20_000;

pub(super) struct Issuer {
    name: String,
    audiences: Vec<String>,
    pub(super) keys: Arc<KeySource>,
}

/// A token whose signature, issuer and audience are good under one set of keys.
#[derive(Clone)]
pub(super) struct Verified {
    claims: Arc<Claims>,
    /// In seconds since 1970.
    valid: std::ops::Range<f64>,
}

impl Verified {
    fn now(&self) -> Result<Arc<Claims>, &'static str> {
        match SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() {
            now if now >= self.valid.end => Err("The token has expired"),
            now if now < self.valid.start => Err("The token is not valid yet"),
            _ => Ok(self.claims.clone()),
        }
    }
}

pub(super) fn looks_like_one(token: &str) -> bool {
    token.split('.').count() == 3
}

impl Issuer {
    pub(super) fn new(settings: &Settings) -> Result<Option<Self>, String> {
        let (Some(name), Some(url)) = (&settings.auth_issuer, &settings.public_url) else {
            return Ok(None);
        };
        // Needed only where another crate has turned on jsonwebtoken's second backend.
        let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        Ok(Some(Self {
            name: name.clone(),
            audiences: spellings(settings.auth_audience.as_ref().unwrap_or(url)).into(),
            keys: KeySource::new(name, settings.auth_jwks.as_deref())?.into(),
        }))
    }

    /// A signature costs several calls' worth of time, so a token that has passed is remembered
    /// for as long as the keys stay the same. Its time is checked on every request.
    pub(super) fn recognize(&self, token: &str) -> Option<Arc<Claims>> {
        self.keys.with_current(|keys| keys.verified.get(token)?.now().ok())
    }

    pub(super) async fn verify(
        &self,
        token: &str,
        hierarchy: &Hierarchy,
    ) -> Result<Arc<Claims>, AuthError> {
        let invalid = |why: &str| AuthError::Invalid(why.into());
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| invalid("The token is not a signed JWT"))?;
        if header.crit.as_ref().is_some_and(|names| !names.is_empty()) {
            return Err(invalid("The token needs extensions that this server does not have"));
        }
        let keys = self.keys.having(&header).await?;
        let verified = self.check(token, &header, &keys, hierarchy);
        // With no key id, only a failure can show that the keys have changed.
        let (keys, verified) = match verified {
            Err(_) if header.kid.is_none() => {
                let keys = self.keys.renewed().await?;
                (keys.clone(), self.check(token, &header, &keys, hierarchy))
            }
            verified => (keys, verified),
        };
        let verified = verified.map_err(invalid)?;
        let claims = verified.now().map_err(invalid)?;
        if keys.verified.len() >= MOST_REMEMBERED {
            keys.verified.clear();
        }
        keys.verified.insert(token.into(), verified);
        Ok(claims)
    }

    fn check(
        &self,
        token: &str,
        header: &Header,
        keys: &KeySet,
        hierarchy: &Hierarchy,
    ) -> Result<Verified, &'static str> {
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["iss", "aud"]);
        rules.set_issuer(&spellings(&self.name));
        rules.set_audience(&self.audiences);
        rules.validate_exp = false;
        let mut failure = "The token is not signed by a key and an algorithm that the issuer has";
        for key in keys.for_header(header) {
            failure = match jsonwebtoken::decode(token, key, &rules)
                .map_err(|error| error.into_kind())
            {
                Ok(token) => return self.read(token.claims, hierarchy),
                Err(ErrorKind::InvalidIssuer) => "The token is from another issuer",
                Err(ErrorKind::InvalidAudience) => "The token is for another audience",
                Err(ErrorKind::MissingRequiredClaim(_)) => "The token has no issuer or no audience",
                Err(_) => failure,
            };
        }
        Err(failure)
    }

    fn read(&self, all: JsonObject, hierarchy: &Hierarchy) -> Result<Verified, &'static str> {
        let subject = all.get("sub").and_then(Value::as_str).filter(|subject| !subject.is_empty());
        let claims = Claims::new(&self.name, subject.ok_or("The token has no subject")?);
        let end = all.get("exp").and_then(Value::as_f64).ok_or("The token has no expiry")?;
        let start =
            all.get("nbf").map_or(Some(0.0), Value::as_f64).ok_or("The token's nbf is no time")?;
        // `scp` is what Entra and Okta call it.
        let scopes: Vec<_> = match all.get("scope").or(all.get("scp")) {
            Some(Value::String(scopes)) => scopes.split_whitespace().collect(),
            Some(Value::Array(scopes)) => scopes.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        };
        let claims = hierarchy.widen(claims.with_scopes(scopes));
        let claims =
            all.into_iter().fold(claims, |claims, (name, value)| claims.with_claim(name, value));
        Ok(Verified { claims: Arc::new(claims), valid: start - CLOCK_SKEW..end })
    }
}

/// People and URL libraries differ on the last slash.
pub(super) fn spellings(url: &str) -> [String; 2] {
    let bare = url.trim_end_matches('/');
    [bare.into(), format!("{bare}/")]
}
