"""The contract with each provider: its command from docs/serving.md, with only the host swapped for a mock's."""

import json
import re
import shlex
import sys
from functools import partial
from typing import Literal

import pytest
from pydantic import BaseModel

import peria
from peria.cli import main
from peria.policies import Request, load_policy
from peria.policies.serving.messages import tool_definition
from peria.records import Observation
from peria.settings import Settings
from peria.tools import select
from tests.helpers import ROOT, call, fake_server, quarters, write_tasks
from tests.policies import providers
from tests.policies.providers import KEY, PROVIDERS

HOSTED = ["OpenAI", "Gemini", "Anthropic", "OpenRouter", "Azure"]


def command_of(provider):
    page = (ROOT / "docs" / "serving.md").read_text()
    if provider not in HOSTED:
        return re.search(r"peria ask map.png.*", page.split(f"## {provider}\n")[1])[0]
    url, model = re.search(rf"\| {provider} \| `(.*)` \| `(.*)` \|", page).groups()
    return re.search(r"PERIA_API_KEY=.*", page)[0].replace("URL", url).replace("MODEL", model)


@pytest.fixture
def documented(tmp_path, monkeypatch):
    """Runs a provider's command against the mock at `url`, and returns its exit status or message."""
    monkeypatch.chdir(tmp_path)
    quarters().save("map.png")

    def run(provider, url, *more, key=KEY, evaluate=False):
        line = command_of(provider)
        line, swapped = re.subn(r"https?://[^/]+", url.removesuffix("/v1"), line.replace("YOUR_KEY", key))
        assert swapped == 1
        words = shlex.split(line)
        if "=" in words[0]:
            monkeypatch.setenv(*words.pop(0).split("="))
        if evaluate:
            words[1:4] = ["eval", str(write_tasks(tmp_path, 30, answer="red")), "--out", "run"]
        monkeypatch.setattr(sys, "argv", [*words, *more])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0

    return run


@pytest.fixture
def ask(monkeypatch):
    """Asks through a mock. Returns the trajectory, the requests and the warnings."""
    monkeypatch.setenv("PERIA_API_KEY", KEY)

    def run(respond, model, path="/v1", **options):
        with fake_server(respond) as (url, requests):
            policy = load_policy(Settings(base_url=url.removesuffix("/v1") + path, model=model, **options))
            return peria.ask(quarters(), "Which?", policy=policy), requests, policy.warnings

    return run


@pytest.mark.parametrize("flags", [[], ["--api", "tools"]], ids=["text", "native"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_documented_command_succeeds(provider, flags, documented, capsys):
    with fake_server(PROVIDERS[provider]) as (url, requests):
        assert documented(provider, url, "--json", "--out", "run", *flags) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["answer"], printed["tool_calls"]) == ("red", ["image_crop"])
    assert ("tools" in requests[-1]) == bool(flags)
    assert len(providers.parts(requests[-1], "image_url")) == 2
    assert not any("skip_thought" in json.dumps(request.get("messages")) for request in requests)
    (trajectory,) = peria.load_run("run")
    assert trajectory.turns[0].prompt_tokens == 1000
    assert trajectory.turns[0].tokens == (5030 if provider == "Gemini" else 30)


@pytest.mark.parametrize("provider", HOSTED)
def test_a_bad_key_stops_the_run_which_then_resumes(provider, documented):
    with fake_server(PROVIDERS[provider]) as (url, requests):
        message = documented(provider, url, key="wrong-key-9876", evaluate=True)
        assert "check the key in PERIA_API_KEY" in message and "9876" not in message
        assert len(requests) <= 8
        assert documented(provider, url, evaluate=True) == 0
    report = peria.report(peria.load_run("run"))
    assert (report["correct"], report["errors"]) == (30, 0)


@pytest.mark.parametrize("provider", [name for name in PROVIDERS if name != "llama.cpp"])
def test_a_wrong_model_name_stops_the_run_and_the_right_one_then_works(provider, documented):
    with fake_server(PROVIDERS[provider]) as (url, requests):
        assert "Check the model's name" in documented(provider, url, "--model", "mistyped", evaluate=True)
        assert len(requests) <= 8
        assert documented(provider, url, "--limit", "1", evaluate=True) == 0


def test_what_gpt5_refuses_is_dropped_once_and_recorded(documented):
    with fake_server(providers.openai) as (url, requests):
        flags = ["--limit", "3", "--set", "concurrency=1", "--set", "top_k=20", "--set", "top_p=0.9"]
        assert documented("OpenAI", url, *flags, evaluate=True) == 0
    assert len(requests) == 4 + 3 * 2
    assert providers.fields(requests[-1]) == {"model", "messages", "max_completion_tokens"}
    assert requests[-1]["max_completion_tokens"] == 16384
    warnings = " ".join(peria.load_run("run").manifest["warnings"])
    assert all(f"refused {name}" in warnings for name in ("temperature", "top_p", "top_k", "max_tokens"))


def test_a_judge_learns_the_same_way(monkeypatch, tmp_path):
    monkeypatch.setenv("PERIA_API_KEY", KEY)
    wrong = peria.ScriptedPolicy(lambda trajectory: "<answer>something else</answer>")
    with fake_server(providers.openai) as (url, requests):
        judge = peria.served_judge("gpt-5-mini", url, reasoning_effort="low")
        run = peria.evaluate(write_tasks(tmp_path, 3), tmp_path / "run", policy=wrong, judge=judge, concurrency=1)
    assert [trajectory.score.judged for trajectory in run] == [True] * 3
    assert (len(requests), requests[-1]["reasoning_effort"]) == (2 + 3, "low")
    assert "gpt-5-mini refused temperature" in " ".join(run.manifest["warnings"])


def test_gpt56_takes_tools_only_without_reasoning(ask):
    trajectory, requests, warnings = ask(providers.openai, "gpt-5.6", api="tools")
    assert (trajectory.answer, requests[-1]["reasoning_effort"]) == ("red", "none")
    assert "did not reason" in warnings[-1]
    _, requests, _ = ask(providers.openai, "gpt-5.6", reasoning_effort="high")
    assert requests[-1]["reasoning_effort"] == "high"


@pytest.mark.parametrize(
    ("options", "name"),
    [({"reasoning_effort": "hgih"}, "reasoning_effort"), ({"extra_body": {"min_p": 0.1}}, "min_p")],
)
def test_a_mistake_in_a_field_of_ones_own_is_fatal_and_not_hidden(ask, options, name):
    with pytest.raises(peria.errors.FatalModelError, match=f"Change {name}, or leave it out"):
        ask(providers.openai, "gpt-5", **options)


def test_claude_keeps_its_temperature_when_it_takes_only_one_of_two(ask):
    _, requests, _ = ask(providers.anthropic, "claude-sonnet-4-5", temperature=0.6, top_p=0.9)
    assert (requests[-1]["temperature"], "top_p" in requests[-1]) == (0.6, False)


def test_azures_target_uri_is_a_base_url(ask):
    path = "/openai/deployments/YOUR_DEPLOYMENT/chat/completions?api-version=2024-10-21"
    trajectory, requests, _ = ask(providers.azure, "gpt-5", path)
    assert (trajectory.answer, requests[-1]["path"]) == ("red", path)


def test_hidden_reasoning_that_uses_up_the_limit_is_a_warning_that_names_it(ask):
    trajectory, _, warnings = ask(providers.gemini, "gemini-3", "/v1beta/openai")
    assert trajectory.ending == "out_of_tokens"
    assert "turn_tokens is 4096" in warnings[0]


def test_a_call_that_gemini_did_not_write_is_marked_as_unsigned(ask):
    trajectory, _, _ = ask(providers.openai, "gpt-5", api="tools")
    trajectory.turns[1:] = []
    with fake_server(providers.gemini) as (url, requests):
        base_url = f"{url}beta/openai"
        policy = load_policy(Settings(base_url=base_url, model="gemini-3", api="tools", turn_tokens=8000))
        assert "red" in policy.reply(Request(trajectory)).text
    assert providers.calls_in(requests[0])[0]["id"] != trajectory.turns[0].provider["call"]["id"]
    assert "skip_thought" in json.dumps(providers.calls_in(requests[-1]))


def test_no_message_to_anthropic_is_empty(ask):
    trajectory, _, _ = ask(providers.anthropic, "claude-x", api="tools")
    first = peria.parse_turn(call("text_ocr").replace("Let me look.", ""))
    first.observation = Observation(text="")
    trajectory.turns[:] = [first]
    with fake_server(providers.anthropic) as (url, _):
        assert (
            "red" in load_policy(Settings(base_url=url, model="claude-x", api="tools")).reply(Request(trajectory)).text
        )


def test_a_users_tool_has_a_schema_that_gemini_takes():
    class Spot(BaseModel):
        title: str

    @peria.tool
    def survey(image, spots: list[Spot], corner: tuple[int, int], zoom: Literal[1, 2] = 2, note: str | None = None):
        """Survey some spots."""
        return {}

    schema = tool_definition(select("survey")[0])["function"]["parameters"]
    assert providers.unknown_schema_fields(schema) == set()
    fields = schema["properties"]
    assert fields["spots"]["items"]["properties"] == {"title": {"type": "string"}}
    assert fields["corner"]["items"] == {"type": "integer"}
    assert fields["zoom"] == {"type": "integer", "description": "one of [1, 2]; by default 2"}
    assert fields["note"] == {"type": "string"}
    assert "100,200,400,600" in json.dumps(tool_definition(select("image_crop")[0]))


@pytest.mark.parametrize(("context", "count"), [(4096, 1), (32768, 0)])
def test_ollamas_small_context_is_a_warning(ask, context, count):
    _, _, warnings = ask(partial(providers.ollama, context=context), "qwen3-vl:8b")
    assert len(warnings) == count
    assert all("4,096" in warning and "OLLAMA_CONTEXT_LENGTH" in warning for warning in warnings)


def test_a_limit_beyond_the_room_in_vllms_context_is_left_to_the_server(ask):
    trajectory, requests, warnings = ask(partial(providers.vllm, context=5500), "Qwen/Qwen3-VL-8B-Instruct")
    assert trajectory.answer == "red"
    assert [request.get("max_tokens") for request in requests] == [4096, 4096, None]
    assert "less room" in warnings[0]
