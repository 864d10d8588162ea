import pytest

from policy_runner.interfaces.topic_map import TOPIC_TYPES, Topic, TopicMap


@pytest.mark.parametrize(
    ("role", "original", "copy"),
    [
        ("lowstate", "/go2/lowstate", "/go2/lf/lowstate"),
        ("joint_targets", "/joint_targets", "/policy_runner/debug/joint_targets"),
    ],
)
def test_a_slow_copy_or_a_dry_run_counts_only_without_the_original(role, original, copy):
    def found(*names):
        topics = [Topic(name, TOPIC_TYPES[role][0], 1) for name in names]
        return TopicMap(topics, "bag", {}).resolve({role: TOPIC_TYPES[role]})[role].name

    assert (found(copy, original), found(copy)) == (original, copy)
