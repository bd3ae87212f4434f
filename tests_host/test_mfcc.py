"""The MFCC front ends' reference against TensorFlow, and the networks that they refuse."""

import numpy as np
import pytest

from tests_host.helpers.audio import loudness, write_manifest
from tests_host.helpers.graphs import single, tensor
from tests_host.helpers.mfcc_vectors import CASES, SIGNALS, known_features, passing
from viperlite_tools import api
from viperlite_tools.errors import ViperliteError
from viperlite_tools.oracle import NumPy, Oracle


def results(graph, samples):
    """By the number of samples that they come after."""
    hop = graph.front_end.stride
    hops = np.pad(samples, (0, -len(samples) % hop)).reshape(-1, hop)
    with Oracle(graph, NumPy) as oracle:
        runs = {hop * number: oracle.run([each]) for number, each in enumerate(hops, 1)}
    return {end: run.tensors[graph.outputs[0]][0] for end, run in runs.items() if run.ready}


@pytest.mark.parametrize("case", CASES)
def test_the_reference_gives_what_tensorflow_does(case):
    front_end, _, _, shape, names = CASES[case]
    graph = api.open_model(passing(shape), front_end=front_end)
    for name in names:
        [features] = results(graph, SIGNALS[name]).values()
        tolerance = 0.005 if front_end == "mlperf_kws" else 1e-4  # tf.signal's FFT is in float32
        expected = known_features()[f"{case}/{name}"]
        np.testing.assert_allclose(features, expected, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("stride", "ends"), [(None, [0, 3200, 6400]), ("400ms", [0, 6400])])
def test_each_result_is_that_of_the_latest_second_alone(stride, ends):
    graph = api.open_model(passing((49, 10)), front_end="mlperf_kws", stride=stride)
    found = results(graph, np.concatenate([SIGNALS["full scale"][:6400], SIGNALS["word"]]))
    assert [end - 16_000 for end in found] == ends
    np.testing.assert_allclose(found[22_400], known_features()["mlperf/word"], rtol=0, atol=0.005)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (passing((650,)), {}, r"float32\[1,650\].*250 or 490 or 3,920 inputs.*tf_mfcc:30/20"),
        (passing((10, 49)), {}, "40 ms every 20 ms gives 49 frames"),
        (passing((250,)), {"front_end": "mlperf_kws"}, "only of a network with 490 inputs"),
        (passing((490,)), {"front_end": "tf_mfcc:30/30"}, "gives 33 frames"),
        (passing((49, 41)), {"front_end": "tf_mfcc:30/20"}, "up to 40 coefficients"),
        (passing((490,), "int8", scale=0.04), {}, "from -5.12 to 5.08.*go below -20"),
        (passing((490,), "int32"), {}, r"takes int32\[1,490\]"),
        (single("ADD", [tensor((490,)), tensor((490,))], tensor((490,))), {}, "one real tensor"),
        (loudness((1, 1960)), {"front_end": "tf_mfcc:30/20"}, "from 0 to 26"),
        (passing((490,)), {"front_end": "tf_mfcc:30/0"}, "a stride of 5 to 200 ms, not 30 and 0"),
        (passing((490,)), {"front_end": "mfcc"}, "'mfcc' is not a front end. Give micro_speech"),
        (passing((490,)), {"stride": "250ms"}, "every 20ms.*a multiple of that, up to 980ms"),
        (passing((490,)), {"stride": "1s"}, "up to 980ms"),
    ],
)
def test_what_does_not_suit_is_refused(network, options, message):
    with pytest.raises(ViperliteError, match=message):
        api.open_model(network, **{"front_end": "tf_mfcc"} | options)


def test_a_wake_word_keeps_its_own_front_end_and_stride(tmp_path):
    with pytest.raises(ViperliteError, match="has a front end of its own"):
        api.open_model(write_manifest(tmp_path), front_end="tf_mfcc")
    with pytest.raises(ViperliteError, match="leave out --stride"):
        api.open_model(write_manifest(tmp_path), stride=160)


def test_a_published_network_refuses_the_other_mfcc(shared):
    with pytest.raises(ViperliteError, match="trained on the features of mlperf_kws"):
        api.open_model(shared / "models/mlperf/kws_ref_model.tflite", front_end="tf_mfcc")
