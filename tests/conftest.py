import os
from pathlib import Path

import pytest
import torch
from helpers import SHARED, python
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
# Tests run side by side, so the idle threads of the programs that they start must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GTR_PLUS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data() -> Path:
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real sequences in ../shared/data")
    return SHARED / "data"


@pytest.fixture(scope="session")
def sample_clip(tmp_path_factory):
    python("tools/make_sample_clip.py", path := tmp_path_factory.mktemp("clip") / "sample.mp4")
    return path


@pytest.fixture(scope="session")
def yolo_weights() -> Path:
    path = Path(os.environ.get("GTR_PLUS_TEST_DETECTOR", SHARED / "weights" / "yolov8n.pt"))
    if not path.is_file():
        pytest.skip("needs ../shared/weights/yolov8n.pt")
    return path
