"""Image and speech models at their published sizes, in PyTorch. Their weights are allocated but never written."""

from collections.abc import Callable, Sequence

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    """The block of Stable Diffusion's UNet, which adds the time step, and of its VAE, which does not."""

    def __init__(self, given: int, made: int, time: int = 0) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.GroupNorm(32, given), nn.SiLU(), nn.Conv2d(given, made, 3, padding=1))
        self.second = nn.Sequential(nn.GroupNorm(32, made), nn.SiLU(), nn.Conv2d(made, made, 3, padding=1))
        self.time = nn.Linear(time, made) if time else None
        self.skip = nn.Conv2d(given, made, 1) if given != made else nn.Identity()

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        hidden = self.first(x)
        if self.time:
            hidden = hidden + self.time(functional.silu(time))[:, :, None, None]
        return self.skip(x) + self.second(hidden)


class Attention(nn.Module):
    def __init__(self, width: int, context: int, heads: int) -> None:
        super().__init__()
        self.query, self.out, self.heads = nn.Linear(width, width, bias=False), nn.Linear(width, width), heads
        self.key, self.value = nn.Linear(context, width, bias=False), nn.Linear(context, width, bias=False)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        parts = self.query(x), self.key(context), self.value(context)
        heads = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class SpatialTransformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, width, 1))
        self.norms, self.leave = nn.ModuleList(nn.LayerNorm(width) for _ in range(3)), nn.Conv2d(width, width, 1)
        self.own, self.cross = Attention(width, width, 8), Attention(width, 768, 8)
        self.up, self.down = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)

    def forward(self, image: Tensor, text: Tensor) -> Tensor:
        x = self.enter(image).permute(0, 2, 3, 1).flatten(1, 2)
        normed = self.norms[0](x)
        x = x + self.own(normed, normed)
        x = x + self.cross(self.norms[1](x), text)
        hidden, gate = self.up(self.norms[2](x)).chunk(2, -1)
        x = x + self.down(hidden * functional.gelu(gate))
        return image + self.leave(x.unflatten(1, image.shape[2:]).permute(0, 3, 1, 2))


def doubling(channels: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Conv2d(channels, channels, 3, padding=1))


class Stage(nn.Module):
    def __init__(self, given: int, made: int, attends: bool) -> None:
        super().__init__()
        self.residual, self.transformer = Residual(given, made, 1280), SpatialTransformer(made) if attends else None

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        x = self.residual(x, time)
        return self.transformer(x, text) if self.transformer else x


class UNet(nn.Module):
    """Stable Diffusion 1.5's, from the time step's sines on."""

    def __init__(self, widths: Sequence[int] = (320, 640, 1280, 1280)) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(320, 1280), nn.SiLU(), nn.Linear(1280, 1280))
        self.down, self.up, kept = nn.ModuleList([nn.Conv2d(4, 320, 3, padding=1)]), nn.ModuleList(), [320]
        for level, width in enumerate(widths):
            self.down += [Stage(kept[-1], width, level < 3), Stage(width, width, level < 3)]
            self.down += [nn.Conv2d(width, width, 3, 2, 1)] * (level < 3)
            kept += [width] * (len(self.down) - len(kept))
        self.middle, given = nn.ModuleList([Stage(1280, 1280, True), Stage(1280, 1280, False)]), 1280
        for level, width in reversed(list(enumerate(widths))):
            self.up += [Stage(own + kept.pop(), width, level < 3) for own in (given, width, width)]
            self.up += [doubling(width)] * (level > 0)
            given = width
        self.last = nn.Sequential(nn.GroupNorm(32, 320), nn.SiLU(), nn.Conv2d(320, 4, 3, padding=1))

    def forward(self, x: Tensor, sines: Tensor, text: Tensor) -> Tensor:
        time, kept = self.time(sines), []
        for layer in self.down:
            kept.append(x := layer(x, time, text) if isinstance(layer, Stage) else layer(x))
        for layer in self.middle:
            x = layer(x, time, text)
        for layer in self.up:
            x = layer(torch.cat([x, kept.pop()], 1), time, text) if isinstance(layer, Stage) else layer(x)
        return self.last(x)


class PixelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.GroupNorm(32, width), Attention(width, width, 1)

    def forward(self, image: Tensor) -> Tensor:
        x = self.norm(image.flatten(2)).transpose(1, 2)
        return image + self.attention(x, x).transpose(1, 2).reshape(image.shape)


def vae_decoder() -> nn.Module:
    layers = [nn.Conv2d(4, 4, 1), nn.Conv2d(4, 512, 3, padding=1)]
    layers += [Residual(512, 512), PixelAttention(512), Residual(512, 512)]
    for given, made in (512, 512), (512, 512), (512, 256), (256, 128):
        layers += [Residual(given, made), Residual(made, made), Residual(made, made), *[doubling(made)] * (made > 128)]
    return nn.Sequential(*layers, nn.GroupNorm(32, 128), nn.SiLU(), nn.Conv2d(128, 3, 3, padding=1))


def unit(given: int, made: int, size: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(given, made, size, stride, size // 2, bias=False), nn.BatchNorm2d(made), nn.SiLU())


class CrossStage(nn.Module):
    """Half of the channels pass through some bottlenecks, and all that is made on the way is joined."""

    def __init__(self, given: int, made: int, depth: int = 1, adds: bool = False) -> None:
        super().__init__()
        half, self.adds = made // 2, adds
        self.enter, self.leave = unit(given, made), unit((2 + depth) * half, made)
        self.inner = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for layer in self.inner:
            parts.append(parts[-1] + layer(parts[-1]) if self.adds else layer(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """In the shape of YOLOv8s, with the decoding of its boxes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 32, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), CrossStage(width, width, depth, adds=True))
            for width, depth in ((64, 1), (128, 2), (256, 2), (512, 1))
        )
        self.before_pools, self.after_pools = unit(512, 256), unit(1024, 512)
        self.up = nn.ModuleList([CrossStage(768, 256), CrossStage(384, 128)])
        self.halve = nn.ModuleList([unit(128, 128, 3, 2), unit(256, 256, 3, 2)])
        self.down = nn.ModuleList([CrossStage(384, 256), CrossStage(768, 512)])
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(unit(width, hidden, 3), unit(hidden, hidden, 3), nn.Conv2d(hidden, made, 1))
                for width in (128, 256, 512)
            )
            for hidden, made in ((64, 64), (128, 80))
        )
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)
        self.centres, self.strides = nn.Buffer(torch.empty(2, 8400)), nn.Buffer(torch.empty(1, 8400))

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pooled = [self.before_pools(levels.pop())]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        rising = [self.after_pools(torch.cat(pooled, 1))]
        for layer in self.up:
            rising.append(layer(torch.cat([functional.interpolate(rising[-1], scale_factor=2.0), levels.pop()], 1)))
        falling = [rising.pop()]
        for halve, layer in zip(self.halve, self.down):
            falling.append(layer(torch.cat([halve(falling[-1]), rising.pop()], 1)))
        found = [torch.cat([a(y), b(y)], 1).flatten(2) for a, b, y in zip(self.boxes, self.classes, falling)]
        bins, scores = torch.cat(found, 2).split((64, 80), 1)
        before, after = self.expectation(bins.unflatten(1, (4, 16)).transpose(1, 2).softmax(1))[:, 0].chunk(2, 1)
        low, high = self.centres - before, self.centres + after
        return torch.cat([torch.cat([(low + high) / 2, high - low], 1) * self.strides, scores.sigmoid()], 1)


class Fields(nn.Module):
    """A model of transformers, with its inputs by position and only some of its results."""

    def __init__(self, model: nn.Module, inputs: Sequence[str], results: Sequence[str] = ("logits",)) -> None:
        super().__init__()
        self.model, self.inputs, self.results = model, inputs, results

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        outcome = self.model(**dict(zip(self.inputs, inputs)))
        return [outcome[name] for name in self.results]


def swin() -> nn.Module:
    return Fields(transformers.SwinForImageClassification(transformers.SwinConfig(num_labels=1000)), ["pixel_values"])


def detr() -> nn.Module:
    config = transformers.DetrConfig(backbone_config=transformers.ResNetConfig(out_features=["stage4"]), num_labels=91)
    return Fields(transformers.DetrForObjectDetection(config), ["pixel_values"], ["logits", "pred_boxes"])


def segformer() -> nn.Module:
    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150))
    return Fields(model, ["pixel_values"])


def whisper() -> nn.Module:
    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(d_model=512, use_cache=False, **sides)
    return Fields(transformers.WhisperForConditionalGeneration(config), ["input_features", "decoder_input_ids"])


def vocoder() -> nn.Module:
    return transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig())


def floats(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16)


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[Tensor, ...]]] = {
    "unet": (UNet, (floats(2, 4, 64, 64), floats(2, 320), floats(2, 77, 768))),
    "vae": (vae_decoder, (floats(1, 4, 64, 64),)),
    "detector": (Detector, (floats(1, 3, 640, 640),)),
    "swin": (swin, (floats(8, 3, 224, 224),)),
    "detr": (detr, (floats(1, 3, 800, 1066),)),
    "segformer": (segformer, (floats(1, 3, 512, 512),)),
    "whisper": (whisper, (floats(1, 80, 3000), torch.zeros(1, 32, dtype=torch.int64))),
    "vocoder": (vocoder, (floats(1, 512, 80),)),
}
