"""The policy node on a Unitree robot's own network: Cyclone DDS, on one interface."""

import os
import socket
from xml.sax.saxutils import quoteattr

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction

from policy_runner.core.errors import InputError, suggest
from policy_runner.ros.launching import ROBOT_PARAMETERS, declare_arguments, given, node

PARAMETERS = {
    "robot": "The preset, such as go2 or g1, or a preset file. Default: the bundle's.",
    **ROBOT_PARAMETERS,
    "command_rate": "Repeat the last command between ticks at this rate, Hz. Unitree's examples use 500.",
    "state_rate": "Also publish joint_states and imu at this rate, Hz, for RViz, TF and bags.",
    "unlisted_motors": "What happens if the bundle leaves out motors: refuse, or damp to let them hang.",
    "motion_switcher": "Ask the robot whether its built-in controller is active. Default: true.",
}
OTHERS = {
    "max_command": "[vx, vy, wz] at the remote's full stick, m/s and rad/s. Default: the trained range.",
    "params_file": "A parameter file, such as a copy of config/unitree.yaml. Arguments win over it.",
}


def cyclone_environment(interface):
    known = [name for _, name in socket.if_nameindex()]
    if interface not in known:
        raise InputError(f"interface: this machine has no '{interface}'. {suggest(interface, known)}")
    return {
        "RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp",
        "CYCLONEDDS_URI": "<CycloneDDS><Domain><General><Interfaces>"
        f"<NetworkInterface name={quoteattr(interface)}/>"
        "</Interfaces></General></Domain></CycloneDDS>",
    }


def start(context):
    arguments = context.launch_configurations
    environment = cyclone_environment(arguments["interface"])
    exports = " ".join(f"{name}='{value}'" for name, value in environment.items())
    notes = [f"To reach this node from another shell: export {exports}"]
    if (domain := os.environ.get("ROS_DOMAIN_ID", "")) not in ("", "0"):
        notes.append(f"ROS_DOMAIN_ID is {domain}, but a real robot is on domain 0")
    parameters = {**given(context, ["policy", *PARAMETERS]), "output": "unitree"}
    parameters |= {f"remote.{name}": value for name, value in given(context, ["max_command"]).items()}
    return [
        *(LogInfo(msg=note) for note in notes),
        node(context, "policy_node", parameters, arguments["params_file"], additional_env=environment),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("policy", description="The bundle's folder."),
            DeclareLaunchArgument("interface", description="The network interface that the robot is on."),
            *declare_arguments({**PARAMETERS, **OTHERS}),
            OpaqueFunction(function=start),
        ]
    )
