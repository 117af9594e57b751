"""The one loop: think, call, observe, answer, for many episodes together."""

import itertools
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

from peria.errors import PeriaError, one_line
from peria.policies import OutOfTokens, Policy, Reply
from peria.protocol import parse_turn, prompts
from peria.records import Call, Observation, Problem, Trajectory, Turn
from peria.settings import Settings
from peria.tools import Sandbox, select
from peria.tools.sandbox import shortened

OnTurn = Callable[[Trajectory, Turn], None]


@dataclass
class Episode:
    trajectory: Trajectory
    sandbox: Sandbox
    started: float


def trajectory_id(task_id: str, attempt: int) -> str:
    return f"{task_id}#{attempt}"


def run_episodes(
    attempts: Iterable[tuple[Problem, int]], policy: Policy, settings: Settings, on_turn: OnTurn | None = None
) -> Generator[Trajectory, None, None]:
    """Yield a trajectory for each problem and attempt number, as each finishes. A new episode takes its place."""
    tools = [] if settings.mode == "direct" else select(settings.tools)
    system = prompts.system_prompt(tools, settings.mode, settings.prompts, native=settings.api == "tools")
    waiting = iter(attempts)
    running: dict[int, Episode] = {}
    try:
        while True:
            admitted = list(itertools.islice(waiting, settings.batch_size - len(running)))
            if not admitted and not running:
                return
            for problem, attempt in admitted:
                trajectory = Trajectory(
                    id=trajectory_id(problem.id, attempt),
                    task_id=problem.id,
                    attempt=attempt,
                    policy=policy.name,
                    mode=settings.mode,
                    system=system,
                    question=problem.question,
                    prompt=prompts.question_prompt(problem),
                )
                try:
                    episode = Episode(trajectory, Sandbox(problem.images, tools, settings.backends), time.monotonic())
                except PeriaError as error:
                    trajectory.ending, trajectory.error = "error", str(error)
                    yield trajectory
                    continue
                trajectory.views = [
                    each.view(i, settings.image_side) for i, each in enumerate(episode.sandbox.pictures)
                ]
                running[id(trajectory)] = episode
                policy.submit(trajectory)
            for trajectory, reply in policy.collect() if running else ():
                episode = running[id(trajectory)]
                if isinstance(reply, Exception):
                    trajectory.ending = "out_of_tokens" if isinstance(reply, OutOfTokens) else "error"
                    trajectory.error = one_line(reply, 600)
                else:
                    _take_turn(episode, reply, policy, settings)
                    if on_turn:
                        on_turn(trajectory, trajectory.turns[-1])
                if trajectory.ending is None:
                    policy.submit(trajectory)
                else:
                    trajectory.seconds = round(time.monotonic() - running.pop(id(trajectory)).started, 3)
                    yield trajectory
    finally:
        policy.cancel()


def _take_turn(episode: Episode, reply: Reply, policy: Policy, settings: Settings) -> None:
    trajectory = episode.trajectory
    turn = parse_turn(reply.text)
    turn.token_ids, turn.logprobs, turn.tokens, turn.cut = reply.token_ids, reply.logprobs, reply.tokens, reply.cut
    if settings.mode == "direct" and not turn.cut:
        _accept_bare_answer(turn)
    is_last = len(trajectory.turns) >= settings.tool_turns
    is_too_soon = settings.mode == "force" and not trajectory.tool_calls
    trajectory.turns.append(turn)

    if turn.answer is not None and not is_too_soon:
        trajectory.answer, trajectory.ending = turn.answer, "answered"
    elif turn.cut and turn.error:
        trajectory.ending = "out_of_tokens"
    elif is_last:
        trajectory.ending = "out_of_turns"
    elif settings.mode == "direct":
        turn.observation = Observation.failure(prompts.NO_TOOLS)
    elif turn.call:
        turn.observation = _observe(episode.sandbox, turn.call, policy, settings)
    else:
        turn.observation = Observation.failure(turn.error or prompts.MUST_CALL)
    if turn.observation and len(trajectory.turns) == settings.tool_turns:
        turn.notice = prompts.LAST_TURN


def _accept_bare_answer(turn: Turn) -> None:
    """Without tools there is nothing else that a reply could be, and a baseline should not lose on tags."""
    bare = turn.text.rpartition("</think>")[2].strip()
    if turn.error and bare and not any(tag in bare for tag in ("<think>", "<action>", "<answer>")):
        turn.answer, turn.error = bare, None


def _observe(sandbox: Sandbox, call: Call, policy: Policy, settings: Settings) -> Observation:
    observation = sandbox.call(call.name, **call.arguments)
    if observation.picture is not None:
        observation.view = observation.picture.view(len(sandbox.pictures) - 1, settings.image_side)
    return shortened(observation, lambda text: policy.count_tokens(text) <= settings.observation_tokens)
