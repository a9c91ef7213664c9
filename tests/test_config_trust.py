import os
from pathlib import Path

import pytest
from detectron2 import model_zoo

from gtr_plus import InputError
from gtr_plus.training.perception.networks import detector_config


def test_a_name_that_leaves_the_model_zoo_cannot_run_code(tmp_path):
    (canary := tmp_path / "canary").mkdir()
    (config := tmp_path / "a.yaml").write_text(f"SEED: !!python/object/apply:os.rmdir ['{canary}']")
    inside = Path(model_zoo.__file__).parent / "configs" / "COCO-Detection"
    with pytest.raises(InputError):
        detector_config(f"COCO-Detection/{os.path.relpath(config, inside)}", [], "cpu")
    assert canary.exists()
