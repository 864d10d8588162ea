import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from support.bags import policy_run, standard_messages, write_bag
from support.environment import run_command, run_json

from policy_runner.cli.replay import replay
from policy_runner.core.errors import InputError


def test_out_has_the_targets_and_is_never_replaced_unasked(tmp_path, walker, run, bag):
    out = tmp_path / "out.npz"
    result = run_json("policy-runner", "replay", walker, bag, "--out", out)
    assert result["passed"] is None and result["bags"][0]["ticks"] == 60
    with np.load(out) as arrays:
        assert arrays["joint_names"].tolist() == run["joint_names"].tolist() and arrays["t"][1] == 0.02
        np.testing.assert_array_equal(arrays["position"], run["joint_target"])
    with pytest.raises(InputError, match="--force"):
        replay(walker, [bag], out=out)


def test_a_failed_check_exits_1_with_the_tick_and_joint(other_walker, bag):
    done = run_command("policy-runner", "replay", other_walker, bag, "--check")
    assert (
        done.returncode == 1 and "FAIL" in done.stdout and "tick 0 (0.000 s): the position of" in done.stdout
    )


def test_many_bags_run_in_parallel_into_one_junit_file_and_report(tmp_path, walker, other_walker, bag):
    folder = tmp_path / "bags"
    shutil.copytree(bag, folder / "a <good> & fine")
    write_bag(folder / "b", standard_messages(policy_run(other_walker, 10)))
    (folder / "c.mcap").write_text("not a bag")
    (folder / "d.mcap").write_text("")
    outputs = ["--junit", tmp_path / "j.xml", "--report", tmp_path / "r.html", "--jobs", 2]
    result = run_json("policy-runner", "replay", walker, folder, *outputs, expect=2)
    assert [each["exit_code"] for each in result["bags"]] == [0, 1, 2, 2] and result["passed"] is False
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error", "error"]
    assert suite[0].get("name").endswith("a <good> & fine") and "tick 0" in suite[1][0].get("message")
    assert (tmp_path / "r.html").read_text().count("<section") == 4


def test_a_missing_bag_exits_2_with_one_error(tmp_path, walker):
    assert "no such bag" in run_json("policy-runner", "replay", walker, tmp_path / "nope", expect=2)["error"]


def test_options_that_make_no_sense_are_refused(tmp_path, walker, bag):
    for bags, options, cause in (
        ([bag, bag], {"out": tmp_path / "a.npz"}, "one bag's commands"),
        ([bag], {"tolerance": float("nan")}, "--tolerance"),
        ([bag], {"start": 3, "end": 2}, "the start first"),
        ([bag], {"topic": ["imu"]}, "ROLE=NAME"),
        ([bag], {"out": tmp_path / "a", "report": tmp_path / "a"}, "given twice"),
    ):
        with pytest.raises(InputError, match=cause):
            replay(walker, bags, **options)
