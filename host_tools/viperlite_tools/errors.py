"""Every failure that a user can cause. A message names the cause and the fix."""


class ViperliteError(Exception):
    """The root of all errors. The command line prints it and exits with `exit_status`."""

    exit_status = 2


class UsageError(ViperliteError):
    """A wrong call, or a tool that is missing on this computer."""


class ModelError(ViperliteError):
    """A model that cannot be read or compiled, or that does not fit the board."""


class Malformed(Exception):
    """A file contradicts itself. `import_model` adds the file's name and the advice."""


class DataError(ViperliteError):
    """Inputs, labels or a golden file that cannot be used."""


class BoardError(ViperliteError):
    """A failure on the board or on the link to it."""

    exit_status = 1


class TrialError(BoardError):
    """A model that was being flashed did not load, gave wrong outputs, or stopped the board."""


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"
