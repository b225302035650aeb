"""The default verifier against GMM-UBM with T-norm, from WAV files to scores.

`python -m races.verification STORE DATA TRIALS SCORES` verifies one attempt at a time.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pyspk import Verifier
from pyspk.evaluation.detection import ScoredTrials
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.trials import Trial, format_trials, iterate_trials, read_scores
from pyspk.verification.enrolled_voiceprints import EnrolledVoiceprints
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.store import Store
from races.timing import Event, Race, require
from races.workshop import Workshop

FRONT_END = """compute-mfcc-feats --sample-frequency=8000 --num-ceps=20 --dither=0 \\
    scp:{}/wav.scp ark:- | add-deltas ark:- ark:-"""


def events(shop: Workshop) -> Iterator[Event]:
    for manner, peer in (("frames", "GMM-UBM"), ("gaussians", "GMM-UBM, tuned")):
        yield Event("Verifying one at a time", peer, 3, partial(race, shop, manner, False))
        yield Event("Verifying a trial list", peer, 3, partial(race, shop, manner, True))


def our_models(shop: Workshop) -> str:
    background, enrol = shop.data("asc", "background"), shop.data("asc", "enroll")
    script = f"""spk/train_background.sh {background} exp/ours/background
        spk/enroll.sh --background exp/ours/background {enrol} exp/ours/models"""
    return shop.make("exp/ours", script) + "/models"


def _our_store(shop: Workshop) -> Path:
    store = Store(home := Path(our_models(shop)).with_name("store"))
    if not store.exists():
        enrolled = EnrolledVoiceprints.read(Path(our_models(shop)))
        store.create(enrolled.background)
        with store.transaction(writes=True) as transaction:
            for name, voiceprint in enrolled.voiceprints.items():
                transaction.put(name, voiceprint)
    return home


def _peer_models(shop: Workshop) -> str:
    background, enrol = shop.data("asc", "background"), shop.data("asc", "enroll")
    script = f"""{FRONT_END.format(shop.data("asc"))} >exp/peer/feats
        {FRONT_END.format(background)} | apply-cmvn-sliding --center ark:- ark:exp/peer/centred
        gmm-global-init-from-feats --num-gauss=128 --num-iters=20 ark:exp/peer/centred exp/peer/ubm
        python -m races.gmm_ubm enrol exp/peer/ubm {background} {enrol} ark:exp/peer/feats \\
          exp/peer/models.npz"""
    return shop.make("exp/peer", script) + "/models.npz"


def trial_list(shop: Workshop, copies: int, is_full: bool = True) -> tuple[str, str]:
    """Test data and its trials: all of ASC's, or one for each recording, of which half are true."""
    data = shop.repeated(shop.data("asc", "verify"), copies)
    path = Path(data, f"trials_{'full' if is_full else 'one_each'}")
    if not path.exists():
        claims: dict[str, list[Trial]] = {}
        for _, trial in iterate_trials(Path(shop.recipe("asc"), "local/trials")):
            claims.setdefault(trial.utterance, []).append(trial)
        trials = []
        for number, key in enumerate(DataDir(Path(data)).utt2spk):
            own = claims[key.partition("-")[2] if copies else key]
            if not is_full:
                own = [trial for trial in own if trial.is_target == number % 2]
                own = [own[number % len(own)]]
            trials += [trial._replace(utterance=key) for trial in own]
        path.write_text(format_trials(trials))
    return data, str(path)


def race(shop: Workshop, manner: str, is_full: bool, copies: int) -> Race:
    data, trials = trial_list(shop, copies, is_full)
    labels = {(t.model, t.utterance): t.is_target for _, t in iterate_trials(Path(trials))}
    peer = f"""{FRONT_END.format(data)} |
        python -m races.gmm_ubm {manner} {_peer_models(shop)} {trials} ark:- peer/scores"""
    if is_full:
        ours = f"spk/verify.sh {our_models(shop)} {data} {trials} ours"
    else:
        ours = f"python -m races.verification {_our_store(shop)} {data} {trials} ours/scores"

    def eer(side: str) -> float:
        scores = read_scores(Path(side, "scores"))
        scored = ScoredTrials(
            np.array([scores[key] for key in labels]), np.array([*labels.values()])
        )
        return scored.measures()["eer_percent"]

    def check() -> str:
        theirs, own = eer("peer"), eer("ours")
        return require(own <= theirs, f"EER {theirs:.1f} / {own:.1f}")

    return Race(f"{len(labels):,} trials", ours, peer, check)


def _one_at_a_time(store: str, data: str, trials: str, out: str) -> None:
    verifier, paths = Verifier(store), DataDir(Path(data)).table("wav.scp")
    with open(out, "w") as file:
        for _, (model, key, _) in iterate_trials(Path(trials)):
            score = verifier.verify(model, paths[key]).score
            file.write(f"{model} {key} {REJECTED if score is None else score}\n")


if __name__ == "__main__":
    _one_at_a_time(*sys.argv[1:])
