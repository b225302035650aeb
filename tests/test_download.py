"""Stage 0 against a server on loopback."""

import functools
import http.server
import subprocess
import threading
import zipfile

import pytest
from helpers import script, write_files


@pytest.fixture
def archive(tmp_path):
    """A real `git archive`, served under its commit's name, and a config that points to it."""
    repository = write_files(
        tmp_path / "repository", {"dataset/zoom in/00000001_NO_01.wav": "sound"}
    )

    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        return subprocess.check_output(["git", *identity, *arguments], cwd=repository, text=True)

    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--no-gpg-sign", "--message", "Add a take")
    commit = git("rev-parse", "HEAD").strip()
    git("archive", f"--prefix=corpus-{commit}/", "--output", f"{commit}.zip", "HEAD")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=repository)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{commit}}.zip"
        write_files(tmp_path, {"my.yaml": f"download_url: {url}\ncommit: '{commit}'\n"})
        yield repository / f"{commit}.zip"
        server.shutdown()


def download(tmp_path):
    options = ("--corpus", "asc", "--config", "my.yaml", "--stop-stage", 0)
    return script("run.sh", *options, check=False, cwd=tmp_path)


def test_the_corpus_is_downloaded_once(archive, tmp_path):
    assert download(tmp_path).returncode == 0
    assert (tmp_path / "data/asc/corpus/dataset/zoom in/00000001_NO_01.wav").read_text() == "sound"
    archive.unlink()
    assert "already there" in download(tmp_path).stderr


def relabel(archive):
    with zipfile.ZipFile(archive, "a") as opened:
        opened.comment = b"0" * 40


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda archive: archive.unlink(), "404"),
        (lambda archive: archive.write_bytes(archive.read_bytes()[:200]), "incomplete or damaged"),
        (relabel, "not an archive of commit"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(archive, tmp_path, spoil, message):
    spoil(archive)
    result = download(tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert not list((tmp_path / "data/asc").iterdir())


def test_nothing_unpacks_outside_the_corpus(archive, tmp_path):
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../../../escaped", "")
    assert download(tmp_path).returncode == 2
    assert not list(tmp_path.rglob("escaped"))
