"""The package proxy and the discovery of a machine's indexes, against loopback servers only."""

import http.client
import os
import socket
import ssl
from contextlib import ExitStack, closing, contextmanager

import pytest
import trustme

from skillbench.sandbox import proxy
from skillbench.sandbox.package_indexes import discover_package_indexes
from skillbench.sandbox.proxy import AllowList, serve_proxy
from support.file_server import serve_content


@pytest.fixture(autouse=True)
def no_machine_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


@contextmanager
def open_proxy(allow_list):
    """Yield the port of a proxy on this machine's loopback, and the list of its fetches."""
    fetches = []
    with (
        serve_proxy(allow_list, fetches.append) as channel,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(fileno=os.dup(channel)) as channel_socket,
    ):
        socket.send_fds(channel_socket, [b"."], [listener.fileno()])
        yield listener.getsockname()[1], fetches


def send_request(port, url, method="GET", headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request(method, url, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def test_allowed_host_is_fetched_and_recorded():
    with serve_content(b"wheel") as index, open_proxy(AllowList((index.host,))) as (port, fetches):
        url = f"http://{index.host}/simple/a?x=1"
        assert send_request(port, url, headers={"Host": "other.test"}) == (200, b"wheel")
    [(path, headers)] = index.requests
    assert (path, headers["Host"]) == ("/simple/a?x=1", index.host)
    assert [(fetch.url, fetch.result) for fetch in fetches] == [(url, "fetched")]


def test_https_is_tunnelled():
    authority = trustme.CA()
    server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    client_context = ssl.create_default_context()
    authority.configure_trust(client_context)
    content = os.urandom(1_000_000)
    with (
        serve_content(content, server_context) as index,
        open_proxy(AllowList((index.host,))) as (port, fetches),
        closing(http.client.HTTPSConnection("127.0.0.1", port, context=client_context)) as client,
    ):
        client.set_tunnel(index.host)
        client.request("GET", "/a.whl")
        assert client.getresponse().read() == content
    assert [(fetch.host, fetch.url) for fetch in fetches] == [(index.host, "")]


@pytest.mark.parametrize(
    "create_allow_list",
    [
        lambda port: AllowList(),
        lambda port: AllowList(("localhost", "localhost:1")),
        # A host that an image names must not lead to the machine itself.
        lambda port: AllowList(public_hosts=(f"localhost:{port}",)),
        lambda port: AllowList((f"localhost:{port}",), required_patterns=("other.test",)),
    ],
)
def test_other_host_is_refused_without_connection(create_allow_list):
    with (
        serve_content(b"secret") as server,
        open_proxy(create_allow_list(server.server_port)) as (port, fetches),
    ):
        host = f"localhost:{server.server_port}"
        assert send_request(port, f"http://{host}/")[0] == 403
        assert send_request(port, host, "CONNECT")[0] == 403
    assert (server.requests, [fetch.result for fetch in fetches]) == ([], ["refused"] * 2)


def test_upload_and_malformed_requests_are_rejected():
    with serve_content(b"") as index, open_proxy(AllowList((index.host,))) as (port, _):
        assert send_request(port, f"http://{index.host}/", "POST")[0] == 501
        for url in ("/relative", f"ftp://{index.host}/", f"https://{index.host}/", "http://a:b/"):
            assert send_request(port, url)[0] == 400
    assert index.requests == []


def test_failing_or_stopped_index_is_recorded_as_unreachable():
    with ExitStack() as index_stack:
        index = index_stack.enter_context(serve_content(b""))
        index.status = 503
        with open_proxy(AllowList((index.host,))) as (port, fetches):
            assert send_request(port, f"http://{index.host}/")[0] == 503
            index_stack.close()
            assert send_request(port, f"http://{index.host}/")[0] == 502
    assert [fetch.result for fetch in fetches] == ["unreachable"] * 2


def test_request_goes_through_proxy_of_machine(monkeypatch):
    with serve_content(b"index") as index, serve_content(b"relayed") as upstream:
        monkeypatch.setenv("http_proxy", f"http://user:p%40ss@{upstream.host}")
        with open_proxy(AllowList((index.host,))) as (port, _):
            assert send_request(port, f"http://{index.host}/a") == (200, b"relayed")
    [(path, headers)] = upstream.requests
    assert (path, headers["Proxy-Authorization"]) == (
        f"http://{index.host}/a",
        "Basic dXNlcjpwQHNz",
    )


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("a.example.org", True),
        ("example.org", False),
        ("a.example.org:22", False),
        ("a.example.org.evil.test", False),
        ("badexample.org", False),
    ],
)
def test_wildcard_matches_only_subdomains_on_default_ports(host, expected):
    assert AllowList(("*.example.org",)).is_allowed(host) is expected


def test_internal_addresses_are_recognized_without_connecting():
    addresses = ["10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1"]
    addresses += ["0.0.0.0", "::1", "fd00::1", "fe80::1", "::ffff:10.0.0.1"]
    assert all(map(proxy._is_internal_address, addresses))
    assert not any(map(proxy._is_internal_address, ["198.51.100.1", "2001:db8::1"]))


def test_configured_indexes_replace_default_and_lose_password(monkeypatch):
    default_hosts = discover_package_indexes().hosts
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:secret@mirror.test/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://localhost:81/simple file:///wheels")
    indexes = discover_package_indexes()
    assert set(indexes.hosts) - set(default_hosts) == {"mirror.test", "localhost:81"}
    assert len(set(default_hosts) - set(indexes.hosts)) == 2
    assert indexes.variables["PIP_INDEX_URL"] == "https://mirror.test/simple"
    assert "secret" not in indexes.model_dump_json()
