"""The policy node, for a robot whose driver is already running."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from policy_runner.ros.launching import ROBOT_PARAMETERS, declare_arguments, given, node

PARAMETERS = {
    **ROBOT_PARAMETERS,
    "autostart": "Start as soon as every check passes, without a call to ~/start.",
    "use_sim_time": "Follow /clock.",
}
TOPICS = ("joint_states", "imu", "cmd_vel", "odom", "estop", "joint_targets", "joint_gains")


def start(context):
    arguments = context.launch_configurations
    parameters = given(context, ["policy", *PARAMETERS])
    remappings = [(topic, arguments[topic]) for topic in TOPICS if arguments[topic]]
    return [node(context, "policy_node", parameters, arguments["params_file"], remappings=remappings)]


def generate_launch_description():
    others = {
        "params_file": "A parameter file, such as a copy of config/policy_runner.yaml. Arguments win over it.",
        "namespace": "The robot's namespace.",
        **{topic: f"The topic to use for {topic}." for topic in TOPICS},
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument("policy", description="The bundle's folder."),
            *declare_arguments({**PARAMETERS, **others}),
            OpaqueFunction(function=start),
        ]
    )
