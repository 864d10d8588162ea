"""The policy node, feeding controllers that are already running under a controller manager."""

from pathlib import Path

from launch import LaunchDescription, logging
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from policy_runner.interfaces.controllers_file import controller_warnings, read_controllers
from policy_runner.ros.launching import ROBOT_PARAMETERS, declare_arguments, given, node

REQUIRED = {
    "policy": "The bundle's folder.",
    "controllers_file": "The controller manager's parameter file, which gives the joint order.",
    "position_controller": "The forward command or joint trajectory controller that gets the targets.",
}
ARRAYS = ("velocity", "effort", "kp", "kd")
PARAMETERS = {
    "position_only": "Accept that without kp_controller and kd_controller nothing can damp.",
    **ROBOT_PARAMETERS,
    "use_sim_time": "Follow /clock.",
}
TOPICS = ("joint_states", "imu", "cmd_vel", "odom", "estop")


def start(context):
    arguments = context.launch_configurations
    controllers = {
        array: name for array in ("position", *ARRAYS) if (name := arguments[f"{array}_controller"])
    }
    file = Path(arguments["controllers_file"]).expanduser()
    parameters, remappings = read_controllers(file, controllers)
    for warning in controller_warnings(file, controllers["position"]):
        logging.get_logger("policy_runner").warning(warning)
    parameters |= given(context, ["policy", *PARAMETERS])
    remappings += [(topic, arguments[topic]) for topic in TOPICS if arguments[topic]]
    return [node(context, "policy_node", parameters, arguments["params_file"], remappings=remappings)]


def generate_launch_description():
    others = {
        **{f"{array}_controller": f"The forward command controller for {array}, if any." for array in ARRAYS},
        "params_file": "A parameter file for the policy node. Arguments win over it.",
        "namespace": "The robot's namespace, which the controllers share.",
        **{topic: f"The topic to use for {topic}." for topic in TOPICS},
    }
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, description=text) for name, text in REQUIRED.items()),
            *declare_arguments({**PARAMETERS, **others}),
            OpaqueFunction(function=start),
        ]
    )
