import json

import pytest

from peria.records import Observation
from peria.viz.steps import in_words


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"text": [{"text": "Elm"}, {"text": "Oak"}]}, "Found Elm, Oak."),
        ({"text": []}, "Found no text."),
        ({"text": [{"text": "Elm"}, "Oak"]}, '{"text": [{"text": "Elm"}, "Oak"]}'),
    ],
)
def test_a_result_is_put_in_words_only_if_its_form_is_known(data, words):
    assert in_words(Observation(text=json.dumps(data), data=data)) == words
