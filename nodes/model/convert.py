"""Converts a SmolLM2 checkpoint to an 8-bit GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from switchboard.common.errors import SwitchboardError

_VOCABULARY = 49152  # SmolLM's, whose pre-tokenizer llama.cpp knows by name
_Q8 = gguf.GGMLQuantizationType.Q8_0


def check(folder: Path) -> dict[str, Any]:
    """The checkpoint's configuration, if it is of the one family that this converts."""
    config = _json(folder / "config.json") if (folder / "config.json").exists() else {}
    if (config.get("model_type"), config.get("vocab_size")) != ("llama", _VOCABULARY):
        raise SwitchboardError(
            "only SmolLM2 is converted. Name a GGUF repository, as OWNER/NAME-GGUF:Q4_K_M."
        )
    return config


def convert(folder: Path, target: Path) -> None:
    config = check(folder)
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        known = names.get_name(name, try_suffixes=(".weight",)) or name
        if values.ndim == 1:
            writer.add_tensor(known, values)
        else:
            writer.add_tensor(known, gguf.quantize(values, _Q8), raw_dtype=_Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_json(folder / "tokenizer_config.json")["chat_template"])


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """A safetensors file is a header's length, that header as JSON, and the data. numpy lacks bfloat16."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            raise SwitchboardError(f"its weights are {entry['dtype']}, and only BF16 is converted.")
        first, last = (start + offset for offset in entry["data_offsets"])
        halves = np.asarray(data[first:last]).view("<u2").astype(np.uint32)
        yield name, (halves << 16).view(np.float32).reshape(entry["shape"])


def _json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))
