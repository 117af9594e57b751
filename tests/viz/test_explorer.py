import io
import json
import math
import subprocess
import sys

import pytest
from PIL import Image

import peria
from peria.errors import ModelError, OutputError, RunError
from peria.images.picture import pixel_hash
from peria.runs.failures import classify
from peria.runs.notes import add_note, standing_notes
from peria.runs.replay import original_of
from peria.viz.documents import document, group_document
from peria.viz.tiles import Tiles, tile_places
from tests.helpers import QUARTERS, answer, call, quarters, wait_for, write_tasks
from tests.viz.samples import CROP, NASTY


def listed(explorer, **filters):
    for name, control in explorer.filters.items():
        control.value = filters.get(name, "")
    return [trajectory.task_id for trajectory in explorer.selection]


def asked(widget, method, *buffers, **arguments):
    """A request as the browser makes it."""
    replies = []
    widget.send = lambda message, buffers=(): "id" in message and replies.append(message.get("error") or buffers[0])
    widget._receive(widget, {"id": "1", "method": method, "arguments": arguments}, buffers)
    (reply,) = replies
    return reply if isinstance(reply, str) or method in ("tile", "seen") else json.loads(reply)


def written(widget, **arguments):
    asked(widget, "write", **arguments)
    wait_for(lambda: asked(widget, "progress")["done"])
    return asked(widget, "progress")


def colour_reader():
    return peria.ScriptedPolicy(lambda trajectory: answer(trajectory.all_views[-1].image.getpixel((5, 5))))


def test_filters_search_and_the_tasks_on_which_runs_differ(runs):
    explorer = peria.explore(runs[0], runs[1], reference=runs[1])
    assert listed(explorer, outcome="wrong") == listed(explorer, outcome="differs") == ["t2", "t3"]
    assert listed(explorer, outcome="wrong", tool="image_crop") == listed(explorer, failure="other") == ["t2"]
    assert listed(explorer, failure="tool-call omission") == listed(explorer, text="NUMBER 3? 济南") == ["t3"]
    assert listed(explorer, text="nowhere") == []
    assert listed(explorer, turns="<2", **{"fact:kind": "<b>1"}) == ["t3"]
    with pytest.raises(RunError, match="no filter for a number"):
        explorer.filters["turns"].value = "abc"


def test_every_view_keeps_text_as_text_and_has_a_static_copy(runs):
    explorer = peria.explore(runs[0], runs[1])
    for view in ("Overview", "Compare", "Group", "Tokens", "Trace"):
        explorer.view.value = view
        static = explorer._repr_mimebundle_()["text/html"]
        assert "<img src=x" not in static and "&lt;" in static and "济" in static and "mathjax_ignore" in static


def test_tokens_have_the_probabilities_that_were_sampled(tmp_path, tiny_smolvlm):
    options = {"model": tiny_smolvlm, "mode": "direct", "turn_tokens": 6, "temperature": 1.0, "image_side": 64}
    run = peria.evaluate(write_tasks(tmp_path, 1), tmp_path / "run", **options)
    spans = asked(peria.explore(run, model=tiny_smolvlm), "tokens", name=run[0].id, part=run[0].id)
    probabilities = [probability for *_, probability in spans if probability is not None]
    assert sum(map(math.log, probabilities)) == pytest.approx(sum(run[0].turns[0].logprobs))
    assert [kind for _, kind, *_ in spans].count("image") == 1


def test_the_selection_is_a_tasks_file_with_the_original_pictures(runs, tmp_path):
    explorer = peria.explore(runs[0])
    asked(explorer, "change", filters={"id": "!t1"}, sort="-truth")
    assert [trajectory.task_id for trajectory in explorer.selection] == ["t3", "t2", "t0"]
    asked(explorer, "change", ticked=["t2#0"], filters={"outcome": "right"})  # The filter hides the ticked row.
    with pytest.raises(OutputError, match="empty"):
        explorer.save_tasks(" ")
    (task,) = peria.load_tasks(explorer.save_tasks(tmp_path / "chosen"))
    assert (task.id, task.question, task.answer) == ("t2", runs[2][2].question, "2")
    assert pixel_hash(peria.load_image(task.images[0])) == pixel_hash(runs[2][2].images[0])


def test_notes_are_kept_with_the_run_also_after_a_torn_write(runs, tmp_path):
    (runs[0].folder / "notes.jsonl").write_text('{"trajectory": "t0#0", "te')
    explorer = peria.explore(runs[0])
    asked(explorer, "note", name="t0#0", text=NASTY, labels="blurry, tie")
    again = peria.explore(runs[0].export(tmp_path / "copy", images=False))
    assert asked(again, "page", name="t0#0")["notes"][0]["text"] == NASTY
    assert listed(again, text="blurry") == listed(again, labels="tie") == ["t0"]


def test_no_writer_hides_another_and_each_can_change_their_own(runs):
    def texts():
        return [note["text"] for note in standing_notes(runs[0])["t0#0"]]

    first, second = peria.explore(runs[0]), peria.explore(runs[0])
    asked(first, "note", name="t0#0", text="Too wide.", labels="")
    _, own = asked(second, "note", name="t0#0", text="Misread.", labels="")
    asked(second, "note", name="t0#0", text="Misread: it is red.", labels="", replaces=own["id"])
    assert texts() == ["Too wide.", "Misread: it is red."]
    shared = standing_notes(runs[0])["t0#0"][0]["id"]
    for text in ("Too wide, I say.", "Too narrow."):
        add_note(runs[0], "t0", text, replaces=shared)
    assert texts() == ["Misread: it is red.", "Too wide, I say.", "Too narrow."]


def test_notes_never_follow_a_link_out_of_the_run(runs, tmp_path):
    (runs[0].folder / "notes.jsonl").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RunError, match="outside"):
        add_note(runs[0], "t0", "x")
    assert not (tmp_path / "elsewhere").exists()


def test_an_edited_turn_continues_as_a_new_trajectory_on_the_full_image(runs):
    run = runs[0]
    before = (run.folder / "trajectories.jsonl").read_bytes()
    explorer = peria.explore(run, policy=colour_reader())
    explorer.turn.value = 2
    explorer.edit.value = call("image_crop", image_index=1, bounding_box="0,0,500,500")
    explorer.turn.value = 1
    assert explorer.edit.value == CROP
    explorer.turn.value = 2
    explorer.continue_edited()
    (new,) = peria.load_run(run.folder / "edits")
    assert (new.answer, new.forked_from.turn, new.all_views[2].size) == (str(QUARTERS[0]), 1, (600, 300))
    assert (new.truth, new.score.correct, [turn.by_hand for turn in new.turns]) == ("0", False, [False, True, False])
    assert (run.folder / "trajectories.jsonl").read_bytes() == before
    assert "Turn 2, by hand" in explorer.still()


def test_continuing_says_what_it_lacks(runs, tmp_path):
    explorer = peria.explore(runs[0])
    explorer.turn.value = 1
    with pytest.raises(ModelError, match="policy is not at hand"):
        explorer.continue_edited()
    assert asked(explorer, "agent")["is_stand_in"]

    bare = runs[0].export(tmp_path / "bare", images=False)
    edit = {"name": "t0#0", "part": "t0#0", "keep": 0, "text": CROP, "hand_over": True}
    assert "tasks=" in written(peria.explore(bare, policy=colour_reader()), **edit)["error"]
    with_tasks = peria.explore(bare, policy=colour_reader(), tasks=runs[2])
    assert written(with_tasks, **edit)["trace"]["answer"] == str(QUARTERS[0])


def test_calls_by_hand_chain_and_the_policy_takes_over_from_them(runs):
    explorer = peria.explore(runs[0], policy=colour_reader())
    part = "t0#0"
    for keep, box in enumerate(["500,0,1000,1000", "0,500,1000,1000"]):
        text = call("image_crop", image_index=keep, bounding_box=box)
        part = written(explorer, name="t0#0", part=part, keep=keep, text=text, hand_over=False)["trace"]["id"]
    assert not (runs[0].folder / "edits").exists()
    assert [edit["id"] for edit in asked(explorer, "page", name="t0#0")["edits"]] == [part]
    trace = written(explorer, name="t0#0", part=part, keep=2, text="", hand_over=True)["trace"]
    assert (trace["id"], trace["answer"]) == ("t0#0 edit 1", str(QUARTERS[3]))
    assert trace["forked_from"] == {"trajectory": "t0#0", "turn": 0}

    own = written(explorer, name="t0#0", part=trace["id"], keep=2, text=answer("0"), hand_over=False)["trace"]
    assert (own["id"], own["policy"], own["outcome"]) == ("t0#0 edit 2", "a person", "right")
    assert [edit["id"] for edit in asked(explorer, "page", name="t0#0")["edits"]] == [own["id"], trace["id"]]


def test_an_edit_that_cannot_be_stored_is_kept_and_touches_nothing(runs):
    explorer = peria.explore(runs[0], policy=colour_reader())
    (runs[0].folder / "edits").mkdir()
    (runs[0].folder / "edits" / "mine.txt").write_text("Mine.")
    assert "holds files" in written(explorer, name="t0#0", part="t0#0", keep=1, text="7", hand_over=False)["error"]
    assert [edit["answer"] for edit in asked(explorer, "page", name="t0#0")["edits"]] == ["7"]


def test_a_run_in_progress_refreshes(tmp_path):
    tasks = write_tasks(tmp_path, 3)
    explorer = peria.explore(peria.evaluate(tasks, tmp_path / "run", policy=colour_reader(), limit=1))
    assert asked(explorer, "refresh") is False
    peria.evaluate(tasks, tmp_path / "run", policy=colour_reader())
    assert asked(explorer, "refresh") is True
    assert len(explorer.selection) == len(asked(explorer, "table")["columns"]["id"]) == 3


def test_marks_on_a_crop_of_a_crop_are_placed_on_the_whole_picture():
    script = [
        call("image_crop", bounding_box="500,0,1000,1000"),
        call("image_crop", image_index=1, bounding_box="0,500,500,1000"),
        call("draw_line", image_index=2, coordinates="0,0,1000,500"),
        answer("[(0.1, 0.1), (0.5, 0.5)]"),
    ]
    trajectory = peria.ask(quarters(4000, 2000), "Where?", policy=peria.ScriptedPolicy(script))
    trajectory.truth = "[(0.0, 0.0), (1.0, 0.5)]"
    shown = document(trajectory, Tiles())
    assert len({view["picture"] for view in shown["views"]}) == 1
    assert [(shape["turn"], shape["role"], shape["points"]) for shape in shown["shapes"]] == [
        (1, "asked", [2000, 0, 4000, 2000]),
        (2, "asked", [2000, 1000, 3000, 2000]),
        (3, "asked", [2000, 1000, 3000, 1500]),
        (4, "truth", [0, 0, 4000, 1000]),
        (4, "answer", [400, 200, 2000, 1000]),
    ]


def test_tiles_cover_the_picture_at_every_level(runs):
    tiles = Tiles()
    name = tiles.add(runs[0][0].views[0])
    assert tiles.describe(name) == {"tiled": True, "note": ""}
    images = {place: Image.open(io.BytesIO(tiles.tile(name, *place))) for place in tile_places((2400, 1200))}
    assert [images[place].size for place in [(0, 2, 1), (1, 1, 0), (2, 0, 0)]] == [(352, 176), (176, 600), (600, 300)]
    assert images[0, 2, 1].getpixel((9, 9)) == pytest.approx(QUARTERS[3], abs=3)


def test_the_group_splits_each_advantage_into_the_episode_and_the_step():
    rollouts = list(peria.load_run(peria.recorded("rollouts")))
    moved = next(one for one in rollouts if len(set(one.credit.advantages)) > 1)
    group = [one for one in rollouts if one.credit.group == moved.credit.group]
    for shown, rollout in zip(group_document(group)["rollouts"], group, strict=True):
        # An answer has no observation, so the trainer gave it A_E alone.
        assert shown["episode"] == pytest.approx(rollout.credit.advantages[-1])
        assert [shown["episode"] + turn["step"] for turn in shown["turns"]] == pytest.approx(rollout.credit.advantages)


def test_recorded_traces_on_generated_tasks_have_all_their_pictures():
    drawn = {}
    for manifest in sorted(peria.recorded().glob("*/run.json")):
        run = peria.load_run(manifest.parent)
        entries = run.sources.entries
        for trajectory in run:
            if trajectory.views and "family" in trajectory.metadata:
                assert entries[trajectory.task_id].images[0].drawing, run
                family = trajectory.metadata["family"]
                if family not in drawn or len(trajectory.all_views) > len(drawn[family].all_views):
                    drawn[family] = trajectory
    assert drawn
    for view in (view for trajectory in drawn.values() for view in trajectory.all_views):
        assert original_of(view).size == view.size
        assert pixel_hash(original_of(view).view(0, max(view.seen_size)).image) == view.key


def test_the_playground_chains_calls_and_never_runs_on_half_an_upload():
    bench = peria.playground(quarters(), policy=colour_reader())
    for keep in range(2):
        text = call("image_crop", image_index=keep, bounding_box="0,0,500,500")
        written(bench, keep=keep, text=text, hand_over=False)
    assert bench.trajectory.all_views[2].size == (100, 50)

    file = io.BytesIO()
    quarters(640, 480).save(file, "PNG")
    content = file.getvalue()
    assert asked(bench, "upload", content[:100], name="a.png", offset=0, total=len(content)) is None
    assert "lost on the way" in asked(bench, "upload", content[200:], name="a.png", offset=200, total=len(content))
    trace = asked(bench, "upload", content[100:], name="a.png", offset=100, total=len(content))
    assert ([view["size"] for view in trace["views"]], trace["turns"]) == ([[640, 480]], [])


def test_exploring_loads_no_model(runs):
    script = f"import peria, sys; peria.explore({str(runs[0].folder)!r}).show('t1'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_branches_are_drawn_and_each_can_be_opened_and_continued(tmp_path):
    policy = peria.ScriptedPolicy(lambda trajectory: answer(NASTY + trajectory.id[-1]))
    run = peria.evaluate(write_tasks(tmp_path, 1), tmp_path / "run", policy=policy, strategy="graph_of_debates")
    explorer = peria.explore(run, policy=colour_reader())
    explorer.show("t0")
    graph = asked(explorer, "page", name="t0#0")["trace"]["graph"]
    assert graph.count("<rect") == 3 and "refutes" in graph and "<img src=x" not in graph
    explorer.branch.value = 2
    assert "济南西站2" in explorer.still() and "<img src=x" not in explorer.still()
    explorer.turn.value = 1
    explorer.edit.value = CROP
    explorer.continue_edited()
    assert [edit["id"] for edit in asked(explorer, "page", name="t0#0")["edits"]] == ["t0#0/2 edit 1"]


def test_failures_are_classed_as_the_package_classes_them(runs):
    names = [trajectory.id for trajectory in runs[0]]
    classes = asked(peria.explore(runs[0], reference=runs[1]), "classify", names=names)
    assert classes == [classify(runs[0], runs[1]).get(name) for name in names] != [None] * 4
