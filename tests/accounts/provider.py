"""An OpenID Connect provider on loopback, which signs in whoever `claims` describes."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "foldline", "shared with the provider"


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Routes)
        self.url = f"http://localhost:{self.server_port}"
        self.key = rsa.generate_private_key(65537, 2048)
        self.claims, self.grants, self.audience, self.is_up = {}, {}, CLIENT_ID, True
        self.token_claims = {}  # Those that only the ID token has, or has otherwise.
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, target = self.server, urlsplit(self.path)
        if not provider.is_up:
            self.answer(503, {})
        elif target.path == "/authorize":
            asked, code = dict(parse_qsl(target.query)), secrets.token_hex()
            provider.grants[code] = asked
            back = urlencode({"code": code, "state": asked["state"]})
            self.answer(302, {}, Location=f"{asked['redirect_uri']}?{back}")
        elif target.path == "/userinfo":
            self.answer(200, provider.claims)
        elif target.path == "/jwks":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
            self.answer(200, {"keys": [key | {"kid": "1"}]})
        else:
            routes = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "jwks"}
            urls = {name: f"{provider.url}/{path}" for name, path in routes.items()}
            self.answer(200, {"issuer": provider.url, "userinfo_endpoint": f"{provider.url}/userinfo", **urls})

    def do_POST(self):
        provider, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = provider.grants.pop(form["code"])
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (form["client_secret"], proof) != (CLIENT_SECRET, asked["code_challenge"]):
            return self.answer(401, {"error": "invalid_client"})
        claims = {"iss": provider.url, "aud": provider.audience, "iat": int(time.time()), "exp": time.time() + 300}
        claims |= provider.claims | provider.token_claims
        claims |= {key: asked[key] for key in ("nonce",) if key in asked}
        token = jwt.encode(claims, provider.key, "RS256", {"kid": "1"})
        return self.answer(200, {"access_token": secrets.token_hex(), "token_type": "Bearer", "id_token": token})

    def answer(self, status, document, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *details):
        pass
