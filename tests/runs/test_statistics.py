from dataclasses import replace

import pytest
from PIL import Image

import peria
from peria.runs.statistics import wilson
from tests.helpers import answer, call


def tasks(pictures=20):
    images = [Image.new("RGB", (8, 8), (i * pictures // 20, 0, 0)) for i in range(20)]
    facts = [{"category": "ab"[i % 2], "benchmark": "xy"[i >= 5]} for i in range(20)]
    return [peria.Task(str(i), "?", [images[i]], "yes", metadata=facts[i]) for i in range(20)]


def run(folder, is_right, chosen=None, **options):
    def script(trajectory):
        if not trajectory.turns:
            return call("image_crop", bounding_box="0,0,500,500")
        return answer("yes" if is_right(int(trajectory.task_id), trajectory.attempt) else "no")

    return peria.evaluate(chosen or tasks(), folder, policy=peria.ScriptedPolicy(script), **options)


def test_wilson_agrees_with_scipy():
    from scipy.stats import binomtest

    for right, count in [(0, 10), (7, 20), (120, 120)]:
        assert wilson(right / count, count) == pytest.approx(
            list(binomtest(right, count).proportion_ci(method="wilson"))
        )


def test_the_report_and_the_frame(tmp_path):
    stored = run(tmp_path, lambda task, _: task < 5)
    report = peria.report(stored)
    assert (report["accuracy"], report["benchmark_mean"], report["mean_turns"]) == (0.25, 0.5, 2)
    assert {name: each["correct"] for name, each in report["by_category"].items()} == {"a": 3, "b": 2}
    assert report["tool_calls"] == {"image_crop": 20}
    assert stored.to_pandas().groupby("benchmark").correct.sum().to_dict() == {"x": 5, "y": 0}


def test_more_samples_of_the_same_tasks_do_not_narrow_the_interval(tmp_path):
    report = peria.report(run(tmp_path, lambda _, attempt: attempt == 0, samples=4))
    assert (report["tasks"], report["correct"], report["interval"]) == (80, 20, wilson(0.25, 20))


def test_a_comparison_is_paired_and_resampled_by_picture(tmp_path):
    intervals = {}
    for pictures in (20, 4):
        first = run(tmp_path / f"a{pictures}", lambda task, _: task < 10, tasks(pictures))
        second = run(tmp_path / f"b{pictures}", lambda task, _: task < 15, tasks(pictures))
        comparison = peria.compare(first, second)
        assert [comparison[name] for name in ("difference", "gained", "lost", "pictures")] == [0.25, 5, 0, pictures]
        intervals[pictures] = comparison["interval"]
    assert intervals[20][0] > 0 == intervals[4][0]
    assert peria.compare(first, first)["interval"] == [0, 0]
    other = run(tmp_path / "other", lambda *_: True, [replace(task, answer="no") for task in tasks(4)])
    with pytest.raises(peria.PeriaError, match="differs between the two runs"):
        peria.compare(first, other)
