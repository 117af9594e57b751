import io
import json
import shutil
import subprocess
import warnings

import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import peria
from peria import studies
from peria.runs.failures import CLASSES
from peria.runs.notes import standing_notes
from peria.studies import method_diagrams, prompt_sheets
from peria.viz import plots
from peria.viz.sheet import Sheet, cjk_fonts, csv_cell, csv_text, latex_text
from tests.helpers import answer, call, number_asked, quarters
from tests.runs.test_reporting import stored

CROP, ELSEWHERE = (call("image_crop", bounding_box=box) for box in ("0,0,500,500", "500,0,1000,500"))
SCRIPTS = [
    [CROP, answer("0")],
    ["<action>{"] * 11,
    [answer("x")],
    [ELSEWHERE, answer("x")],
    [CROP, answer("x")],
    [call("zoom"), answer("x")],
]


def run_of(folder, script, question="", **metadata):
    facts = [{"benchmark": "reason_map" if i < 4 else "vstar_bench"} | metadata for i in range(6)]
    tasks = [
        peria.Task(f"t{i}", f"Number {i}? {question}", [quarters(400 + i)], str(i), metadata=facts[i]) for i in range(6)
    ]
    return peria.evaluate(tasks, folder, policy=peria.ScriptedPolicy(script))


@pytest.fixture
def study(tmp_path):
    run_of(tmp_path / "a-good", lambda asked: answer(number_asked(asked)) if asked.turns else CROP)
    run_of(tmp_path / "b-poor", lambda asked: SCRIPTS[int(number_asked(asked))][len(asked.turns)])
    return studies.open_study("main", tmp_path)


def names_in(folder):
    return sorted(file.name for file in folder.glob("[!.]*"))


def words(sheet):
    sheet.figure.draw_without_rendering()
    return "\n".join(text.get_text() for text in sheet.figure.findobj(Text) if text.get_visible())


def test_every_failure_is_counted_though_the_reference_solved_none(study, tmp_path):
    useless = {"useless": [run_of(tmp_path / "useless", [answer("x")])]}
    sheet = studies.failures({"poor": study["b-poor"]}, useless)
    (row,) = sheet.numbers.to_dict("records")
    assert sum(row[name] for name in CLASSES) == row["failures"] == 5
    assert "5 of 6 failed, 0 errors" in words(sheet)


def test_a_judges_classes_are_kept_as_its_own_and_called_model_labelled(study):
    asked = []

    def judge(prompt):
        asked.append(prompt)
        return "3"

    for _ in range(2):
        sheet = studies.failures(study, {}, judge)
    assert len(asked) == sheet.numbers["tool-induced error"].sum() == 5
    assert "model-labelled" in sheet.figure.axes[0].get_xlabel()
    assert {note["by"] for (note,) in standing_notes(study["b-poor"][0]).values()} == {"judge"}


def test_the_tables_hold_the_runs_numbers(study):
    table = studies.main_table(study).numbers
    assert table["set"].tolist() == ["in distribution"] * 2 + ["out of distribution"] * 2
    assert table["b-poor"].tolist() == [
        "25.0 (1 to 81), n = 4",
        "25.0, n = 4",
        "0.0 (too few pictures), n = 2",
        "0.0, n = 2",
    ]
    (row,) = studies.ablations(study).numbers.itertuples()
    assert (row.difference, row.verdict) == (pytest.approx(-5 / 6), "worse")
    assert studies.tool_shares(study).numbers.values.tolist() == [["a-good", 6, 0], ["b-poor", 3, 1]]
    assert studies.transitions(study).numbers["(end)"].tolist() == [1, 9]
    assert studies.error_rates(study).numbers.rate.tolist() == [1, 0]
    assert studies.case_study({"p": study["b-poor"]}, "x", ["reason_map"]).numbers.trajectory.tolist() == [
        "t0#0",
        "t1#0",
    ]


def test_a_generated_family_never_goes_under_a_benchmarks_name(tmp_path):
    run_of(tmp_path / "run", [answer("0")], benchmark=None, family="cube")
    assert studies.main_table(studies.open_study("main", tmp_path)).numbers.values[0, :2].tolist() == [
        "out of distribution",
        "generated cube",
    ]


def test_dollars_latex_and_chinese_are_drawn_as_text_and_formulas_are_defused(tmp_path):
    if not cjk_fonts():
        pytest.skip("No Chinese font is installed")
    run_of(tmp_path / "run", [answer("=SUM(A1) $\\nope{$")], r"$\undefined{$ 济南西站 <b>")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # A missing glyph is a warning.
        studies.case_study(studies.open_study("cases", tmp_path), "x", ["reason_map"]).save(tmp_path / "out")
    assert names_in(tmp_path / "out") == [f"case_x.{kind}" for kind in ("csv", "pdf", "png", "sources.json")]
    assert pd.read_csv(tmp_path / "out" / "case_x.csv").answer[0].startswith("'=SUM")
    assert json.loads((tmp_path / "out" / "case_x.sources.json").read_text())[0]["run"] == "run"


def test_tables_escape_their_text():
    labels = ["=1+1", "'=1", "'tis", "-x"]
    written = io.StringIO(csv_text(pd.DataFrame({"label": labels})))
    assert pd.read_csv(written, converters={"label": csv_cell})["label"].tolist() == labels
    table = pd.DataFrame({"=a_b": ["\\input{x} 5% <i>", "@x"], "n": [-1.5, None]})
    assert csv_text(table) == "'=a_b,n\n\\input{x} 5% <i>,-1.5\n'@x,\n"
    assert r"\textbackslash input\{x\} 5\% \textless{}i\textgreater{} & -1.5 \\" in latex_text(table)
    assert "=a\\_b & n \\\\\n\\midrule\n" in latex_text(table)
    assert r"{[1] a\&b} \\" in latex_text(pd.DataFrame({"run": ["[1]\n\na&b"]}))
    assert "<i>" not in Sheet("t", table)._repr_mimebundle_()["text/html"]


def test_a_studies_file_cannot_lead_out_of_its_folder(study, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "studies.json").write_text('{"main": {"x": ["../a-good"]}}')
    with pytest.raises(peria.PeriaError, match="outside"):
        studies.open_study("main", tmp_path / "theirs")


def test_a_studies_file_may_name_one_run_without_a_list_and_says_where_it_is_damaged(study, tmp_path):
    (tmp_path / "studies.json").write_text('{"main": {"x": "a-good"}}')
    assert [run.folder.name for run in studies.open_study("main", tmp_path)["x"]] == ["a-good"]
    (tmp_path / "studies.json").write_text('{"main":\n{"x": ["a-good"],}}')
    with pytest.raises(peria.PeriaError, match="line 2"):
        studies.open_study("main", tmp_path)


def test_each_figure_in_a_table_has_its_own_n(tmp_path):
    study = {name: [peria.load_run(stored(tmp_path / name, "ru" * half))] for name, half in (("a", 13), ("b", 7))}
    mean = studies.main_table(study).numbers.iloc[-1]
    assert (mean["a"], mean["b"]) == ("50.0, n = 26, 13 undecided", "50.0, n = 14, 7 undecided")


def test_only_figures_that_have_data_are_written_and_no_older_one_stays(study, tmp_path):
    out = tmp_path / "out"
    studies.ablations(study).save(out)
    lone = {"direct": [peria.load_run(stored(tmp_path / "direct", "rw"))]}
    empty = [studies.ablations(lone), studies.tool_shares(lone), studies.transitions(lone), studies.error_rates(lone)]
    empty += [studies.delta_sweep(lone), studies.thinking(lone), studies.case_study(lone, "maps", ["line_colour"])]
    for sheet in [*empty, studies.rl_curves({}), studies.main_table({}), studies.failures({}, {})]:
        assert "no such data" in sheet.save(out)._repr_mimebundle_()["text/html"]
    assert names_in(out) == []
    assert studies.open_study("optimisers", tmp_path) == {}


def test_a_sheet_goes_home_and_replaces_only_what_peria_wrote(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sheet = studies.paper_table().save("~/figures")
    shutil.rmtree(tmp_path / "figures" / ".peria")  # As in a fresh clone.
    (tmp_path / "figures" / "mine.csv").write_text("mine")
    sheet.save("~/figures")
    with pytest.raises(peria.PeriaError, match="not written by peria"):
        Sheet("mine", sheet.numbers).save("~/figures")
    with pytest.raises(peria.PeriaError, match="holds files"):
        sheet.save(tmp_path)
    assert (tmp_path / "figures" / "mine.csv").read_text() == "mine"


def test_a_study_keeps_a_users_remarks_and_refuses_a_strangers_folder(tmp_path):
    options = {"tasks": [peria.Task("t", "?", [quarters()], "0")], "policy": peria.ScriptedPolicy([answer("0")])}
    index = studies.measure(["cases"], out=tmp_path / "study", **options) / "studies.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"remark": "mine"}))
    studies.measure(["main"], out=tmp_path / "study", **options)
    assert list(json.loads(index.read_text())) == ["cases", "remark", "main"]
    with pytest.raises(peria.PeriaError, match="holds files"):
        studies.measure(["main"], out=tmp_path, **options)


def test_curves_have_their_bands_and_chance():
    table = pd.DataFrame({"condition": "a", "measure": "accuracy", "prompts": [0, 8], "mean": [0.5, 0.7]})
    (axes,) = plots.curves(table.assign(low=0.4, high=0.8), chances={"accuracy": 0.25}).axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[0.5, 0.7], [0.25, 0.25]]
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {0.4, 0.8}


def test_errors_stand_beside_every_table_and_figure(tmp_path):
    whole = peria.load_run(stored(tmp_path / "whole", "rr" * 20))
    half_dead = peria.load_run(stored(tmp_path / "half-dead", "re" * 20))
    for study in ({"a": [whole], "b": [half_dead]}, {"b": [half_dead], "a": [whole]}):
        sheet = studies.ablations(study)
        assert sheet.numbers["verdict"].tolist() == ["unclear, because of errors"]
        assert "errors 0 and 20" in words(sheet) or "errors 20 and 0" in words(sheet)
    assert "n = 40, 0 pictures, 20 errors" in words(studies.competence(study))
    for table in (studies.main_table(study).numbers, studies.category_table(study).numbers):
        assert all(cell.endswith(", 20 errors") for cell in table["b"])
    assert studies.failures(study, {}).numbers[["failures", "errors"]].values.tolist() == [[0, 20], [0, 0]]


def test_runs_under_one_label_are_pooled_as_seeds(tmp_path):
    for name, outcomes in {"start": "w" * 10, "seed0": "r" * 10, "seed1": "rw" * 5}.items():
        stored(tmp_path / name, outcomes)
    (tmp_path / "studies.json").write_text('{"main": {"Start": "start", "RL": ["seed0", "seed1"]}}')
    study = studies.open_study("main", tmp_path)
    sheet = studies.competence(study)
    assert sheet.numbers["accuracy"].tolist() == [0, 0.75] and "2 seeds" in words(sheet)
    assert studies.ablations(study).numbers["difference"].tolist() == [0.75]
    assert studies.main_table(study).numbers["RL"][0].startswith("75.0")
    assert studies.failures(study, {}).numbers["failures"].tolist() == [10, 5]


def test_an_identical_run_and_a_condition_on_other_tasks_are_named(study, tmp_path):
    elsewhere = peria.evaluate(
        [peria.Task("other", "?", [quarters()], "0")], tmp_path / "c", policy=peria.ScriptedPolicy([answer("0")])
    )
    sheet = studies.ablations({"a": study["a-good"], "same": study["a-good"], "other": [elsewhere]})
    assert sheet.numbers["verdict"].tolist() == ["identical", "no shared tasks"]
    assert "no shared tasks" in words(sheet)


def test_the_chance_level_is_drawn_and_a_lucky_guess_is_no_success(tmp_path):
    run = run_of(tmp_path / "run", [answer("0")], chance=0.25)
    assert "Chance" in words(studies.competence({"a": [run]}))
    assert studies.main_table({"a": [run]}).numbers["chance"].tolist() == ["25.0"] * 4
    assert "Right, but it may be a guess. The run gets 1 of 4" in words(studies.case(run, "t0"))


def test_a_case_is_drawn_whole_by_its_id_with_or_without_pictures(study, tmp_path):
    (run,) = study["b-poor"]
    assert {"1. image_crop", "Made picture 1.", "Answer: 0"} <= set(words(studies.case(run.folder, "t0")).splitlines())
    assert "11. Not understood" in words(studies.case(run, "t1#0"))
    assert "Not stored." in words(studies.case(run.export(tmp_path / "bare", images=False), "t0"))
    with pytest.raises(peria.PeriaError, match="has no task 'nope'"):
        studies.case(run, "nope")


def test_a_tool_has_one_colour_whatever_it_is_drawn_with(study, tmp_path):
    drawing = run_of(tmp_path / "drawing", [call("bounding_box", bounding_box="0,0,500,500"), CROP, answer("0")])
    colours = set()
    for runs in (study["a-good"], [drawing]):
        (axes,) = studies.tool_shares({"a": runs}).figure.axes
        colours |= {to_hex(bars[0].get_facecolor()) for bars in axes.containers if bars.get_label() == "image_crop"}
    assert len(colours) == 1


@pytest.mark.parametrize("options", [{"model": "someone/model"}, {"profile": "gpu"}, {"adapter": "none"}])
def test_a_model_without_an_adapter_is_never_called_trained(tmp_path, monkeypatch, options):
    asked = {}
    monkeypatch.setattr("peria.studies.measuring.evaluate", lambda tasks, out, **given: asked.update({out.name: given}))
    studies.measure(["competence", "main", "ablations", "cases"], "tasks.csv", tmp_path, **options)
    index = json.loads((tmp_path / "studies.json").read_text())
    assert list(index["competence"]) == list(index["main"]) == ["Without tools", "Raw tools"]
    assert next(iter(index["ablations"])) == "Raw tools" and "trained" not in asked
    studies.measure(["main"], "tasks.csv", tmp_path / "shipped")
    assert "trained" in asked


def test_an_ablation_of_tools_keeps_the_prompt(tmp_path):
    task = peria.Task("t", "?", [quarters()], "0")
    folder = studies.measure(["ablations"], [task], tmp_path, policy=peria.ScriptedPolicy([CROP, answer("0")]))
    first = {label: runs[0][0] for label, runs in studies.open_study("ablations", folder).items()}
    assert len({trajectory.system for trajectory in first.values()}) == 1
    assert [label for label, shown in first.items() if shown.turns[0].observation.error] == ["No interaction tools"]


def test_the_tables_compile_with_and_without_booktabs(study, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")
    studies.main_table({"[a_b] 5% <&> \\x{ ~^#$": study["b-poor"]}).save(tmp_path / "tables")
    for packages in ("", r"\usepackage{booktabs}"):
        source = rf"\documentclass{{article}}{packages}\begin{{document}}\input{{tables/main_table}}\end{{document}}"
        (tmp_path / "paper.tex").write_text(source)
        finished = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
        assert finished.returncode == 0, finished.stdout[-500:]


def test_a_drawing_without_numbers_is_saved_as_its_pictures_alone(tmp_path):
    method_diagrams.overview().save(tmp_path)
    assert names_in(tmp_path) == ["overview.pdf", "overview.png"]


@pytest.mark.parametrize("draw", [prompt_sheets.agent_prompts, prompt_sheets.synthesis_prompts])
def test_every_line_of_a_prompt_stays_in_its_frame(draw):
    figure = draw().figure
    figure.draw_without_rendering()
    (axes,) = figure.axes
    bodies = [text.get_window_extent() for text in axes.texts if text.get_ha() == "left"]
    for body, frame in zip(bodies, axes.patches[1::2], strict=True):
        assert frame.get_window_extent().count_contains(body.corners()) == 4


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize(("packages", "overflows"), [("", True), (r"\usepackage{graphicx}", False)])
def test_a_wide_table_is_shrunk_to_the_page(packages, overflows, tmp_path):
    table = latex_text(pd.DataFrame({f"Condition {number}": ["50.0 (27 to 73)"] for number in range(9)}))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}{table}\end{{document}}"
    )
    finished = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert finished.returncode == 0
    assert (b"Overfull" in finished.stdout) == overflows


def test_the_strategies_are_shown_on_one_task_where_deep_research_makes_its_calls():
    study = studies.open_study("strategies")
    plain, researched = (studies.example(study, label) for label in ("react", "deep_research"))
    assert plain.task_id == researched.task_id
    assert any(branch.tool_calls for branch in researched.branches)
