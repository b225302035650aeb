"""Sentences of real speech, with unsupervised adaptation."""

import json

from helpers import script


def test_unsupervised_adaptation_on_an4(an4_dir, tmp_path):
    script("run.sh", "--corpus", "an4", "--corpus-dir", an4_dir, "--work", tmp_path)
    results = json.loads((tmp_path / "exp/an4/results.json").read_text())["recognition"]
    adapted, unadapted = (results[name]["clean"]["0"] for name in ("default", "default_unadapted"))
    assert adapted["words"] == 773
    assert adapted["wer_percent"] <= min(7.0, 0.9 * unadapted["wer_percent"])

    def speakers(name):
        keys = (tmp_path / f"data/an4/local/{name}.list").read_text().split()
        return {key.split("-")[0] for key in keys}

    assert speakers("dev/test") == speakers("final/train") - speakers("dev/train")
    assert len(speakers("final/test") - speakers("final/train")) == 10
