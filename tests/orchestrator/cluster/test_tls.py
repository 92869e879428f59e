"""Temporal's development server has neither TLS nor keys, so a gRPC server that demands both stands in."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from mewcode.base.errors import MewError
from mewcode.cluster.connections import connect_temporal
from mewcode.config.cluster import TemporalSettings

pytestmark = pytest.mark.cluster


class Guarded(grpc.GenericRpcHandler):
    def service(self, details):
        def answer(request, context):
            if dict(details.invocation_metadata).get("authorization") != "Bearer the-key":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "Wrong key")
            return b""

        return grpc.unary_unary_rpc_method_handler(answer)


@pytest.fixture
def settings(tmp_path):
    def certify(name, *options):
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(
            ["openssl", *request.split(), *files, *options], cwd=tmp_path, check=True, capture_output=True
        )
        return tuple((tmp_path / f"{name}.{suffix}").read_bytes() for suffix in ("key", "pem"))

    _, authority = certify("ca")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=critical,CA:FALSE"]
    pair = certify("server", *signed, "-addext", "subjectAltName=DNS:temporal.test")
    certify("client", *signed)
    server = grpc.server(ThreadPoolExecutor(2), handlers=[Guarded()])
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair], authority, True))
    server.start()
    files = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
    tls = {key: str(tmp_path / name) for key, name in files.items()} | {"server_name": "temporal.test"}
    yield {"address": f"127.0.0.1:{port}", "api_key": "${TEMPORAL_KEY}", "tls": tls}
    server.stop(0).wait()


async def test_certificates_and_the_key_are_presented_and_checked(settings, monkeypatch):
    async def connect(**changes):
        return await connect_temporal(TemporalSettings.model_validate(settings | changes))

    monkeypatch.setenv("TEMPORAL_KEY", "the-key")
    await connect()
    for changes in (
        {"api_key": "another-key"},
        {"tls": True},
        {"tls": settings["tls"] | {"server_name": "other.test"}},
    ):
        with pytest.raises(MewError, match="Temporal at 127") as refusal:
            await connect(**changes)
        assert "-key" not in str(refusal.value)
    with pytest.raises(MewError, match=r"tls\.ca cannot be read"):
        await connect(tls={"ca": "missing.pem"})
