"""The benchmark's work directory: its data, and running and timing shell scripts in it."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pyspk.errors import InputError
from pyspk.features.audio import encode_wav, read_audio
from pyspk.kaldi.data_dir import DataContents, DataDir, key_kind
from pyspk.output import Output

ROOT = Path(__file__).resolve().parents[2]
RATES = {"asc": 8000, "an4": 16000}
LISTS = {
    "asc": {
        **{part: f"fold0/{part}" for part in ("train", "test")},
        "adapt": "fold0/adapt40",
        **{part: part for part in ("background", "enroll", "verify")},
    },
    "an4": {part: f"final/{part}" for part in ("train", "test")},
}
SECONDS_BETWEEN_LOOKS = 0.1


class Cost(NamedTuple):
    seconds: float
    megabytes: int


class Workshop:
    """Its steps/ and utils/ are the tests' stand-in for Kaldi's, and spk/ has ours."""

    def __init__(self, home: Path, kaldi: Path, corpora: Mapping[str, Path]) -> None:
        home.mkdir(parents=True, exist_ok=True)
        os.chdir(home)
        self._corpora, self.cores = corpora, sorted(os.sched_getaffinity(0))
        programs = Path(sys.executable).parent
        self._environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(programs), str(kaldi), os.environ["PATH"]]),
            "PYTHONPATH": str(ROOT / "bench"),
            "PYSPK": str(programs / "pyspk"),
            "LC_ALL": "C",
            "PYTHONDONTWRITEBYTECODE": "",
            **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")},
        }
        scripts = ROOT / "tests/kaldi_recipe"
        for name, target in {"steps": scripts / "steps", "utils": scripts / "utils"}.items():
            Path(name).unlink(missing_ok=True)
            Path(name).symlink_to(target)
        self.run("[ -e spk ] || pyspk link .")

    def run(self, script: str) -> str:
        return self._finish(self._start([], script), script)

    def make(self, path: str, script: str) -> str:
        """Runs the script that writes `path`, unless an earlier benchmark did."""
        done = Path("made", path)
        if not done.with_suffix(".done").exists():
            shutil.rmtree(path, ignore_errors=True)
            self.run(f"mkdir -p {path} {done.parent}\n{script}\ntouch {done}.done")
        return path

    def time(self, script: str, folder: str, prepare: str = "", cores: int = 1) -> Cost:
        """With the memory of its largest process. A script may time itself, in `folder`/seconds."""
        self._clear(folder, prepare)
        pinned = ["taskset", "-c", ",".join(map(str, self.cores[-cores:]))]
        started = time.perf_counter()
        self._finish(self._start([*pinned, "time", "-f", "%M", "-o", "memory"], script), script)
        seconds, own = time.perf_counter() - started, Path(folder, "seconds")
        megabytes = int(Path("memory").read_text()) // 1000
        return Cost(float(own.read_text()) if own.exists() else seconds, megabytes)

    def watch(self, script: str, folder: str, prepare: str = "") -> Cost:
        """On all cores, with the memory of all its processes together."""
        self._clear(folder, prepare)
        started, process, most = time.perf_counter(), self._start([], script), 0
        while process.poll() is None:
            most = max(most, _kilobytes(process.pid))
            time.sleep(SECONDS_BETWEEN_LOOKS)
        self._finish(process, script)
        return Cost(time.perf_counter() - started, most // 1000)

    def recipe(self, corpus: str) -> str:
        """The data/ of run.sh, as far as stage 1."""
        run, source = (shlex.quote(str(p)) for p in (ROOT / "run.sh", self._corpora[corpus]))
        home = self.make(
            f"recipe/{corpus}",
            f"""printf 'conditions: {{clean: {{}}}}\\nfurther_conditions: {{}}\\n' >clean.yaml
            {run} --corpus {corpus} --corpus-dir {source} --work recipe/{corpus} \\
              --config clean.yaml --stop-stage 1""",
        )
        return f"{home}/data/{corpus}"

    def data(self, corpus: str, part: str = "all") -> str:
        """A data directory of WAV files, which Kaldi needs, with Kaldi's features."""
        name, recipe = f"data/{corpus}_{part}", self.recipe(corpus)
        statistics = f"""cd {name}; compute-cmvn-stats --spk2utt=ark:spk2utt scp:feats.scp \\
            ark,scp:"$PWD/cmvn.ark",cmvn.scp; cd -"""
        if part != "all":
            keys, whole = f"{recipe}/local/{LISTS[corpus][part]}.list", self.data(corpus)
            return self.make(name, f"pyspk subset-data-dir --utt-list {keys} {whole} {name}")
        if not (audio := Path("audio", corpus)).exists():
            _convert(DataDir(Path(recipe, "clean")), RATES[corpus], audio)
        # Each word of ASC is centred alone, as its protocol demands.
        centre = (
            "apply-cmvn-sliding --center --cmn-window=1000" if corpus == "asc" else "copy-feats"
        )
        return self.make(
            name,
            f"""cp {recipe}/clean/* {name}
            awk '{{ print $1, "{audio}/" $1 ".wav" }}' {name}/utt2spk >{name}/wav.scp
            compute-mfcc-feats --sample-frequency={RATES[corpus]} scp:{name}/wav.scp ark:- |
              {centre} ark:- ark,scp:"$PWD/{name}/feats.ark",{name}/feats.scp
            {statistics}""",
        )

    def repeated(self, source: str, copies: int, same_speakers: bool = False) -> str:
        """So many copies under other ids and file names; or for none, the first utterance."""
        name = f"data/copies/{source.replace('/', '_')}_{copies}{'_same' * same_speakers}"
        if not Path(name, "spk2utt").exists():
            data = DataDir(Path(source))
            contents = data.contents(without=["utt2model"])
            with Output(Path(name), "repeat", {}) as output:
                if copies:
                    _repeat(contents, copies, same_speakers).write(output)
                else:
                    contents.subset([*data.utt2spk][:1]).write(output)
        return name

    def _clear(self, folder: str, prepare: str) -> None:
        self.run(f"rm -rf {folder}; mkdir {folder}\n{prepare}")

    def _start(self, wrapper: list[str], script: str) -> subprocess.Popen[bytes]:
        with open("stdout", "wb") as out, open("stderr", "wb") as err:
            command = [*wrapper, "bash", "-euo", "pipefail", "-c", script]
            return subprocess.Popen(command, stdout=out, stderr=err, env=self._environment)

    def _finish(self, process: subprocess.Popen[bytes], script: str) -> str:
        if process.wait():
            raise InputError(f"{script}\nfailed:\n{Path('stderr').read_text()[-2000:]}")
        return Path("stdout").read_text()


def size_of(data: str) -> str:
    count = len(DataDir(Path(data)).utt2spk)
    return f"{count:,} utterances"


def _convert(data: DataDir, rate: int, folder: Path) -> None:
    (partial := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
    for key, path in data.table("wav.scp").items():
        (partial / f"{key}.wav").write_bytes(encode_wav(read_audio(path).resampled(rate)))
    partial.rename(folder)


def _repeat(contents: DataContents, copies: int, same_speakers: bool) -> DataContents:
    tables: dict[str, dict[str, str]] = {name: {} for name in contents.tables}
    for copy in range(copies):
        mark = f"c{copy:04d}-"
        if not (link := Path("audio", mark)).is_symlink():
            link.symlink_to(".")
        for name, table in contents.tables.items():
            for key, value in table.items():
                if name == "utt2spk" and not same_speakers:
                    value = mark + value
                elif name == "wav.scp" and value.startswith("audio/"):
                    value = value.replace("audio/", f"{link}/", 1)
                keeps_key = same_speakers and key_kind(name) == "speaker"
                tables[name][key if keeps_key else mark + key] = value
    return DataContents(tables, contents.files)


def _kilobytes(pid: int) -> int:
    """Of a process and its descendants. A page that they share counts once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(_kilobytes(int(child)) for child in children)
