"""A policy node, with the test as the controller and its manager."""

from contextlib import ExitStack

import pytest
from support.bundles import write_walker

pytestmark = pytest.mark.timeout(900)  # the first test may compile the messages


@pytest.fixture
def managed(ros, packages, tmp_path):
    """(rig, each controller's state, the controllers that the node had deactivated)"""
    from controller_manager_msgs.msg import ControllerState
    from controller_manager_msgs.srv import ListControllers, SwitchController
    from std_msgs.msg import Float64MultiArray

    states, deactivated = {"legs": "active", "other": "inactive"}, []

    def switch(request, response):
        assert not request.activate_controllers
        deactivated.extend(request.deactivate_controllers)
        states.update(dict.fromkeys(request.deactivate_controllers, "inactive"))
        return SwitchController.Response(ok=True)

    def listing(request, response):
        response.controller = [ControllerState(name=name, state=state) for name, state in states.items()]
        return response

    parameters = {
        "output": "forward_command",
        "output_joints": ["ankle", "hip", "knee"],
        "position_only": True,
    }
    with ExitStack() as stack:
        bundle = write_walker(tmp_path / "walker")
        rig = stack.enter_context(
            ros.open_rig(tmp_path, bundle, "-r", "commands:=/dog/legs/commands", **parameters)
        )
        rig.targets = rig.listen(Float64MultiArray, "/dog/legs/commands")
        rig.node.create_service(SwitchController, "/dog/controller_manager/switch_controller", switch)
        rig.node.create_service(ListControllers, "/dog/controller_manager/list_controllers", listing)
        rig.wait(lambda: rig.status("controller")[0].message == "feeding legs")
        yield rig, states, deactivated


def stop_node(rig):
    rig.child.process.terminate()
    rig.wait(lambda: rig.child.process.poll() == 0)


def test_a_fault_and_an_exit_deactivate_the_controller(managed, ros):
    rig, states, deactivated = managed
    assert "hip kp 20 kd 0.5" in rig.log
    rig.stand()
    assert list(rig.step().data) == [-0.3, 0.1, 0.5]
    rig.run()  # through a plain stop
    assert deactivated == []

    rig.step(imu=ros.imu((1, 0, 0, 0)))
    rig.wait(lambda: "legs is deactivated" in rig.log)
    rig.wait(lambda: "not active" in rig.status("controller")[0].message)
    rig.step()
    assert rig.call("reset").success
    assert "not active in /dog/controller_manager: legs" in rig.call("start").message
    assert deactivated == ["legs"]

    states["legs"] = "active"
    rig.run()
    stop_node(rig)
    assert deactivated == ["legs", "legs"]


def test_a_controller_that_goes_inactive_under_us_is_a_fault(managed):
    rig, states, _ = managed
    rig.run()
    states["legs"] = "inactive"
    rig.wait(lambda: "not active" in rig.fault)


def test_a_controller_that_we_never_commanded_is_left_alone(managed):
    rig, _, deactivated = managed
    stop_node(rig)
    assert deactivated == []
