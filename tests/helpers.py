import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import soundfile

from pyspk.arrays import Utterances
from pyspk.cli.main import main
from pyspk.features.provenance import read_description
from pyspk.features.store import encode_features, write_features
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_table
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output

ROOT = Path(__file__).parent.parent
PYSPK = Path(sys.executable).with_name("pyspk")


def attempt(*arguments):
    with redirect_stderr(io.StringIO()) as messages:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return status, messages.getvalue()


def succeeds(*arguments):
    status, messages = attempt(*arguments)
    assert status == 0, messages
    return messages


def fails(*arguments):
    status, messages = attempt(*arguments)
    assert status == 2, messages
    assert "Traceback" not in messages
    return messages


def script(name, *arguments, check=True, cwd=ROOT):
    result = subprocess.run(
        [ROOT / name, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYSPK": str(PYSPK), "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def shell_blocks(page, heading):
    """The shell examples of one section of the docs, as one script."""
    section = (ROOT / page).read_text().partition(f"{heading}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert blocks
    return "".join(blocks)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content, encoding="utf-8")
    return directory


def voiced(seed, seconds=0.6, rate=8000):
    """A noisy buzz that swells and fades, as int16."""
    random = np.random.default_rng(seed)
    time = np.arange(int(seconds * rate)) / rate
    pitch = random.uniform(100, 200)
    buzz = sum(random.uniform() / k * np.sin(2 * np.pi * k * pitch * time) for k in range(1, 18))
    envelope = np.sin(np.pi * time / seconds) ** 4
    return (6000 * buzz * envelope + random.normal(0, 20, len(time))).astype(np.int16)


def audio_dir(directory, keys=("a-1", "a-2", "b-1"), rate=8000):
    directory.mkdir(parents=True)
    for seed, key in enumerate(keys):
        soundfile.write(directory / f"{key}.wav", voiced(seed, rate=rate), rate)
    speakers = {key: key.split("-")[0] for key in keys}
    spk2utt = {s: " ".join(k for k in keys if speakers[k] == s) for s in speakers.values()}
    tables = {
        "wav.scp": {key: directory / f"{key}.wav" for key in keys},
        "utt2spk": speakers,
        "spk2utt": spk2utt,
        "text": dict.fromkeys(keys, "hello"),
    }
    return write_files(directory, {name: format_keyed(table) for name, table in tables.items()})


def feature_dir(directory, matrices, text=None, like=None):
    """`like` is a data directory whose record of its features these share."""
    description = read_description(DataDir(like)) if like else {}
    batches = (encode_features(Utterances.stack({key: matrix})) for key, matrix in matrices.items())
    with Output(directory, "test", {}) as output:
        tables = write_features(output, "x", batches, description)
        output.write("feats.scp", format_keyed(tables["feats.scp"]))
        output.write("utt2spk", format_keyed({key: key.split("-")[0] for key in matrices}))
        if text:
            output.write("text", format_keyed(dict.fromkeys(matrices, text)))
    return directory


def features_of(directory):
    return dict(read_table(f"scp:{directory}/feats.scp"))


def assert_tables_close(ours, theirs, tolerance):
    assert ours and list(ours) == list(theirs)
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], rtol=0, atol=tolerance, err_msg=key)


class Kaldi:
    """Runs shell lines of Kaldi's binaries."""

    def __init__(self, binaries):
        self.binaries = binaries
        self.environment = os.environ | {"PATH": f"{binaries}:{os.environ['PATH']}"}

    def run(self, line, cwd):
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", line],
            cwd=cwd,
            env=self.environment,
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
        return result.stdout.decode()

    def table(self, line, cwd, scratch):
        """The archive that `line` writes to standard output."""
        self.run(f"{line} > {shlex.quote(str(scratch / 'kaldi.ark'))}", cwd)
        return dict(read_table(f"ark:{scratch}/kaldi.ark"))
