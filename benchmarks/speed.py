"""The five speed ratios, written to benchmarks/results.json.

Each part runs in a process of its own and is kept in runs/bench until all are done, so an interrupted run resumes.

- `ask_base` is untiled, and the maps are read beforehand.
- Ours and vLLM have all episodes in flight, three times, from empty caches. vLLM runs eagerly, with prefix caching.
- The plain loop and the plain update share nothing between episodes. They run one sample of each task, in four parts,
  and their time is 16 times the median part.
- In the update no advantage is zero, so no trajectory is skipped, and our time includes encoding the images.
- SFT includes loading the model. Stock TRL has its bfloat16 and gradient checkpointing off, which would slow it here.

BENCH_TASKS, a multiple of 4, sets another number of tasks. Beside this, `scale`, `served` and `explorer` measure growth
with the number of tasks, a slow server beside inspect_ai, and the explorer on 10,000 trajectories.
"""

import argparse
import json
import resource
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

from benchmarks import sampling, training, workload
from benchmarks.common import HERE, save

PARTS = workload.WORK / "parts"
REPEATS = 3


def measured(function, *arguments):
    result = function(*arguments)
    result = result if isinstance(result, dict) else {"seconds": result}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return result | {"peak_gb": peak / 1e9}


def part(name, function, *arguments):
    file = PARTS / f"{name}.json"
    if not file.exists():
        print(f"Measuring {name}", flush=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            result = pool.submit(measured, function, *arguments).result()
        file.write_text(json.dumps(result))
    return json.loads(file.read_text(), parse_float=lambda text: round(float(text), 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm-python", help="a Python that has vLLM; without it that ratio is null")
    python = parser.parse_args().vllm_python
    PARTS.mkdir(parents=True, exist_ok=True)
    quarters = range(workload.SAMPLES)
    raw = {
        "ocr": part("ocr", workload.warm_tools),
        "ours": part("ours", sampling.ours, REPEATS),
        "vllm": python and part("vllm", sampling.vllm, python, REPEATS),
        "our_update": part("our_update", training.our_update, REPEATS),
        "our_sft": [part(f"our_sft{i}", training.our_sft) for i in range(REPEATS)],
        "stock_sft": [part(f"stock_sft{i}", training.stock_sft) for i in range(REPEATS)],
        "plain": [part(f"plain{i}", sampling.plain, i) for i in quarters],
        "plain_update": [part(f"plain_update{i}", training.plain_update, i) for i in quarters],
    }

    def seconds(name):
        return [part["seconds"] for part in raw[name]]

    ours = raw["ours"]["seconds"]
    plain_questions = [part["question_seconds"] for part in raw["plain"]]
    our_update = [time + raw["our_update"]["image_seconds"] for time in raw["our_update"]["seconds"]]
    parts_in_all = len(quarters) * workload.SAMPLES
    sides = {
        "plain_loop": ([parts_in_all * sum(times) for times in plain_questions], ours),
        "vllm": (raw["vllm"]["seconds"], ours) if python else None,
        "latency": ([median(times) for times in plain_questions], [median(raw["ours"]["question_seconds"])]),
        "update": ([parts_in_all * time for time in seconds("plain_update")], our_update),
        "sft": (seconds("stock_sft"), seconds("our_sft")),
    }
    ratios = {name: pair and round(median(pair[0]) / median(pair[1]), 2) for name, pair in sides.items()}
    details = {
        name: {
            "their_seconds": round(median(theirs), 1),
            "our_seconds": round(median(own), 1),
            "range": [round(min(theirs) / max(own), 2), round(max(theirs) / min(own), 2)],
        }
        for name, (theirs, own) in ((name, pair) for name, pair in sides.items() if pair)
    }
    share = raw["ours"]["gflop"] / median(ours) / raw["ours"]["peak_gflops"]
    size = {"tasks": workload.TASKS, "samples": workload.SAMPLES, "image_side": workload.settings().image_side}
    more = {"share_of_matrix_rate": round(share, 2), "workload": size, "details": details, "raw": raw}
    save(HERE / "results.json", ratios | more)
    shutil.rmtree(workload.WORK)
    print(json.dumps(ratios), "" if python else "(set VLLM_PYTHON to measure vllm)")


if __name__ == "__main__":
    main()
