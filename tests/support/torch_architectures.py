"""Small Hugging Face models with random weights, by their model type, and inputs for them."""

# ruff: noqa: C408
import torch
import transformers
from torch.utils import _pytree as pytree

BATCH, POSITIONS, VOCABULARY, PIXELS = 2, 16, 256, 32

_LAYERS = dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128)
_TOKENS = dict(vocab_size=VOCABULARY, pad_token_id=1, bos_token_id=2, eos_token_id=3)
_TEXT = dict(_LAYERS, **_TOKENS, max_position_embeddings=64)
_GROUPED = dict(_TEXT, num_key_value_heads=1, head_dim=32)
_PATCHES = dict(_LAYERS, image_size=PIXELS, patch_size=8)
_TWO_STACKS = dict(
    _TOKENS,
    d_model=64,
    decoder_start_token_id=2,
    **{
        f"{side}_{key}": n
        for side in ("encoder", "decoder")
        for key, n in dict(layers=1, attention_heads=2, ffn_dim=128).items()
    },
)
_STAGES = dict(hidden_sizes=[16, 32], depths=[1, 1])
_WAVES = dict(
    _LAYERS, conv_dim=(32, 32), conv_stride=(5, 2), conv_kernel=(10, 3), num_conv_pos_embeddings=16, mask_time_prob=0.0
)

_KINDS = {
    "AutoModelForCausalLM": {
        **dict.fromkeys(("llama", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3_text", "phi3"), _GROUPED),
        **dict.fromkeys(("olmo2", "granite", "starcoder2", "cohere", "glm", "smollm3"), _GROUPED),
        **dict.fromkeys(("gpt2", "phi", "falcon", "gpt_neox", "bloom", "mpt", "gpt_bigcode", "xglm", "biogpt"), _TEXT),
        "stablelm": dict(_TEXT, num_key_value_heads=2),
        "opt": dict(_TEXT, ffn_dim=128, word_embed_proj_dim=64),
        "gptj": dict(_TEXT, rotary_dim=16),
        "gpt_neo": dict(_TEXT, attention_types=[[["global", "local"], 1]], window_size=8),
        "mixtral": dict(_GROUPED, num_local_experts=4),
        "qwen3_moe": dict(_GROUPED, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32),
        "mamba": dict(_TEXT, state_size=4, num_hidden_layers=1),
    },
    "AutoModelForMaskedLM": {
        **dict.fromkeys(("bert", "roberta", "distilbert", "albert", "electra", "deberta-v2", "mpnet"), _TEXT),
        **dict.fromkeys(("roformer", "convbert", "modernbert"), _TEXT),
    },
    "AutoModelForSeq2SeqLM": {
        "t5": dict(_TOKENS, d_model=64, d_kv=32, d_ff=128, num_layers=1, num_heads=2),
        **dict.fromkeys(("bart", "marian", "m2m_100"), _TWO_STACKS),
    },
    "AutoModelForSpeechSeq2Seq": {"whisper": dict(_TWO_STACKS, num_mel_bins=16, max_source_positions=32)},
    "AutoModelForAudioClassification": dict.fromkeys(("wav2vec2", "wavlm"), _WAVES),
    "AutoModelForImageClassification": {
        **dict.fromkeys(("vit", "dinov2"), _PATCHES),
        "deit": dict(_PATCHES, architectures=["DeiTForImageClassification"]),
        "beit": dict(_PATCHES, use_relative_position_bias=True),
        "swin": dict(image_size=PIXELS, embed_dim=32, depths=[2, 1], num_heads=[1, 2], window_size=4),
        "resnet": dict(_STAGES, embedding_size=16),
        "regnet": dict(_STAGES, embedding_size=16, groups_width=8),
        **dict.fromkeys(("convnext", "convnextv2"), dict(_STAGES, num_stages=2)),
        **dict.fromkeys(("mobilenet_v1", "mobilenet_v2"), dict(depth_multiplier=0.25, image_size=PIXELS)),
        "efficientnet": dict(width_coefficient=0.25, depth_coefficient=0.25, hidden_dim=320, image_size=PIXELS),
        "poolformer": dict(_STAGES, num_encoder_blocks=2),
        "segformer": dict(_STAGES, num_encoder_blocks=2),
    },
    "AutoModel": {
        "clip_vision_model": _PATCHES,
        "clip_text_model": _TEXT,
        "siglip_vision_model": _PATCHES,
        "yolos": dict(_PATCHES, image_size=(48, 48), num_detection_tokens=4),
    },
}
ARCHITECTURES = {name: (kind, config) for kind, configs in _KINDS.items() for name, config in configs.items()}


def build(name, **changes):
    """A model in eval mode, and its inputs by name. One row of the tokens is padded."""
    torch.manual_seed(0)
    kind, config = ARCHITECTURES[name]
    labels = {"num_labels": 32} if kind.endswith("Classification") else {}
    config = transformers.AutoConfig.for_model(name, **{**config, **labels, **changes})
    model = getattr(transformers, kind).from_config(config)
    tokens = torch.randint(4, VOCABULARY, (BATCH, POSITIONS))
    inputs = {
        "input_ids": dict(
            input_ids=tokens, attention_mask=(torch.arange(POSITIONS) < torch.tensor([[16], [11]])).long()
        ),
        "pixel_values": dict(pixel_values=torch.randn(BATCH, 3, PIXELS, PIXELS)),
        "input_features": dict(input_features=torch.randn(BATCH, 16, 64)),
        "input_values": dict(input_values=torch.randn(BATCH, 400)),
    }[model.main_input_name]
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens[:, :8]
    _bring_to_life(model)
    return model.eval(), inputs


def _bring_to_life(model):
    """The initial weights of a deep CNN shrink its signal to nothing, and zero biases would hide a lost one."""
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        if isinstance(module, torch.nn.BatchNorm2d):
            for vector in module.weight, module.running_var:
                torch.nn.init.uniform_(vector, 0.8, 1.25)
            torch.nn.init.normal_(module.running_mean, std=0.1)
        if isinstance(getattr(module, "bias", None), torch.nn.Parameter):
            torch.nn.init.normal_(module.bias, std=0.02)


def in_dtype(inputs, dtype):
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}


def first_result(outputs):
    return pytree.tree_leaves(outputs[0])[0]


def pcc(found, expected):
    return torch.corrcoef(torch.stack([x.detach().double().flatten() for x in (found, expected)]))[0, 1].item()
