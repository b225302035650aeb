"""The recipe's YAML settings, merged and checked."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from corpora import LAYOUTS

from pyspk.acoustic.affine import FORMS
from pyspk.errors import InputError, concerning, listing, suggestion
from pyspk.kaldi.text import read_text
from pyspk.records import read_record
from pyspk.verification.enrolled_voiceprints import METHOD
from pyspk.verification.methods import METHODS

CORPORA = ("demo", "asc", "an4", "fsdd", "folder")
PLAN = "plan.json"  # the settings that a user's own recordings decide
NUM_FOLDS = 3
MAX_TAKE = 99  # ids hold two digits


Parser = Callable[[Any], Any]


def expect(is_met: object, expectation: str, value: Any) -> Any:
    if not is_met:
        raise InputError(f"expected {expectation}, not {value!r}")
    return value


def require_known(name: object, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"no setting {name}{suggestion(str(name).lower(), known)}")


def text(value: Any) -> str:
    return "" if value is None else expect(isinstance(value, str), "text", value)


def switch(value: Any) -> bool:
    return expect(isinstance(value, bool), "true or false", value)


def whole(least: int) -> Parser:
    return lambda v: expect(type(v) is int and v >= least, f"a whole number from {least} up", v)


def one_of(choices: Collection[str]) -> Parser:
    def parse(value: Any) -> str:
        if value not in list(choices):
            hint = suggestion(str(value), choices)
            raise InputError(f"expected one of {listing(choices)}, not {value!r}{hint}")
        return value

    return parse


def list_of(parse: Parser, least: int = 1) -> Parser:
    def parse_list(value: Any) -> list[Any]:
        expect(isinstance(value, list) and len(value) >= least, "a list such as [a, b]", value)
        return list(dict.fromkeys(map(parse, value)))

    return parse_list


def takes(value: Any) -> list[int]:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", str(value))
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (-1, -1)
    expect(0 <= first <= last <= MAX_TAKE, "a take, or a range such as 2-5", value)
    return list(range(first, last + 1))


def noise_conditions(value: Any) -> dict[str, dict[str, Any]]:
    expect(isinstance(value, dict), "lines of `name: {snr: DB}`", value)
    for name, noise in value.items():
        expect(
            re.fullmatch(r"(?!log$)[a-z]\w*", text(name), re.ASCII), "a name such as boiler15", name
        )
        if name != "clean":
            for key in noise if isinstance(noise, dict) else ():
                require_known(key, ("snr", "noise"))
            has_snr = isinstance(noise, dict) and type(noise.get("snr")) in (int, float)
            expect(has_snr and math.isfinite(noise["snr"]), "{snr: DB, noise: FILE}", noise)
            text(noise.get("noise", ""))
    return value


@dataclass(frozen=True)
class Settings:
    """Each setting's type and parser. conf/recipe.yaml has the defaults and the meanings."""

    download_url: Annotated[str, text]
    commit: Annotated[str, text]
    layout: Annotated[str, one_of((*LAYOUTS, "an4", "folder"))]
    pattern: Annotated[str, text]
    table: Annotated[str, text]
    skip_bad: Annotated[bool, switch]
    word_loop: Annotated[bool, switch]
    lexicon: Annotated[str, text]
    credit: Annotated[str, text]
    sample_rate: Annotated[int, whole(1)]
    conditions: Annotated[dict[str, dict[str, Any]], noise_conditions]
    further_conditions: Annotated[dict[str, dict[str, Any]], noise_conditions]
    background: Annotated[str, one_of(("held_out", "shipped"))]
    folds: Annotated[list[int], list_of(whole(0), least=0)]
    training_takes: Annotated[list[int], takes]
    adaptation_take: Annotated[int, whole(0)]
    adaptation_words: Annotated[list[int], list_of(whole(0))]
    further_adaptation_words: Annotated[list[int], list_of(whole(0), least=0)]
    recognition_takes: Annotated[list[int], takes]
    enrolment_takes: Annotated[list[int], takes]
    verification_takes: Annotated[list[int], takes]
    recognition_systems: Annotated[list[str], list_of(one_of(("paper", "default")))]
    word_states: Annotated[int, whole(1)]
    default_mfcc_config: Annotated[str, text]
    mfcc_config: Annotated[str, text]
    lpcc_config: Annotated[str, text]
    default_leaves: Annotated[int, whole(1)]
    default_gaussians: Annotated[int, whole(0)]
    leaves: Annotated[int, whole(1)]
    gaussians: Annotated[int, whole(0)]
    mllr_forms: Annotated[list[str], list_of(one_of(FORMS))]
    mllr_prior_frames: Annotated[int, whole(0)]
    verification_methods: Annotated[list[str], list_of(one_of((*METHODS, METHOD)), least=0)]

    def __post_init__(self) -> None:
        expect(
            self.conditions.get("clean") == {}, "`clean: {}` among the conditions", self.conditions
        )
        if self.layout == "an4" and (self.verification_methods or self.runs("paper")):
            raise InputError("AN4 has no repeated words: it serves the default recogniser alone")
        if self.layout == "an4" and (self.all_adaptation_words != [0] or not self.folds):
            raise InputError("AN4 keeps its own split, and adapts on no transcribed words")
        if (self.pattern or self.table) and self.layout != "folder":
            raise InputError("a pattern or a table needs --corpus folder")
        if not (self.fold_names or self.verification_methods):
            raise InputError("`folds` and `verification_methods` are both empty: nothing would run")
        if self.pattern and self.table:
            raise InputError("give a pattern or a table, not both")
        if self.layout == "fsdd" and self.background == "held_out":
            raise InputError("a held-out background needs the numbered speakers of ASC")
        if self.folds and self.adaptation_take in self.recognition_takes:
            raise InputError(f"take {self.adaptation_take} cannot serve to adapt and to test")
        if shared := sorted(set(self.enrolment_takes) & set(self.verification_takes)):
            raise InputError(f"take {listing(shared)} cannot serve to enrol and to test")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads the settings that run.sh saved."""
        saved = read_record(path, "run.sh", *PARSERS)
        return cls(**{name: saved[name] for name in PARSERS})

    @property
    def all_conditions(self) -> dict[str, dict[str, Any]]:
        return self.further_conditions | self.conditions

    @property
    def all_adaptation_words(self) -> list[int]:
        return sorted({*self.adaptation_words, *self.further_adaptation_words})

    @property
    def fold_names(self) -> list[str]:
        return ["dev", "final"] if self.layout == "an4" else [f"fold{k}" for k in self.folds]

    def runs(self, recognition_system: str) -> bool:
        return bool(self.fold_names) and recognition_system in self.recognition_systems

    def conditions_of(self, method: str) -> list[str]:
        return list(self.all_conditions if method == METHOD else self.conditions)

    @property
    def recogniser_takes(self) -> set[int]:
        takes = {*self.training_takes, self.adaptation_take, *self.recognition_takes}
        return takes if self.folds else set()

    @property
    def all_takes(self) -> list[int]:
        background = self.training_takes if self.background == "held_out" else []
        return sorted(
            {*self.recogniser_takes, *background, *self.enrolment_takes, *self.verification_takes}
        )


PARSERS = {name: kind.__metadata__[0] for name, kind in Settings.__annotations__.items()}


class _StrictLoader(yaml.SafeLoader):
    """Of a name that is given twice, PyYAML would keep the last value without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [str(key.value) for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if names[position] in names[:position]:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value} is set twice")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    content = read_text(path)
    with concerning(path):
        try:
            values = yaml.load(content, _StrictLoader) or {}
        except yaml.YAMLError as error:
            raise InputError(f"not valid YAML: {error}") from None
        expect(isinstance(values, dict), "lines of `name: value`", values)
        for name, value in values.items():
            require_known(name, PARSERS)
            with concerning(name):
                values[name] = PARSERS[name](value)
    return values


def merged_settings(corpus: str, config: str, options: Mapping[str, str]) -> Settings:
    """`options` are those of run.sh that stand for settings, and are empty if not given."""
    with concerning("--corpus"):
        one_of(CORPORA)(corpus)
    asked = read_yaml(Path(config)) if config else {}
    if options["test_takes"]:
        with concerning("--test-takes"):
            expect(corpus not in ("an4", "folder"), "a corpus with numbered takes", corpus)
            asked["recognition_takes"] = asked["verification_takes"] = takes(options["test_takes"])
    if options["skip_bad"]:
        with concerning("--skip-bad"):
            asked["skip_bad"] = one_of(("true", "false"))(options["skip_bad"]) == "true"
    if options["pattern"]:
        asked["pattern"] = options["pattern"]
    if corpus == "folder" and (unused := [name for name in asked if "_take" in name]):
        raise InputError(f"{config}: {listing(unused)} cannot be set: the folder's takes decide")
    values = read_yaml(Path("conf/recipe.yaml")) | read_yaml(Path(f"conf/{corpus}.yaml")) | asked
    if missing := PARSERS.keys() - values.keys():
        raise InputError(f"conf/recipe.yaml lacks {listing(sorted(missing))}")
    return Settings(**values)
