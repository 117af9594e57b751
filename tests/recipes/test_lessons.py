from collections import Counter

import peria
from peria.recipes import lessons


def test_no_one_word_beats_chance_on_the_receipts(tmp_path):
    tasks = peria.load_tasks(peria.generate("receipt", 24, 0, tmp_path, kinds=["bought"], per_image=4))
    assert set(Counter((task.images[0], task.answer) for task in tasks).values()) == {2}
    assert {task.metadata["chance"] for task in tasks} == {0.5}


def test_an_item_was_bought_if_the_receipt_shows_it(tmp_path):
    tasks = lessons.receipt_tasks(tmp_path, "test", "smoke")
    printed = peria.Sandbox(tasks[0].images).call("text_ocr", image_index=0).text.lower()
    for task in tasks:
        last_word = task.question.removesuffix("?").split()[-1]
        assert (last_word in printed) == (task.answer == "yes")


def test_the_rl_lesson_starts_from_the_shipped_adapter_with_the_defaults(tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "receipt_tasks", lambda folder, split, profile: [split])
    assert lessons.rl_lesson(tmp_path) == lessons.RlLesson(["train"], ["test"], "laptop", {}, {})


def test_a_lesson_that_was_begun_from_a_weakened_start_goes_on_from_it(tmp_path, monkeypatch):
    monkeypatch.setattr("peria.training.sft.train_sft", lambda run, out, **options: out)
    (tmp_path / "weak").mkdir()
    lesson = lessons.rl_lesson(tmp_path, "smoke")
    assert lesson.start == tmp_path / "weak"
    assert {task.metadata["family"] for task in lesson.train} == {"note"}
