"""Which key goes to which server, and how it is kept out of every file. docs/serving.md states the rule."""

import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, quote_plus, unquote, urlsplit

from peria.errors import FatalModelError
from peria.identity import digest
from peria.records import clean_text
from peria.settings import Settings

PROVIDER_VARIABLES = {
    "api.openai.com": "OPENAI_API_KEY",
    "*.api.openai.com": "OPENAI_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "*.openai.azure.com": "AZURE_OPENAI_API_KEY",
    "*.cognitiveservices.azure.com": "AZURE_OPENAI_API_KEY",
    "*.services.ai.azure.com": "AZURE_OPENAI_API_KEY",
}
_SECRET_NAME = re.compile(r"key|token|secret|auth|sig|pass|code|cookie|credential", re.IGNORECASE)
_RANDOM = re.compile(r"(sk-|hf_|AIza|Bearer )\S+|[\w-]*[A-Za-z0-9]{20}[\w-]*")
_NO_WORD = re.compile(r"\S{16,}|(?=.*[a-z])(?=.*[^a-z])\S{8,}", re.IGNORECASE)
_PUBLIC = re.compile(r"v\d\w{0,6}|openai|deployments|completions")


def address_of(settings: Settings) -> SplitResult:
    try:
        address = urlsplit((settings.base_url or "").strip())
        is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise FatalModelError("The base URL must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    return address


def host_of(settings: Settings) -> str:
    """The host and any port, which is all of a URL that is safe to show."""
    return address_of(settings).netloc.rpartition("@")[2].lower()


def server_identity(settings: Settings) -> str:
    """The host, and a digest of the rest of the address. Another key in its query is no other server."""
    address = address_of(settings)
    query = sorted(pair for pair in parse_qsl(address.query) if not _SECRET_NAME.search(pair[0]))
    return f"{host_of(settings)} {digest([address.path.rstrip('/').removesuffix('/chat/completions'), query])}"


def own_variables(settings: Settings) -> list[str]:
    """The variables whose key is for this server alone: one named after its host, then any of its provider."""
    hostname = address_of(settings).hostname or ""
    named = "PERIA_API_KEY_" + re.sub(r"[^A-Z0-9]+", "_", host_of(settings).upper()).strip("_")
    return [named, *(variable for pattern, variable in PROVIDER_VARIABLES.items() if fnmatch(hostname, pattern))]


def key_variables(servers: Sequence[Settings]) -> list[str]:
    """The variable that each server of a run takes its key from, or "". PERIA_API_KEY serves the first host only."""
    is_claimed = any(server.api_key_env == "PERIA_API_KEY" for server in servers)
    by_host: dict[str, str] = {}
    variables = []
    for server in servers:
        candidates = own_variables(server)
        if not by_host and not is_claimed:
            candidates.insert(1, "PERIA_API_KEY")
        found = by_host.get(host_of(server), next(filter(_value, candidates), ""))
        variables.append(found if server.api_key_env is None else server.api_key_env)
        by_host.setdefault(host_of(server), variables[-1])
    return variables


def key_advice(settings: Settings) -> str:
    """What to do when the server refuses the key in `api_key_env`, or wants one."""
    if settings.api_key_env:
        return f"check the key in {settings.api_key_env}"
    note = " (OPENAI_API_KEY goes only to OpenAI)" if _value("OPENAI_API_KEY") else ""
    return f"it was sent no key{note}, so set {own_variables(settings)[-1]}"


def keep_keys_apart(speakers: Sequence[Any]) -> list[Any]:
    """Settle the key of everything that a run speaks to, so that none goes to a second host.

    Args:
        speakers: The policy first, then peers and the judge. Each is a `Settings` or an object; whatever has no
            server is left alone.

    Returns:
        The same list. Settings are copies that name their variable, and objects now use theirs.
    """
    served: dict[int, Settings] = {}
    for place, speaker in enumerate(speakers):
        server = getattr(speaker, "server", None)
        settings = getattr(server, "settings", None) if server else speaker
        if isinstance(settings, Settings) and settings.base_url:
            served[place] = settings
    settled = list(speakers)
    for place, variable in zip(served, key_variables(list(served.values())), strict=True):
        if isinstance(speakers[place], Settings):
            settled[place] = served[place].model_copy(update={"api_key_env": variable})
        else:
            speakers[place].server.use_key(variable)
    return settled


def read_key(variable: str) -> str:
    key = _value(variable)
    if variable and not key:
        # Its name is not repeated: people put the key itself there.
        raise FatalModelError("api_key_env names no variable that is set; give the name of one that holds the key.")
    if not re.fullmatch(r"[!-~]*", key):
        raise FatalModelError(f"{variable} holds a space or a character that no key has; copy the key again.")
    return key


def redact(value: Any, settings: Settings, is_error: bool = False) -> Any:
    """Any JSON value, fit to store: whatever in the settings may be a secret has become `[key]`.

    A local server's key is often a word such as `anything`, which a model may well write. So plain words are
    blanked only in an error, or where they are the whole of a field of `extra_body` that is named like a secret.
    """
    in_body = set(_secrets_in(settings.extra_body))
    forms = set()
    for secret in {*in_body, *_sent_with(settings)}:
        may_be_key = len(secret) >= 4 if is_error else _NO_WORD.fullmatch(secret)
        if may_be_key and secret not in settings.model and not _PUBLIC.fullmatch(secret):
            forms |= {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]}
    pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)")

    def clean(part: Any) -> Any:
        if isinstance(part, dict):
            return {clean(name): clean(item) for name, item in part.items()}
        if isinstance(part, list | tuple):
            return [clean(item) for item in part]
        if not isinstance(part, str):
            return part
        if part == settings.base_url:
            return host_of(settings)
        # A run stores no lone surrogate either.
        return "[key]" if part in in_body else clean_text(pattern.sub("[key]", part))

    return clean(value)


def _secrets_in(value: Any, is_named: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(item, is_named or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item, is_named)
    elif isinstance(value, str) and value and (is_named or _RANDOM.fullmatch(value)):
        yield value


def _sent_with(settings: Settings) -> Iterator[str]:
    """The key, and each part of the headers and the URL that may be another."""
    named = list(settings.headers.items())
    if settings.base_url:
        address = address_of(settings)
        login = [unquote(address.username or ""), unquote(address.password or "")]
        yield from [*login, base64.b64encode(":".join(login).encode()).decode()] if any(login) else []
        yield from map(unquote, address.path.split("/"))
        yield _value(key_variables([settings])[0])
        named += parse_qsl(address.query.replace("+", "%2B"))
    for name, value in named:
        if "version" not in name.lower():
            yield re.sub(r"^(Bearer|Basic|Token) ", "", value.strip())


def _value(variable: str) -> str:
    return os.environ.get(variable, "").strip()
