"""A FOMO network whose objects can be painted."""

from tests_host.helpers.graphs import chain, operator, tensor

BACKGROUND, BALL, CUP = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def colour_fomo(side=32):
    """Each 2x2 cell's red is its score for the background, green for a ball, blue for a cup."""
    image, cells = (tensor((1, n, n, 3), "float32") for n in (side, side // 2))
    window = {"stride_w": 2, "stride_h": 2, "filter_width": 2, "filter_height": 2}
    return chain(
        operator("MAX_POOL_2D", [image], cells, padding="VALID", **window),
        operator("SOFTMAX", [cells], tensor(cells.shape, "float32"), beta=8.0),
    )
