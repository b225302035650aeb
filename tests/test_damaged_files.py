"""Any bytes give a usable object, or an InputError that names the file."""

import dataclasses
import gzip
import io
import json
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pyspk.adaptation.adapt_dir import read_speakers
from pyspk.arrays import Utterances
from pyspk.errors import InputError
from pyspk.features.chain import FeatureChain
from pyspk.features.chain_files import read_chain, write_chain
from pyspk.features.cmvn import Normalisation
from pyspk.features.vts_dir import VtsDir
from pyspk.kaldi import stream, table
from pyspk.kaldi.batches import encode_batch, read_batches
from pyspk.kaldi.fst import Fst, encode_fst, read_fst
from pyspk.kaldi.model import AcousticModel, Mixtures, encode_model, read_model
from pyspk.kaldi.stream import MAX_TOKEN_BYTES, MAX_VALUES, Reader, encode
from pyspk.kaldi.table import decode_archive, encode_entry, read_archive, read_by_job, read_table
from pyspk.kaldi.topology import format_topology, left_to_right, read_topology
from pyspk.kaldi.transitions import Transitions
from pyspk.kaldi.tree import MAX_DEPTH, Lookup, Question, Tree, encode_tree, read_tree
from pyspk.output import Output
from pyspk.verification.background import Background
from pyspk.verification.design import Design
from pyspk.verification.voiceprint import Voiceprint

MATRIX = np.arange(18, dtype="f").reshape(9, 2)
TREE = Tree(3, Lookup(1, (None, Question(0, frozenset([1, 2]), 0, 1), Lookup(-1, (2,)))))
TOPO = format_topology({1: left_to_right(1)})
TEXT_TREE = (
    "ContextDependency 3 1 ToPdf TE 1 2 ( NULL SE 0 [ 1 2 ] { CE 0 CE 1 } ) EndContextDependency"
)
TEXT_MODEL = f"""<TransitionModel> {TOPO} <Triples> 1 1 0 0 </Triples>
<LogProbs> [ 0 -0.3 -1.4 ] </LogProbs> </TransitionModel> <DIMENSION> 2 <NUMPDFS> 1
<DiagGMM> <WEIGHTS> [ 1 ] <MEANS_INVVARS> [\n 3 4 ] <INV_VARS> [\n 5 6 ] </DiagGMM>"""

in_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)


def saved(content, name="damaged"):
    Path(name).unlink(missing_ok=True)  # it may still be mapped
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def model_of(means, variances):
    transitions = Transitions.for_tree(dict.fromkeys([1, 2], left_to_right(1)), TREE)
    return AcousticModel(transitions, Mixtures.single(means, variances))


def compressed():
    return encode_batch(Utterances.stack({"a": MATRIX}), True).content.tobytes()


def in_batches(specifier):
    return [entry for batch in read_batches(specifier) for entry in batch.items()]


def use_table(path):
    return list(read_table(f"ark:{path}"))


def use_batches(path):
    return in_batches(f"ark:{path}")


def use_model(path):
    model = read_model(path)
    assert all(np.isfinite(part).all() for part in model.mixtures.kernel_form)
    assert np.isfinite(model.transitions.costs(1.0, 0.1)).all()
    assert 0 <= model.transitions.pdf[1:].min() <= model.transitions.pdf.max()
    assert model.transitions.num_pdfs <= model.mixtures.num_pdfs


def use_tree(path):
    tree = read_tree(path)
    assert min(tree.possible_pdfs(1, 0), default=0) >= 0 and encode_tree(tree)


SAMPLES = {
    "matrix": (use_table, lambda: encode_entry("a", MATRIX[:2].astype(float))),
    "integers": (use_table, lambda: encode_entry("a", np.arange(3))),
    "text matrix": (use_batches, lambda: b"a [\n 1 2e3\n 3 4 ]"),
    "text integers": (use_table, lambda: b"a 1 -2 3\n"),
    "compressed": (use_table, compressed),
    "compressed batch": (use_batches, compressed),
    "model": (use_model, lambda: encode_model(model_of(MATRIX[:3], MATRIX[1:4])).rstrip()),
    "text model": (use_model, TEXT_MODEL.encode),
    "tree": (use_tree, lambda: encode_tree(TREE).rstrip()),
    "text tree": (use_tree, TEXT_TREE.encode),
    "fst": (read_fst, lambda: encode_fst(Fst.build(2, [(0, 0, 0, -1, 1)], {1: 0}))),
}
GARBAGE = st.binary(max_size=4) | st.sampled_from(
    [b"nan", b"1e99", b"-", b"9" * 5000, b"\xff\xff\xff\x7f", b"\x01\x00\x80\x7f", b"\0" * 8]
)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_truncation_is_refused(name):
    use, make = SAMPLES[name]
    use(saved(whole := make()))
    for size in range(1, len(whole)):
        with pytest.raises(InputError, match="damaged"):
            use(saved(whole[:size]))


@pytest.mark.parametrize("name", SAMPLES)
@in_tmp_path
@given(st.randoms(use_true_random=True), GARBAGE)
def test_damage_leaves_something_usable_or_is_refused(name, random, garbage):
    use, make = SAMPLES[name]
    whole = make()
    for place in random.choices(range(len(whole)), k=4):
        end = place + random.choice([0, 1, len(garbage)])
        try:
            use(saved(whole[:place] + garbage + whole[end:]))
        except InputError as error:
            assert "damaged" in str(error)


NUMBERS = st.floats(-1e6, 1e6, width=32)
VALUES = arrays("i4", st.integers(0, 4)) | arrays(
    st.sampled_from("fd"), array_shapes(max_dims=2, min_side=0, max_side=3), elements=NUMBERS
)
KEYS = st.text(st.characters(categories="LNPS"), min_size=1)
POSITIONS = st.integers(-1, 2)
NODES = st.recursive(
    st.none() | st.integers(0, 2**31 - 1),
    lambda nodes: (
        st.builds(Question, POSITIONS, st.frozensets(st.integers(0, 99)), nodes, nodes)
        | st.builds(Lookup, POSITIONS, st.lists(nodes, max_size=3).map(tuple))
    ),
    max_leaves=8,
)


@in_tmp_path
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_a_table_comes_back(entries):
    found = dict(read_archive(saved(b"".join(map(encode_entry, entries, entries.values())))))
    assert list(found) == list(entries)
    for key, value in entries.items():
        np.testing.assert_array_equal(found[key], value, strict=True)


@in_tmp_path
@given(arrays("d", (3, 2), elements=NUMBERS), arrays("d", (3, 2), elements=st.floats(1e-12, 1e12)))
def test_a_model_comes_back(means, variances):
    found = read_model(saved(encode_model(model := model_of(means, variances))))
    np.testing.assert_allclose(found.mixtures.means, means, 1e-6, 1e-20)
    np.testing.assert_allclose(found.mixtures.variances, variances, 1e-6)
    assert found.transitions.encode() == model.transitions.encode()


@in_tmp_path
@given(NODES)
def test_a_tree_comes_back(root):
    assert read_tree(saved(encode_tree(Tree(3, root)))) == Tree(3, root)


@pytest.mark.parametrize("level", ["TE 0 1 ( {} )", "SE 0 [ 1 ] {{ CE 1 {} }}"])
def test_the_deepest_tree_is_usable_and_a_deeper_one_is_refused(level):
    def nested(depth):
        before, after = level.format("*").split("*")
        root = f"{before * depth}CE 0{after * depth}"
        return saved(f"ContextDependency 3 1 ToPdf {root} EndContextDependency")

    tree = read_tree(nested(MAX_DEPTH))
    assert encode_tree(pickle.loads(pickle.dumps(tree))) == encode_tree(tree)
    with pytest.raises(InputError, match="deeper than the limit"):
        read_tree(nested(5000))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("text matrix", b"2e3", b"1e99", "32 bits"),
        ("text matrix", b"a", b"\0\0\0a", "control characters"),
        ("text integers", b"-2", b"1_2", "line of integers"),
        ("text integers", b"-2", b"2147483648", "32 bits"),
        ("integers", b"\4\2", b"\0\0", "4-byte integers"),
        ("compressed batch", b"a ", b"a" * (MAX_TOKEN_BYTES + 1) + b" ", "at most 4096 bytes"),
        ("text tree", b"CE 1", b"CE 99999999999", "32 bits"),
        ("text tree", b"CE 1", b"CE -1", "the pdf -1"),
        ("text tree", b"SE 0", b"SE 3", "position 3"),
        ("text model", b"-0.3", b"0", "self-loop"),
        ("text model", b"-1.4", b"900", "above 1"),
        ("text model", b"<Triples> 1", b"<Triples> 2 1 0 0", "twice"),
        ("text model", b"<Triples> 1", b"<Triples> 3 1 0 1 1 0 2", "do not fit"),
        ("text model", b"5 6", b"5 1e-44", "far too large"),
        ("model", b"FV \4\7\0\0\0\0\0\0\0", b"FV \4\7\0\0\0\1\0\x80\x7f", "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_particular_damage(name, old, new, message):
    use, make = SAMPLES[name]
    with pytest.raises(InputError, match=f"damaged.*{message}"):
        use(saved(make().replace(old, new, 1)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n1\n", "\n0\n", "ids from 1"),
        ("\n1\n", "\n2000000000\n", "ids from 1"),
        ("<PdfClass> 0", "<PdfClass> 2000000000", "needs a pdf"),
        ("0.25", "nan", "above 0"),
        ("0.25", "0", "above 0"),
        ("<Transition> 1 0.25", "", "never be left"),
        ("<Transition> 0", "<Transition> 1", "two transitions"),
        ("</Topology>", TOPO.removeprefix("<Topology>"), "two entries"),
    ],
)
def test_an_unsound_topology(old, new, message):
    with pytest.raises(InputError, match=message):
        read_topology(Reader(TOPO.replace(old, new).encode()))


@pytest.mark.parametrize("read", [lambda specifier: list(read_table(specifier)), in_batches])
@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("x\0.ark:2", "NUL"),
        ("x.ark:2[0:" + "9" * 5000 + "]", "cannot read"),
        ("x.ark:10", "cut short"),  # just past its end
        ("x.ark:9", "cut short or corrupt"),  # at a newline
        ("empty.gz:2", "empty"),
    ],
    ids=lambda value: value[:12],
)
def test_a_line_of_an_scp_file_that_leads_nowhere(read, location, message):
    saved("a [\n 1 2]\n", "x.ark"), saved("", "empty.gz")
    with pytest.raises(InputError, match=message.replace("NUL", "not text")):
        read(f"scp:{saved(f'a {location}')}")
    with pytest.raises(InputError, match=message):
        list(table.read_locations({"a": location}))


def test_nothing_is_silently_lost():
    entry = encode_entry("a", MATRIX)
    with pytest.raises(InputError, match="nothing at byte 999"):
        read_table(f"ark:{saved(entry)}:999")
    with pytest.raises(InputError, match="damaged: a appears twice"):
        dict(read_archive(saved(entry * 2)))
    saved(entry, "trans.1"), saved(entry, "trans.2")
    for jobs, message in (("2", r"trans\.\*: a appears twice"), ("0", "num_jobs")):
        saved(jobs, "num_jobs")
        with pytest.raises(InputError, match=message):
            read_by_job(Path(), "trans.{}")


def test_both_readers_give_the_same_odd_keys_and_no_warning():
    keys = ["caf\udce9", "k" * MAX_TOKEN_BYTES]
    path = saved(encode_entry(keys[0], MATRIX) + encode_entry(keys[1], MATRIX))
    assert list(dict(use_table(path))) == list(dict(use_batches(path))) == keys
    assert np.isinf(use_batches(saved(encode_entry("a", np.array([[1e300]]))))[0][1]).all()


@pytest.mark.parametrize(
    ("key", "rows", "message"),
    [("a", MAX_VALUES + 1, "a: .*limit"), ("a\0", 1, "control"), ("é" * 2049, 1, "limit")],
    ids=["size", "control", "length"],
)
def test_what_could_not_be_read_is_not_written(key, rows, message):
    matrix = np.broadcast_to(np.float32(0), (rows, 1))
    for write in (
        lambda: encode_entry(key, matrix),
        lambda: encode_entry(key, matrix[:, 0].view(np.int32)),
        lambda: encode_batch(Utterances([key], matrix, np.array([0, rows]))),
    ):
        with pytest.raises(InputError, match=message):
            write()


def test_the_kernel_has_the_same_limits():
    from pyspk.kernels import archives

    assert (archives.MAX_VALUES, archives.MAX_KEY_BYTES) == (MAX_VALUES, stream.MAX_TOKEN_BYTES)


CAPPED = """
import pathlib, resource, sys
from pyspk.errors import InputError
from pyspk.kaldi import pipes, table
from pyspk.kaldi.batches import read_batches
from pyspk.kaldi.fst import read_fst
from pyspk.kaldi.model import read_model
from pyspk.kaldi.table import read_table

list(read_batches("ark:small.ark"))  # loads the kernels
pipes.MOST_BYTES_IN_MEMORY, table.MAX_UNPACKED_BYTES = 2**20, 2**25
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for mapped, call in zip(sys.argv[1::2], sys.argv[2::2]):
    resource.setrlimit(resource.RLIMIT_AS, (used + int(mapped) + 2**25, resource.RLIM_INFINITY))
    try:
        print(eval(call))
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_limits_hold_under_a_memory_cap():
    """A mapped file counts towards the cap. Beyond that there is no room for a copy."""
    rows, cases = MAX_VALUES // 16 + 1, []
    files = {
        "plain": (encode("key", b"\0BFM ", rows, 16), 4 * 16 * rows),
        "packed": (b"key \0BCM3 " + struct.pack("<ffii", 0, 1, rows, 16), 16 * rows),
        "integers": (encode("key", b"\0B", MAX_VALUES + 1), 5 * (MAX_VALUES + 1)),
        "zeros": (b"", 2**32),
        "bracket": (b"key [ ", 2**32),
    }
    for name, (head, size) in files.items():
        with open(name, "wb") as file:
            file.write(head)
            file.truncate(len(head) + size)  # sparse
        saved(f"key {name}:4\n", f"{name}.scp")
        expected = name if size == 2**32 else "over the limit of 268,435,456 values"
        for read in ("read_table", "read_batches"):
            for specifier in (f"ark:{name}", f"scp:{name}.scp"):
                # The general reader maps it again, to explain what the kernel refused.
                times = 1 + (read == "read_batches" and "scp" in specifier)
                cases.append((times * size, f"list({read}('{specifier}'))", expected))
    saved(encode_entry("a", MATRIX), "small.ark")
    saved(gzip.compress(bytes(2**20)) * 1024, "bomb.gz")
    cases += [
        (2**32, "read_model(pathlib.Path('zeros'))", "zeros: corrupt"),
        (2**32, "read_fst(pathlib.Path('zeros'))", "zeros: not a binary"),
        (2**32, "read_table('scp:zeros')", "zeros: not text"),
        (0, "read_table('ark:bomb.gz')", "bomb.gz: gives more than"),
        (2**26, "list(read_table('ark:head -c 64M zeros |'))", "corrupt at byte 0"),
    ]
    arguments = [str(part) for case in cases for part in case[:2]]
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True, timeout=120
    )
    assert not result.returncode, result.stderr
    for (_, call, expected), line in zip(cases, result.stdout.splitlines(), strict=True):
        assert expected in line and "allocate" not in line, call


@pytest.mark.parametrize("name", ["x.gz", "cat x.ark |", "-"])
def test_a_large_stream_is_read_from_disk(monkeypatch, name):
    content = b"".join(encode_entry(f"k{n}", MATRIX + n) for n in range(9))
    saved(content, "x.ark"), saved(gzip.compress(content), "x.gz")
    monkeypatch.setattr("pyspk.kaldi.pipes.MOST_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    np.testing.assert_equal(in_batches(f"ark:{name}"), use_table("x.ark"))


@pytest.mark.parametrize(
    ("labels", "cost", "word_penalty", "is_refused"),
    [
        ((0, 0), -2, None, True),
        ((7, 0), -2, None, True),  # as when a grammar backs off
        ((0, 7), -2, 0.0, True),
        ((0, 7), 0, -2.0, True),
        ((0, 0), -1, 0.0, True),  # rounding would decide
        ((0, 0), -0.5, 0.0, False),
        ((7, 0), -2, 0.0, False),
        ((0, 7), -2, None, False),
    ],
)
def test_a_cycle_of_epsilons_must_not_gain(labels, cost, word_penalty, is_refused):
    rows = [(0, 0, 0, -1e30, 1), (1, 0, 0, 1, 2), (2, *labels, cost, 1)]
    path = saved(encode_fst(Fst.build(3, rows, {2: 0})))
    if is_refused:
        with pytest.raises(InputError, match="damaged: a cycle of epsilon arcs"):
            read_fst(path, word_penalty)
    else:
        assert read_fst(path, word_penalty).num_states == 3


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("wide.weights", lambda m: m[:, :1]),
        ("narrow.caps", lambda m: m[:, :-1]),
        ("wide.biases", lambda m: m[:, :1]),
        ("wide.biases", lambda m: m * np.nan),
        ("calibration.scale", np.negative),
        ("calibration.offset", lambda m: m * np.inf),
        ("calibration.rates", np.fliplr),
        ("calibration.thresholds", lambda m: m[:, 1:]),
        ("design.bands", lambda m: m * np.inf),
        ("design.frame_length", lambda m: m * 1e7),
    ],
)
def test_a_damaged_background_model(name, change):
    entries = decode_archive(Background.read().encode())
    entries[name] = change(entries[name])
    parts = [
        encode(key, b"\0BDM ", *m.shape, m.astype("d").tobytes()) for key, m in entries.items()
    ]
    saved(b"".join(parts), "background.ark")
    with pytest.raises(InputError, match=r"background\.ark: not a background model"):
        Background.read(Path())


def test_a_voiceprint_of_zeros():
    with pytest.raises(InputError, match="damaged"):
        Voiceprint.from_matrix(np.zeros((5, 2 * Design.bands + 1), "f"), Design())


USUAL = dataclasses.asdict(Normalisation())


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("chain", "dim", "13"),
        ("chain", "ica", "false"),
        ("chain", "features", []),
        ("chain", "normalisation", {}),
        ("chain", "normalisation", USUAL | {"skip_dims": [-1]}),
        ("chain", "normalisation", USUAL | {"scope": "all"}),
        ("chain", "deltas", {"order": 2, "window": 0}),
        ("chain", "splice", {"left": 4, "right": 4.5}),
        ("vts", "silent_c0", float("nan")),
        ("vts", "centres", None),
        ("adaptation", "backoff", {"a": [0]}),
        ("adaptation", "backoff", {"a": [0, 9]}),
        ("adaptation", "classes", [-1]),
        ("adaptation", "archives", ["fmlr.ark"]),
        ("adaptation", "archives", ["mean_transforms.ark"]),
    ],
)
def test_a_field_of_the_wrong_type(tmp_path, name, field, value):
    with Output(tmp_path, "test", {}) as output:
        write_chain(output, FeatureChain(None, 13, Normalisation()))
    read, fields = {
        "chain": (read_chain, json.loads(Path("chain.json").read_text())),
        "vts": (VtsDir.read, {"features": {}, "silent_c0": 1, "centres": True}),
        "adaptation": (
            read_speakers,
            {"model": "", "archives": [], "backoff": {}, "classes": None},
        ),
    }[name]
    saved(json.dumps({"version": 1, **fields, field: value}), f"{name}.json")
    with pytest.raises(InputError, match=rf"{name}\.json(:| is damaged)"):
        read(tmp_path)


def test_a_record_that_is_nested_without_end(tmp_path):
    saved("[" * 10**5, "chain.json")
    with pytest.raises(InputError, match="not a JSON object"):
        read_chain(tmp_path)
