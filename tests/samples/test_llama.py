"""samples/llama, built for a tiny random model, against NumPy."""

import os
import shutil
import struct

import numpy as np
import pytest
from harness import C_FLAGS, INSTRUMENTED, SAMPLES, TILEC, command

# Blocks of 256 weights fit the hidden layer alone, as in SmolLM2.
WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS, CONTEXT = 96, 256, 6, 2, 2, 600
HEAD = WIDTH // HEADS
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
SETTINGS = {
    "general.architecture": "llama",
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KV_HEADS,
    "llama.attention.layer_norm_rms_epsilon": 1e-3,
    "llama.rope.freq_base": 500.0,
    "llama.block_count": LAYERS,
    "llama.context_length": CONTEXT,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": NAMES,
    "tokenizer.ggml.token_type": [1] * END + [3],
    "tokenizer.ggml.merges": MERGES,
    "tokenizer.ggml.bos_token_id": END,
}
F32, F16, Q4_0, Q5_0, Q8_0, Q4_K, Q6_K = 0, 1, 2, 6, 8, 12, 14
RANDOM = np.random.default_rng(0)


def random_blocks(kind, count):
    """The bytes of blocks, and the weights that they stand for, packed one weight at a time."""
    scale = np.float16(
        RANDOM.uniform(0.5, 1, (count, 1)) * {Q4_0: 0.03, Q5_0: 0.015, Q8_0: 2e-3}.get(kind, 2e-4)
    )

    def integers(low, high, *shape):
        return RANDOM.integers(low, high, (count, *shape))

    def pairs(low, high):
        return (low & 15 | (high & 15) << 4).reshape(count, -1)

    half = scale.view(np.uint8)
    if kind == Q8_0:
        q = integers(-128, 128, 32)
        return [half, q], q * np.float64(scale)
    if kind in (Q4_0, Q5_0):
        q = integers(0, 16 if kind == Q4_0 else 32, 32)
        fifth = [np.packbits(q >> 4, -1, "little")] * (kind == Q5_0)
        return [half, *fifth, pairs(q[:, :16], q[:, 16:])], (q - (8 if kind == Q4_0 else 16)) * np.float64(
            scale
        )
    if kind == Q4_K:
        q, step, least = integers(0, 16, 8, 32), integers(0, 64, 8), integers(0, 64, 8)
        sixes = [x[:, :4] | x[:, 4:] >> 4 << 6 for x in (step, least)] + [pairs(step[:, 4:], least[:, 4:])]
        weights = (step[..., None] * q - 8 * least[..., None]).reshape(count, -1) * np.float64(scale)
        return [half, (8 * scale).view(np.uint8), *sixes, pairs(q[:, 0::2], q[:, 1::2])], weights
    q, step = integers(0, 64, 2, 4, 32), integers(-64, 64, 16)
    high = sum(q[:, :, i] >> 4 << 2 * i for i in range(4)).reshape(count, -1)
    weights = ((q.reshape(count, 16, 16) - 32) * step[..., None]).reshape(count, -1) * np.float64(scale)
    return [pairs(q[:, :, :2], q[:, :, 2:]), high, step, half], weights


def random_tensor(kind, *shape):
    """Its format, its values and its bytes."""
    if kind in (F32, F16):
        values = RANDOM.normal(len(shape) == 1, 0.15, shape).astype(np.float16 if kind else np.float32)
        return kind, np.float64(values), values.tobytes()
    parts, values = random_blocks(kind, np.prod(shape) // (256 if kind in (Q4_K, Q6_K) else 32))
    return kind, values.reshape(shape), np.hstack([part.astype(np.uint8) for part in parts]).tobytes()


def random_model(narrow, wide):
    kv = KV_HEADS * HEAD
    tensors = {
        "token_embd": random_tensor(narrow[0], len(NAMES), WIDTH),
        "output_norm": random_tensor(F32, WIDTH),
    }
    rows = {
        "attn_q": WIDTH,
        "attn_k": kv,
        "attn_v": kv,
        "attn_output": WIDTH,
        "ffn_gate": HIDDEN,
        "ffn_up": HIDDEN,
    }
    for i in range(LAYERS):
        for at, (part, count) in enumerate(rows.items()):
            tensors[f"blk.{i}.{part}"] = random_tensor(narrow[at % len(narrow)], count, WIDTH)
        tensors[f"blk.{i}.ffn_down"] = random_tensor(wide[i], WIDTH, HIDDEN)
        tensors |= {f"blk.{i}.{part}_norm": random_tensor(F32, WIDTH) for part in ("attn", "ffn")}
    return tensors


FLOATS = random_model([F16, F32], [F16, F32])
FLOATS |= {"output": random_tensor(F16, len(NAMES), WIDTH), "rope_freqs": random_tensor(F32, HEAD // 2)}
QUANTISED = random_model([Q8_0, Q4_0, Q5_0], [Q4_K, Q6_K])


def packed(value):
    """A setting's type, and its bytes."""
    if isinstance(value, list):
        return 9, struct.pack("<IQ", packed(value[0])[0], len(value)) + b"".join(packed(x)[1] for x in value)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    return (6, struct.pack("<f", value)) if isinstance(value, float) else (5, struct.pack("<i", value))


def gguf(tensors=FLOATS, **changes):
    """A change is named by the last word of its key."""
    settings = {key: changes.get(key.rpartition(".")[2], value) for key, value in SETTINGS.items()}
    settings |= {key: value for key, value in changes.items() if "." in key}
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings)), b""
    for key, value in settings.items():
        head += packed(key)[1] + struct.pack("<I", packed(value)[0]) + packed(value)[1]
    for name, (kind, values, contents) in tensors.items():
        data += bytes(-len(data) % 32)
        head += packed(f"{name}.weight")[1]
        head += struct.pack(f"<I{values.ndim}QIQ", values.ndim, *values.shape[::-1], kind, len(data))
        data += contents
    return head + bytes(-len(head) % 32) + data


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def reference_logits(tokens, tensors=FLOATS):
    """Of every position at once, in float64 and without a cache."""
    w, count = {name: tensor[1] for name, tensor in tensors.items()}, len(tokens)
    angles = np.arange(count)[:, None] * 500.0 ** (-np.arange(0, HEAD, 2) / HEAD) / w.get("rope_freqs", 1)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-3) * w[name]

    def heads(x, name):
        split = (x @ w[name].T).reshape(count, -1, HEAD).swapaxes(0, 1)
        return np.ascontiguousarray(np.repeat(split, HEADS // len(split), 0))

    x = w["token_embd"][tokens]
    for layer in (f"blk.{i}" for i in range(LAYERS)):
        q, k, v = (heads(norm(x, f"{layer}.attn_norm"), f"{layer}.attn_{part}") for part in "qkv")
        q, k = ((part.view(complex) * np.exp(1j * angles)).view(float) for part in (q, k))
        scores = np.where(np.tri(count, dtype=bool), q @ k.swapaxes(1, 2) / np.sqrt(HEAD), -np.inf)
        x = x + (softmax(scores) @ v).swapaxes(0, 1).reshape(count, WIDTH) @ w[f"{layer}.attn_output"].T
        gates, up = (norm(x, f"{layer}.ffn_norm") @ w[f"{layer}.ffn_{part}"].T for part in ("gate", "up"))
        x = x + (gates / (1 + np.exp(-gates)) * up) @ w[f"{layer}.ffn_down"].T
    return norm(x, "output_norm") @ w.get("output", w["token_embd"]).T


def build(folder, *settings):
    shutil.copytree(SAMPLES / "llama", folder, ignore=shutil.ignore_patterns("*.gguf", "*.o", "*.d"))
    sizes = f"WIDTH={WIDTH} HIDDEN={HIDDEN} HEADS={HEADS} KV_HEADS={KV_HEADS} VOCABULARY={len(NAMES)}".split()
    flags = " ".join(["-O1 -Wall -Wextra -Werror", *C_FLAGS])
    make = ["make", "-C", folder, f"TILEC={TILEC}", f"CFLAGS={flags}", f"LDFLAGS={flags}", *sizes, *settings]
    command(*make)
    assert ".tile" not in command(*make).stdout
    return folder / "llama"


pytestmark = pytest.mark.xdist_group("llama")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("llama") / "source")


@pytest.fixture
def llama(program, tmp_path):
    def call(*words, file=None, status=0, program=program):
        (tmp_path / "m.gguf").write_bytes(gguf() if file is None else file)
        # A program that fails leaves its memory to the system.
        leaks = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"} if status else {}
        return command(program, tmp_path / "m.gguf", *words, status=status, env=os.environ | leaks)

    return call


def numbers(done):
    return [int(word) for word in done.stdout.split()]


def letters(count):
    """Text with a token for each character."""
    return "".join(np.random.default_rng(count).choice(list("bcdgijklmnop"), count))


def check_logits(llama, folder, length, tensors, **options):
    flags = ["-t0", "-n4", "--ids", "--logits", folder / "logits"]
    tokens = numbers(llama(letters(length), *flags, file=gguf(tensors), **options))
    got = np.fromfile(folder / "logits", np.float32).reshape(4, -1)
    wanted = reference_logits(tokens[:-1], tensors)[length - 1 :]
    # A product with quantised weights rounds its vector to 8 bits.
    np.testing.assert_allclose(got, wanted, atol=(1e-4 if tensors is FLOATS else 0.03) * abs(wanted).max())
    assert tokens[length:] == list(got.argmax(-1))


@pytest.mark.parametrize("tensors", [FLOATS, QUANTISED], ids=["floats", "quantised"])
@pytest.mark.parametrize("length", [1, 5, 62, 530])
def test_logits_and_greedy_tokens(llama, tmp_path, length, tensors):
    check_logits(llama, tmp_path, length, tensors)


def test_perplexity(llama):
    tokens = numbers(llama(letters(520), "-n0", "--ids"))
    chances = softmax(reference_logits(tokens))[range(519), tokens[1:]]
    assert float(llama(letters(520), "--perplexity").stdout) == pytest.approx(
        np.exp(-np.log(chances).mean()), 1e-4
    )


def test_text_is_the_tokens_bytes(llama):
    spellings = [bytes([byte]) for byte in BYTES]
    spellings += [b"".join(spellings[NAMES.index(character)] for character in name) for name in NAMES[256:]]
    words = ["at the café", "-s1", "-n30"]
    wanted = b"".join(spellings[token] for token in numbers(llama(*words, "--ids"))) + b"\n"
    assert wanted.startswith("at the café".encode())
    assert llama(*words).stdout == wanted.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def test_sampling_follows_the_likeliest_tokens_distribution(llama):
    tokens = numbers(llama("b", "-t0.5", "-s7", "-n590", "--ids"))
    logits = reference_logits(tokens[:-1])
    best = np.argsort(-logits)[:, :40]
    drawn = best == np.array(tokens[1:])[:, None]
    assert drawn.any(1).all()
    np.testing.assert_allclose(
        drawn.mean(0), softmax(np.take_along_axis(logits, best, 1) / 0.5).mean(0), atol=0.06
    )
    assert numbers(llama("b", "-t0.5", "-s7", "-n590", "--ids", "-j3")) == tokens


def test_the_ends_of_the_text_and_of_the_context(llama):
    assert numbers(llama("", "-t0", "-n1", "--ids")) == [END, reference_logits([END]).argmax()]
    first = NAMES.index("b")
    ends_early = gguf(**{"tokenizer.ggml.eos_token_id": int(reference_logits([first]).argmax())})
    assert numbers(llama("b", "-t0", "--ids", file=ends_early)) == [first]
    done = llama(letters(62), "-t0", "--ids", file=gguf(context_length=64))
    assert len(numbers(done)) == 65 and "context of 64" in done.stderr
    assert "601 tokens" in llama(letters(CONTEXT + 1), status=1).stderr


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
def test_tokenizer(llama, text, wanted):
    assert [NAMES[token] for token in numbers(llama(text, "-n0", "--ids"))] == wanted.split()


@pytest.mark.parametrize(
    "style, wanted", [("smollm", "b ĠĠ 1 2 1 2 1 2"), ("llama-bpe", "<|endoftext|> b Ġ Ġ 12 1 2 12")]
)
def test_digits_in_other_tokenizers(llama, style, wanted):
    tokens = numbers(llama("b  121212", "-n0", "--ids", file=gguf(pre=style)))
    assert [NAMES[token] for token in tokens] == wanted.split()


DAMAGE = {
    "is empty": b"",
    "not a GGUF file": b"<html>Not found</html>",
    "version 9": b"GGUF\x09" + gguf()[5:],
    "header is damaged": gguf()[:8] + b"\xff" * 8 + gguf()[16:],
    "is cut short, or": gguf()[:2000],
    "before the end of 'rope_freqs.weight'": gguf()[:-1],
    "is 'gemma'": gguf(architecture="gemma"),
    "make WIDTH=64 HIDDEN=256 HEADS=2": gguf(embedding_length=64, head_count=2),
    "'llama.block_count' is -1": gguf(block_count=-1),
    "is not a number": gguf(block_count="two"),
    "is 'yarn'": gguf(**{"llama.rope.scaling.type": "yarn"}),
    "no tensor 'blk.2.attn_norm.weight'": gguf(block_count=3),
    "such as biases": gguf(block_count=1),
    "format 13": gguf(FLOATS | {"output": (13, *FLOATS["output"][1:])}),
    "in rows of 96": gguf(FLOATS | {"output": (Q4_K, *FLOATS["output"][1:])}),
    "is 96 x 271, not 271 x 96": gguf(FLOATS | {"output": random_tensor(F16, WIDTH, len(NAMES))}),
    "knows only gpt2": gguf(model="llama"),
    "has 272 tokens": gguf(tokens=[*NAMES, "more"]),
    "stands for no byte": gguf(tokens=["€", *NAMES[1:]]),
    "merge 1 ": gguf(merges=["h e", "x y"]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damaged_files(llama, message):
    error = llama("b", file=DAMAGE[message], status=1).stderr
    assert "m.gguf" in error and message in error


def test_bad_usage(llama):
    assert "UTF-8" in llama(os.fsdecode(b"caf\xe9"), status=1).stderr
    assert "--tokens takes an integer" in llama("b", "-n1.5", status=2).stderr
    assert "usage:" in llama(status=2).stderr


def test_it_links_no_llvm(program):
    assert "LLVM" not in command("ldd", program).stdout


@pytest.mark.skipif(INSTRUMENTED, reason="the plain build covers it")
def test_the_same_kernels_on_a_gpu(llama, tmp_path):
    check_logits(llama, tmp_path, 10, QUANTISED, program=build(tmp_path / "source", "TARGET=cuda"))
