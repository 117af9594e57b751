"""How long the explorer takes to open a run of 10,000 trajectories, and to move. Writes benchmarks/explorer.json."""

import itertools
import shutil
import tempfile
from pathlib import Path
from statistics import median

import peria
from benchmarks.common import HERE, save, timed

COUNT = 10_000


def main():
    source, explore = peria.load_run(peria.recorded("sft")), peria.explore
    pictured = [each for each in source if all(view.image for view in each.all_views)]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source.folder, run := Path(folder) / "run")
        with (run / "trajectories.jsonl").open("w") as file:
            for number, each in zip(range(COUNT), itertools.cycle(pictured)):
                print(each.model_copy(update={"id": f"{number}#0"}).model_dump_json(exclude_defaults=True), file=file)
        opened = [timed(explore, run) for _ in range(5)]
        explorer = opened[0][1]
        moves = [timed(explorer.go, position)[0] for position in range(0, COUNT, 199)]
        search = timed(setattr, explorer.filters["text"], "value", "green")[0]
    seconds = {
        "open": median(each for each, _ in opened),
        "move": median(moves),
        "slowest_move": max(moves),
        "search": search,
    }
    save(HERE / "explorer.json", {"trajectories": COUNT, "seconds": {k: round(v, 3) for k, v in seconds.items()}})


if __name__ == "__main__":
    main()
