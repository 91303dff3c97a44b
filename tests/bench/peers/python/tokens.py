"""Makes an issuer's RSA key, writes its public half as a JWKS, and prints one token to a line."""

import argparse
import json
import time
import uuid
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

KEY_ID = str(uuid.uuid4())
LIFETIME_SECONDS = 3600


def claims(issuer: str, audience: str, number: int) -> dict[str, object]:
    """What identity providers commonly put in an access token."""
    now = int(time.time())
    return {
        "iss": issuer,
        "aud": audience,
        "sub": str(uuid.uuid4()),
        "iat": now,
        "nbf": now,
        "exp": now + LIFETIME_SECONDS,
        "jti": str(uuid.uuid4()),
        "sid": str(uuid.uuid4()),
        "client_id": "callboard-bench",
        "scope": "openid profile email tools:read tools:call",
        "name": f"Caller {number}",
        "email": f"caller-{number}@example.com",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("issuer")
    parser.add_argument("audience")
    parser.add_argument("jwks", type=Path)
    parser.add_argument("count", type=int)
    options = parser.parse_args()

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)
    options.jwks.write_text(json.dumps({"keys": [public | {"kid": KEY_ID, "alg": "RS256"}]}))
    for number in range(options.count):
        payload = claims(options.issuer, options.audience, number)
        print(jwt.encode(payload, key, "RS256", headers={"kid": KEY_ID, "typ": "at+jwt"}))


if __name__ == "__main__":
    main()
