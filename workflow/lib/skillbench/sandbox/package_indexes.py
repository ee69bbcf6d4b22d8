"""Ask this machine's package managers which indexes they use."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from skillbench.records import FrozenModel
from skillbench.sandbox.proxy import format_host

# Prints pip's indexes after its files and variables are applied, then the URLs of its default one.
# pip has no command that does.
PIP_QUERY_SCRIPT = """\
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("download").parse_args([])
default_urls = [PyPI.simple_url, f"https://{PyPI.file_storage_domain}"]
print(json.dumps([[options.index_url, *options.extra_index_urls], default_urls, options.cert]))
"""
UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
QUERY_TIMEOUT_SECONDS = 60
URL_PATTERN = re.compile(r"https?://[^\s'\"]+")


class PackageIndexes(FrozenModel):
    """The package indexes of a machine, and how a sandbox's clients are pointed at them."""

    hosts: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    """They hold no user name or password."""
    certificate_file: Path | None = None
    """The certificate authorities that the machine is configured to trust, if not the default."""


def discover_package_indexes() -> PackageIndexes:
    """Return the indexes that pip, uv and npm use on this machine, without a network request."""
    pip_output = _read_output([sys.executable, "-c", PIP_QUERY_SCRIPT])
    pip_urls, default_urls, certificate_file = json.loads(pip_output or "[[], [], null]")
    uv_urls = [os.environ[name] for name in UV_INDEX_VARIABLES if os.environ.get(name)]
    python_urls = _remove_credentials([*uv_urls[:1], *pip_urls])
    variables = {}
    if custom_urls := [url for url in python_urls if url not in default_urls]:
        default_url = python_urls[0]
        extra_urls = " ".join(url for url in custom_urls if url != default_url)
        variables = {"PIP_INDEX_URL": default_url, "UV_DEFAULT_INDEX": default_url}
        if extra_urls:
            variables |= {"PIP_EXTRA_INDEX_URL": extra_urls, "UV_INDEX": extra_urls}
        if insecure_hosts := list_hosts(url for url in custom_urls if url.startswith("http:")):
            variables["PIP_TRUSTED_HOST"] = " ".join(insecure_hosts)
    if not set(python_urls).isdisjoint(default_urls):
        python_urls += default_urls
    npm_urls = []
    if npm := shutil.which("npm"):
        npm_urls = _remove_credentials([_read_output([npm, "config", "get", "registry"]).strip()])
    if npm_urls:
        variables["npm_config_registry"] = npm_urls[0]
    certificate_file = certificate_file or os.environ.get("SSL_CERT_FILE")
    has_certificates = certificate_file and Path(certificate_file).is_file()
    return PackageIndexes(
        hosts=list_hosts([*python_urls, *npm_urls]),
        variables=variables,
        certificate_file=certificate_file if has_certificates else None,
    )


def list_hosts(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct hosts of the HTTP and HTTPS URLs in `texts`, sorted."""
    hosts = set()
    for url in URL_PATTERN.findall(" ".join(texts)):
        with suppress(ValueError):
            hosts.add(format_host(urlsplit(url)))
    return tuple(sorted(hosts))


def _remove_credentials(urls: Iterable[str]) -> list[str]:
    """Return the HTTP and HTTPS URLs among `urls`, without user names and passwords."""
    return [
        parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        for parts in map(urlsplit, filter(URL_PATTERN.fullmatch, urls))
    ]


def _read_output(command: list[str]) -> str:
    """Return the standard output of `command`, which is empty if it fails."""
    return subprocess.run(
        command, capture_output=True, text=True, timeout=QUERY_TIMEOUT_SECONDS, check=False
    ).stdout
