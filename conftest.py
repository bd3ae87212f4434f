import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and samples, which are not part of this repository."""
    folder = os.environ.get("VIPERLITE_SHARED")
    if not folder:
        pytest.skip("set VIPERLITE_SHARED to the folder that holds models/")
    return Path(folder).resolve()
