import json
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, python, walkers, write_sequence
from scipy import stats

from gtr_plus import InputError
from gtr_plus.training.ablation.noise import margin_of_difference
from gtr_plus.training.ablation.origins import require_same_origins
from gtr_plus.training.ablation.plan import Planner, Run, Variant
from gtr_plus.training.ablation.scores import Line, read_line
from gtr_plus.training.ablation.study import Row, read_study
from gtr_plus.training.ablation.tables import comparison_table

STUDY, SHORT = ROOT / "configs/ablations/study.yaml", ROOT / "configs/ablations/short.yaml"
TINY = """
seeds: [4]
tables:
  parts:
    rows:
      Plain:
      One | query: {train: {MODEL.ASSOCIATION.QUERIES: 1}, reported: 55.6}
      Nothing reported: {test: {TRACKER.REPORT_THRESHOLD: 1.0, MODEL.ASSOCIATION.MOTION_WEIGHT: no}}
      Impossible: {train: {MODEL.ASSOCIATION.QUERIES: 0}}
  density: {by_density: true, rows: {Plain: }}
"""


def plan(config, *options, path=STUDY):
    study = read_study(path)
    planner = Planner(str(config), options, study.seeds)
    return {table.name: [planner.plan(row) for row in table.rows] for table in study.tables}


def products(variants, kind):
    return {run.product for variant in variants for run in getattr(variant, kind)}


def test_margin_is_a_paired_t_interval_for_two_rows():
    scores = np.random.default_rng(0).normal(size=(2, 5))
    low, high = stats.ttest_rel(*scores).confidence_interval(0.95)
    assert margin_of_difference(scores) == pytest.approx((high - low) / 2)
    assert np.isnan(margin_of_difference(scores[:, :1]))


def test_one_equal_row_in_twenty_passes_the_margin():
    random = np.random.default_rng(0)
    trials = random.normal(size=(2000, 4, 3)) + 5 * random.normal(size=(2000, 1, 3))
    passed = [abs((t[1] - t[0]).mean()) > margin_of_difference(t) for t in trials]
    assert np.mean(passed) == pytest.approx(0.05, abs=0.015)


def test_only_a_change_beyond_noise_is_bold():
    scores = {"base": (60, 61, 62), "same": (61, 60.5, 62), "better": (65, 66.5, 67)}
    lines = [Line(name, [{"set": {"HOTA": v}} for v in own]) for name, own in scores.items()]
    rows = comparison_table([Variant(Row(name)) for name in scores], lines).splitlines()[2:]
    assert ["**" in row for row in rows] == [False, False, True]
    assert "61.0 ± 1.0" in rows[0] and "+5.17 ± " in rows[2]
    assert rows[0].count("61.0") == 1  # one set is its own mean


def test_only_sets_with_a_tracking_score_are_tabulated(tmp_path):
    stills, variant = (
        {"coco": {"bbox": {"AP": 9}}},
        Variant(Row("a"), (), (Run((), tmp_path / "r"),)),
    )
    (tmp_path / "r").write_text(json.dumps(stills | {"tao": {"tracking": {"mAP50": 20}}}))
    assert read_line(variant).scores.tolist() == [[20]]
    (tmp_path / "r").write_text(json.dumps(stills | {"test split": {}}))
    with pytest.raises(InputError, match="no tracking score"):
        read_line(variant)


def test_shipped_study_retrains_only_what_is_learned_and_shares_equal_runs():
    tables = plan(SHORT)
    assert not any(variant.obstacle for rows in tables.values() for variant in rows)
    base = products(tables["density"], "trainings")
    assert len(base) == 3
    retrained = {name for name, rows in tables.items() if products(rows, "trainings") != base}
    assert retrained == {"cbam", "queries", "fusion", "injection", "weak", "parts"}
    assert (
        len(
            {
                rows[0].tests[0].product
                for name, rows in tables.items()
                if name not in ("detector", "weak", "parts")
            }
        )
        == 1
    )
    for rows in tables.values():
        assert len(products(rows, "tests")) == 3 * len(rows)


def test_the_rematch_has_seeds_of_its_own():
    (rows,) = plan(SHORT, path=STUDY.with_name("rematch.yaml")).values()
    first = products([variant for own in plan(SHORT).values() for variant in own], "trainings")
    assert len(products(rows, "trainings") - first) == 25


def test_another_config_reuses_no_run():
    first, second = (Planner(str(SHORT), ["SOLVER.MAX_ITER", n], [1]) for n in ("5", "6"))
    assert first.plan(Row("a")).trainings[0].product != second.plan(Row("a")).trainings[0].product


@pytest.mark.parametrize("config", ["mot17/gpat", "mot17/mqtformer", "tao/gtr"])
def test_shipped_study_suits_the_full_size_configs(config):
    tables = plan(ROOT / f"configs/{config}.yaml")
    applies = {name: [not v.obstacle for v in rows] for name, rows in tables.items()}
    assert all(applies["cbam"][:5] + applies["window"] + applies["injection"][:2])
    assert all(applies["queries"] + applies["weights"]) == ("mqtformer" in config)
    assert not any(applies["detector"] + applies["weak"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (Row("a", test={"MODEL.ASSOCIATION.QUERIES": 2}), "under train"),
        (Row("a", test={"SOLVER.BASE_LR": 0.1}), "under train"),
        (Row("a", train={"TRACKER.WINDWO": 2}), "WINDWO"),
        (Row("a", train={"SEED": 2}), "SEED"),
    ],
)
def test_a_row_that_would_be_ignored_is_refused(row, message):
    with pytest.raises(InputError, match=message):
        Planner(str(SHORT), [], [1]).plan(row)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[",
        "3",
        "seeds: [1]\ntables: {a: {rows: {b: , b: {test: {TRACKER.WINDOW: 5}}}}}",
        "seeds: [1]\ntables: {a: {rows: {b: }}, a: {rows: {c: }}}",
        "seeds: [1]\ntables: {a: {rows: {b: {test: {TRACKER.WINDOW: 5, TRACKER.WINDOW: 6}}}}}",
        "seeds: [1]",
        "seeds: [1, 1]\ntables: {a: {rows: {b: }}}",
        "seeds: 3\ntables: {a: {rows: {b: }}}",
        "seeds: [1]\ntables: {a: {rows: {}}}",
        "seeds: [1]\ntables: {../a: {rows: {b: }}}",
        "seeds: [1]\ntables: {a: {rows: {b: {trian: {}}}}}",
    ],
)
def test_a_bad_study_is_an_error_that_names_the_file(text, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.yaml"):
        read_study(path)


def test_a_study_may_give_a_rate_as_people_write_it(tmp_path):
    text = "seeds: [1]\ntables: {a: {rows: {b: {train: {SOLVER.BASE_LR: 1e-3}}}}}"
    (path := tmp_path / "mine.yaml").write_text(text)
    assert plan(SHORT, path=path)["a"][0].config.SOLVER.BASE_LR == 0.001


@pytest.mark.parametrize(
    ("file", "culprit"),
    [
        ("{set}/a/gt/gt.txt", "the set"),
        ("{set}/a/det/det.txt", "the set"),
        ("first.pth", "the file"),
        ("detector.pth", "the file"),
        ("backbone.pth", "the file"),
        ("package/model.py", "the code"),
        ("{set}.py", "the plugin"),
    ],
)
def test_runs_of_other_code_or_data_are_not_reused(file, culprit, tmp_path, monkeypatch):
    name, output = tmp_path.name, tmp_path / "out"
    write_sequence(tmp_path / name / "a", walkers(5))
    for other in ("first.pth", "detector.pth", "backbone.pth", "package/model.py", f"{name}.py"):
        (tmp_path / other).parent.mkdir(exist_ok=True)
        (tmp_path / other).touch()
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    monkeypatch.setattr("gtr_plus.utils.hashing.__file__", str(tmp_path / "package/utils/this.py"))
    monkeypatch.setitem(sys.modules, name, SimpleNamespace(__file__=tmp_path / f"{name}.py"))
    options = ["DATASETS.TRAIN", [name], "DATASETS.TEST", [name], "OUTPUT_DIR", str(output)]
    options += ["MODEL.WEIGHTS", str(tmp_path / "first.pth")]
    options += ["MODEL.DETECTOR.WEIGHTS", str(tmp_path / "detector.pth")]
    options += ["MODEL.APPEARANCE.WEIGHTS", str(tmp_path / "backbone.pth")]
    variant = Planner(str(SHORT), options, [1]).plan(Row("a"))

    def check(change=False):
        with (tmp_path / file.format(set=name)).open("a") as edited:
            edited.write("\n" * change)
        require_same_origins(output, [variant.config], [name])

    check()
    check(change=True)  # there is no run yet
    variant.trainings[0].folder.mkdir(parents=True)
    variant.trainings[0].product.touch()
    check()
    with pytest.raises(InputError, match=f"^{culprit}[^,]* changed"):
        check(change=True)
    (output / "origins.json").unlink()
    check()


def test_the_appearance_study_suits_its_config():
    study = STUDY.with_name("appearance.yaml")
    (rows,) = plan(ROOT / "configs/small/mqtformer.yaml", path=study).values()
    assert [len(products(rows, kind)) for kind in ("trainings", "tests")] == [12, 18]


def test_command_resumes_after_a_signal_and_writes_tables_and_plots(tmp_path):
    write_sequence(tmp_path / "walks/few", walkers(30, count=2))
    write_sequence(tmp_path / "walks/many", walkers(30, count=6))
    (tmp_path / "study.yaml").write_text(TINY)
    output, environment = tmp_path / "out", {**os.environ, "DETECTRON2_DATASETS": str(tmp_path)}
    options = {
        "DATASETS.TRAIN": ("walks",),
        "DATASETS.TRAIN_RATIOS": (),
        "DATASETS.TEST": ("walks",),
        "DATALOADER.ROLLOUT_CLIPS": 8,
        "DATALOADER.REPLAY_FRAMES": 200,
        "SOLVER.MAX_ITER": 60,
        "SOLVER.IMS_PER_BATCH": 4,
        "SOLVER.WARMUP_ITERS": 5,
        "SOLVER.CHECKPOINT_PERIOD": 10,
        "OUTPUT_DIR": output,
    }
    arguments = ["ablate.py", "--jobs", "2", "--study", str(tmp_path / "study.yaml")]
    arguments += [str(part) for pair in options.items() for part in pair]
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=environment) as process:
        while process.poll() is None and not any(output.glob("*/*/last_checkpoint")):
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM

    done = python(*arguments, env=environment)
    logs = "".join(path.read_text() for path in output.glob("*/*/console.txt"))
    assert logs.count("Loading trainer from") >= 1
    table = (output / "report/parts.md").read_text()
    plain, one, nothing = [line for line in table.splitlines() if line.startswith("| ")][1:]
    (results,) = output.glob("base-*/seed-4/base-*/results.json")
    hota = json.loads(results.read_text())["walks"]["tracking"]["HOTA"]
    assert hota > 50 and f"{hota:.1f}" in plain
    assert r"One \| query" in one and "retrained" in one and "55.6" in one
    assert "at test time" in nothing and f"{-hota:.2f}" in nothing
    assert "Left out: Impossible, as queries must be a whole number" in table
    assert "| under 5 " in done.stdout and "| 5 to 10 " in done.stdout
    for name in ("parts", "density"):
        assert (output / f"report/{name}.png").read_bytes().startswith(b"\x89PNG")
