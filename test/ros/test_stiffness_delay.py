"""The node on forward command controllers, which take their arrays in any order."""

import numpy as np
from support.bundles import DEFAULT_POSE, JOINTS


def test_kp_rises_a_tick_after_its_target_at_every_start_and_falls_at_once(ros, walker, tmp_path):
    output = {"output": "forward_command", "output_joints": list(JOINTS), "output_arrays": ["kp", "kd"]}
    with ros.open_rig(tmp_path, walker, **output, ramp_time=1.0) as rig:
        rig.targets = rig.listen(ros.Float64MultiArray, "commands")
        kp = rig.listen(ros.Float64MultiArray, "kp_commands")
        rig.wait(lambda: rig.node.count_publishers("kp_commands") and rig.node.count_publishers("commands"))
        rig.spin(0.5)
        for pose in (np.add(DEFAULT_POSE, 0.2), np.add(DEFAULT_POSE, -0.2)):  # it was moved while it was limp
            rig.healthy["joint_states"] = lambda pose=pose: ros.joint_state(pose)
            rig.request_stand()
            kp.clear()
            np.testing.assert_allclose(rig.step().data, pose, atol=0.02)
            assert not any(rig.wait(lambda: kp)[0].data)
            rig.step()
            assert all(rig.wait(lambda: kp[1:])[0].data)

            kp.clear()
            rig.call("stop")
            assert not any(rig.wait(lambda: kp)[0].data)
            assert rig.call("reset").success
