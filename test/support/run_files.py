"""A small policy's run, recorded by a plain NumPy loop."""

import numpy as np
import onnxruntime

from support.bundles import DEFAULT_POSE, JOINTS

TERMS = ["angular_velocity", "joint_pos_rel", {"term": "joint_vel", "scale": 0.05}, "last_action"]
ROWS = 30


def record(bundle, path, rows=ROWS, accumulate=False):
    """Two frames, oldest first. The sensors list the joints backwards."""
    rng, session = np.random.default_rng(0), onnxruntime.InferenceSession(bundle / "policy.onnx")
    gyro, q, dq = rng.normal(0, 0.5, (3, rows, 3))
    frames, obs, actions = [], [], [np.zeros(3)]
    for k in range(rows):
        frames.append(np.concatenate([gyro[k], q[k] - DEFAULT_POSE, 0.05 * dq[k], actions[-1]]))
        obs.append(np.concatenate([frames[max(k - 1, 0)], frames[k]]).astype(np.float32))
        actions.append(session.run(["actions"], {"obs": obs[-1][None]})[0][0])
    targets = DEFAULT_POSE + 0.25 * (np.cumsum(actions[1:], axis=0) if accumulate else np.array(actions[1:]))
    per_joint = {"joint_pos": q[:, ::-1], "joint_vel": dq[:, ::-1], "joint_target": targets[:, ::-1]}
    rest = {"t": np.arange(rows) * 0.02, "imu_gyro": gyro, "obs": obs, "action": actions[1:], "kp": 20}
    np.savez(path, joint_names=JOINTS[::-1], **per_joint, **rest)
    return path
