"""MFCCs and archives, against Kaldi's binaries."""

import filecmp
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pyspk.arrays import Floats
from pyspk.kaldi.table import read_table
from races.timing import Event, Race, require
from races.workshop import Workshop, size_of

COMPARED = 2000  # matrices


def events(shop: Workshop) -> Iterator[Event]:
    for title, dither, target in (("with dither", 1, 6), ("without dither", 0, 2.5)):
        yield Event(f"MFCC {title}", "compute-mfcc-feats", target, partial(mfcc, shop, dither))
    for form in ("plain", "compressed"):
        yield Event(f"Reading {form} archives", "copy-feats", 2, partial(reading, shop, form))
        yield Event(f"Writing {form} archives", "copy-feats", 2, partial(writing, shop, form))


def our_mfcc(data: str, options: str = "--sample-frequency=8000") -> tuple[str, str]:
    """The script, and what prepares for it."""
    prepare = f"cp {data}/{{wav.scp,utt2spk}} ours; printf '%s\\n' {options} >mfcc.conf"
    return "spk/make_mfcc.sh --mfcc-config mfcc.conf ours", prepare


def mfcc(shop: Workshop, dither: int, copies: int) -> Race:
    data, options = (
        shop.repeated(shop.data("asc"), copies),
        f"--sample-frequency=8000 --dither={dither}",
    )
    peer = f"compute-mfcc-feats {options} scp:{data}/wav.scp ark,scp:peer/feats.ark,peer/feats.scp"

    def check() -> str:
        ours, theirs = (_first_frames(f"scp:{side}/feats.scp") for side in ("ours", "peer"))
        if not dither:
            return require((gap := abs(ours - theirs).max()) < 0.01, f"within {gap:.1g}")
        shop.run(f"""head -{COMPARED} {data}/wav.scp |
            compute-mfcc-feats {options} --dither=0 scp:- ark:peer/plain""")
        plain = _first_frames("ark:peer/plain")
        ratio = (ours - plain).std() / (theirs - plain).std()
        return require(0.9 < ratio < 1.1, f"dither moves features {ratio:.2f} times as far")

    ours, prepare = our_mfcc(data, options)
    return Race(size_of(data), ours, peer, check, prepare)


def _archive(shop: Workshop, form: str, copies: int) -> str:
    """One file of ASC's features, so many times over."""
    home, source = f"archives/{form}", shop.repeated(shop.data("asc"), min(copies, 1))
    option = f"--compress={form == 'compressed'}".lower()
    shop.run(f"""rm -rf archives; mkdir -p {home}
        copy-feats {option} scp:{source}/feats.scp ark:{home}/one
        for _ in $(seq {max(copies, 1)}); do cat {home}/one; done >{home}/all; sync""")
    return f"ark:{home}/all"


def _size(specifier: str) -> str:
    return f"{Path(specifier.removeprefix('ark:')).stat().st_size / 1e9:.1f} GB"


def reading(shop: Workshop, form: str, copies: int) -> Race:
    """Both sides decode every matrix and encode it again, for /dev/null."""
    source = _archive(shop, form, copies)

    def check() -> str:
        one = source.replace("all", "one")
        shop.run(f"copy-feats {one} ark:peer/x; pyspk copy-feats {one} ark:ours/x")
        gap = abs(_first_frames("ark:ours/x") - _first_frames("ark:peer/x")).max()
        return require(gap < 1e-4, f"within {gap:.1g}" if gap else "equal")

    line = f"copy-feats {source} ark:/dev/null"
    return Race(_size(source), f"pyspk {line}", line, check)


def writing(shop: Workshop, form: str, copies: int) -> Race:
    source, option = _archive(shop, "plain", copies), f"--compress={form == 'compressed'}".lower()

    def check() -> str:
        if filecmp.cmp("ours/x", "peer/x", shallow=False):
            return "equal"
        ours, theirs = (np.memmap(f"{side}/x", np.uint8, "r") for side in ("ours", "peer"))
        require(len(ours) == len(theirs), "the archives differ in size")
        return require((same := np.mean(ours == theirs)) > 0.999, f"{same:.3%} of bytes")

    ours, peer = (
        f"copy-feats {option} {source} ark,scp:{side}/x,{side}/x.scp" for side in ("ours", "peer")
    )
    return Race(f"from {_size(source)}", f"pyspk {ours}", peer, check)


def _first_frames(specifier: str) -> Floats:
    return np.concatenate([m for _, m in itertools.islice(read_table(specifier), COMPARED)])
