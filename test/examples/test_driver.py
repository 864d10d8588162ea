"""The node against the example driver, in real time."""

import subprocess
import sys

import numpy as np
from support.environment import ROOT
from support.frames import make_supervisor

from policy_runner.sim.scenario import DEMO_POLICY

REST, DEFAULT = np.tile([0.0, 1.2, -2.2], 4), np.tile([0.0, 0.8, -1.5], 4)
SPRING, STAND_KP = 3.0, 60.0


def test_the_driver_applies_gains_by_name_and_damps_on_a_stop_and_on_silence(ros, tmp_path):
    with ros.open_graph(tmp_path) as graph:
        command = ["timeout", "200", sys.executable, ROOT / "examples" / "driver.py"]
        driver = graph.stack.enter_context(subprocess.Popen(command, env=graph.environment))
        graph.stack.callback(driver.terminate)
        # The watchdog would damp in the driver's place, and a busy machine must not be a fault.
        off = {f"{name}__enabled": False for name in ("watchdog", "guards__stale", "guards__overrun")}
        backwards = list(make_supervisor(DEMO_POLICY).robot.joint_names)[::-1]
        node = graph.start("policy_node", policy=DEMO_POLICY, output_joints=backwards, ramp_time=0.2, **off)
        states = graph.listen(ros.JointState, "joint_states", 1)

        def reaches(pose, tolerance):
            graph.wait(lambda: states and np.abs(np.subtract(states[-1].position, pose)).max() < tolerance)

        def stand():
            graph.wait(lambda: graph.spin(0.1) or graph.call_service("policy_runner/stand").success)
            reaches((STAND_KP * DEFAULT + SPRING * REST) / (STAND_KP + SPRING), 1e-4)

        stand()
        assert graph.call_service("policy_runner/stop").success
        reaches(REST, 0.4)
        assert graph.call_service("policy_runner/reset").success
        stand()
        node.process.kill()
        reaches(REST, 0.4)
        assert np.abs(states[-1].velocity).max() < 0.6  # it sinks: undamped, it would pass here at 5 rad/s
