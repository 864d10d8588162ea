"""The policy node and a MuJoCo robot, on this machine only. With no arguments, the demo."""

from contextlib import ExitStack

from launch import LaunchDescription
from launch.actions import LogInfo, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnShutdown

from policy_runner.core.files import DATA_DIR
from policy_runner.ros.isolation import isolated_environment
from policy_runner.ros.launching import declare_arguments, given, node
from policy_runner.sim.graphics import has_display

DEMO_POLICY = DATA_DIR / "demo" / "policy"
SHARED = {
    "policy": "The bundle's folder. Default: the demo's.",
    "policies": "More bundles to switch to, as [a, b].",
    "base_velocity": "Where the base's linear velocity comes from: odom, or estimate from legs and IMU.",
}
SIMULATOR = {
    "robot": "The MJCF file. Default: the demo quadruped.",
    "command": "A command to send, as [vx, vy, wz]. Default: none, so that teleop can.",
    "seconds": "How long the policy runs. Default: until stopped.",
    "tour": "Walk, turn, stop and lie down. Default: true if no policy, command or seconds is given.",
    "harness": "Hold the base until the policy's first tick. Default: true, except on the tour.",
    "lock_step": "Wait for each command, on sim time. Default: true; false is real time.",
    "viewer": "Open the MuJoCo viewer. Default: if there is a display.",
    "video": "Write the run to this .mp4 or .gif file.",
}
CONTROLLER = {
    "autostart": "Start without a call to ~/start. Default: true.",
    "record": "A folder that gets a recording of the whole run.",
}
OTHERS = {
    "params_file": "A parameter file for the policy node. Arguments win over it.",
    "namespace": "The robot's namespace.",
    "domain_id": "The ROS domain. Default: a free one, never the shell's, where a real robot may listen.",
}


def start(context):
    stack = ExitStack()
    environment = stack.enter_context(isolated_environment())
    environment["ROS_DOMAIN_ID"] = context.launch_configurations["domain_id"] or environment["ROS_DOMAIN_ID"]

    chosen = given(context, [*SHARED, *SIMULATOR])
    tour = chosen.get("tour", chosen.keys().isdisjoint(("policy", "command", "seconds")))
    simulator = {"tour": tour, "harness": not tour, "lock_step": True, "viewer": has_display(), **chosen}
    controller = {"policy": str(DEMO_POLICY), "autostart": True, "use_sim_time": simulator["lock_step"]}
    controller |= given(context, [*SHARED, *CONTROLLER])
    params_file = context.launch_configurations["params_file"]
    return [
        LogInfo(msg=f"To join this simulation: export ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']}"),
        node(context, "sim_node", simulator, env=environment),
        node(context, "policy_node", controller, params_file, env=environment),
        RegisterEventHandler(OnShutdown(on_shutdown=lambda *_: stack.close())),
    ]


def generate_launch_description():
    arguments = declare_arguments({**SHARED, **SIMULATOR, **CONTROLLER, **OTHERS})
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
