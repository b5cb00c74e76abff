from trtlab.measure.timing import Query


def test_a_query_is_exported_under_trtexecs_keys_in_its_order():
    times = {"enqueue_start": 1, "enqueue_end": 2, "h2d_start": 3, "compute_start": 5}
    query = Query(**times, compute_end=12, d2h_end=16, h2d=2, compute=7, d2h=3)
    assert list(query.as_trtexec().items()) == [
        *[("startEnqMs", 1), ("endEnqMs", 2), ("startH2dMs", 3), ("endH2dMs", 5)],
        *[("startComputeMs", 5), ("endComputeMs", 12), ("startD2hMs", 13), ("endD2hMs", 16)],
        *[("h2dMs", 2), ("computeMs", 7), ("d2hMs", 3), ("latencyMs", 12)],
    ]
