import pytest

import trtlab
from trtlab.engine.capabilities import available
from trtlab.engine.failures import MOST_TRIES, BuilderFault, explain_failure, retry_faults
from trtlab.engine.log import listening
from trtlab.errors import BuildError
from trtlab.graph.feeds import random_feed
from trtlab.lessons.batching.props import encoder

pytestmark = pytest.mark.needs("builder")

# What TensorRT 8.6.0 logs when it fails a check of its own. A low workspace gives only the second.
SKIPPED = "Skipping tactic 0x0000000000000000 due to exception No Myelin Error exists"
NONE_LEFT = "10: Could not find any implementation for node {ForeignNode[gather0.0...logits_node]}."


@pytest.mark.parametrize(
    ("verbose", "workspace_mib", "kind"),
    [
        (SKIPPED, None, BuilderFault),
        (SKIPPED, 1024, BuilderFault),
        ("Deleting timing cache", None, BuildError),
        ("Deleting timing cache", 1024, BuildError),
    ],
)
def test_a_failure_names_its_cause(verbose, workspace_mib, kind):
    logger = trtlab.logger()
    with listening() as log:
        logger.log(logger.VERBOSE, verbose)
        logger.log(logger.ERROR, NONE_LEFT)
    error = explain_failure(log, workspace_mib)
    assert type(error) is kind and NONE_LEFT in str(error)
    assert ("a check of its own" in str(error)) == (verbose == SKIPPED)
    assert ("workspace" in str(error)) == (workspace_mib is not None and verbose != SKIPPED)


@pytest.mark.parametrize(
    ("errors", "patience_s", "tries", "built"),
    [
        ([], 60, 1, True),
        ([BuilderFault] * 3, 60, 4, True),
        ([BuilderFault] * 99, 60, MOST_TRIES, False),
        ([BuilderFault], 0, 1, False),
        ([BuilderFault, BuildError], 60, 2, False),
    ],
)
def test_only_that_fault_is_tried_again_and_not_for_ever(errors, patience_s, tries, built, recwarn):
    left = [*errors, None]

    def attempt():
        if error := left.pop(0):
            raise error("no engine")
        return "plan"

    if built:
        assert retry_faults(attempt, patience_s) == "plan"
    else:
        with pytest.raises(errors[tries - 1]):
            retry_faults(attempt, patience_s)
    assert len(errors) + 1 - len(left) == tries
    assert sum("Building again" in str(w.message) for w in recwarn) == tries - 1


def test_a_transformer_tuned_for_one_sample_builds_and_is_right_at_32():
    model = encoder(layers=1)
    inputs = trtlab.describe(model).inputs
    profile = {spec.name: ((1, 128), (1, 128), (64, 128)) for spec in inputs}
    plan = trtlab.build(model, profiles=[profile], settings=trtlab.Settings(optimization_level=1))
    assert plan.origin.profiles == (profile,)
    if available("gpu"):
        feed = random_feed(inputs, {spec.name: (32, 128) for spec in inputs})
        with trtlab.Runner(plan) as runner:
            trtlab.assert_close(runner(feed), trtlab.Reference(model)(feed), rtol=0, atol=0.05)
