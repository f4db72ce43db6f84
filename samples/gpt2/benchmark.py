"""Checks ./gpt2 against Hugging Face's transformers, then times the two in turn with the same threads.

Needs torch and transformers; --llama-bench also needs the gguf package.
"""

import argparse
import copy
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

PROGRAM = Path(__file__).resolve().parent / "gpt2"
NEW_TOKENS, PROMPT_TOKENS, TOLERANCE = 64, 512, 1e-3
SHORT = "Alan Turing theorized that computers would one day become"
PARAGRAPH = "A kernel sees one block of an array at a time, and the grid says which. It's 2× as naïve! "

# Tokens a second: of generation, and of reading the long prompt.
Rates = tuple[float, float]


class Contenders:
    def __init__(self, folder: Path, threads: int):
        torch.set_num_threads(threads)
        self.folder, self.threads = folder, threads
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).eval()
        self.long = self.tokenizer.decode(self.tokenizer.encode(PARAGRAPH * 30)[:PROMPT_TOKENS])

    def run(self, prompt: str, tokens: int, *flags: str) -> subprocess.CompletedProcess[str]:
        words = [str(PROGRAM), str(self.folder), prompt, "-t0", f"-n{tokens}", f"-j{self.threads}", "--ids"]
        return subprocess.run([*words, *flags], capture_output=True, text=True, check=True)

    @torch.inference_mode()
    def greedy(self, prompt: str, count: int) -> tuple[list[int], list[torch.Tensor], list[float]]:
        """All tokens, the new ones' logits, and each pass's seconds. A bare loop is faster than generate()."""
        tokens = self.tokenizer.encode(prompt)
        fresh, cache, logits, seconds = list(tokens), None, [], []
        for _ in range(count):
            start = time.perf_counter()
            output, cache = self.model(torch.tensor([fresh]), cache, use_cache=True, logits_to_keep=1)[:2]
            fresh = [int(output.argmax())]
            seconds.append(time.perf_counter() - start)
            logits.append(output[0, -1])
            tokens += fresh
        return tokens, logits, seconds

    @torch.inference_mode()
    def compare(self, prompt: str) -> float:
        """The largest difference of a logit from transformers'; infinite if the greedy tokens differ."""
        with tempfile.NamedTemporaryFile() as file:
            printed = self.run(prompt, NEW_TOKENS, "--logits", file.name).stdout
            ours = np.fromfile(file.name, np.float32).reshape(-1, self.model.config.vocab_size)
        tokens, logits, _ = self.greedy(prompt, NEW_TOKENS)
        same = [int(word) for word in printed.split()] == tokens
        print(
            f"after {len(tokens) - NEW_TOKENS} tokens, {NEW_TOKENS} greedy ones",
            "agree" if same else "DIFFER",
        )
        if not same:
            return np.inf
        single = torch.stack(logits).numpy()
        precise = copy.deepcopy(self.model).double()
        double = precise(torch.tensor([tokens[:-1]]), logits_to_keep=NEW_TOKENS).logits[0].numpy()
        errors = [np.abs(a - b).max() for a, b in ((ours, single), (ours, double), (single, double))]
        print(
            "  logits: {:.1e} from transformers in f32, {:.1e} in f64; those two are {:.1e} apart".format(
                *errors
            )
        )
        return float(errors[0])

    def time_tile(self) -> Rates:
        def rate(prompt: str, tokens: int, line: int) -> float:
            report = self.run(prompt, tokens, "--times").stderr
            count, seconds = re.findall(r"(\d+) \w+ in ([\d.]+) s", report)[line]
            return int(count) / float(seconds)

        return rate(SHORT, NEW_TOKENS + 1, 1), rate(self.long, 1, 0)

    def time_transformers(self) -> Rates:
        steps = self.greedy(SHORT, NEW_TOKENS + 1)[2][1:]
        return NEW_TOKENS / sum(steps), PROMPT_TOKENS / self.greedy(self.long, 1)[2][0]

    def time_llama(self, program: str, model: Path) -> Rates:
        flags = f"-t {self.threads} -p {PROMPT_TOKENS} -n {NEW_TOKENS} -r 1 -o json".split()
        done = subprocess.run([program, "-m", str(model), *flags], capture_output=True, check=True)
        prompt, generation = json.loads(done.stdout)
        return generation["avg_ts"], prompt["avg_ts"]


def race(timers: dict[str, Callable[[], Rates]], rounds: int) -> None:
    results = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    print(f"{'tokens a second':16}{'generation':>12}{'(best)':>8}{'prompt':>12}{'(best)':>8}")
    for name in timers:
        columns = zip(*(result[name] for result in results), strict=True)
        print(
            f"{name:16}" + "".join(f"{statistics.median(rates):12.1f}{max(rates):8.1f}" for rates in columns)
        )
    for name in list(timers)[1:]:
        ratios = [
            statistics.median(result["tile"][i] / result[name][i] for result in results) for i in (0, 1)
        ]
        print(f"tile / {name}: generation {ratios[0]:.2f}, prompt {ratios[1]:.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--llama-bench", metavar="PROGRAM", help="llama.cpp's benchmark, to time beside them")
    arguments = parser.parse_args()

    contenders = Contenders(arguments.folder, arguments.threads)
    short, long = (contenders.compare(prompt) for prompt in (SHORT, contenders.long))
    if max(short, long) > TOLERANCE:
        print(f"the logits are NOT all within {TOLERANCE:g} of transformers in f32")
    timers = {"tile": contenders.time_tile, "transformers": contenders.time_transformers}
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.llama_bench:
            from to_gguf import convert

            model = Path(scratch) / "model.gguf"
            convert(arguments.folder, model)
            timers["llama.cpp"] = lambda: contenders.time_llama(arguments.llama_bench, model)
        race(timers, arguments.rounds)
    # After a long prompt, transformers' own rounding is over the tolerance too.
    return 0 if short <= TOLERANCE and long < np.inf else 1


if __name__ == "__main__":
    sys.exit(main())
