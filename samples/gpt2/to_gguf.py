"""Writes a model folder in llama.cpp's format, with f32 weights, for the benchmark."""

import json
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import load_file


def convert(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])

    numbers = json.loads((folder / "vocab.json").read_bytes())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(numbers, key=numbers.get))
    writer.add_token_merges((folder / "merges.txt").read_text("utf-8").splitlines()[1:])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if not name.endswith((".attn.bias", ".attn.masked_bias")):
            laid_out = np.ascontiguousarray(tensor.T) if ".c_" in name else tensor
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), laid_out)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
