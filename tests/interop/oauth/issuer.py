"""An OAuth issuer on loopback, whose one user agrees to everything."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.clients, self.codes, self.refresh_tokens = {}, {}, {}
        self.steps, self.access_tokens = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def metadata(self, _):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "registration_endpoint": f"{self.url}/register",
            "jwks_uri": f"{self.url}/keys",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
        }

    def keys(self, _):
        key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return {"keys": [key | {"kid": "one", "alg": "ES256"}]}

    def register(self, client):
        self.steps.append("register")
        client |= {"client_id": secrets.token_hex(), "token_endpoint_auth_method": "none"}
        self.clients[client["client_id"]] = client
        return client

    def authorize(self, asked):
        """Gives where the browser goes next."""
        self.steps.append("authorize")
        registered = self.clients[asked["client_id"]]["redirect_uris"]
        # On loopback the port may differ.
        assert urlsplit(asked["redirect_uri"]).path in [urlsplit(it).path for it in registered]
        assert asked["code_challenge_method"] == "S256"
        self.codes[code := secrets.token_hex()] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def token(self, form):
        self.steps.append(form["grant_type"])
        if is_first := form["grant_type"] == "authorization_code":
            grant = self.codes.pop(form["code"])
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == grant["code_challenge"]
        else:
            grant = self.refresh_tokens.pop(form["refresh_token"])
        assert (form["client_id"], form["resource"]) == (grant["client_id"], grant["resource"])
        claims = {"iss": self.url, "sub": "ada", "aud": grant["resource"], "scope": grant["scope"]}
        claims |= {"exp": int(time.time()) + 3600, "jti": secrets.token_hex()}
        self.access_tokens.append(jwt.encode(claims, self.key, "ES256", {"kid": "one"}))
        self.refresh_tokens[refresh := secrets.token_hex()] = grant
        return {
            "access_token": self.access_tokens[-1],
            "token_type": "Bearer",
            "refresh_token": refresh,
            "scope": grant["scope"],
            # The client soon refreshes the first, yet the server never finds one expired.
            "expires_in": 2 if is_first else 3600,
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(dict(parse_qsl(urlsplit(self.path).query)))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.answer(json.loads(body) if body.startswith("{") else dict(parse_qsl(body)))

    def answer(self, given):
        issuer = self.server
        status, route = {
            "/.well-known/oauth-authorization-server": (200, issuer.metadata),
            "/keys": (200, issuer.keys),
            "/register": (201, issuer.register),
            "/authorize": (302, issuer.authorize),
            "/token": (200, issuer.token),
        }.get(urlsplit(self.path).path, (404, lambda _: {}))
        found = route(given)
        self.send_response(status)
        if status == 302:
            self.send_header("Location", found)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())
