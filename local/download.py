"""Downloads a public corpus at its pinned commit."""

import argparse
import http.client
import logging
import shutil
import tempfile
import urllib.request
import zipfile
from pathlib import Path

from settings import Settings

from pyspk.errors import InputError
from pyspk.parallel import progress

log = logging.getLogger("pyspk.recipe")

CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 60
COMMIT_FILE = ".commit"


def fetch(url: str, path: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply, path.open("wb") as file:
            chunks = iter(lambda: reply.read(CHUNK_BYTES), b"")
            size = -(-int(reply.headers.get("Content-Length", 0)) // CHUNK_BYTES)
            file.writelines(progress(chunks, "megabytes", size))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"cannot download {url}: {error}; --corpus-dir takes a copy") from None


def unpack(path: Path, commit: str, directory: Path) -> Path:
    """Returns the archive's top folder. zipfile writes no links, and nothing outside its target."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.comment != commit.encode():  # where git puts the commit
                raise InputError(f"the download is not an archive of commit {commit}")
            archive.extractall(directory)
    except zipfile.BadZipFile as error:
        raise InputError(f"the download is incomplete or damaged ({error}); try again") from None
    contents = list(directory.glob("*"))
    if len(contents) != 1 or not contents[0].is_dir():
        raise InputError("the download does not hold exactly one folder")
    return contents[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    settings, marker = Settings.load(args.settings), args.out / COMMIT_FILE

    if args.out.exists():
        if not marker.exists() or marker.read_text() != settings.commit:
            raise InputError(f"{args.out} is not a download of {settings.commit}; move it away")
        log.info("%s is already there", args.out)
        return
    url = settings.download_url.replace("{commit}", settings.commit)
    log.info("downloading %s", url)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in args.out.parent.glob(".download-*"):  # by a run that was killed
        shutil.rmtree(abandoned)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=args.out.parent) as scratch:
        fetch(url, Path(scratch, "corpus.zip"))
        corpus = unpack(Path(scratch, "corpus.zip"), settings.commit, Path(scratch, "unpacked"))
        (corpus / COMMIT_FILE).write_text(settings.commit)
        corpus.rename(args.out)  # so the corpus is either whole or absent


if __name__ == "__main__":
    main()
