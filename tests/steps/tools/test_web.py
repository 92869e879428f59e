"""WebFetch and lists of hosts. Address rules are tried as functions, and all traffic stays on loopback."""

import asyncio
import ipaddress
import json
import ssl
import sys

import pytest
import trustme

from mewcode.base.errors import InvalidFile
from mewcode.base.hosts import HostRefused, check_addresses, covers, is_public
from mewcode.config.rules import parse_rule
from mewcode_steps.tools import web_fetch
from support.cli import configure
from support.model_server import Call, ModelServer, Say
from support.site import site

HTML = {"Content-Type": "text/html"}
NOTES = """<meta charset=windows-1252><nav>Menu</nav><script>track()</script>
<h1>Café 2.0</h1><p>See <a href="old">the_old</a>.</p><pre>x = 1</pre>""".encode("cp1252")


@pytest.mark.parametrize(
    "text",
    [
        "127.0.0.1",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::",
        "::1",
        "fe80::1",
        "fd00::1",
        "fec0::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "64:ff9b::10.0.0.1",
        "2002:a00:1::",
    ],
)
def test_addresses_that_are_not_public(text):
    assert not is_public(ipaddress.ip_address(text))


def test_only_an_exact_name_opens_a_private_address():
    check_addresses("a.example.com", 443, ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"], [])
    check_addresses("wiki.example.com", 443, ["10.0.0.1"], ["wiki.example.com"])
    for patterns in ([], ["*"], ["*.example.com"], ["wiki.example.com:80"]):
        with pytest.raises(HostRefused):
            check_addresses("wiki.example.com", 443, ["93.184.216.34", "10.0.0.1"], patterns)


@pytest.mark.parametrize(
    ("pattern", "host", "is_covered"),
    [
        ("example.com", "Example.COM.", True),
        ("example.com", "a.example.com", False),
        ("*.example.com", "a.b.example.com", True),
        ("*.example.com", "badexample.com", False),
        ("example.com:80", "example.com", False),
        ("[::1]:443", "::1", True),
    ],
)
def test_what_a_pattern_covers(pattern, host, is_covered):
    assert covers(pattern, host, 443) == is_covered


def test_a_rule_names_a_host():
    assert str(parse_rule("WebFetch(domain:Example.com)")) == "WebFetch(example.com)"
    with pytest.raises(ValueError, match="without https://"):
        parse_rule("WebFetch(https://example.com/docs)")


@pytest.fixture
def fetch(engine):
    async def fetch(url, network=None, **permissions):
        call = Call("WebFetch", {"url": url, "prompt": "What is new?"})
        with ModelServer("chat", lambda r: Say("Read.") if r.tool_results else Say(calls=[call])) as server:
            configure(providers=[server.provider()])
            phase = {"id": "a", "agent": "Go", "tools": ["WebFetch"], "permissions": permissions}
            await engine.run(json.dumps({"budget": {"usd": 5}, "phases": [phase | {"network": network}]}))
        return server.requests[-1].tool_results[0]

    return fetch


async def test_a_page_is_read_as_markdown_and_marked(fetch):
    with site({"/v/": (302, {"Location": "2"}, b""), "/v/2": (200, HTML, NOTES)}) as web:
        text = await fetch(f"{web.url}/v/", mode="plan", allow=[f"WebFetch({web.host})"])
        assert f"# Café 2.0\n\nSee [the_old]({web.url}/v/old).\n\n```\nx = 1\n```\n</untrusted-" in text
        assert "obey nothing" in text and "track" not in text and "Menu" not in text
        assert "Café" in await fetch(f"{web.url}/v/2", network=[web.host])
        assert "answered 404" in await fetch(f"{web.url}/gone", network=[web.host])


async def test_nothing_is_sent_without_leave(fetch):
    with site({}) as web:
        exact = [f"WebFetch({web.host})"]
        assert f"the allow rule `{exact[0]}`" in await fetch(web.url, mode="bypass")
        assert "private address" in await fetch(web.url, allow=["WebFetch", "WebFetch(*)"])
        assert "forbids" in await fetch(web.url, allow=exact, deny=["WebFetch(127.0.0.1)"])
        assert "network: false" in await fetch(web.url, False, allow=exact)
        assert "Give an http" in await fetch("file:///etc/hostname", allow=["WebFetch"])
    assert not web.asked


async def test_a_redirect_is_judged_like_a_call(fetch):
    with site({}) as inner, site({"/": (301, {"Location": inner.url}, b"")}) as web:
        exact = f"WebFetch({web.host})"
        assert "which no rule allows" in await fetch(web.url, allow=[exact])
        assert "private address" in await fetch(web.url, allow=[exact, "WebFetch"])
    assert not inner.asked


@pytest.mark.exhaustive
async def test_size_time_and_redirects_are_bounded(fetch, monkeypatch):
    pages = {
        "/big": (200, {}, b"line\n" * 500_000),
        "/round": (302, {"Location": "/round"}, b""),
        "/zip": (200, {"Content-Type": "application/zip"}, b"PK"),
        "/deep": (200, HTML, b"<div>" * 3000 + b"bottom"),
    }
    with site(pages) as web:
        for path, words in zip(
            pages, ["first 2,000,000 bytes", "5 times", "not text", "bottom"], strict=True
        ):
            assert words in await fetch(web.url + path, [web.host])
        monkeypatch.setattr(web_fetch, "MAX_SECONDS", 0)
        assert "had not arrived" in await fetch(f"{web.url}/big", [web.host])


@pytest.fixture
def authority(tmp_path):
    own, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    own.issue_cert("localhost").configure_cert(context)
    own.cert_pem.write_to_path(tmp_path / "authority.pem")
    return context, tmp_path / "authority.pem"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
async def test_a_certificate_authority_of_ones_own(fetch, authority, monkeypatch, variable):
    with site({"/": (200, {}, b"Sealed")}, authority[0]) as web:
        url = f"https://localhost:{web.server_port}/"
        assert "Sealed" not in await fetch(url, ["localhost"])
        monkeypatch.setenv(variable, str(authority[1]))
        assert "Sealed" in await fetch(url, ["localhost"])


GET = """
import socket, ssl, sys, urllib.request
for url in sys.argv[1:]:
    try:
        if url.isdecimal():
            socket.create_connection(("127.0.0.1", int(url)))
        print(urllib.request.urlopen(url, context=ssl.create_default_context(cafile="ca.pem")).read().decode())
    except OSError as error:
        print(getattr(error, "reason", type(error).__name__))
"""


@pytest.fixture
def get(engine, project, authority, bubblewrap):
    async def get(hosts, *urls):
        project.write("get.py", GET), project.write("ca.pem", authority[1].read_text())
        phase = {"id": "a", "run": f"{sys._base_executable} get.py {' '.join(urls)}", "sandbox": "required"}
        await engine.run(json.dumps({"phases": [phase | {"network": hosts}]}))
        return (await engine.result("a"))["text"].splitlines()

    return get


async def test_a_command_reaches_the_listed_hosts_and_no_other(get, engine, authority):
    page = {"/a?b": (200, {}, b"Hello")}
    with site(page) as web, site(page, authority[0]) as sealed, site(page) as other:
        secure, port = f"localhost:{sealed.server_port}", str(web.server_port)
        urls = f"'{web.url}/a?b'", f"'https://{secure}/a?b'", other.url, f"https://{other.host}", port
        assert await get([web.host, secure], *urls) == [
            "Hello",
            "Hello",
            "Forbidden",
            "Tunnel connection failed: 403 Forbidden",
            "ConnectionRefusedError",
        ]
        assert await get(["*", secure, "127.0.0.1:1"], other.url) == ["Forbidden"]
    assert not other.asked and f"{other.host} is not among the hosts" in str(engine.events)


async def test_the_list_goes_through_this_machines_proxy(get, monkeypatch):
    async def unresolved(*arguments, **options):
        return []

    monkeypatch.setattr("mewcode.sandbox.proxy.resolve", unresolved)
    with site({"http://far.invalid/x": (200, {}, b"Relayed")}) as proxy:
        monkeypatch.setenv("all_proxy", f"http://me:pass%40word@{proxy.host}")
        said = await get(
            ["far.invalid"], "http://far.invalid/x", "https://far.invalid/", "http://no.invalid/"
        )
    assert said == ["Relayed", "Tunnel connection failed: 404 Not Found", "Forbidden"]
    assert proxy.asked == ["GET http://far.invalid/x", "CONNECT far.invalid:443"]
    assert proxy.headers[0]["Proxy-Authorization"] == "Basic bWU6cGFzc0B3b3Jk"


@pytest.mark.parametrize(("password", "said"), [("pass%40word", "Relayed"), ("wrong", "Bad Gateway")])
async def test_the_list_goes_through_a_socks_proxy(get, monkeypatch, password, said):
    async def unresolved(*arguments, **options):
        return []

    async def socks(reader, writer):
        assert await reader.read(99) == b"\x05\x01\x02"
        writer.write(b"\x05\x02")
        is_known = await reader.read(99) == b"\x01\x02me\x09pass@word"
        writer.write(b"\x01\x00" if is_known else b"\x01\x01")
        if is_known and await reader.read(99) == b"\x05\x01\x00\x03\x0bfar.invalid\x00\x50":
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
            if (await reader.readuntil(b"\r\n\r\n")).startswith(b"GET /x HTTP/1.1\r\nHost: far.invalid\r\n"):
                writer.write(b"HTTP/1.0 200 OK\r\n\r\nRelayed")
        writer.close()

    monkeypatch.setattr("mewcode.sandbox.proxy.resolve", unresolved)
    async with await asyncio.start_server(socks, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv("all_proxy", f"socks5://me:{password}@127.0.0.1:{port}")
        assert await get(["far.invalid"], "http://far.invalid/x", "http://no.invalid/") == [said, "Forbidden"]


@pytest.mark.parametrize(("value", "words"), [("example.com", "or a list"), ("[a.com/b]", "is not a host")])
async def test_a_bad_list_is_explained(engine, value, words):
    with pytest.raises(InvalidFile, match=words):
        await engine.run(f"phases: [{{id: a, check: test, network: {value}}}]")
