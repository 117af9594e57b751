import re
from html.parser import HTMLParser

from PIL import Image

import peria
import peria.examples
from peria.records import Observation
from peria.viz.overlay import ASKED, FOUND, overlay
from peria.viz.text import printable
from peria.viz.trace import branches_html
from tests.helpers import answer, call, quarters


def test_text_stays_text_and_the_file_needs_nothing_else(tmp_path):
    hostile = '</pre></title><script>alert(1)</script><img src="http://x"> $a$'
    script = [
        f"<think>{hostile}",
        call(hostile, **{hostile: hostile}),
        call("image_label", text=hostile, position="1,1"),
        answer(hostile),
    ]
    trajectory = peria.ask(quarters(), hostile, policy=peria.ScriptedPolicy(script))
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(peria.save_trace(trajectory, tmp_path / "trace.html").read_text())
    assert not {"script", "link"} & {name for name, _ in tags}
    assert [dict(attributes)["src"][:11] for name, attributes in tags if name == "img"] == ["data:image/"] * 3
    assert texts.count(hostile) >= 3


def test_a_calls_box_and_its_results_are_drawn_where_they_apply():
    result = Observation(text="", data={"text": [{"bbox": [100, 100, 200, 200]}]})
    image = overlay(Image.new("RGB", (600, 300), "grey"), {"bounding_box": "500,500,900,900"}, result)
    assert (image.getpixel((299, 200)), image.getpixel((59, 45))) == (ASKED, FOUND)
    assert image.getpixel((400, 200)) == (128, 128, 128)


def test_a_call_is_drawn_on_the_image_that_it_addressed():
    script = [call("image_crop", bounding_box="0,0,500,500"), call("image_crop", image_index=1, bounding_box="0,0,9,9")]
    trajectory = peria.ask(quarters(), "?", policy=peria.ScriptedPolicy([*script, answer("x")]))
    assert re.findall(r"<figcaption>On Observation (\d)", trajectory._repr_html_()) == ["0", "1"]


def test_a_model_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\nb") == "a\\x1b[2J\nb"


def test_an_outline_shows_the_branches_and_the_answer_as_text():
    policy = peria.ScriptedPolicy(lambda trajectory: "<think>So.</think><answer>a & <b></answer>")
    voted = peria.ask(peria.examples.shapes(), "Which?", policy=policy, strategy="self_consistency:n=3")
    outline = branches_html(voted)
    assert "<svg" in outline and "a &amp; &lt;b&gt;" in outline
    assert "<b>" not in outline and "<img" not in outline
