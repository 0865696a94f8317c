# /// script
# requires-python = ">=3.12"
# dependencies = [
#     "gguf>=0.17,<1",
#     "huggingface-hub>=1,<3",
#     "ml-dtypes>=0.5,<1",
#     "numpy>=2,<3",
#     "safetensors>=0.6,<1",
# ]
# ///
"""Fetches IBM's granite-4.0-350m (Apache-2.0), and writes it to FILE for llama.cpp.

llama.cpp's own converter needs PyTorch, a download many times the model's size.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (with it, numpy can read bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors import safe_open

REPOSITORY = "ibm-granite/granite-4.0-350m"
ARCHITECTURE = gguf.MODEL_ARCH.GRANITE  # this size has attention layers only
# GGUF's name for each of config.json's.
SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "shared_intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
    "attention_scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
}


def add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    entries = {}
    for text, number in tokenizer["model"]["vocab"].items():
        entries[number] = (text, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        kind = gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"]
        entries[token["id"]] = (token["content"], kind)
    texts, kinds = zip(*(entries[number] for number in sorted(entries)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def in_rotary_pairs(matrix, head_size):
    """Transformers rotates a head's two halves; llama.cpp, neighbouring rows."""
    rows = numpy.arange(len(matrix))
    head, place = divmod(rows, head_size)
    return matrix[head * head_size + place // 2 + place % 2 * head_size // 2]


def as_llama(name, weights, head_size):
    """Each tensor that it becomes, under the name that a Llama would give it."""
    if "shared_mlp.input_linear" in name:
        half = len(weights) // 2
        yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), weights[:half]
        yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), weights[half:]
    elif "q_proj" in name or "k_proj" in name:
        yield name, in_rotary_pairs(weights, head_size)
    else:
        yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def add_tensors(writer, folder, config):
    head_size = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    with safe_open(folder / "model.safetensors", "numpy") as stored:
        for key in stored.keys():  # noqa: SIM118
            tensor = stored.get_tensor(key).astype("float32")
            for name, weights in as_llama(key, tensor, head_size):
                kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim > 1 else "F32"]
                target = names.get_name(name, try_suffixes=[".weight"])
                writer.add_tensor(target, gguf.quantize(weights, kind), raw_dtype=kind)


def main(target):
    folder = Path(snapshot_download(REPOSITORY))
    config = json.loads((folder / "config.json").read_bytes())
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    for name, key in SETTINGS.items():
        getattr(writer, f"add_{name}")(config[key])
    add_vocabulary(writer, folder)
    add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
