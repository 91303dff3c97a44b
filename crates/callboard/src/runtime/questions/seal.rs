//! State that a client carries but can neither read, change, nor use for another request.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use callboard_protocol::RpcError;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::outcome::RpcResult;
use crate::primitives::random;

const NONCE_SIZE: usize = 24;

pub(crate) struct Seal(XChaCha20Poly1305);

impl Seal {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(&key.into()))
    }

    pub(super) fn close(
        &self,
        state: &impl Serialize,
        binding: &[u8],
        lifetime: Duration,
    ) -> String {
        let expiry = now().saturating_add(lifetime).as_secs().saturating_add(1);
        let plain = serde_json::to_vec(&(expiry, state)).expect("state is plain data");
        let nonce = random::<NONCE_SIZE>();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: &plain, aad: binding });
        BASE64_URL_SAFE_NO_PAD
            .encode([&nonce[..], &sealed.expect("state is under 256 GiB")].concat())
    }

    pub(super) fn open<T: DeserializeOwned>(&self, text: &str, binding: &[u8]) -> RpcResult<T> {
        let opened = || {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
            let (nonce, sealed) = bytes.split_first_chunk::<NONCE_SIZE>()?;
            let plain = self.0.decrypt(nonce.into(), Payload { msg: sealed, aad: binding }).ok()?;
            serde_json::from_slice::<(u64, T)>(&plain).ok()
        };
        match opened() {
            Some((expiry, state)) if now().as_secs() <= expiry => Ok(state),
            Some(_) => {
                Err(RpcError::invalid_params("`requestState` has expired: start the request again"))
            }
            None => Err(RpcError::invalid_params(
                "`requestState` is not valid here: it was altered, belongs to another request or \
                 caller, or is from a server that has since stopped. Nothing was run again.",
            )),
        }
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A hash of what a value means, the same whatever the order of its keys or spelling of numbers.
pub(super) fn digest(mut value: Value) -> [u8; 32] {
    fn normalize(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.sort_keys();
                members.values_mut().for_each(normalize);
            }
            Value::Array(items) => items.iter_mut().for_each(normalize),
            Value::Number(number) => {
                if let Some(whole) = callboard_schema::whole(number) {
                    *value = whole;
                }
            }
            _ => {}
        }
    }

    normalize(&mut value);
    Sha256::digest(value.to_string()).into()
}
