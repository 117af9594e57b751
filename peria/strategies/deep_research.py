"""Split, gather, look for gaps, and answer with citations."""

import re

from peria.agent.workspace import Episode, Plan, Workspace
from peria.strategies.steps import SHOWN_CHARACTERS, Count, remark, said, with_note

SPLIT = "List up to {parts} simple questions about the picture whose answers would settle this one, one on each line."
GAPS = "{findings}\n\nIf these settle the question, reply DONE. If not, list what else to ask, one question a line."
CITE = "{findings}\n\nAnswer from these findings. In your reasoning, cite the ones you rely on, as in [1]."


def deep_research(workspace: Workspace, parts: Count = 3, rounds: Count = 2) -> Plan:
    """Split the question, gather evidence for each part with tools, look for gaps, and answer citing the findings."""
    planner = remark(workspace, "plan", SPLIT.format(parts=parts))
    inquiries: list[Episode] = []
    for number in range(rounds):
        if number:
            planner = remark(workspace, "gaps", GAPS.format(findings=_findings(inquiries)))
        yield [planner]
        asked = {each.trajectory.question for each in inquiries}
        questions = [each for each in _questions(said(planner)) if each not in asked][:parts]
        if not questions and inquiries:
            break
        # A planner that lists nothing leaves the question whole.
        new = [workspace.start("inquiry", question=each, prompt=f"{each}\nAnswer briefly.") for each in questions]
        for inquiry in (new := new or [workspace.start("inquiry")]):
            workspace.link(inquiry, "uses", planner)
        yield new
        inquiries += new
    prompt = with_note(workspace, CITE.format(findings=_findings(inquiries)))
    report = workspace.start("report", mode="direct", policy=workspace.reviewer, prompt=prompt)
    yield [report]
    cited = re.findall(r"\[(\d{1,3})\]", " ".join(turn.text for turn in report.trajectory.turns))
    for number, inquiry in enumerate(inquiries, 1):
        workspace.link(report, "cites" if str(number) in cited else "uses", inquiry)
    whole = [each for each in inquiries if each.trajectory.question == workspace.problem.question]
    return workspace.conclude(whole[0] if whole and report.trajectory.answer is None else report)


def _questions(text: str) -> list[str]:
    lines = (re.sub(r"^\W*(\d+[.)])?\s*", "", line).strip() for line in text.splitlines())
    return list(dict.fromkeys(line for line in lines if line.endswith("?")))


def _findings(inquiries: list[Episode]) -> str:
    entries = []
    for number, each in enumerate((inquiry.trajectory for inquiry in inquiries), 1):
        seen = "; ".join(f"{t.call.name}: {t.observation.text}" for t in each.turns if t.call and t.observation)
        entries.append(
            f"[{number}] {each.question} {each.answer or 'Not found.'} ({seen[:SHOWN_CHARACTERS] or 'no calls'})"
        )
    return "Findings:\n" + "\n".join(entries)
