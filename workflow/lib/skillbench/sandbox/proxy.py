"""An HTTP proxy through which a sandbox reaches the hosts on an allow-list, and nothing else."""

import base64
import http.client
import ipaddress
import selectors
import shutil
import socket
import socketserver
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from skillbench.records import FrozenModel
from skillbench.sandbox.base import PROXY_PORT

DEFAULT_PORTS = {"http": 80, "https": 443}
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
# Not `is_private`, which includes the documentation ranges that package caches use.
INTERNAL_NETWORKS = tuple(
    map(
        ipaddress.ip_network,
        (
            *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
            *("172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3"),
            *("::/96", "64:ff9b::/96", "fc00::/7", "fe80::/10", "ff00::/8"),
        ),
    )
)
HOP_BY_HOP_HEADERS = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "transfer-encoding"}
)
CONNECT_TIMEOUT_SECONDS = 30
IDLE_TIMEOUT_SECONDS = 300
CHUNK_BYTES = 2**16
MAX_URL_CHARACTERS = 500

type FetchResult = Literal["fetched", "refused", "unreachable"]


class Fetch(FrozenModel):
    """One request that a sandbox made through the proxy."""

    host: str
    """With its port, unless that is a default one."""
    url: str = ""
    """Empty for HTTPS, whose requests the proxy cannot read."""
    result: FetchResult


@dataclass(frozen=True)
class AllowList:
    """The hosts that a proxy connects to, each as `host`, `host:port` or `*.domain`."""

    trusted_hosts: tuple[str, ...] = ()
    """The user's own entries. One without a wildcard may resolve to an internal address."""
    public_hosts: tuple[str, ...] = ()
    """Entries that a task's image supplied. None may resolve to an internal address."""
    required_patterns: tuple[str, ...] | None = None
    """If set, a host must also match one of these."""

    def is_allowed(self, host: str) -> bool:
        """Return whether `host`, as `format_host` writes it, is on the list."""
        patterns = (*self.trusted_hosts, *self.public_hosts)
        return _matches_any(host, patterns) and (
            self.required_patterns is None
            or _matches_any(urlsplit(f"//{host}").hostname or "", self.required_patterns)
        )

    def build_variables(self) -> dict[str, str]:
        """Return the variables that direct a sandbox's clients to the proxy."""
        hostnames = {urlsplit(f"//{host}").hostname for host in self.trusted_hosts}
        url = f"http://127.0.0.1:{PROXY_PORT}"
        # A program's own servers are in the sandbox, unless the name is that of a local index.
        bypassed_names = ",".join(name for name in LOOPBACK_NAMES if name not in hostnames)
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": bypassed_names}
        return variables | {name.upper(): value for name, value in variables.items()}


def format_host(url: SplitResult) -> str:
    """Return the lower-case host of `url`, with its port unless that is 80 or 443.

    Raise `ValueError` if it has no host or an invalid port.
    """
    if not url.hostname:
        raise ValueError("no host")
    hostname = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    return hostname if url.port in (None, *DEFAULT_PORTS.values()) else f"{hostname}:{url.port}"


@contextmanager
def serve_proxy(allow_list: AllowList, on_fetch: Callable[[Fetch], None]) -> Iterator[int]:
    """Yield a descriptor for `SandboxSpec.proxy_channel`, and serve the socket sent over it.

    `on_fetch` is called from another thread for each request.
    """
    server = _ProxyServer(allow_list, on_fetch)
    channel, sandbox_channel = socket.socketpair()
    thread = threading.Thread(target=server.serve_channel, args=[channel], daemon=True)
    with channel, sandbox_channel, server:
        thread.start()
        try:
            yield sandbox_channel.fileno()
        finally:
            sandbox_channel.shutdown(socket.SHUT_RDWR)
            thread.join()


class _ProxyServer(socketserver.ThreadingTCPServer):
    """Serves a listening socket that belongs to a sandbox's network namespace."""

    daemon_threads = True

    def __init__(self, allow_list: AllowList, on_fetch: Callable[[Fetch], None]) -> None:
        super().__init__(("", 0), _ProxyHandler, bind_and_activate=False)
        self.allow_list = allow_list
        self.on_fetch = on_fetch

    def serve_channel(self, channel: socket.socket) -> None:
        """Receive a listening socket from `channel`, and serve it until `channel` is shut down."""
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        if not descriptors:
            return
        self.socket.close()
        self.socket = socket.socket(fileno=descriptors[0])
        with selectors.DefaultSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            selector.register(self.socket, selectors.EVENT_READ)
            while all(key.fileobj is not channel for key, _ in selector.select()):
                self.handle_request()


class _ProxyHandler(BaseHTTPRequestHandler):
    """Tunnels HTTPS, and forwards plain GET and HEAD requests."""

    server: _ProxyServer
    protocol_version = "HTTP/1.1"
    timeout = IDLE_TIMEOUT_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        """Serve one connection, which either side may close at any time."""
        with suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because `on_fetch` records each request."""

    def do_CONNECT(self) -> None:
        """Connect to an allowed host, and relay bytes in both directions."""
        self.close_connection = True
        if connection := self._connect_to_host(f"https://{self.path}"):
            self._record_fetch("fetched")
            with closing(connection):
                self.send_response(HTTPStatus.OK)
                self.end_headers()
                _relay_bytes(self.connection, connection.sock)

    def do_GET(self) -> None:
        """Forward a request for an absolute `http:` URL on an allowed host, and its response."""
        connection = self._connect_to_host(self.path)
        if not connection:
            return
        url = urlsplit(self.path)
        # The Host header comes from the URL, since one address can serve many hosts.
        headers = {
            name: value
            for name, value in self.headers.items()
            if name.lower() not in (*HOP_BY_HOP_HEADERS, "host", "content-length")
        } | {"Host": format_host(url)}
        target = url._replace(scheme="", netloc="").geturl() or "/"
        if upstream_proxy := _find_upstream_proxy(url):
            target = self.path
            headers |= _build_proxy_authorization(upstream_proxy)
        with closing(connection):
            try:
                connection.request(self.command, target, headers=headers)
                response = connection.getresponse()
            except OSError, http.client.HTTPException:
                self._send_failure("unreachable")
                return
            is_server_error = response.status >= HTTPStatus.INTERNAL_SERVER_ERROR
            self._record_fetch("unreachable" if is_server_error else "fetched")
            self.send_response_only(response.status, response.reason)
            for name, value in response.getheaders():
                if name.lower() not in HOP_BY_HOP_HEADERS:
                    self.send_header(name, value)
            if response.length is None:
                self.send_header("Connection", "close")
            self.end_headers()
            shutil.copyfileobj(response, self.wfile)

    do_HEAD = do_GET

    def _connect_to_host(self, raw_url: str) -> http.client.HTTPConnection | None:
        """Return a connection to the host of `raw_url`.

        If the host is not allowed or cannot be reached, record that, send an error and return None.
        """
        try:
            url = urlsplit(raw_url)
            self._host = format_host(url)
        except ValueError:
            self._host = ""
        if not self._host or url.scheme != ("https" if self.command == "CONNECT" else "http"):
            self.send_error(HTTPStatus.BAD_REQUEST, "Expected CONNECT, or an absolute http: URL")
            return None
        port = url.port or DEFAULT_PORTS[url.scheme]
        allow_list = self.server.allow_list
        connection = None
        try:
            if allow_list.is_allowed(self._host):
                connection = _open_connection(url, port, self._host in allow_list.trusted_hosts)
        except OSError, UnicodeError:
            self._send_failure("unreachable")
            return None
        if connection is None:
            self._send_failure("refused")
        return connection

    def _send_failure(self, result: Literal["refused", "unreachable"]) -> None:
        """Record the current request with `result`, and answer it with an error."""
        self._record_fetch(result)
        if result == "refused":
            self.send_error(HTTPStatus.FORBIDDEN, "Only package indexes are reachable")
        else:
            self.send_error(HTTPStatus.BAD_GATEWAY, "The host cannot be reached")

    def _record_fetch(self, result: FetchResult) -> None:
        url = "" if self.command == "CONNECT" else self.path[:MAX_URL_CHARACTERS]
        self.server.on_fetch(Fetch(host=self._host[:MAX_URL_CHARACTERS], url=url, result=result))


def _open_connection(
    url: SplitResult, port: int, is_trusted: bool
) -> http.client.HTTPConnection | None:
    """Connect to `port` of the host of `url`, through the machine's own proxy if it has one.

    Return None if the host has an internal address, unless it `is_trusted`.
    """
    assert url.hostname
    upstream_proxy = _find_upstream_proxy(url)
    try:
        entries = socket.getaddrinfo(url.hostname, port, type=socket.SOCK_STREAM)
    except OSError:
        # Behind a proxy, public names often do not resolve.
        if not upstream_proxy:
            raise
        entries = []
    addresses = [str(entry[4][0]) for entry in entries]
    if not is_trusted and any(map(_is_internal_address, addresses)):
        return None
    # The checked addresses are used, because a second lookup could return others.
    endpoints = [(address, port) for address in addresses]
    if upstream_proxy:
        endpoints = [(upstream_proxy.hostname or "", upstream_proxy.port or 80)]
    for endpoint in endpoints:
        connection = http.client.HTTPConnection(*endpoint, timeout=CONNECT_TIMEOUT_SECONDS)
        if upstream_proxy and url.scheme == "https":
            connection.set_tunnel(url.hostname, port, _build_proxy_authorization(upstream_proxy))
        with suppress(OSError):
            connection.connect()
            connection.sock.settimeout(IDLE_TIMEOUT_SECONDS)
            return connection
    raise ConnectionError(url.hostname)


def _find_upstream_proxy(url: SplitResult) -> SplitResult | None:
    """Return the proxy that this machine's environment sets for `url`, or None."""
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(format_host(url)):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _build_proxy_authorization(proxy: SplitResult) -> dict[str, str]:
    """Return the header for the user name and password in `proxy`, or none if it has none."""
    if not proxy.username:
        return {}
    credentials = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"}


def _is_internal_address(text: str) -> bool:
    """Return whether the IP address `text` is a loopback, private, link-local or multicast one."""
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in network for network in INTERNAL_NETWORKS)


def _matches_any(host: str, patterns: tuple[str, ...]) -> bool:
    """Return whether `host` equals one of `patterns`, or matches one that starts with `*.`."""
    return any(
        fnmatchcase(host, pattern) if pattern.startswith("*.") else host == pattern
        for pattern in patterns
    )


def _relay_bytes(first: socket.socket, second: socket.socket) -> None:
    """Copy bytes between two sockets until one closes or both are idle for too long."""
    with selectors.DefaultSelector() as selector:
        selector.register(first, selectors.EVENT_READ, (first, second))
        selector.register(second, selectors.EVENT_READ, (second, first))
        while events := selector.select(IDLE_TIMEOUT_SECONDS):
            for key, _ in events:
                source, destination = key.data
                if not (data := source.recv(CHUNK_BYTES)):
                    return
                destination.sendall(data)
