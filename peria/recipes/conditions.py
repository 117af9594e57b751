"""The recorded runs, as the conditions of each study."""

from peria.studies.conditions import CONDITIONS, folder_name

SHIPPED = "explored-rl1"
"""The training whose adapter comes with peria as `laptop`. Of those below, it did best on the validation tasks."""
SINGLE_PLAN = "referring"
"""The last training on one plan for each question, which is the plan that we knew the student could carry out."""
EXPLORED = "explored"
"""That, after SFT on the teacher's explorations. RL starts from it."""
NARROW = "directions"
"""The training whose adapter comes with peria as `laptop-0.1`. The study `optimisers` is of its recipe."""

_NOT_GENERATED = ("ordinary", "transit", "reasonmap-style", "blindtest", "gameqa")
OPTIMISERS = {"OR-GIGPO": "or_gigpo", "GiGPO": "gigpo", "GRPO": "grpo", "DAPO": "dapo"}
# For each study and label, the names of its runs. One that has not been recorded is left out of the index.
RECORDED: dict[str, dict[str, list[str]]] = {
    "reference": {"Scripted teacher": ["teacher"]},
    "competence": {
        "The question alone": ["question-alone"],
        "Without tools": ["untrained-direct"],
        "Raw tools (a sample)": ["untrained-tools"],
        "Trained without tools": ["agent-control"],
        "Trained: SFT": ["agent-sft"],
        "Trained: SFT and RL": ["agent"],
        "The shipped adapter": [SHIPPED],
    },
    "lesson_competence": {
        "256M, without tools": ["lesson-direct"],
        "256M, raw tools": ["lesson-untrained"],
        "256M, trained": ["lesson-after-sft"],
        "500M, without tools": ["larger-lesson-direct"],
        "500M, raw tools": ["larger-lesson-untrained"],
        "500M, trained": ["larger-lesson-after-sft"],
    },
    "main": {
        "Untrained, no tools": ["untrained-direct", "held-out-direct"],
        "SFT, no tools": ["agent-control", "held-out-control"],
        "SFT": ["agent-sft"],
        "SFT and OR-GIGPO": ["agent"],
        "SFT, several plans": [EXPLORED],
        "Shipped": [SHIPPED, "held-out"],
    },
    "ablations": {
        "The shipped adapter": [SHIPPED],
        "Before the last RL": [EXPLORED],
        "No RL": ["agent-sft"],
        "No training": ["untrained-tools"],
        "No tools": ["agent-control"],
        "Results blanked": ["blanked"],
        "No perception tools": ["withheld-perception"],
        "No interaction tools": ["withheld-interaction"],
    },
    "optimisers": {
        "SFT": ["sft"],
        **{f"{label}, first stage": [name] for label, name in OPTIMISERS.items()},
        "OR-GIGPO, second seed": ["or_gigpo-seed1"],
        "OR-GIGPO, both stages": [NARROW],
        "More SFT": ["more-sft"],
    },
    "reinforcement": {
        "The start": [EXPLORED],
        "OR-GIGPO, seed 0": ["explored-rl0"],
        "OR-GIGPO, seed 1": [SHIPPED],
        "More SFT": ["explored-more-sft"],
        "SFT on the best plan": [SINGLE_PLAN],
    },
    "reinforcement_real": {
        "The start": ["transit-explored", "ordinary-explored"],
        "OR-GIGPO, seed 0": ["transit-explored-rl0", "ordinary-explored-rl0"],
        "OR-GIGPO, seed 1": ["transit-tools", "ordinary-tools"],
        "SFT on the best plan": ["transit-referring", "ordinary-referring"],
    },
    "lesson_optimisers": {
        "The weakened start": ["lesson-before-rl"],
        **{label: [f"lesson-after-{name}"] for label, name in OPTIMISERS.items()},
        "OR-GIGPO, no SFT": ["lesson-after-no-sft"],
    },
    "real": {
        "Untrained, no tools": [f"{tasks}-direct" for tasks in _NOT_GENERATED],
        "SFT, no tools": ["transit-control"],
        "SFT": ["transit-sft"],
        "SFT, several plans": ["transit-explored", "ordinary-explored"],
        "Shipped": [f"{tasks}-tools" for tasks in _NOT_GENERATED],
    },
    "rollouts": {"OR-GIGPO": ["explored-rollouts"]},
    "cases": {"The shipped adapter": [SHIPPED, "held-out"]},
    "tool_sets": {label: [f"tools-{options['tools']}"] for label, options in CONDITIONS["tool_sets"].items()},
    "strategies": {
        **{label: [f"strategy-{folder_name(label)}"] for label in CONDITIONS["strategies"]},
        "500M, zero_shot": ["larger-few"],
    },
}
