"""A learner who comes back the next day, or brings their own shapes and models."""

import onnx
import pytest
from nbclient.exceptions import CellExecutionError

from trtlab.course.prebuild import code_of, execute
from trtlab.lessons.parsing.props import squared_relu
from trtlab.zoo.lesson_needs import available
from trtlab.zoo.small_models import frozen_classifier


def said(cell):
    return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in cell.outputs)


def swapped(cells, old, new):
    assert sum(old in cell for cell in cells) == 1
    return [cell.replace(old, new) for cell in cells]


def test_the_course_map_needs_only_the_first_cell():
    first, *_, last = code_of("00_start_here", solutions=False)
    (shown,) = execute([first, last]).cells[-1].outputs
    assert "(01_onnx_import.ipynb)" in shown.data["text/markdown"]


@pytest.mark.install
@pytest.mark.parametrize("above", ["", "# mine\n"])
def test_a_needs_cell_in_a_fresh_kernel_says_to_run_the_first_cell(above):
    with pytest.raises(CellExecutionError, match="Run the lesson's first cell"):
        execute([f"{above}%%needs gpu\nprint(1)"])


def test_lesson_07_follows_shapes_of_four_axes():
    cells = [c for c in code_of("07_profile_generation", False) if "cost_in_mib" not in c]
    mine = "[(1, 3, 24, 24), (8, 3, 24, 32), (2, 3, 64, 64), (1, 3, 24, 24)]"
    notebook = execute(swapped(cells, "[(2, 4), (3, 9), (64, 128), (3, 9)]", mine))
    (routing,) = (cell for cell in notebook.cells if "routing_panel" in cell.source)
    assert "1x3x24x24 goes to profile 0" in said(routing)


def with_own_model(path, shapes=None):
    """Lesson 13, with its one cell changed."""
    cells = code_of("13_your_own_model", solutions=False)
    cells = swapped(cells, "model_path = trtlab.DIGIT_MODEL\n", f"model_path = {str(path)!r}\n")
    cells = swapped(cells, '{"image": (256, 1, 28, 28)}', repr(shapes))
    return swapped(cells, '{"image": test.images}, test.labels', "None, None")


@pytest.mark.needs("builder")
def test_lesson_13_names_what_is_refused_and_what_to_try(saved):
    text = "\n".join(map(said, execute(with_own_model(saved(squared_relu()))).cells))
    for phrase in ("SquaredRelu node 'activation'", "not supported", "What to try."):
        assert phrase in text


def test_lesson_13_shows_no_timing_but_the_learners_own(saved):
    if available("gpu"):
        pytest.skip("this is about a machine with no GPU")
    text = "\n".join(map(said, execute(with_own_model(saved(frozen_classifier()))).cells))
    assert "No recommendation." in text and "wrote model.report.html" in text
    assert "Recommended:" not in text and "Recorded." not in text


def test_lesson_13_has_no_report_once_a_study_fails(tmp_path):
    onnx.save(squared_relu(), old := tmp_path / "old.onnx")
    first, _, bring, budget, study, _, _, write, *_ = with_own_model(old)
    failing = f"try:\n    exec({study!r})\nexcept trtlab.TrtlabError:\n    pass"
    no_tensorrt = {"TRTLAB_TENSORRT": "none", "TRTLAB_REQUIRE": ""}  # a builder is slow to load
    for change in (["shapes = {'y': (1,)}", failing], [bring]):
        with pytest.raises(CellExecutionError, match="This model has no report yet"):
            execute([first, bring, budget, study, *change, write], **no_tensorrt)
