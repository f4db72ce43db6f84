"""samples/gpt2, built for a tiny random model, against NumPy."""

import itertools
import json
import os
import shutil
import struct

import numpy as np
import pytest
from harness import C_FLAGS, SAMPLES, TILEC, command

# No size is a multiple of a block's.
WIDTH, HEAD, LAYERS, CONTEXT = 48, 16, 2, 150
MERGES = [
    "h e",
    "t h",
    "Ġ t",
    "Ġt he",
    "a a",
    "aa aa",
    "' s",
    "1 2",
    "Ġ Ġ",
    "Ã ©",
    "t 1",
    "! Ġ",
    "Ċ Ċ",
    "f Ã©",
]
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTES = VISIBLE + sorted(set(range(256)) - set(VISIBLE))
NAMES = [
    *map(chr, VISIBLE),
    *map(chr, range(256, 324)),
    *(m.replace(" ", "") for m in MERGES),
    "<|endoftext|>",
]
END = len(NAMES) - 1
CONFIG = {
    "n_embd": WIDTH,
    "n_head": WIDTH // HEAD,
    "n_layer": LAYERS,
    "n_positions": CONTEXT,
    "vocab_size": len(NAMES),
    "eos_token_id": END,
    "layer_norm_epsilon": 1e-3,
}


def random_weights():
    shapes = {"wte.weight": (len(NAMES), WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    parts = {"ln_f": (WIDTH,)}
    for i in range(LAYERS):
        parts |= {f"h.{i}.ln_1": (WIDTH,), f"h.{i}.ln_2": (WIDTH,)}
        parts |= {f"h.{i}.attn.c_attn": (WIDTH, 3 * WIDTH), f"h.{i}.attn.c_proj": (WIDTH, WIDTH)}
        parts |= {f"h.{i}.mlp.c_fc": (WIDTH, 4 * WIDTH), f"h.{i}.mlp.c_proj": (4 * WIDTH, WIDTH)}
    for part, shape in parts.items():
        shapes |= {f"{part}.weight": shape, f"{part}.bias": shape[-1:]}
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) * 0.4 for name, shape in shapes.items()}


WEIGHTS = random_weights()


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def reference_logits(tokens):
    """Of every position at once, in float64 and without a cache."""

    def norm(x, part):
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3)
        return normal * WEIGHTS[f"{part}.weight"] + WEIGHTS[f"{part}.bias"]

    def linear(x, part):
        return x @ WEIGHTS[f"{part}.weight"] + WEIGHTS[f"{part}.bias"]

    count = len(tokens)
    x = WEIGHTS["wte.weight"][tokens].astype(np.float64) + WEIGHTS["wpe.weight"][:count]
    for layer in (f"h.{i}" for i in range(LAYERS)):
        mixed = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, k, v = mixed.reshape(count, 3, -1, HEAD).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(count, dtype=bool), q @ k.swapaxes(1, 2) / np.sqrt(HEAD), -np.inf)
        x += linear((softmax(scores) @ v).swapaxes(0, 1).reshape(count, WIDTH), f"{layer}.attn.c_proj")
        h = linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        x += linear(h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))), f"{layer}.mlp.c_proj")
    return norm(x, "ln_f") @ WEIGHTS["wte.weight"].T


def safetensors(weights):
    ends = itertools.accumulate(tensor.nbytes for tensor in weights.values())
    header = {
        name: {"dtype": f"F{8 * t.itemsize}", "shape": t.shape, "data_offsets": [end - t.nbytes, end]}
        for (name, t), end in zip(weights.items(), ends, strict=True)
    }
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)  # the published file's tensors start at an odd offset too
    return struct.pack("<Q", len(text)) + text + b"".join(tensor.tobytes() for tensor in weights.values())


def config(**changes):
    return json.dumps(CONFIG | changes).encode()


def vocabulary(names):
    return json.dumps({name: number for number, name in enumerate(names)}).encode()


FILES = {
    "config.json": config(),
    "model.safetensors": safetensors(WEIGHTS),
    "vocab.json": vocabulary(NAMES),
    "merges.txt": "\n".join(["#version: 0.2", *MERGES, ""]).encode(),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2") / "source"
    shutil.copytree(SAMPLES / "gpt2", folder, ignore=shutil.ignore_patterns("model", "*.o", "*.d"))
    sizes = [
        f"WIDTH={WIDTH}",
        f"HEAD={HEAD}",
        f"VOCABULARY={len(NAMES)}",
        "TILEFLAGS=-DLINEAR_ROWS=48 -DTOP_K=3",
    ]
    flags = " ".join(["-O1 -Wall -Wextra -Werror", *C_FLAGS])
    make = ["make", "-C", folder, f"TILEC={TILEC}", f"CFLAGS={flags}", f"LDFLAGS={flags}", *sizes]
    command(*make)
    assert "kernels.tile" not in command(*make).stdout
    return folder / "gpt2"


@pytest.fixture
def gpt2(program, tmp_path):
    def call(*words, files=None, status=0):
        for name, contents in (FILES | (files or {})).items():
            if contents is not None:
                (tmp_path / name).write_bytes(contents)
        # A program that fails leaves its memory to the system.
        leaks = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"} if status else {}
        return command(program, tmp_path, *words, status=status, env=os.environ | leaks)

    return call


def numbers(done):
    return [int(word) for word in done.stdout.split()]


def letters(count):
    """Text with a token for each character."""
    return "".join(np.random.default_rng(count).choice(list("bcdgijklmnop"), count))


@pytest.mark.parametrize("length", [1, 2, 60, 130])
def test_logits_and_greedy_tokens(gpt2, tmp_path, length):
    tokens = numbers(gpt2(letters(length), "-t0", "-n12", "--ids", "--logits", tmp_path / "logits"))
    assert len(tokens) == length + 12
    wanted = reference_logits(tokens[:-1])[length - 1 :]
    np.testing.assert_allclose(np.fromfile(tmp_path / "logits", np.float32), wanted.ravel(), atol=1e-4)
    assert tokens[length:] == list(wanted.argmax(-1))


def test_text_is_the_tokens_bytes(gpt2):
    spellings = [bytes([byte]) for byte in BYTES]
    spellings += [b"".join(spellings[NAMES.index(character)] for character in name) for name in NAMES[256:]]
    words = ["at the café", "-s1", "-n30"]
    wanted = b"".join(spellings[token] for token in numbers(gpt2(*words, "--ids"))) + b"\n"
    assert wanted.startswith("at the café".encode())
    assert gpt2(*words).stdout == wanted.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def test_sampling_follows_the_likeliest_tokens_distribution(gpt2):
    tokens, drawn, expected = [], [], []
    for seed in range(8):
        tokens = numbers(gpt2("b", "-t0.5", f"-s{seed}", "-n140", "--ids"))
        logits = reference_logits(tokens[:-1])
        best = np.argsort(-logits)[:, :3]
        drawn.append(best == np.array(tokens[1:])[:, None])
        expected.append(softmax(np.take_along_axis(logits, best, 1) / 0.5))
    drawn, expected = np.concatenate(drawn), np.concatenate(expected)
    assert len(drawn) > 500 and drawn.any(1).all()
    np.testing.assert_allclose(drawn.mean(0), expected.mean(0), atol=0.05)
    assert numbers(gpt2("b", "-t0.5", "-s7", "-n140", "--ids", "-j3")) == tokens


def test_the_ends_of_the_text_and_of_the_context(gpt2):
    assert numbers(gpt2("", "-t0", "-n1", "--ids")) == [reference_logits([END]).argmax()]
    first = NAMES.index("b")
    following = int(reference_logits([first]).argmax())
    assert numbers(gpt2("b", "-t0", "--ids", files={"config.json": config(eos_token_id=following)})) == [
        first
    ]
    done = gpt2(letters(CONTEXT - 2), "-t0", "--ids")
    assert len(numbers(done)) == CONTEXT + 1 and "context of 150" in done.stderr
    assert "151 tokens" in gpt2(letters(CONTEXT + 1), status=1).stderr


def test_weights_may_be_under_transformer(gpt2):
    nested = safetensors({f"transformer.{name}": tensor for name, tensor in WEIGHTS.items()})
    assert gpt2("b", "-t0", files={"model.safetensors": nested}).stdout == gpt2("b", "-t0").stdout


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("the the", "t he Ġthe"),  # by rank, not from the left
        ("aaaaaaa", "aaaa aa a"),
        ("it's''s", "i t 's ' ' s"),
        ("t12! t", "t 12 ! Ġt"),  # no merge crosses a word's end
        ("b   the  ", "b ĠĠ Ġthe ĠĠ"),  # a word takes the last space before it
        ("b\n\nb\n\n", "b Ċ Ċ b ĊĊ"),
        ("café €", "c a fÃ© Ġ â Ĥ ¬"),
        ("b  \u180e", "b Ġ Ġ á ł İ"),  # no longer white space, though PCRE2's \s has it
        ("b  <|endoftext|>he<|", "b ĠĠ <|endoftext|> he < |"),
    ],
)
def test_tokenizer(gpt2, text, wanted):
    assert [NAMES[token] for token in numbers(gpt2(text, "-n0", "--ids"))] == wanted.split()


DAMAGE = {
    "make download": ("model.safetensors", None),
    "is empty": ("merges.txt", b""),
    "damaged JSON": ("config.json", FILES["config.json"][:-5]),
    "not an object": ("vocab.json", b"[1]"),
    "make WIDTH=64 HEAD=32 VOCABULARY=271": ("config.json", config(n_embd=64, n_head=2)),
    "'n_head' must be": ("config.json", config(n_head=0)),
    "gelu_new": ("config.json", config(activation_function="relu")),
    "outside the vocabulary": ("config.json", config(eos_token_id=len(NAMES))),
    "not a safetensors file": ("model.safetensors", b"<html>Not found</html>"),
    "cut short before": ("model.safetensors", FILES["model.safetensors"][:-1]),
    "offsets": ("model.safetensors", FILES["model.safetensors"].replace(b"[0, ", b"[4, ")),
    "is damaged": ("model.safetensors", FILES["model.safetensors"].replace(b"dtype", b"dtypo")),
    "no tensor 'ln_f.bias'": ("model.safetensors", FILES["model.safetensors"].replace(b"f.bias", b"f.bios")),
    "is F16": ("model.safetensors", safetensors({"wte.weight": WEIGHTS["wte.weight"].astype(np.float16)})),
    "shape [48, 271]": ("model.safetensors", safetensors({"wte.weight": WEIGHTS["wte.weight"].T})),
    "only 255 of": ("vocab.json", vocabulary(NAMES[1:])),
    "below 271": ("vocab.json", vocabulary([*NAMES, "more"])),
    "stands for no byte": ("vocab.json", vocabulary([*NAMES[:-1], "€"])),
    "merges.txt:2:": ("merges.txt", b"h e\nx y\n"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damaged_files(gpt2, message):
    name, contents = DAMAGE[message]
    error = gpt2("b", files={name: contents}, status=1).stderr
    assert name in error and message in error


def test_bad_usage(gpt2):
    assert "UTF-8" in gpt2(os.fsdecode(b"caf\xe9"), status=1).stderr
    assert "--tokens takes an integer" in gpt2("b", "-n1.5", status=2).stderr
    assert "usage:" in gpt2(status=2).stderr


def test_it_links_no_llvm(program):
    assert "LLVM" not in command("ldd", program).stdout
