"""Downloads a small chat model and writes it in llama.cpp's format: make_model.py FILE.gguf

Needs the packages gguf and huggingface_hub.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# By name, so that the type check needs none of them installed.
gguf, hub, numpy = map(import_module, ("gguf", "huggingface_hub", "numpy"))


def tensors(file: Path) -> Iterator[tuple[str, Any]]:
    """The bfloat16 tensors of a safetensors file, which numpy cannot read by itself."""
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", entry
            first, last = entry["data_offsets"]
            halves = numpy.frombuffer(data[start + first : start + last], "uint16")
            yield name, (halves.astype("uint32") << 16).view("float32").reshape(entry["shape"])


def main(target: str) -> None:
    names = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    files = [Path(hub.hf_hub_download(MODEL, name)) for name in names]
    config, tokenizer = (json.loads(file.read_text()) for file in files[:2])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    gguf.SpecialVocab(files[0].parent, load_merges=True).add_to_gguf(writer)

    renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors(files[3]):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, and the original its two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2)
            tensor = tensor.reshape(-1, tensor.shape[-1])
        stored = tensor.astype("float16") if tensor.ndim == 2 else tensor
        writer.add_tensor(renamed.get_name(name, try_suffixes=(".weight",)), stored)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
