"""A change of structure must change no behaviour."""

import golden
import numpy as np
import pytest


@pytest.mark.parametrize("pixels", [False, True])
def test_the_model_s_inputs_and_the_tracks_are_as_pinned(pixels):
    with np.load(golden.FILE) as pinned:
        for name, array in golden.outputs(pixels).items():
            np.testing.assert_allclose(array, pinned[name], atol=0.005, err_msg=name)
