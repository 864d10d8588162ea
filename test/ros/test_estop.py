"""The emergency stop alone, on real DDS. Under Cyclone DDS it must do without the senders' names."""

from types import SimpleNamespace

import pytest


@pytest.fixture(params=[True, False], ids=["senders known", "senders only counted"])
def stop(request, ros, tmp_path):
    from std_msgs.msg import Bool

    from policy_runner.ros.executors import make_executor
    from policy_runner.ros.interlocks.estop import EmergencyStop

    with ros.open_graph(tmp_path) as graph:
        node = ros.rclpy.create_node("listener", context=graph.node.context)
        executor = make_executor(node, lambda: 0.0)
        estop = EmergencyStop(SimpleNamespace(ros=node, request=lambda event: None), executor)
        estop._same_ids &= request.param

        def look():
            executor.idle(0.0)
            estop.watch_graph()

        def button(qos=10):
            return graph.publisher(Bool, "estop", qos)

        yield SimpleNamespace(
            graph=graph,
            estop=estop,
            executor=executor,
            look=look,
            button=button,
            word=lambda data: Bool(data=data),
        )
        executor.close()
        node.destroy_node()


def test_a_scripts_only_message_is_received_reliably_before_any_look_at_the_graph(stop):
    offers = [each.qos_profile for each in stop.graph.node.get_subscriptions_info_by_topic("/estop")]
    assert {(each.reliability.name, each.durability.name) for each in offers} == {
        ("BEST_EFFORT", "VOLATILE"),
        ("RELIABLE", "VOLATILE"),
    }


def test_a_press_from_a_publisher_that_came_and_went_unseen_can_be_released(stop):
    lasting = stop.button()
    stop.look()
    passing = stop.button()
    passing.publish(stop.word(True))
    stop.graph.spin(0.05)
    stop.executor.idle(0.0)
    stop.graph.node.destroy_publisher(passing)
    assert stop.estop.engaged

    def release():
        lasting.publish(stop.word(False))
        stop.look()

    stop.graph.wait(lambda: not stop.estop.engaged, release, timeout=5)


def test_a_latched_false_still_counts_after_another_publisher_has_left(stop, ros):
    latched, leaving, pressed = stop.button(ros.LATCHED), stop.button(), stop.button()
    latched.publish(stop.word(False))
    stop.graph.spin(0.1, stop.look)
    stop.graph.node.destroy_publisher(leaving)
    stop.graph.spin(0.1, stop.look)
    pressed.publish(stop.word(True))
    stop.graph.wait(lambda: stop.estop.engaged, stop.look, timeout=5)
    pressed.publish(stop.word(False))
    stop.graph.wait(lambda: not stop.estop.engaged, stop.look, timeout=5)
