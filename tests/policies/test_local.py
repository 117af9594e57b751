"""Every fast path against the model's own forward pass and `generate`."""

import pytest
import torch

import peria
from benchmarks.plain import PlainPolicy
from peria.agent import run_episodes
from peria.api.options import settings_from
from peria.examples import transit_task
from peria.policies.encoder import Encoder
from peria.policies.engine import cpu, network
from peria.policies.engine.network import Network
from peria.policies.engine.packing import token_logprobs
from peria.policies.loading import load_model
from peria.policies.local import LocalPolicy
from peria.records import Problem
from peria.training.adapters import trainable_model
from tests.policies.helpers import exact, histories, local, reference_logprobs, replies


def test_greedy_tokens_are_those_of_generate(tiny_model, monkeypatch):
    monkeypatch.setattr(Network, "step_tokens", 100)  # Prompts are then cut into chunks, some inside an image.
    settings = exact(model=tiny_model, turn_tokens=40)
    policy, trajectories = local(settings), list(histories())[::3]
    expected = [
        reply.token_ids for reply in replies(PlainPolicy(load_model(settings), policy.encoder, settings), trajectories)
    ]
    for _ in range(3):  # Later rounds start from cached prefixes, and draft what the first one wrote.
        assert [reply.token_ids for reply in replies(policy, trajectories)] == expected


@pytest.mark.slow
def test_samples_and_logprobs_do_not_depend_on_batching_sharing_or_drafting(tiny_model):
    settings = exact(model=tiny_model, turn_tokens=30, temperature=0.15)
    policy, trajectories, model = local(settings), list(histories()), load_model(settings)
    replies(policy, trajectories)
    together = replies(policy, trajectories)
    assert len({tuple(reply.token_ids) for reply in together[:3]}) > 1
    for trajectory, reply in zip(trajectories, together, strict=True):
        (alone,) = replies(local(settings, drafting=False), [trajectory])
        assert reply.token_ids == alone.token_ids
        trajectory.turns.append(peria.records.Turn(text=reply.text, token_ids=reply.token_ids))
        expected = reference_logprobs(model, policy.encoder, trajectory, 0.15)[-len(reply.logprobs) :]
        assert reply.logprobs == pytest.approx(expected, abs=1e-3)


def test_a_prefix_is_computed_once_and_kept_between_turns(tiny_model):
    policy = local(settings_from({"model": tiny_model, "turn_tokens": 1}), drafting=False)
    group = list(histories())[3:6]
    length = len(policy.encoder.prompt(group[0]).ids)
    first_turn = group[0].model_copy(update={"turns": []})
    replies(policy, [first_turn])
    replies(policy, group)
    assert policy.sampler.computed_tokens == length


def test_placeholders_are_never_sampled(tiny_model):
    policy = local(settings_from({"model": tiny_model, "turn_tokens": 5, "temperature": 1}))
    head = policy.sampler.network.model.lm_head
    favour = torch.zeros(head.out_features).index_fill(0, torch.tensor([policy.encoder.placeholder_id]), 100)
    head.register_forward_hook(lambda module, inputs, logits: logits + favour.to(logits))
    assert all(policy.encoder.placeholder_id not in reply.token_ids for reply in replies(policy, list(histories())))


def test_the_packed_linear_layer_equals_torchs(monkeypatch):
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(cpu, "relative_time", lambda dtype, rows: 0)
    layer, inputs = torch.nn.Linear(96, 64).requires_grad_(False), torch.randn(2, 5, 96, requires_grad=True)
    results = []
    for _ in range(2):
        output = layer(inputs)
        results.append((output, *torch.autograd.grad(output.square().sum(), inputs)))
        cpu.accelerate(layer)
    assert isinstance(layer, cpu.PackedLinear)
    torch.testing.assert_close(*results)


@pytest.mark.model
def test_the_laptop_models_batched_rollouts_match_one_plain_pass():
    settings, task = exact(temperature=1.0), transit_task()
    other = Problem("other", "Is there a station called Nowhere on this map?", task.images)
    policy = LocalPolicy.load(settings)
    trajectories = list(run_episodes([(task.problem, 0), (task.problem, 1), (other, 0)], policy, settings))
    assert any(trajectory.tool_calls for trajectory in trajectories)
    unmerged = load_model(settings, merge=False)
    for trajectory in trajectories:
        sampled = [value for turn in trajectory.turns for value in turn.logprobs]
        assert sampled == pytest.approx(reference_logprobs(unmerged, policy.encoder, trajectory), abs=1e-3)


@pytest.mark.model
def test_the_laptop_model_answers_as_generate_does_and_is_right():
    settings, task = exact(), transit_task(seed=2)
    fast = peria.ask(task.images, task.question, precision="float32")
    reference = PlainPolicy(load_model(settings), Encoder.load(settings), settings)
    plain = peria.ask(task.images, task.question, policy=reference, tools=settings.tools)
    assert [turn.token_ids for turn in fast.turns] == [turn.token_ids for turn in plain.turns]
    assert fast.tool_calls and fast.answer == task.answer


@pytest.mark.model
def test_the_half_precision_tower_gives_the_same_features_within_rounding(monkeypatch):
    if cpu.relative_time(torch.bfloat16, cpu.MANY_ROWS) == torch.inf:
        pytest.skip("this CPU does not compute in bfloat16")
    monkeypatch.setattr(cpu, "relative_time", lambda dtype, rows: 0)
    monkeypatch.setattr(network, "STORED_TOKENS", 0)
    settings = settings_from({"adapter": "none", "image_side": 512, "device": "cpu"})
    model = load_model(settings)
    asked = peria.ask(transit_task().images, "Which?", policy=peria.ScriptedPolicy(["<answer>x</answer>"]))
    (span,) = Encoder.load(settings).encode(asked).images
    fast = Network(model, Encoder.load(settings)).features(span)
    plain = Network(model, Encoder.load(settings.model_copy(update={"precision": "float32"}))).features(span)
    assert 0 < (fast - plain).norm() / plain.norm() < 0.03
    assert torch.cosine_similarity(fast, plain, dim=-1).min() > 0.998


@pytest.mark.model
def test_a_training_pass_in_bfloat16_gives_the_same_gradient_within_rounding(monkeypatch):
    if cpu.relative_time(torch.bfloat16, cpu.MANY_ROWS) == torch.inf:
        pytest.skip("this CPU does not compute in bfloat16")
    monkeypatch.setattr(cpu, "relative_time", lambda dtype, rows: 0)
    settings = settings_from({"device": "cpu"})
    student = trainable_model(settings)
    encoder = Encoder.load(settings)
    policies = [peria.ScriptedPolicy([f"<think>It is {word}.</think><answer>{word}</answer>"]) for word in ("a", "b")]
    asked = [peria.ask(transit_task().images, "Which?", policy=policy) for policy in policies]
    encodings = [encoder.encode(trajectory, sampled=False) for trajectory in asked]
    fast = Network(student, encoder)
    trained = [parameter for parameter in student.parameters() if parameter.requires_grad]

    def gradient():
        loss = -torch.cat(token_logprobs(fast, encodings)).mean()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, trained)])

    rounded = gradient()
    fast.uses_bfloat16 = False
    plain = gradient()
    assert 0 < (rounded - plain).norm() / plain.norm() < 0.15
