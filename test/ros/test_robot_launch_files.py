"""The launch files' descriptions. Nothing is started, so nothing can reach a robot's network."""

import runpy
from xml.etree import ElementTree

import pytest
from support.environment import ROOT

from policy_runner.core.errors import InputError

launch = pytest.importorskip("launch")
utilities = pytest.importorskip("launch_ros.utilities", reason="launch_ros is not among the ROS wheels")


def describe(name, **arguments):
    """The launch context and the node's action."""
    context = launch.LaunchContext()
    context.launch_configurations.update(arguments)
    *declarations, start = runpy.run_path(str(ROOT / "launch" / name))[
        "generate_launch_description"
    ]().entities
    for declaration in declarations:
        declaration.execute(context)
    return context, start.execute(context)[-1]


def texts(context, pairs):
    return dict(
        tuple(launch.utilities.perform_substitutions(context, part) for part in pair) for pair in pairs
    )


def test_unitree_selects_cyclone_on_the_given_interface():
    context, node = describe("unitree.launch.py", policy="walk", robot="g1", interface="lo")
    environment = texts(context, node.process_description.additional_env)
    assert environment["RMW_IMPLEMENTATION"] == "rmw_cyclonedds_cpp"
    interfaces = ElementTree.fromstring(environment["CYCLONEDDS_URI"]).find("Domain/General/Interfaces")
    assert [each.attrib for each in interfaces] == [{"name": "lo"}]
    parameters = utilities.evaluate_parameters(context, node._Node__parameters)
    assert parameters == ({"policy": "walk", "robot": "g1", "output": "unitree"},)


def test_unitree_passes_on_the_sticks_range_and_the_rates():
    context, node = describe(
        "unitree.launch.py",
        policy="walk",
        interface="lo",
        max_command="[1, 0.3, 0.5]",
        command_rate="500",
        state_rate="25",
    )
    (parameters,) = utilities.evaluate_parameters(context, node._Node__parameters)
    assert list(parameters["remote.max_command"]) == [1.0, 0.3, 0.5]
    assert (parameters["command_rate"], parameters["state_rate"]) == (500, 25)


def test_unitree_refuses_an_interface_that_is_not_there():
    with pytest.raises(InputError, match="this machine has no 'no-such-0'"):
        describe("unitree.launch.py", policy="walk", interface="no-such-0")


def test_ros2_control_takes_the_order_and_the_topics_from_the_controllers():
    controllers = {f"{array}_controller": f"{array}_controller" for array in ("position", "kp", "kd")}
    file = str(ROOT / "config" / "ros2_controllers.yaml")
    context, node = describe(
        "ros2_control.launch.py", policy="walk", controllers_file=file, imu="i", **controllers
    )
    (parameters,) = utilities.evaluate_parameters(context, node._Node__parameters)
    assert (parameters["output_joints"][0], list(parameters["output_arrays"])) == (
        "FL_hip_joint",
        ["kp", "kd"],
    )
    assert texts(context, node._Node__remappings) == {
        "commands": "position_controller/commands",
        "kp_commands": "kp_controller/commands",
        "kd_commands": "kd_controller/commands",
        "imu": "i",
    }


def unitree_parameters(**arguments):
    context, node = describe("unitree.launch.py", policy="my bundles/walk", interface="lo", **arguments)
    return utilities.evaluate_parameters(context, node._Node__parameters)[0]


def test_unitree_passes_on_what_the_nodes_refusals_advise():
    parameters = unitree_parameters(motion_switcher="false", unlisted_motors="damp")
    assert (parameters["motion_switcher"], parameters["unlisted_motors"]) == (False, "damp")


@pytest.mark.parametrize("name", ["dryrun", "dry-run", "DRY_RUN", "dry_rum"])
def test_a_misspelt_dry_run_is_refused(name):
    with pytest.raises(InputError, match="Did you mean 'dry_run'"):
        unitree_parameters(**{name: "true"})


def test_an_undeclared_autostart_can_only_hold_the_robot_back():
    assert unitree_parameters(autostart="false")["autostart"] is False
    assert "autostart" not in unitree_parameters(autostart="true")


def test_values_keep_their_type_on_the_way_to_ros():
    parameters = unitree_parameters(dry_run="Y", record="1e3", state_rate="1e1")
    values = [parameters[name] for name in ("dry_run", "record", "state_rate", "policy")]
    assert values == [True, "./1e3", 10.0, "my bundles/walk"]
    with pytest.raises(InputError, match="dry_run: '~' is no value"):
        unitree_parameters(dry_run="~")
