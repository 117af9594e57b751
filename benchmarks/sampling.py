"""Rollout speed: ours, the plain loop, and vLLM."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import torch

from benchmarks import workload
from benchmarks.common import timed
from benchmarks.plain import PlainPolicy
from peria.policies.encoder import Encoder
from peria.policies.engine.network import Network
from peria.policies.engine.sampler import Sampler
from peria.policies.loading import load_model
from peria.policies.local import LocalPolicy
from peria.policies.vllm import VllmPolicy
from peria.runs import RunWriter
from peria.runs.writing import make_manifest


def cold_policy(model, encoder):
    """A loaded model with nothing cached: no image features, no prefixes, no text to draft from."""
    network = Network(model, encoder)
    for layer in model.modules():
        if hasattr(layer, "packed"):
            layer.packed()  # Part of loading.
    return LocalPolicy(Sampler(network), workload.settings())


def ours(repeats):
    model = load_model(workload.settings())
    encoder = Encoder.load(workload.settings())
    operations = []

    def count(layer, inputs, output):
        operations.append(2 * layer.in_features * output.numel())

    seconds = []
    for repeat in range(repeats):
        policy = cold_policy(model, encoder)
        counted = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear) and repeat == 0]
        hooks = [layer.register_forward_hook(count) for layer in counted]
        elapsed, trajectories = workload.roll_out(policy, workload.attempts())
        seconds.append(elapsed)
        for hook in hooks:
            hook.remove()
    with RunWriter(workload.WORK / "rollouts", make_manifest(workload.settings(), policy.name)) as writer:
        for trajectory in trajectories:
            writer.add(trajectory)
    questions = workload.attempts([0])
    alone = [workload.roll_out(cold_policy(model, encoder), [question])[0] for question in questions]
    return {
        "seconds": seconds,
        "question_seconds": alone,
        "generated_tokens": workload.tokens(trajectories),
        "computed_tokens": policy.sampler.computed_tokens,
        "gflop": sum(operations) / 1e9,
        "peak_gflops": matrix_product_rate(),
    }


def matrix_product_rate():
    """The best that this CPU does on a large product, through either of torch's libraries."""
    from peria.policies.engine.cpu import accelerate

    layer, inputs, times = torch.nn.Linear(2048, 2048).requires_grad_(False), torch.randn(2048, 2048), []
    for _ in range(2):
        times += [timed(layer, inputs)[0] for _ in range(8)]
        accelerate(layer)
    return 2 * 2048**3 / min(times) / 1e9


def plain(part):
    settings = workload.settings()
    policy = PlainPolicy(load_model(settings), Encoder.load(settings), settings)
    episodes = [workload.roll_out(policy, [(task.problem, 0)]) for task in workload.part_of_tasks(part)]
    return {
        "question_seconds": [seconds for seconds, _ in episodes],
        "generated_tokens": sum(workload.tokens(trajectories) for _, trajectories in episodes),
    }


def vllm(python, repeats):
    folder = str(workload.merged_model())
    with vllm_server(python, folder) as root:
        served = {"base_url": f"{root}/v1", "api": "vllm", "model": folder, "concurrency": 64, "timeout": 900}
        policy = VllmPolicy(workload.settings(**served))
        workload.roll_out(policy, workload.attempts()[:2])  # Its first requests compile kernels.
        seconds = []
        for _ in range(repeats):
            for cache in ("prefix", "mm", "encoder"):
                urllib.request.urlopen(f"{root}/reset_{cache}_cache", b"").close()
            elapsed, trajectories = workload.roll_out(policy, workload.attempts())
            seconds.append(elapsed)
    version = subprocess.check_output([python, "-c", "import vllm; print(vllm.__version__)"], text=True).split()[-1]
    return {"seconds": seconds, "generated_tokens": workload.tokens(trajectories), "version": version}


@contextmanager
def vllm_server(python, model):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {
        "VLLM_CPU_KVCACHE_SPACE": "4",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_SERVER_DEV_MODE": "1",  # For emptying its caches between repeats.
    }
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", model, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--dtype", "float32", "--max-model-len", "4096", "--enforce-eager"]
    command += ["--enable-scale-out", "--enable-prefix-caching", "--limit-mm-per-prompt", '{"image":12}']
    with (workload.WORK / "vllm.log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert server.poll() is None, f"vLLM stopped; see {log.name}"
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                break
            except OSError:
                time.sleep(1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()
