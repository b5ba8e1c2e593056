import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from

from siggen.core.errors import StorageError
from siggen.storage import read_fit, write_fit


@given(arrays(sampled_from(["f8", "c16", "i8", "?"]), array_shapes(min_dims=0, min_side=0)))
def test_a_record_comes_back_bit_for_bit(tmp_path_factory, array):
    folder = tmp_path_factory.mktemp("fit")
    write_fit(folder, {"nested": [{"array": array}], "bound": -np.inf, "name": "=1+1"})
    back = read_fit(folder)
    np.testing.assert_array_equal(back["nested"][0]["array"], array, strict=True)
    assert (back["bound"], back["name"]) == (-np.inf, "=1+1")


def test_an_edited_record_is_refused(tmp_path):
    write_fit(tmp_path / "a.json", {"k": 4.25})
    (tmp_path / "a.json").write_text((tmp_path / "a.json").read_text().replace("4.25", "4.26"))
    with pytest.raises(StorageError, match=r"a\.json is damaged or was edited"):
        read_fit(tmp_path / "a.json")
