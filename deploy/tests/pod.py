"""Runs a deployment's container as its manifest says: command, variables, user, volumes and probes."""

import asyncio
import os
import re
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from deploy.tests.image import stages
from deploy.tests.rendering import by_name


@dataclass
class Pod:
    process: asyncio.subprocess.Process
    container: dict
    address: str

    @property
    def pid(self):
        """The container's own process, which is bubblewrap's child."""
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    async def passes(self, probe):
        async with asyncio.timeout(90):
            while not await self._answers(self.container[probe]):
                assert self.process.returncode is None, f"{self.container['name']} exited"
                await asyncio.sleep(0.1)

    async def terminate(self):
        os.kill(self.pid, signal.SIGTERM)
        return await self.process.wait()

    async def _answers(self, probe):
        check = probe.get("httpGet") or probe["tcpSocket"]
        [port] = [each["containerPort"] for each in self.container["ports"] if each["name"] == check["port"]]
        with suppress(OSError, httpx2.TransportError):
            if "path" not in check:
                (await asyncio.open_connection(self.address, port))[1].close()
                return True
            async with httpx2.AsyncClient(trust_env=False) as http:
                return (await http.get(f"http://{self.address}:{port}{check['path']}")).is_success
        return False


@asynccontextmanager
async def running(target, name, secrets, address, folder):
    """Pods share one network here, so each worker is told to answer probes at an `address` of its own."""
    image, maps = stages()["final"], {key: each["data"] for key, each in by_name(target, "ConfigMap").items()}
    spec = by_name(target, "Deployment")[name]["spec"]["template"]["spec"]
    [container] = spec["containers"]
    variables = _variables(container, maps, secrets)
    (hosts := folder / f"{name}.hosts").write_text(
        f"127.0.0.1 localhost temporal-frontend.temporal {' '.join(by_name(target, 'Service'))}\n"
    )
    mounts = ["--ro-bind", hosts, "/etc/hosts"]
    for mount in container.get("volumeMounts", []):
        [volume] = [each for each in spec["volumes"] if each["name"] == mount["name"]]
        source = _volume(folder / name / volume["name"], volume, maps)
        mounts += ["--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]]
    command = image.command(
        [_expanded(word, variables) for word in (*container["command"], *container.get("args", []))],
        user="{runAsUser}:{runAsGroup}".format(**spec["securityContext"]),
        mounts=mounts,
        read_only=container["securityContext"]["readOnlyRootFilesystem"],
    )
    environment = image.environment | variables | {"TURNSTEP_HEALTH_HOST": address}
    process = await asyncio.create_subprocess_exec(*command, env=environment, start_new_session=True)
    try:
        yield Pod(process, container, address)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


def _variables(container, maps, secrets):
    variables = {}
    for source in container.get("envFrom", []):
        match source:
            case {"configMapRef": {"name": name}}:
                variables |= maps[name]
            case {"secretRef": {"name": name} as reference} if name in secrets or not reference.get("optional"):
                variables |= secrets[name]
    for variable in container.get("env", []):
        match variable:
            case {"name": name, "valueFrom": {"secretKeyRef": reference}}:
                variables[name] = secrets[reference["name"]][reference["key"]]
            case _:
                variables[variable["name"]] = _expanded(variable["value"], variables)
    return variables


def _expanded(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda reference: variables[reference[1]], text)


def _volume(folder, volume, maps):
    """The kubelet lays a ConfigMap's files out as links into a hidden folder."""
    folder.mkdir(parents=True)
    if "emptyDir" in volume:
        folder.chmod(0o777)
        return folder
    (folder / "..data").mkdir()
    for name, text in maps[volume["configMap"]["name"]].items():
        (folder / "..data" / name).write_text(text)
        (folder / name).symlink_to(f"..data/{name}")
    return folder
