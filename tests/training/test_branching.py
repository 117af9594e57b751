from dataclasses import replace

import pytest

import peria
from peria.policies.encoder import Encoder
from peria.training.lab.testbed import TablePolicy
from peria.training.loop import assign_credit
from peria.training.measures import measures
from peria.training.optimisers import loop_options
from tests.training.test_rl import log_of, train

pytestmark = pytest.mark.slow


def said(rollout):
    return [(turn.text, turn.token_ids, turn.observation and turn.observation.text) for turn in rollout.turns]


def shared_by(group):
    """How many turns the group shares, once that is checked."""
    trunk, *branches = group
    shared = branches[0].forked_from.turn
    for branch in branches:
        assert (branch.forked_from.trajectory, branch.forked_from.turn) == (trunk.id, shared)
        assert said(branch)[:shared] == said(trunk)[:shared]
    assert not any(advantage for rollout in group for advantage in rollout.credit.advantages[:shared])
    return shared


@pytest.mark.parametrize("environment", ["transit", "retry"])
def test_a_group_shares_its_first_turns_which_earn_nothing_and_count_once(environment):
    options = loop_options(branch=True)
    groups = TablePolicy(environment, options, seed=0).sample(range(60))
    for draw, group in groups.items():
        assign_credit(group, options, 1, draw)
    shared = [shared_by(group) for group in groups.values()]
    assert set(shared) == {0, 1, 2, 3, 4}
    turns = sum(len(rollout.turns) for group in groups.values() for rollout in group)
    assert measures(list(groups.values()), [])["sampled_tokens"] == turns - 3 * sum(shared)


def test_a_model_learns_from_branches_on_the_tokens_that_it_sampled(tiny_smolvlm, tmp_path, monkeypatch):
    def length(rollout):
        return len(rollout.turns[-1].text)

    # A random model never ends a turn by itself. It must call before it answers, so each rollout has a second turn.
    reply = Encoder.reply
    monkeypatch.setattr(Encoder, "reply", lambda *arguments: replace(reply(*arguments), cut=False))
    out = train(tmp_path, tiny_smolvlm, branch=True, updates=2, prompts=4, mode="force", rewards={"length": length})
    rollouts = sorted(peria.load_run(out / "rollouts"), key=lambda rollout: rollout.attempt)
    groups = [rollouts[first : first + 4] for first in range(0, 32, 4)]
    assert {shared_by(group) for group in groups} == {0, 1}
    assert all(len({rollout.turns[-1].text for rollout in group}) > 1 for group in groups)
    assert all(entry["sampler_gap"] < 1e-3 for entry in log_of(out))
