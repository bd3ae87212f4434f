"""The most that viperlite reads. Each limit is above what any supported board could hold."""

from viperlite_tools.errors import ModelError

MAX_FILE_BYTES = 128 << 20  # leaves room for C source, which spends six characters on a weight
MAX_TENSOR_BYTES = 32 << 20
MAX_CONSTANT_BYTES = 128 << 20  # all constants together, once expanded and folded
MAX_OPERATORS = 32_000
MAX_LOOP_NODES = 10_000  # that the loops of an ONNX file visit, all passes together
MAX_OPERANDS = 1_000  # inputs or outputs, of one operator or of a model
MAX_FFT_LENGTH = 8192
MAX_RANK = 8
MAX_FOLDERS = 20_000  # that are searched for an export


def check(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ModelError(
            f"the model has {count:,} {what} and the limit is {limit:,}: use a smaller model"
        )
