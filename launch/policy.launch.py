"""The policy node, for a robot whose driver is already running."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from policy_runner.ros.launching import declare_arguments, given, node

PARAMETERS = {
    "policies": "More bundles to switch to, as [a, b].",
    "autostart": "Start as soon as every check passes, without a call to ~/start.",
    "dry_run": "Compute everything, but publish commands only under ~/debug/.",
    "threads": "Inference threads: a count, or auto.",
    "provider": "cpu, cuda, tensorrt or auto.",
    "base_velocity": "Where the base's linear velocity comes from: odom, or estimate from legs and IMU.",
    "record": "A folder that gets a recording of the whole run.",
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
