"""Commands that run a model or a tool."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import peria
from peria.cli.flags import (
    Adapter,
    Api,
    AsJson,
    BaseUrl,
    Encoding,
    Limit,
    Mode,
    Model,
    OutRun,
    Profile,
    Sample,
    Set,
    SkipBadRows,
    Strategy,
    Tasks,
    Tools,
    Where,
    collect_options,
)
from peria.cli.printing import print_json, print_turn, say
from peria.cli.reading import report
from peria.errors import PeriaError, one_line


def ask(
    image: Path,
    question: str,
    as_json: AsJson = False,
    trace: Annotated[Path | None, typer.Option(help="Save the trace as this HTML file.")] = None,
    out: Annotated[Path | None, typer.Option(help="Store the trajectory as a run in this folder.")] = None,
    model: Model = None,
    adapter: Adapter = None,
    base_url: BaseUrl = None,
    api: Api = None,
    mode: Mode = None,
    profile: Profile = None,
    tools: Tools = None,
    strategy: Strategy = None,
    set_: Set = None,
) -> None:
    """Ask one question about an image."""
    named = {"model": model, "adapter": adapter, "base_url": base_url, "api": api, "mode": mode}
    options = collect_options(set_, profile=profile, tools=tools, strategy=strategy, **named)
    trajectory = peria.ask(image, question, out=out, on_turn=None if as_json else print_turn, **options)
    if trace:
        peria.save_trace(trajectory, trace)
    if as_json:
        print_json(
            {name: getattr(trajectory, name) for name in ("answer", "tool_calls", "ending", "policy", "seconds")}
        )
    elif trajectory.answer is None:
        say(f"No answer: {str(trajectory.ending).replace('_', ' ')}. {trajectory.error or ''}")
    else:
        say(f"Answer: {trajectory.answer}")


def demo(out: Annotated[Path, typer.Option(help="Where the map and the trace go.")] = Path("runs/demo")) -> None:
    """Draw a map, ask the laptop model about it, and save the trace."""
    from peria.examples import transit_task

    task = transit_task(seed=2)  # The quickstart's map, chosen as one that the default agent gets right.
    say(f"Question: {task.question}")
    trajectory = peria.ask(task.images, task.question, on_turn=print_turn)
    trajectory.truth = str(task.answer)
    trajectory.score = peria.score(task, trajectory.answer)
    trace = peria.save_trace(trajectory, out / "trace.html")
    peria.load_image(task.images[0]).save(out / "map.png")
    say(f"Answer: {trajectory.answer} ({'right' if trajectory.score.correct else f'wrong: it is {task.answer}'})")
    say(f"Trace: {trace}")


def tool(
    name: str,
    image: Path,
    args: Annotated[str, typer.Option(help="The arguments as a JSON object. image_index is 0 unless given.")] = "{}",
    out: Annotated[Path | None, typer.Option(help="Save the new image, or the result drawn, as PNG.")] = None,
    set_: Set = None,
) -> None:
    """Run one tool on an image and print its JSON result."""
    from peria.api.options import settings_from
    from peria.files import write_atomically
    from peria.images.picture import png_bytes

    try:
        arguments = {"image_index": 0} | json.loads(args)
    except (ValueError, TypeError, RecursionError) as error:
        raise PeriaError(
            f'--args is not a JSON object ({one_line(error)}); write it as \'{{"query": "Keele"}}\'.'
        ) from None
    settings = settings_from(collect_options(set_, adapter="none"))
    observation = peria.Sandbox(image, backends=settings.backends, device=settings.device).call(name, **arguments)
    if observation.error:
        raise PeriaError(observation.error)
    if out:
        write_atomically(out, png_bytes(observation.image or peria.show_call(image, observation, 2000, arguments)))
    picture = observation.picture
    print_json({"image": observation.text, "image_size": picture.size[::-1]} if picture else observation.data)


def evaluate(
    tasks: Tasks,
    out: OutRun,
    limit: Limit = None,
    samples: Annotated[int, typer.Option(help="Trajectories for each task.")] = 1,
    sample: Sample = None,
    where: Where = None,
    skip_bad_rows: SkipBadRows = False,
    encoding: Encoding = None,
    judge: Annotated[str | None, typer.Option(help="A served model that re-marks wrong answers.")] = None,
    judge_url: Annotated[str | None, typer.Option(help="The judge's server, if not --base-url.")] = None,
    judge_set: Annotated[list[str] | None, typer.Option(help="A setting of the judge's, as NAME=VALUE.")] = None,
    model: Model = None,
    adapter: Adapter = None,
    base_url: BaseUrl = None,
    api: Api = None,
    mode: Mode = None,
    profile: Profile = None,
    tools: Tools = None,
    strategy: Strategy = None,
    set_: Set = None,
) -> None:
    """Evaluate a model on tasks. Run again, it resumes."""
    named = {"model": model, "adapter": adapter, "base_url": base_url, "api": api, "mode": mode}
    options = collect_options(set_, profile=profile, tools=tools, strategy=strategy, **named)
    judge_url = judge_url or base_url
    if judge and not judge_url:
        raise PeriaError("The judge needs a server; give --judge-url.")
    shared = ("timeout", "retries", "concurrency", *(("headers", "api_key_env") if judge_url == base_url else ()))
    judge_options = {name: options[name] for name in shared if name in options} | collect_options(judge_set)
    judge_function = peria.served_judge(judge, judge_url, **judge_options) if judge and judge_url else None
    loaded = peria.load_tasks(
        tasks, encoding=encoding, skip_bad_rows=skip_bad_rows, where=where, sample=sample, seed=_seed(options)
    )
    run = peria.evaluate(loaded, out, limit=limit, samples=samples, judge=judge_function, **options)
    report([out])
    errors = [trajectory.error for trajectory in run if trajectory.ending == "error"]
    if errors and len(errors) == len(run):
        raise PeriaError(f"Every task ended in an error. The first: {errors[0]}")
    if errors:
        say(f"The first error: {errors[0]}")


def _seed(options: dict[str, Any]) -> int:
    from peria.api.options import settings_from

    return settings_from({"seed": options.get("seed")}).seed


def synthesize(
    tasks: Tasks,
    out: OutRun,
    attempts: Annotated[int, typer.Option(help="Tries in each round.")] = 3,
    limit: Limit = None,
    model: Model = None,
    base_url: BaseUrl = None,
    profile: Profile = None,
    tools: Tools = None,
    set_: Set = None,
) -> None:
    """Have a teacher demonstrate the tasks; without --model, the scripted one. Run again, it resumes."""
    options = collect_options(set_, model=model, base_url=base_url, profile=profile, tools=tools)
    run = peria.synthesize(tasks, out, attempts=attempts, limit=limit, **options)
    print_json(peria.synthesis.synthesis_report(run))
