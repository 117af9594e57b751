"""A strategy put together from blocks, as the search saves it."""

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from peria.agent.workspace import Plan, Workspace
from peria.errors import PeriaError
from peria.strategies.chain_of_debates import RECONSIDER, debated
from peria.strategies.few_shot import Example, show
from peria.strategies.self_correct import CRITICISE, corrected
from peria.strategies.steps import remark, said, vote, with_note

DESIGN_FORMAT = 1
Block = Literal["predict", "tools", "summarise", "reflect", "debate", "aggregate"]
PROMPTS: dict[Block, str] = {
    "predict": "",
    "summarise": "Do not answer yet. Sum up what the picture shows that bears on the question.",
    "reflect": CRITICISE,
    "debate": RECONSIDER,
}


class Design(BaseModel):
    """The blocks run in the order of these fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = DESIGN_FORMAT
    summarise: bool = False
    tools: bool = False
    reflect: int = Field(default=0, ge=0, le=16)
    debate: int = Field(default=0, ge=0, le=16)
    aggregate: int = Field(default=1, ge=1, le=256)
    """How many samples vote."""
    prompts: dict[Block, str] = Field(default_factory=dict)
    examples: list[Example] = Field(default_factory=list)

    def without(self, under_test: Mapping[str, str]) -> "Design":
        return self.model_copy(update={"examples": [each for each in self.examples if not each.is_among(under_test)]})


def composed(workspace: Workspace, design: Design) -> Plan:
    prompts, summary = PROMPTS | design.prompts, None
    if design.summarise:
        yield [summary := remark(workspace, "summary", prompts["summarise"])]
    prompt = with_note(workspace, "\n".join(filter(None, [said(summary) if summary else "", prompts["predict"]])))
    samples = []
    for number in range(max(design.aggregate, 2 if design.debate else 1)):
        mode: Literal["auto", "direct"] = "auto" if design.tools else "direct"
        samples.append(workspace.start("sample", mode=mode, prompt=prompt, temperature=0.7 if number else None))
        show(samples[-1], design.examples if design.tools else ())
        if summary:
            workspace.link(samples[-1], "uses", summary)
    yield samples
    for number, sample in enumerate(samples):
        samples[number] = yield from corrected(workspace, sample, design.reflect, prompts["reflect"])
    positions = yield from debated(workspace, samples, design.debate, prompts["debate"])
    return workspace.conclude(vote(workspace.problem, positions))


def load_design(file: Path) -> Design:
    try:
        design = Design.model_validate_json(file.read_bytes().removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise PeriaError(
            f"{file} is not a strategy that this peria reads ({where}: {first['msg']}); mend it."
        ) from None
    if design.format > DESIGN_FORMAT:
        raise PeriaError(f"{file} was saved by a newer peria; upgrade peria.")
    return design
