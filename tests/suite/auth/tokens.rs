//! Which JWTs are taken, and why each of the others is not.

use aws_lc_rs::hmac;

use super::signing::{encode, jwt};
use super::*;
use crate::support::metrics::Scrape;
use crate::support::{assert_mentions, wait_until};

#[track_caller]
fn assert_invalid(server: &HttpServer, token: &str, why: &str) {
    let mut response = present(server, token).expect(401);
    assert_mentions(challenge(&response), &[r#"error="invalid_token""#, METADATA_URL, why]);
    assert_error(&response.json(), FORBIDDEN, &[why]);
}

#[test]
fn each_wrong_or_missing_claim_is_refused() {
    let rig = Rig::start(&[]);
    for (changes, why) in [
        (json!({ "iss": "https://other.example" }), "another issuer"),
        (json!({ "iss": format!("{}/tenant", rig.issuer.url) }), "another issuer"),
        (json!({ "iss": null }), "no issuer"),
        (json!({ "iss": 7 }), "The token"),
        (json!({ "aud": "https://mcp.example.com" }), "another audience"),
        (json!({ "aud": format!("{PUBLIC_URL}/more") }), "another audience"),
        (json!({ "aud": ["one", "two"] }), "another audience"),
        (json!({ "aud": [] }), "audience"),
        (json!({ "aud": 7 }), "The token"),
        (json!({ "aud": null }), "no audience"),
        (json!({ "exp": now() - 1 }), "expired"),
        (json!({ "exp": null }), "no expiry"),
        (json!({ "exp": "never" }), "The token"),
        (json!({ "nbf": now() + 1800 }), "not valid yet"),
        (json!({ "nbf": "soon" }), "The token"),
        (json!({ "sub": null }), "no subject"),
        (json!({ "sub": "" }), "no subject"),
    ] {
        println!("with {changes}");
        assert_invalid(&rig.server, &rig.token_with(changes), why);
    }
    assert_eq!(rig.server.metrics().calls("whoami", "ok"), 0);
}

#[test]
fn claims_are_taken_as_issuers_write_them() {
    let rig = Rig::start(&[]);
    for changes in [
        json!({ "aud": ["other", PUBLIC_URL] }),
        json!({ "aud": format!("{PUBLIC_URL}/"), "iss": format!("{}/", rig.issuer.url) }),
        json!({ "nbf": now() + 20, "exp": now() as f64 + 3600.5 }),
    ] {
        println!("with {changes}");
        present(&rig.server, &rig.token_with(changes)).expect(200);
    }
    for scopes in [
        json!({ "scope": "read  admin" }),
        json!({ "scope": ["admin"] }),
        json!({ "scp": "admin" }),
        json!({ "scp": ["read", "admin"] }),
    ] {
        let request = Request::of(&modern(call(1, "admin_only", json!({}))));
        rig.server.send(request.bearer(&rig.token_with(scopes))).expect(200);
    }
}

#[test]
fn a_stated_audience_takes_the_place_of_the_public_url() {
    let rig = Rig::start(&["--auth-audience", "api://tools"]);
    present(&rig.server, &rig.token_with(json!({ "aud": "api://tools" }))).expect(200);
    assert_invalid(&rig.server, &rig.token("ada", ""), "another audience");
}

#[test]
fn a_token_that_is_remembered_still_expires() {
    let rig = Rig::start(&[]);
    // A busy machine may take longer than a token's life to accept it.
    let accepted = [2, 8, 32].into_iter().find_map(|life| {
        let end = now() + life;
        let token = rig.token_with(json!({ "exp": end }));
        (present(&rig.server, &token).status == 200).then_some((token, end))
    });
    let (token, end) = accepted.expect("a token is accepted");
    wait_until("the token's end", || now() >= end);
    assert_invalid(&rig.server, &token, "expired");
}

#[test]
fn only_a_signature_by_a_published_key_in_its_own_algorithm_is_taken() {
    let [rsa, ec, ed] = [Key::rsa("rsa"), Key::ec("ec"), Key::ed("ed")];
    let variant = |id: &str, member: &str, value: &str| {
        let mut jwk = rsa.jwk();
        (jwk["kid"], jwk[member]) = (json!(id), json!(value));
        jwk
    };
    let secret = b"a secret that the issuer gave away";
    let issuer = Issuer::with_keys(&[
        json!({ "kid": "future", "kty": "AKP" }),
        json!({ "kid": "shared", "kty": "oct", "k": encode(secret) }),
        variant("stated", "alg", "RS256"),
        variant("sealing", "use", "enc"),
        rsa.jwk(),
        ec.jwk(),
        ed.jwk(),
    ]);
    let server = HttpServer::start(trusting(&issuer.url, &[]));
    let claims = claims_of(&issuer.url, "ada");
    let header = |algorithm: &str, id: &str| json!({ "alg": algorithm, "kid": id });

    for token in [
        rsa.sign(&claims),
        ec.sign(&claims),
        ed.sign(&claims),
        rsa.sign_as(&header("PS256", "rsa"), &claims),
        rsa.sign_as(&header("RS256", "stated"), &claims),
        ec.sign_as(&json!({ "alg": "ES256" }), &claims),
    ] {
        assert_eq!(text_of(&present(&server, &token).expect(200).answer()), "ada");
    }

    let with_secret = |id, secret: &[u8]| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        jwt(&header("HS256", id), &claims, |signed| hmac::sign(&key, signed).as_ref().into())
    };
    let (good, stranger) = (ed.sign(&claims), Key::ed("ed"));
    let as_bob = encode(claims_of(&issuer.url, "bob").to_string());
    for token in [
        stranger.sign(&claims),
        stranger.sign_as(&json!({ "alg": "EdDSA", "jwk": stranger.jwk() }), &claims),
        good.replace(&encode(claims.to_string()), &as_bob),
        good[..=good.rfind('.').unwrap()].into(),
        jwt(&header("none", "rsa"), &claims, |_| vec![]),
        jwt(&json!({ "alg": "None" }), &claims, |_| vec![]),
        with_secret("rsa", rsa.public()),
        with_secret("shared", secret),
        rsa.sign_as(&header("PS256", "stated"), &claims),
        rsa.sign_as(&header("RS256", "sealing"), &claims),
        ec.sign_as(&header("ES256", "rsa"), &claims),
        "a.b.c".into(),
    ] {
        assert_invalid(&server, &token, "signed");
    }
    let critical = json!({ "alg": "EdDSA", "kid": "ed", "crit": ["x"], "x": "y" });
    assert_invalid(&server, &ed.sign_as(&critical, &claims), "extensions");
    assert_invalid(&server, "opaque", "not one that this server knows");
}
