"""Simulated runs with a real robot's sensor errors, which compare the estimated base velocity with MuJoCo's."""

import atexit
import math
import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import yaml

from policy_runner.bundle.folder import load_bundle
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core import rotations
from policy_runner.core.state import Event
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.robot_files.legs import find_legs
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT, Scenario
from support.corpus_bundles import POLICIES
from support.environment import CORPUS, ROOT, need_corpus
from support.frames import make_supervisor

ROBOTS = {name: policy.robot for name, policy in POLICIES.items()} | {
    "playground_g1": "g1_29dof_mjlab",
    "playground_apollo": "apollo",
    "holosoma_g1": "g1_29dof_mjlab",
    "booster_gym_t1": "t1_12dof",
    "asap_locomotion": "g1_29dof",
    "tron1_pointfoot": "tron1_pointfoot",
}
WHEELS = (
    "legs.feet={"
    + ", ".join(f"{leg}_foot_joint: [[0, 0, 0, 0.086]]" for leg in ("FL", "FR", "RL", "RR"))
    + "}"
)
SETTLING = 2.0  # s of a run that no figure counts


def robot_file(name):
    return CORPUS / "robots" / f"{ROBOTS[name]}.xml"


@cache
def bundle_with_legs(name, robot=None):
    """That corpus policy, exported with the legs of its own robot, or of the file `robot`."""
    source, example = need_corpus() / "policies" / name, ROOT / "examples" / name / "policy.yaml"
    scratch = Path(tempfile.mkdtemp(prefix="bundle-with-legs-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    options = ContractOptions(
        POLICIES[name].joints if name in POLICIES else None,
        settings=[WHEELS if name == "go2w_robot_lab" else "legs=true"],
    )
    configs = [example] if example.exists() else []
    export_bundle(ExportRequest(source, scratch / name, configs, [str(robot or robot_file(name))], options))
    return scratch / name


def demo_with_legs(parent):
    """The demo's bundle, with the legs of its robot."""
    folder = shutil.copytree(DEMO_POLICY, parent / "demo")
    pose = {name: joint.default for name, joint in load_bundle(folder).contract.joints.items()}
    legs = msgspec.json.decode(msgspec.json.encode(find_legs(DEMO_ROBOT, pose).legs))
    data = yaml.safe_load((folder / "policy.yaml").read_text()) | {"legs": legs}
    (folder / "policy.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return folder


class SensorErrors:
    """Gaussian noise on each sensor, and for a whole run an accelerometer bias, a tilt and each motor's gain."""

    def __init__(self, joints, seed):
        self._random = random = np.random.default_rng(seed)
        self._mean_random = np.random.default_rng([seed, 1])
        direction = random.uniform(0, 2 * math.pi)
        self._tilt = rotations.from_euler(*np.radians([math.cos(direction), math.sin(direction), 0.0]))
        self._bias = random.choice([-0.1, 0.1], 3)
        self.gains = random.uniform(0.8, 1.2, joints)

    def measure(self, true):
        noise, joints, mean = self._random.normal, len(true.joint_pos), true.mean_acceleration
        return replace(
            true,
            joint_pos=true.joint_pos + noise(0, 0.001, joints),
            joint_vel=true.joint_vel + noise(0, 0.3, joints),
            orientation=rotations.multiply(true.orientation, self._tilt),
            angular_velocity=(true.angular_velocity + noise(0, 0.02, 3)).tolist(),
            acceleration=(true.acceleration + self._bias + noise(0, 0.3, 3)).tolist(),
            # The noise of the mean of four samples. No robot here has fewer in a tick.
            mean_acceleration=mean and (mean + self._bias + self._mean_random.normal(0, 0.15, 3)).tolist(),
        )


@dataclass
class Walk:
    upright: bool
    cause: str
    true: np.ndarray  # [N, 3], after SETTLING
    estimated: np.ndarray
    ticks: list  # (frame, the command before it) of the whole run

    @property
    def error(self):
        """RMS of x, y and z."""
        return np.sqrt(np.mean((self.estimated - self.true) ** 2, axis=0))


def walk(
    bundle, robot, command, seconds, *, closed=True, seed=0, slope=0.0, friction=None, rope=False, **scenario
):
    """With `closed`, the policy gets the estimate. Otherwise it gets the truth, and an estimator only watches.

    `slope` is uphill, in degrees. On a `rope` the robot hangs in the air, and swings.
    """
    from policy_runner.sim.local import local_loop

    guards = {name: {"enabled": not rope} for name in ("tilt", "joint_speed", "joint_range", "targets")}
    supervisor = make_supervisor(
        bundle, ramp_time=0.2, base_velocity="estimate" if closed else "odom", guards=guards
    )
    watcher = RobotSpec(supervisor.policies, base_velocity="estimate").make_estimator()
    errors = SensorErrors(len(supervisor.robot.joint_names), seed)
    with local_loop(
        supervisor, Scenario(robot=str(robot), command=list(command), seconds=seconds, **scenario)
    ) as loop:
        world, model = loop.world, loop.world.robot.model
        world.average_accelerometer()
        if friction:
            model.geom_friction[:, 0] = friction
        if rope:
            _hang(world.robot)
        sense, receive, truth = world.sense, world.receive, []

        def sense_with_errors():
            # Leaning gravity makes the floor a slope. It comes on over the first second.
            lean = rotations.from_euler(0.0, -math.radians(slope) * min(world.run_time, 1.0), 0.0)
            model.opt.gravity[:] = np.multiply(9.81, rotations.projected_gravity(lean))
            true = sense()
            truth.append(true.linear_velocity)
            return errors.measure(replace(true, orientation=rotations.multiply(lean, true.orientation)))

        world.sense = sense_with_errors
        world.receive = lambda rows: receive(np.vstack([rows[:2], rows[2:] * errors.gains]))
        events, sent, ticks, pairs = [Event("start")], None, [], []
        while world.run_time < seconds - 1e-6 and (rope or not world.done):
            frame, tick = loop.tick(events)
            if tick.mode not in ("ramp", "run"):
                return Walk(False, tick.fault or supervisor.why_not_ready(frame), *_columns(pairs), ticks)
            estimate = tick.base_velocity if closed else watcher.update(frame, sent)
            ticks.append((frame, sent))
            events, sent = [], tick.command.rows
            if world.run_time > SETTLING:
                pairs.append((truth[-1], estimate))
        outcome = world.outcome()
    return Walk(rope or outcome.upright, outcome.cause, *_columns(pairs), ticks)


def _columns(pairs):
    return np.array(pairs or np.full((1, 2, 3), np.nan)).transpose(1, 0, 2)


def _hang(robot):
    """An elastic band from above the base, as simulators of humanoids have it."""
    data, body, mass, step = robot.data, robot.base.body, robot.base.mass, robot.step
    lever, stiffness = np.array([0.0, 0.0, 0.4 * robot.standing_height]), 30 * mass
    hook = robot.position + lever + [0, 0, 1.5 + 9.81 * mass / stiffness]
    robot.model.opt.disableflags |= 1 << 4  # no contacts, so the floor is out of reach
    length = None

    def step_on_the_band(command, steps):
        nonlocal length
        for _ in range(steps):
            point = data.xpos[body] + data.xmat[body].reshape(3, 3) @ lever
            before, length = length, np.linalg.norm(hook - point)
            stretching = (length - (before or length)) / robot.timestep
            force = max(0.0, stiffness * (length - 1.5) + 3 * mass * stretching) * (hook - point) / length
            (x, y, z), (fx, fy, fz) = point - data.xipos[body], force
            data.xfrc_applied[body] = fx, fy, fz, y * fz - z * fy, z * fx - x * fz, x * fy - y * fx
            step(command, 1)

    robot.step = step_on_the_band
