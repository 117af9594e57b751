"""Estimates, not measurements, of a GPU's memory under the gpu profile. Prints the table in docs/gpu.md."""

GB = 2**30
# Parameters, layers, hidden size, MLP size; both have 8 key-value heads of 128.
MODELS = {"2B": (2.13e9, 28, 2048, 6144), "8B": (8.77e9, 36, 4096, 12288)}
RANK, KV_WIDTH = 16, 1024


def trainer_gb(name, tokens):
    """bfloat16 weights, LoRA with Adam in float32, one input a layer, one layer's work, logits, and 1.5 GB spare."""
    parameters, layers, hidden, mlp = MODELS[name]
    lora = layers * RANK * (9 * hidden + 2 * KV_WIDTH + 3 * mlp) * 16
    activations = tokens * (2 * layers * hidden + 4 * (12 * hidden + 8 * mlp))
    return (2 * parameters + lora + activations + 3 * 4 * 40e6 + 1.5 * GB) / GB


def server_gb(name, tokens):
    parameters, layers, *_ = MODELS[name]
    return (2 * parameters + tokens * layers * 2 * KV_WIDTH * 2 + 2 * GB) / GB


if __name__ == "__main__":
    for name in MODELS:
        for tokens in (8192, 16384, 49152):
            print(f"| {name} | {tokens:,} | {trainer_gb(name, tokens):.0f} | {server_gb(name, tokens):.0f} |")
