"""Reads files as the rows of a model that only has inputs."""

import numpy as np

from tests_host.helpers.graphs import chain, operator, tensor
from viperlite_tools.data.inputs import InputOptions, Inputs


def model(*inputs):
    return chain(operator("CONCATENATION", inputs, tensor((1,), "float32")))


def read(graph, source, **options):
    return list(Inputs(graph, source, InputOptions(**options)))


def values(rows):
    return [np.concatenate([array.ravel() for array in row.arrays]).tolist() for row in rows]


GREY = model(tensor((1, 2, 2, 1), "float32"))
