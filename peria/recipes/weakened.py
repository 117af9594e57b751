"""A check of RL's machinery: it must cure a start that was made to skip its tool."""

from dataclasses import dataclass

from peria.api import evaluate
from peria.recipes import agent, lessons
from peria.recipes.work import Work
from peria.synthesis import synthesize
from peria.training.rl import train_rl
from peria.training.sft import train_sft


@dataclass(frozen=True)
class Cure:
    """A stage of the recipe. All optimisers share one start."""

    optimiser: str

    @property
    def runs(self) -> dict[str, str]:
        """The name under which each of its runs is recorded, and where it is left."""
        return {f"lesson-{name}": f"lesson/{name}" for name in ("before-rl", f"after-{self.optimiser}")}

    def __call__(self, work: Work, name: str) -> None:
        folder = work.folder / "lesson"
        train, test = lessons.lesson_tasks(folder / "tasks", work.profile)
        options = {"profile": work.profile, **lessons.training_settings(work.profile)}
        demonstrations = synthesize(train, folder / "demonstrations", **options)
        skipping = lessons.with_skipping(demonstrations, folder / "skipping")
        weak = train_sft(skipping, folder / "weak", **work.options, **lessons.SFT)
        evaluate(test, folder / "before-rl", adapter=weak, **options)

        sizes = lessons.RL | agent.SMOKE_RL if work.profile == "smoke" else lessons.RL
        cured = train_rl(train, folder / self.optimiser, adapter=weak, optimiser=self.optimiser, **sizes, **options)
        evaluate(test, folder / f"after-{self.optimiser}", adapter=cured, **options)
