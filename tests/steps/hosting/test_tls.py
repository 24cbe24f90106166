"""The development server has no TLS, so a proxy that demands a client's certificate stands before it."""

import asyncio
import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.worker_process import worker_process
from turnstep.testing import ScriptedModel

PEM = serialization.Encoding.PEM


def certify(folder, name):
    """Writes NAME.key, and a NAME.pem that is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    (folder / f"{name}.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(PEM))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


async def pipe(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)


@pytest.fixture
async def environment(temporal, queue, tmp_path):
    async def relay(reader, writer):
        replies, requests = await asyncio.open_connection(*temporal.split(":"))
        await asyncio.gather(pipe(reader, requests), pipe(replies, writer))

    certify(tmp_path, "frontend")
    certify(tmp_path, "worker")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "frontend.pem", tmp_path / "frontend.key")
    tls.load_verify_locations(tmp_path / "worker.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.set_alpn_protocols(["h2"])
    with closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls)) as proxy, ScriptedModel() as model:
        yield model.environment | {
            "TURNSTEP_TASK_QUEUE": queue,
            "TEMPORAL_ADDRESS": f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}",
            "TEMPORAL_TLS_SERVER_NAME": "frontend",
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": "frontend.pem",
            "TEMPORAL_TLS_CLIENT_CERT_PATH": "worker.pem",
            "TEMPORAL_TLS_CLIENT_KEY_DATA": (tmp_path / "worker.key").read_text(),
        }


async def test_a_worker_connects_with_a_client_certificate(tmp_path, environment):
    async with worker_process(tmp_path, environment) as worker:
        await worker.logged("Ready")
        assert await worker.probe("/readyz") == (200, "ready")


async def test_a_server_that_is_not_trusted_stops_start_up(tmp_path, environment):
    async with worker_process(tmp_path, environment | {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "worker.pem"}) as worker:
        assert await asyncio.wait_for(worker.exit_status(), 60) == 1
    assert "check the TEMPORAL_* settings" in worker.log[-1]["message"]
