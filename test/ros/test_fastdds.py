"""The Fast DDS profile where it cannot be written. test_cyclone.py tries it against a robot."""

import tempfile

import pytest

from policy_runner.core.errors import InputError
from policy_runner.ros import fastdds


def test_a_profile_that_cannot_be_copied_is_refused_with_the_ways_out(ros, tmp_path, monkeypatch):
    if not fastdds._uses_fastdds_3():
        pytest.skip("needs Fast DDS 3")
    (file := tmp_path / "mine.xml").write_text("<profiles/>")
    monkeypatch.setenv("FASTDDS_DEFAULT_PROFILES_FILE", str(file))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(InputError, match=r"mine\.xml: a copy .* Set TMPDIR .* fastdds\.type_propagation"):
        fastdds.disable_type_propagation()
