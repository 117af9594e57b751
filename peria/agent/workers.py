"""Episodes spread over Ray workers. Each runs the one loop; the caller alone writes the run."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from PIL import Image

from peria.agent.loop import run_episodes
from peria.agent.workspace import Strategy, trajectory_id
from peria.errors import ImageError, PeriaError
from peria.images import load_image
from peria.images.loading import read_bytes
from peria.images.picture import png_bytes
from peria.policies import Policy
from peria.records import Problem, Trajectory
from peria.settings import Settings
from peria.tools import TOOL_SETS, TOOLS, tool

Attempt = tuple[Problem, int]
Parcel = tuple[str, dict[str, bytes]]
"""A trajectory on its way to another process, with the images that the model saw."""
MAX_DEATHS = 3
"""An episode that was running at this many deaths is given up, since it may be their cause."""


class Worker:
    def __init__(self, make_policy: Callable[[], Policy], own_tools: list[tuple[Any, bool]], threads: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        for function, cache in own_tools:
            tool(cache=cache)(function)
        self._make_policy = make_policy
        self._policy: Policy | None = None

    def run(self, attempts: list[Attempt], settings: Settings, strategy: Strategy) -> Generator[Parcel, None, None]:
        self._policy = self._policy or self._make_policy()
        for trajectory in run_episodes(attempts, self._policy, settings, strategy=strategy):
            yield packed(trajectory)


def spread(
    attempts: Sequence[Attempt], make_policy: Callable[[], Policy], settings: Settings, strategy: Strategy
) -> Generator[Trajectory, None, None]:
    """Yield each attempt's trajectory once. What a dead worker had not delivered goes to its replacement."""
    ray, is_ours = _connect(settings.workers)
    own_tools = [(TOOLS[name].function, TOOLS[name].cache) for name in settings.tools if name not in TOOL_SETS["all"]]
    resources = ray.cluster_resources()
    threads = max(1, int(resources.get("CPU", 1) if not is_ours else os.cpu_count() or 1) // settings.workers)
    gpus = 0 if settings.base_url else min(1.0, resources.get("GPU", 0) / settings.workers)
    hire = partial(ray.remote(Worker).options(num_cpus=1, num_gpus=gpus).remote, make_policy, own_tools, threads)
    share = min(settings.batch_size, -(-len(attempts) // settings.workers))
    waiting, deaths = deque(attempts), dict[str, int]()
    idle = [hire() for _ in range(settings.workers)]
    busy: dict[Any, tuple[Any, dict[str, Attempt]]] = {}
    try:
        while waiting or busy:
            while idle and waiting:
                batch = [waiting.popleft() for _ in range(min(share, len(waiting)))]
                owed = {trajectory_id(problem.id, attempt): (problem, attempt) for problem, attempt in batch}
                worker = idle.pop()
                busy[worker.run.remote(_with_images(batch), settings, strategy)] = worker, owed
            (stream,), _ = ray.wait(list(busy))
            worker, owed = busy[stream]
            try:
                trajectory = unpacked(ray.get(next(stream)))
            except StopIteration:
                idle.append(busy.pop(stream)[0])
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError:
                ray.kill(busy.pop(stream)[0])
                idle.append(hire())
                for name, attempt in owed.items():
                    deaths[name] = deaths.get(name, 0) + 1
                    if deaths[name] < MAX_DEATHS:
                        waiting.appendleft(attempt)
                    else:
                        yield _given_up(name, *attempt)
            else:
                del owed[trajectory.id]
                yield trajectory
    finally:
        for worker in idle + [worker for worker, _ in busy.values()]:
            ray.kill(worker)
        if is_ours:
            ray.shutdown()


def _connect(workers: int) -> tuple[Any, bool]:
    """Join the cluster that the caller or RAY_ADDRESS names, or start one on loopback."""
    if "RAY_ADDRESS" not in os.environ:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps Ray on 127.0.0.1.
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise PeriaError("Workers need Ray; install peria with its ray extra.") from None
    if ray.is_initialized():
        return ray, False
    if "RAY_ADDRESS" in os.environ:
        ray.init(logging_level="error")
        return ray, False
    ray.init("local", num_cpus=workers, include_dashboard=False, logging_level="error", object_store_memory=2**29)
    return ray, True


def _with_images(batch: list[Attempt]) -> list[Attempt]:
    """Images travel as bytes, since a worker may not share this machine's files."""
    contents: dict[Any, Any] = {}

    def content(source: Any) -> Any:
        if isinstance(source, Image.Image | bytes):
            return source
        try:
            key = source if isinstance(source, str | os.PathLike) else id(source)
            return contents.get(key) or contents.setdefault(key, read_bytes(source))
        except ImageError:
            return source  # The worker's loop records the error.

    return [
        (replace(problem, images=[content(each) for each in problem.images]), attempt) for problem, attempt in batch
    ]


def packed(trajectory: Trajectory) -> Parcel:
    views = {view.key: view for view in trajectory.stored_views}
    return trajectory.model_dump_json(), {key: png_bytes(image) for key, view in views.items() if (image := view.image)}


def unpacked(parcel: Parcel) -> Trajectory:
    text, images = parcel
    trajectory = Trajectory.model_validate_json(text)
    for view in trajectory.stored_views:
        view.load = partial(load_image, images[view.key])
    return trajectory


def _given_up(name: str, problem: Problem, attempt: int) -> Trajectory:
    cause = f"Its worker died {MAX_DEATHS} times; lower batch_size or workers if memory ran out."
    return Trajectory(
        id=name, task_id=problem.id, attempt=attempt, question=problem.question, prompt="", ending="error", error=cause
    )
