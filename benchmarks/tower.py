"""Seconds for one picture in the vision tower, and the error of its features, in float32 and in int8."""

import copy
import timeit
from functools import partial

import torch
from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

from benchmarks import workload
from benchmarks.common import HERE, save
from peria.images import load_image
from peria.policies.encoder import Encoder
from peria.policies.loading import load_model


def in_int8(model, but=()):
    model = copy.deepcopy(model)
    tower = model.model.vision_model
    layers = [name for name, layer in tower.named_modules() if isinstance(layer, torch.nn.Linear)]
    chosen = {name: per_channel_dynamic_qconfig for name in layers if not name.endswith(but)}
    quantize_dynamic(tower, chosen, inplace=True)
    return model


@torch.no_grad()
def main():
    settings = workload.settings()
    family = Encoder.load(settings).family
    picture = load_image(workload.tasks()[0].images[0]).resize((512, 512))
    plain = load_model(settings)
    models = {"torch": plain, "int8": in_int8(plain), "int8 but fc2": in_int8(plain, ("fc2",))}
    exact = family.features(plain, picture)
    results = {"threads": torch.get_num_threads()}
    for name, model in models.items():
        features = partial(family.features, model, picture)
        error = float((features() - exact).norm() / exact.norm())
        results[name] = {
            "seconds": round(min(timeit.repeat(features, number=1, repeat=3)), 2),
            "error": round(error, 3),
        }
    save(HERE / "tower.json", results)
    print(results)


if __name__ == "__main__":
    main()
