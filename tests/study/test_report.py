import shlex

import numpy as np
import pytest

import trtlab
from trtlab.engine.capabilities import available
from trtlab.graph.examples import frozen_classifier, squared_relu, with_determinants
from trtlab.study.report import Budget, Report, Row, study_model
from trtlab.study.serving import simulate
from trtlab.study.split import refused_nodes
from trtlab.study.sweeps import Point
from trtlab.views.page import build_commands, report_page

QUICK = trtlab.Settings(optimization_level=0)


def test_the_choice_is_the_fastest_within_every_budget():
    def choice(**budget):
        rows = [
            Row("fp32", error=0, top1=0.99, points=(Point(1, 1, 1, 1), Point(8, 4, 4, 5))),
            Row("fp16", error=0.01, top1=0.98, points=(Point(8, 2, 2, 3),)),
            Row("int8", error=None, points=(Point(8, 1, 1, 1),)),
        ]
        found = Report(None, {}, Budget(**budget), QUICK, reference_top1=0.99, rows=rows).choice
        return found and (found[0].precision, found[1].batch)

    assert choice() == ("fp32", 8)
    assert choice(top1_drop_points=1) == ("fp16", 8)
    assert choice(top1_drop_points=1, error=0.001, latency_ms=4.5) == ("fp32", 1)
    assert choice(latency_ms=0.5) is None


def test_with_no_data_int8_gets_no_accuracy_and_with_no_gpu_nothing_is_timed():
    report = study_model(frozen_classifier(), settings=QUICK)
    assert report.rows[2].error is None
    assert "inputs are random" in report_page(report, "m.onnx")
    assert (report.choice is not None) == available("gpu") == any(row.points for row in report.rows)


@pytest.mark.needs("builder")
def test_the_printed_commands_build_that_precision(cli, saved, digits, tmp_path):
    path = saved(trtlab.free_batch(frozen_classifier()), "my model.onnx")
    np.save(tmp_path / "data.npy", digits.images[:40])
    report = study_model(
        path, {"image": (4, 1, 28, 28)}, digits.images[:40], digits.labels[:40], settings=QUICK
    )
    row = [row for row in report.rows if not row.failure][-1]
    assert row.error < 0.05
    for command in build_commands(report, row, str(path), "data.npy").splitlines():
        assert cli(*shlex.split(command)[1:]).status == 0
    origin = trtlab.load_plan(tmp_path / "model.plan").origin
    assert (origin.precision, origin.profiles) == (row.precision, (report.profile,))


@pytest.mark.needs("builder")
def test_a_refused_model_is_rows_with_causes_and_its_names_stay_text():
    model = squared_relu()
    model.graph.node[1].name = model.producer_name = "<script>$\\x$</script>"
    report = study_model(model)
    page = report_page(report, "<b>.onnx")
    assert all(row.failure for row in report.rows)
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>.onnx" not in page
    assert 'src="http' not in page


def test_every_real_model_ends_in_a_page_or_a_cause(cli, corpus, tmp_path):
    for path in corpus.glob("onnx/**/*.onnx"):
        page = tmp_path / f"{path.stem}.html"
        if available("gpu") and path.stem.startswith("mnist"):
            continue  # minutes of building, which the other tests cover
        result = cli("report", "--onnx", path, "--output", page, "--builderOptimizationLevel=0")
        if "bert" in path.name:
            assert result.refused("--shapes=input_ids:NxN")
        else:
            assert result.status in (0, 1) and "<h2>Precisions" in page.read_text(encoding="utf-8")


@pytest.mark.needs("builder")
def test_every_refused_node_is_found():
    assert refused_nodes(with_determinants()) == {3, 5}


def test_batching_carries_a_load_that_single_requests_cannot():
    points = [Point(1, 1, 1, 1), Point(256, 2, 2, 2)]
    assert simulate(points, 3000, 0, max_batch=1).requests_per_s == pytest.approx(1000, rel=0.01)
    eager, patient = simulate(points, 3000, 0), simulate(points, 3000, 10)
    assert eager.requests_per_s == pytest.approx(3000, rel=0.03)
    assert eager.p99_ms < 2.2 < 10 < patient.p99_ms < 11.3
