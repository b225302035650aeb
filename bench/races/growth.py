"""How time and memory grow: with a second core, with ten times the data, and to 100 hours."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pyspk.features.audio import Audio, encode_wav, read_audio
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_keyed
from races.features import our_mfcc
from races.recognition import SIZES, kaldi_model, our_decoder, our_training
from races.timing import format_seconds, print_header, print_row, require
from races.verification import our_models, trial_list
from races.workshop import RATES, Workshop

Job = Callable[[int], tuple[str, str]]  # from copies of the data to a script and its preparation
SECONDS_IN_100_HOURS = 360_000  # ASC's recordings last one each


def _jobs(shop: Workshop) -> dict[str, Job]:
    lang, model = f"{shop.recipe('asc')}/lang", kaldi_model(shop, "asc")

    def copies_of(part: str, copies: int) -> str:
        return shop.repeated(shop.data("asc", part), copies)

    return {
        "Features, from FLAC": lambda n: our_mfcc(shop.repeated(f"{shop.recipe('asc')}/clean", n)),
        "Features, from WAV": lambda n: our_mfcc(copies_of("all", n)),
        "Training through triphones": lambda n: (
            our_training(copies_of("train", n), lang, "deltas"),
            "",
        ),
        "Decoding": lambda n: (
            f"{our_decoder(model)} {model}/graph {copies_of('test', n)} ours",
            "",
        ),
        "Scoring": lambda n: (_scoring(shop, n, is_full=True), ""),
    }


def _scoring(shop: Workshop, copies: int, is_full: bool) -> str:
    return f"spk/verify.sh {our_models(shop)} {' '.join(trial_list(shop, copies, is_full))} ours"


def cores_and_size(shop: Workshop) -> None:
    print_header("Work", "ASC", "10 x ASC", "Growth", "10 x ASC on two cores", "Gain")
    for title, job in _jobs(shop).items():
        (small, for_small), (large, for_large) = job(1), job(10)
        once = shop.time(small, "ours", for_small).seconds
        one, two = (shop.time(large, "ours", for_large, cores).seconds for cores in (1, 2))
        times = map(format_seconds, (once, one))
        print_row(title, *times, f"{one / once:.1f}", format_seconds(two), f"{one / two:.2f}")


def memory(shop: Workshop) -> None:
    """The speakers stay the same, so each has five hours: harder than many with little."""
    train, lang = shop.data("asc", "train"), f"{shop.recipe('asc')}/lang"
    data = shop.repeated(train, SECONDS_IN_100_HOURS // 4000, same_speakers=True)
    given, few = f"{data} {lang}", "--num-iters 2"
    jobs = {
        "Features, 100 hours": our_mfcc(data),
        "ICA, 100 hours": (f"spk/train_ica.sh {data} ours", ""),
        "Alignment, 100 hours": (f"spk/align_si.sh {given} {kaldi_model(shop, 'asc')} ours", ""),
        "Training through SAT, 100 hours, two iterations a step": (
            f"""spk/train_mono.sh {few} {given} ours/mono
            spk/train_deltas.sh {few} {SIZES} {given} ours/mono ours/deltas
            spk/train_lda_mllt.sh {few} {SIZES} {given} ours/deltas ours/lda
            spk/train_sat.sh {few} {SIZES} {given} ours/lda ours/sat""",
            "",
        ),
        "Scoring, 100 hours with a trial each": (
            _scoring(shop, SECONDS_IN_100_HOURS // 1600, False),
            "",
        ),
        "Scoring, 1,038,400 trials": (_scoring(shop, 11, is_full=True), ""),
    }
    print_header("Work, on all cores", "Time", "MB, all processes together")

    def show(title: str, script: str, prepare: str) -> None:
        seconds, megabytes = shop.watch(script, "ours", prepare)
        print_row(title, format_seconds(seconds), f"{megabytes:,}")

    for title, job in jobs.items():
        show(title, *job)
    script, prepare = our_mfcc(_one_recording(shop, 3600))
    show(
        "Features of 3,600 segments of one hour",
        script,
        f"{prepare}; cp data/long3600/segments ours",
    )
    require(Path("ours/reads").read_text() == "\n", "the recording was read more than once")
    whole = _one_recording(shop, 600)
    shop.run(f"cd {whole}; rm segments; echo long long >utt2spk; cd -")
    script, prepare = our_mfcc(whole)
    show("Segmenting ten minutes", "spk/segment.sh ours ours/cut", f"{prepare}; {script}")


def _one_recording(shop: Workshop, seconds: int) -> str:
    """ASC's words, end to end, behind a pipe that notes each time it is read."""
    paths, home = DataDir(Path(shop.data("asc"))).table("wav.scp"), Path(f"data/long{seconds}")
    samples = np.concatenate([read_audio(path).samples for path in [*paths.values()][:seconds]])
    home.mkdir(exist_ok=True)
    (home / "long.wav").write_bytes(encode_wav(Audio(samples, RATES["asc"])))
    segments = {f"long-{n:04d}": f"long {n} {n + 1}" for n in range(seconds)}
    (home / "wav.scp").write_text(f"long echo >>ours/reads; cat {home}/long.wav |\n")
    (home / "segments").write_text(format_keyed(segments))
    (home / "utt2spk").write_text(format_keyed(dict.fromkeys(segments, "long")))
    return str(home)
