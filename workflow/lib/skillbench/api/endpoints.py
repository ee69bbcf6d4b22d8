"""The server that answers model requests, its credential, and the redaction of secrets."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from skillbench.errors import UserError

DEFAULT_BASE_URL = "https://api.anthropic.com"
API_KEY_VARIABLE = "ANTHROPIC_API_KEY"
OAUTH_TOKEN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
# In order of precedence.
CREDENTIAL_VARIABLES = (API_KEY_VARIABLE, OAUTH_TOKEN_VARIABLE)
CUSTOM_HEADERS_VARIABLE = "ANTHROPIC_CUSTOM_HEADERS"
HEADER_PATTERN = re.compile(r"([\w-]+) *: *([ -~]*)", re.ASCII)
# Shorter values are placeholders such as "test", and redacting those would corrupt ordinary text.
MIN_SECRET_LENGTH = 10
# A header's value may be a plain word, such as a team's name. No word is longer than this.
MAX_WORD_LENGTH = 20


@dataclass(frozen=True)
class Endpoint:
    """The base URL of a model API, with the credential and the headers to send to it."""

    url: str
    credential_variable: str
    """The environment variable that holds the credential, which identifies its type."""
    secret: str = field(repr=False)
    is_scripted: bool = False
    """Whether this is a rehearsal's loopback server, to which no proxy setting applies."""
    custom_headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_environment(cls) -> Endpoint:
        """Read the endpoint from environment variables.

        Raise a `UserError` if no credential is set, or if a variable is malformed.
        """
        url = os.environ.get("ANTHROPIC_BASE_URL", "").strip() or DEFAULT_BASE_URL
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise UserError("ANTHROPIC_BASE_URL must start with https:// or http:// and a host.")
        for name in CREDENTIAL_VARIABLES:
            if secret := os.environ.get(name, "").strip():
                if not (secret.isascii() and secret.isprintable()):
                    raise UserError(f"{name} must contain only printable ASCII characters.")
                return cls(url.rstrip("/"), name, secret, custom_headers=_read_custom_headers())
        raise UserError(
            f"agent: claude needs a credential. Set {API_KEY_VARIABLE}, or {OAUTH_TOKEN_VARIABLE} "
            "for a subscription (`claude setup-token` creates one). `--config agent=rehearsal` "
            "needs neither."
        )

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_subscription(self) -> bool:
        """Whether the credential is a subscription's OAuth token, and not an API key."""
        return self.credential_variable == OAUTH_TOKEN_VARIABLE

    @property
    def secrets(self) -> list[bytes]:
        """The credential, and every secret in the environment."""
        return list_secrets(self.secret)

    def redact_secrets(self, data: bytes) -> bytes:
        """Replace each of `secrets` in `data` with `[credential]`."""
        for secret in self.secrets:
            data = data.replace(secret, b"[credential]")
        return data


def has_credential() -> bool:
    """Return whether an API key or a subscription token is set in the environment."""
    return any(os.environ.get(name, "").strip() for name in CREDENTIAL_VARIABLES)


def list_secrets(*extra_secrets: str) -> list[bytes]:
    """Return the values to redact: `extra_secrets`, credentials and token-like header values.

    Both credential types are included, since an unsandboxed agent could read the unused one.
    """
    candidates = {
        *extra_secrets,
        *(os.environ.get(name, "").strip() for name in CREDENTIAL_VARIABLES),
    }
    for line in os.environ.get(CUSTOM_HEADERS_VARIABLE, "").splitlines():
        words = line.partition(":")[2].split()
        candidates |= {
            word for word in words if len(word) > MAX_WORD_LENGTH or re.search(r"\d", word)
        }
    # Longest first, in case one secret contains another.
    secrets = sorted(candidates, key=len, reverse=True)
    return [os.fsencode(secret) for secret in secrets if len(secret) >= MIN_SECRET_LENGTH]


def _read_custom_headers() -> dict[str, str]:
    """Parse `ANTHROPIC_CUSTOM_HEADERS`, and raise a `UserError` for a malformed line."""
    headers = {}
    for line_number, line in enumerate(os.environ.get(CUSTOM_HEADERS_VARIABLE, "").splitlines(), 1):
        if match := HEADER_PATTERN.fullmatch(line.strip()):
            headers[match[1].lower()] = match[2]
        elif line.strip():
            raise UserError(
                f"{CUSTOM_HEADERS_VARIABLE}, line {line_number}: expected `Name: value`, in ASCII."
            )
    return headers
