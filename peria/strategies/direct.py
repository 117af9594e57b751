"""Without tools: at once, or step by step."""

from peria.agent.workspace import Plan, Workspace, add_note
from peria.strategies.steps import remark, said, with_note


def zero_shot(workspace: Workspace) -> Plan:
    """Answer at once, without tools."""
    episode = workspace.start("answer", mode="direct", system="")
    add_note(episode, "Give the answer alone, with no explanation.")
    yield [episode]
    return workspace.conclude(episode)


def cot(workspace: Workspace) -> Plan:
    """Reason step by step, then answer in a second call, which a model that ignores tags can also manage."""
    request = "Work towards the answer step by step, saying what you see in the picture."
    reasoning = remark(workspace, "reasoning", request, workspace.policies[0])
    yield [reasoning]
    prompt = with_note(workspace, f"Your reasoning so far:\n{said(reasoning)}")
    episode = workspace.start("answer", mode="direct", system="", prompt=prompt)
    add_note(episode, "Give the answer alone, with no explanation.")
    workspace.link(episode, "uses", reasoning)
    yield [episode]
    return workspace.conclude(episode)
