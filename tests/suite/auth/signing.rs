//! Keys and JWTs, made without the library that the server verifies them with.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use callboard::prelude::*;

pub(super) struct Key {
    id: String,
    pair: Pair,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ec(EcdsaKeyPair),
    Ed(Ed25519KeyPair),
}

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub(super) fn jwt(header: &Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
    format!("{signed}.{}", encode(sign(signed.as_bytes())))
}

impl Key {
    pub(super) fn rsa(id: &str) -> Self {
        Self { id: id.into(), pair: Pair::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap()) }
    }

    pub(super) fn ec(id: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING);
        Self { id: id.into(), pair: Pair::Ec(pair.unwrap()) }
    }

    pub(super) fn ed(id: &str) -> Self {
        Self { id: id.into(), pair: Pair::Ed(Ed25519KeyPair::generate().unwrap()) }
    }

    pub(super) fn public(&self) -> &[u8] {
        match &self.pair {
            Pair::Rsa(pair) => pair.public_key().as_ref(),
            Pair::Ec(pair) => pair.public_key().as_ref(),
            Pair::Ed(pair) => pair.public_key().as_ref(),
        }
    }

    pub(super) fn jwk(&self) -> Value {
        let (id, public) = (&self.id, self.public());
        match self.pair {
            // In DER, nine bytes come before a 2048-bit modulus.
            Pair::Rsa(_) => {
                json!({ "kid": id, "kty": "RSA", "n": encode(&public[9..265]), "e": "AQAB" })
            }
            Pair::Ec(_) => {
                let (x, y) = (encode(&public[1..33]), encode(&public[33..]));
                json!({ "kid": id, "kty": "EC", "crv": "P-256", "x": x, "y": y })
            }
            Pair::Ed(_) => {
                json!({ "kid": id, "kty": "OKP", "crv": "Ed25519", "x": encode(public) })
            }
        }
    }

    pub(super) fn sign(&self, claims: &Value) -> String {
        let algorithm = match self.pair {
            Pair::Rsa(_) => "RS256",
            Pair::Ec(_) => "ES256",
            Pair::Ed(_) => "EdDSA",
        };
        self.sign_as(&json!({ "alg": algorithm, "kid": self.id, "typ": "at+jwt" }), claims)
    }

    pub(super) fn sign_as(&self, header: &Value, claims: &Value) -> String {
        let random = SystemRandom::new();
        jwt(header, claims, |signed| match &self.pair {
            Pair::Rsa(pair) => {
                let padding = match header["alg"] == "PS256" {
                    true => &signature::RSA_PSS_SHA256,
                    false => &signature::RSA_PKCS1_SHA256,
                };
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(padding, &random, signed, &mut signature).unwrap();
                signature
            }
            Pair::Ec(pair) => pair.sign(&random, signed).unwrap().as_ref().into(),
            Pair::Ed(pair) => pair.sign(signed).as_ref().into(),
        })
    }
}
