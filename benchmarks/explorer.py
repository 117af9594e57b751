"""The explorer in JupyterLab, timed in the browser: 10,000 trajectories, and a picture of 98 megapixels.

    python -m benchmarks.explorer

It needs Chromium, and writes benchmarks/explorer.json.
"""

import itertools
import shutil
import tempfile
from pathlib import Path
from statistics import median, quantiles

import nbformat
from PIL import Image

import peria
from benchmarks.common import HERE, save
from peria.runs.layout import TRAJECTORIES
from tests.helpers import answer, call
from tests.viz.browser import chromium, jupyterlab, new_page, open_notebook, run_cell, sharp_canvas

COUNT = 10_000
OPENINGS = 5
MOVES = 40
HUGE_SIZE = (11_200, 8_750)
CELLS = ["import peria.api, peria.viz.explorer", "peria.explore('long')", "peria.explore('huge')"]

# Each time ends with the frame in which the result is painted.
HELPERS = """() => {
    window.frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    window.until = async (holds) => { while (!holds()) await frame(); await frame(); };
    window.app = () => [...document.querySelectorAll("[data-lm-suppress-shortcuts]")]
        .map((host) => host.shadowRoot?.querySelector(".peria-app")).findLast(Boolean);
    window.press = (key) => app().dispatchEvent(new KeyboardEvent("keydown", { key }));
    window.timed = async (act, ...stages) => {
        const start = performance.now();
        const seconds = [];
        act();
        for (const holds of stages) seconds.push(await until(holds).then(() => (performance.now() - start) / 1000));
        return seconds;
    };
    window.isSharp = () => app().querySelector("canvas[data-sharp=yes]");
}"""
OPEN = """async () => {
    const before = app();
    jupyterapp.shell.currentWidget.content.activeCellIndex = 1;
    const run = () => jupyterapp.commands.execute("notebook:run-cell");
    return timed(run, () => app() && app() !== before && app().querySelector(".rows .row"));
}"""
MOVE = """(key) => {
    const name = () => app().querySelector(".question .name")?.textContent;
    const before = name();
    return timed(() => press(key), () => name() !== before, isSharp);
}"""
SORT = """() => {
    const head = [...app().querySelectorAll(".titles button")].find((button) => button.textContent === "Question");
    return timed(() => head.click(), () => true);
}"""
TURN = """() => timed(() => press("ArrowRight"), isSharp)"""
PAN = """async () => {
    const canvas = app().querySelector("canvas");
    const { left, top } = canvas.getBoundingClientRect();
    const gaps = [];
    for (let step = 0, last = performance.now(); step < 120; step++) {
        const place = { clientX: left + 100 + 3 * step, clientY: top + 200, ctrlKey: true, cancelable: true };
        canvas.dispatchEvent(new WheelEvent("wheel", { ...place, deltaY: step < 60 ? 5 : -5 }));
        await new Promise(requestAnimationFrame);
        gaps.push((performance.now() - last) / 1000);
        last = performance.now();
    }
    return gaps;
}"""


def write_long_run(folder):
    """The recorded test run over and over, with its pictures kept as files, as a user's run has them."""
    source = peria.load_run(peria.recorded("agent"))
    with tempfile.TemporaryDirectory() as scratch:
        tasks = peria.load_tasks(peria.explore(source).save_tasks(scratch))
        source.export(folder)
        peria.attach_tasks(folder, tasks)
    # In the order of their ids, so that most moves of ten lead to another picture.
    trajectories = sorted(source, key=lambda trajectory: trajectory.id)
    with (folder / TRAJECTORIES).open("w") as file:
        for number, trajectory in zip(range(COUNT), itertools.cycle(trajectories)):
            copy = trajectory.model_copy(update={"id": f"{trajectory.task_id}#{number // len(source)}"})
            print(copy.model_dump_json(exclude_defaults=True), file=file)


def write_huge_run(folder):
    tile = peria.examples.transit_task().images[0]
    huge = Image.new("RGB", HUGE_SIZE)
    for corner in itertools.product(range(0, huge.width, tile.width), range(0, huge.height, tile.height)):
        huge.paste(tile, corner)
    policy = peria.ScriptedPolicy([call("image_crop", bounding_box="600,600,660,660"), answer("none")])
    peria.ask(huge, "What is here?", policy=policy, out=folder)


def measure(page):
    page.evaluate(HELPERS)
    run_cell(page, CELLS[0])
    openings = [page.evaluate(OPEN)[0] for _ in range(OPENINGS)]
    moves = [page.evaluate(MOVE, key) for key in ["Enter", *["PageDown"] * MOVES]]
    page.evaluate("press('Escape')")
    (sort,) = page.evaluate(SORT)

    huge = run_cell(page, CELLS[2]).locator(".peria-app")
    huge.locator(".rows .row").wait_for()
    huge.scroll_into_view_if_needed()
    _, first_sight = page.evaluate(MOVE, "Enter")
    (to_crop,) = page.evaluate(TURN)
    frames = page.evaluate(PAN)
    sharp_canvas(huge)
    return {
        "open": median(openings),
        "slowest_open": max(openings),
        "move": median(shown for shown, _ in moves),
        "slowest_move": max(shown for shown, _ in moves),
        "move_until_sharp": median(sharp for _, sharp in moves),
        "sort": sort,
        "huge_until_sharp": first_sight,
        "huge_turn_until_sharp": to_crop,
        "huge_frame": median(frames),
        "huge_frame_95th": quantiles(frames, n=20)[-1],
    }


def main():
    folder = Path(tempfile.mkdtemp())
    try:
        write_long_run(folder / "long")
        write_huge_run(folder / "huge")
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "timing.ipynb")
        with chromium() as browser, jupyterlab(folder) as address:
            page = new_page(browser)
            open_notebook(page, address, "timing.ipynb")
            seconds = measure(page)
    finally:
        shutil.rmtree(folder)
    rounded = {name: round(value, 3) for name, value in seconds.items()}
    save(HERE / "explorer.json", {"trajectories": COUNT, "seconds": rounded})
    print(rounded)


if __name__ == "__main__":
    main()
