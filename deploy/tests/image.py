"""Follows the Dockerfile in folders, with bubblewrap, where no Docker engine runs.

The base image is stood in for by this machine's /usr, with conda-forge's Python at /usr/local.
A variable with the name of an ARG, such as EXTRAS, takes the place of --build-arg.
"""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[2]
WORK = Path(os.environ["WORK"])
# How this machine reaches its package index and model hub. Its own folders of wheels are not in the image.
FOR_DOWNLOADS = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("PIP_", "HF_HUB_", "SSL_CERT_")) or "proxy" in name.lower()
}
FOR_DOWNLOADS.pop("PIP_FIND_LINKS", None)


@dataclass
class Stage:
    folder: Path
    steps: list = field(default_factory=list)
    environment: dict = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/bin:/bin"})
    build_arguments: dict = field(default_factory=dict)
    user: str = "0:0"
    workdir: str = "/"
    entrypoint: list = field(default_factory=list)
    arguments: list = field(default_factory=list)

    def command(self, words, *, user, mounts=(), read_only=False):
        """The words to run in this stage's files, as a user who has no privilege and no home."""
        uid, gid = user.split(":")
        system = [f"--ro-bind-try /{name} /{name}" for name in ("usr", "bin", "lib", "lib64", "etc")]
        return [
            *(str(WORK / "tools/bin/bwrap"), "--bind", str(self.folder), "/", *" ".join(system).split()),
            *("--ro-bind", str(WORK / "tools"), "/usr/local", "--dev", "/dev", "--proc", "/proc", *mounts),
            *(["--remount-ro", "/"] if read_only else []),
            *("--chdir", self.workdir, "--setenv", "HOME", "/", "--cap-add", "ALL"),
            *("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--no-new-privs", "--inh-caps=-all", *words),
        ]


def stages():
    """By name, in order. An instruction that is not followed here is an error."""
    found = {}
    for line in (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines():
        match line.split(maxsplit=1):
            case ["FROM", text]:
                name = text.partition(" AS ")[2] or "final"
                stage = found[name] = Stage(WORK / name)
            case ["RUN" | "COPY" as instruction, text]:
                stage.steps.append((instruction, text, stage.user))
            case ["ARG", text]:
                name, default = text.split("=", 1)
                stage.build_arguments[name] = os.environ.get(name, default)
            case ["ENV", text]:
                pairs = shlex.split(Template(text).substitute(stage.environment))
                stage.environment |= dict(pair.split("=", 1) for pair in pairs)
            case ["USER", text]:
                stage.user = text
            case ["WORKDIR", text]:
                stage.workdir = text
            case ["ENTRYPOINT", text]:
                stage.entrypoint = json.loads(text)
            case ["CMD", text]:
                stage.arguments = json.loads(text)
            case [] | ["#", *_]:
                pass
            case _:
                raise ValueError(f"cannot follow: {line}")
    return found


def build():
    (context := WORK / "context").mkdir()
    for name in (line[1:] for line in (ROOT / ".dockerignore").read_text().split("\n") if line.startswith("!")):
        subprocess.run(["cp", "-r", ROOT / name, context], check=True)
    for stage in stages().values():
        (stage.folder / "tmp").mkdir(parents=True)
        (stage.folder / "tmp").chmod(0o1777)
        (stage.folder / stage.workdir.lstrip("/")).mkdir(exist_ok=True)
        for instruction, text, user in stage.steps:
            print(f"As {user}: {instruction} {' '.join(text.split())}", flush=True)
            if instruction == "RUN":
                environment = FOR_DOWNLOADS | stage.build_arguments | stage.environment
                subprocess.run(stage.command(["sh", "-c", text], user=user), env=environment, check=True)
            else:
                _copy(stage, *text.split())


def _copy(stage, *words):
    *flags, source, target = words
    options = dict(flag.removeprefix("--").split("=") for flag in flags)
    target = stage.folder / target.lstrip("/")
    shutil.copytree(WORK / options.get("from", "context") / source.lstrip("/"), target, symlinks=True)
    subprocess.run(["chown", "-hR", options.get("chown", "0:0"), target], check=True)


if __name__ == "__main__":
    os.umask(0o022)
    build()
