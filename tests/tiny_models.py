"""The real architectures, built tiny with random weights. They test mechanics and claim nothing."""

import torch
import transformers
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

TEXT = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 4}
TEXT |= {"num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 8192, "initializer_range": 0.1}


def byte_tokenizer(special, ordinary=(), template=None):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({character: i for i, character in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    tokenizer.add_tokens([AddedToken(token, special=False) for token in ordinary])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=special[1], pad_token=special[0], chat_template=template
    )


def save_smolvlm(folder):
    tokenizer = byte_tokenizer(
        ["<|im_start|>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
    )
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        vision_config=vision | {"image_size": 512, "patch_size": 16, "initializer_range": 0.1},
        text_config=TEXT | {"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": 256},
        scale_factor=4,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=256,
    )
    return _save(transformers.Idefics3ForConditionalGeneration, config, tokenizer, folder)


def save_qwen(folder, thinking=True):
    marks = ["<|im_start|>", "<|im_end|>", "<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    template = "{% if add_generation_prompt %}<|im_start|>assistant\n" + "<think>\n" * thinking + "{% endif %}"
    tokenizer = byte_tokenizer(marks, ["<think>", "</think>"], template)
    ids = tokenizer.convert_tokens_to_ids(marks)
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    config = transformers.Qwen3VLConfig(
        vision_config={"depth": 3, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
        | {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 64, "initializer_range": 0.1},
        text_config=TEXT | {"vocab_size": len(tokenizer) + 8, "rope_parameters": rope},
        image_token_id=ids[2],
        video_token_id=ids[3],
        vision_start_token_id=ids[4],
        vision_end_token_id=ids[5],
    )
    return _save(transformers.Qwen3VLForConditionalGeneration, config, tokenizer, folder)


def _save(model_class, config, tokenizer, folder):
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
