import numpy as np
import pytest

import peria
from peria.training import group_advantages
from peria.training.advantages import anchors_of, step_groups
from tests.helpers import answer, call, quarters

ANCHORS = [["same", "other", None], ["same", None], ["same", None], [None]]


def test_the_worked_example():
    episode, step = [0.7833, -0.2611, 0.7833, -1.3056], [0.5598, -1.1545, 0.5948, 0]
    for omega in (0, 1):
        for turns, a_e, a_s in zip(group_advantages([2, 1, 2, 0], ANCHORS, omega=omega), episode, step, strict=True):
            assert turns == pytest.approx([a_e + omega * a_s] + [a_e] * (len(turns) - 1), abs=2e-4)


def test_flat_and_single_groups_give_exactly_zero():
    assert group_advantages(np.full(7, 0.35, np.float32), [["a", None]] * 7) == [[0.0, 0.0]] * 7
    assert group_advantages([2.0], [["a", None]]) == [[0.0, 0.0]]
    with pytest.raises(peria.PeriaError, match="finite"):
        group_advantages([1, float("nan")], [[None], [None]])


def test_texts_join_the_first_similar_founder_and_images_only_their_equals():
    texts = ["aaaaaaaaaa", "aaaaaaaaab", "aaaaaaaabb"]
    assert step_groups([texts]) == [[(0, 0), (0, 1)], [(0, 2)]]
    assert len(step_groups([texts], delta=1.01)) == len(step_groups([[each.encode() for each in texts]])) == 3


def test_anchors_are_what_each_call_returned():
    policy = peria.ScriptedPolicy([call("image_crop", bounding_box="0,0,9,9"), call("zoom"), answer("x")])
    image, error, last = anchors_of(peria.ask(quarters(), "?", policy=policy))
    assert isinstance(image, bytes) and error.startswith("Error: ") and last is None
