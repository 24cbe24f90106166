"""What `kubectl kustomize` makes of the manifests."""

import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DOCUMENTED = "docs/guides/run-in-production.md"
TARGETS = ["base", *(f"overlays/{path.name}" for path in sorted((ROOT / "deploy/overlays").iterdir())), DOCUMENTED]


@cache
def rendered(target):
    with tempfile.TemporaryDirectory() as scratch:
        folder = _documented_overlay(Path(scratch)) if target == DOCUMENTED else ROOT / "deploy" / target
        done = subprocess.run(["kubectl", "kustomize", folder], stdout=subprocess.PIPE, check=True)
    return list(yaml.safe_load_all(done.stdout))


def by_name(target, kind):
    return {resource["metadata"]["name"]: resource for resource in rendered(target) if resource["kind"] == kind}


def _documented_overlay(scratch):
    shutil.copytree(ROOT / "deploy", scratch / "deploy")
    folder = shutil.copytree(ROOT / "examples/shop", scratch / "deploy/overlays/shop")
    [overlay] = re.findall(r"```yaml\n(.*?)```", (ROOT / DOCUMENTED).read_text(encoding="utf-8"), re.DOTALL)
    (folder / "kustomization.yaml").write_text(overlay)
    return folder
