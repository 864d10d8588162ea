"""Many copies of the demo robot in MuJoCo, each with its own mass, friction, gains and delay."""

import copy
from importlib.resources import files

import mujoco
import numpy as np
from contract import DEFAULT_POSE, JOINTS, KD, KP, TICK
from mujoco import rollout

LEGS = ("FL", "FR", "RL", "RR")
SUBSTEPS = 4  # Coarser than the model's own step, and so 2.5 times as fast.
MAX_DELAY = 7  # In substeps: 35 ms.
FOOT_RADIUS = 0.022


def training_model() -> mujoco.MjModel:
    """The demo robot with the PD law in its actuators, which keeps Python out of the physics loop."""
    spec = mujoco.MjSpec.from_file(str(files("policy_runner") / "data/demo/quadruped.xml"))
    spec.compiler.discardvisual = True
    spec.option.timestep = TICK / SUBSTEPS
    if [motor.name for motor in spec.actuators] != list(JOINTS):
        raise ValueError("policy.yaml must list the joints in the order of the robot's motors.")
    for motor, kp, kd in zip(spec.actuators, KP, KD, strict=True):
        motor.forcerange = motor.ctrlrange
        motor.ctrlrange = (0, 0)
        motor.set_to_position(kp=kp, kv=kd)
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    for leg in LEGS:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_GEOM, objname=f"{leg}_foot"
        )
    return spec.compile()


def varied(nominal: mujoco.MjModel, rng: np.random.Generator) -> mujoco.MjModel:
    model = copy.copy(nominal)
    model.geom_friction[:, 0] = rng.uniform(0.5, 1.25)
    model.body("base").mass += rng.uniform(-1.0, 2.0)
    model.body("base").ipos += rng.uniform(-0.015, 0.015, 3)
    strength = rng.uniform(0.9, 1.1, (model.nu, 1))
    model.actuator_gainprm *= strength
    model.actuator_biasprm *= strength
    return model


class Robots:
    """Every array has one row a robot. Units are SI, and the arrays of `reset` are views into `state`."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        nominal = training_model()
        self.rng = rng
        self.models = [varied(nominal, rng) for _ in range(count)]
        self.data = mujoco.MjData(nominal)
        self.state = np.zeros((count, 1 + nominal.nq + nominal.nv))
        _, self.position, self.quat_wxyz, self.joint_pos, self.world_velocity, self.gyro, self.joint_vel = (
            np.split(self.state, [1, 4, 8, 20, 23, 26], axis=1)
        )
        self.feet = np.zeros((count, 4, 3))  # World frame, with z = 0 on the floor.
        self.delay = np.zeros(count, int)
        self.targets = np.zeros((count, MAX_DELAY + SUBSTEPS, 12))  # One a substep, oldest first.

    def reset(self, rows: np.ndarray) -> None:
        self.state[rows] = 0
        self.position[rows, 2] = self.rng.uniform(0.32, 0.35, len(rows))
        self.quat_wxyz[rows, 0] = 1
        self.joint_pos[rows] = DEFAULT_POSE + self.rng.uniform(-0.12, 0.12, (len(rows), 12))
        self.feet[rows] = 0
        self.targets[rows] = DEFAULT_POSE
        self.delay[rows] = self.rng.integers(0, MAX_DELAY + 1, len(rows))

    def step(self, target: np.ndarray) -> None:
        """Advance one policy tick. `target` [N, 12] reaches each robot's motors after its delay."""
        self.targets[:, :MAX_DELAY] = self.targets[:, SUBSTEPS:]
        self.targets[:, MAX_DELAY:] = target[:, None]
        due = MAX_DELAY - self.delay[:, None] + np.arange(SUBSTEPS)
        control = np.take_along_axis(self.targets, due[..., None], axis=1)
        states, sensors = rollout.rollout(self.models, self.data, self.state, control)
        self.state[:] = states[:, -1]
        self.feet = sensors[:, -1].reshape(-1, 4, 3) - (0, 0, FOOT_RADIUS)

    def in_body_frame(self, vector: np.ndarray) -> np.ndarray:
        w, axis = self.quat_wxyz[:, :1], self.quat_wxyz[:, 1:]
        twice = 2 * np.cross(vector, axis)
        return vector + w * twice + np.cross(twice, axis)
