import pytest

from tests.app.project.projects import Folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is the working folder."""
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)
