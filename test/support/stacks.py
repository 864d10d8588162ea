"""Made-up training stacks: a plain loop from sensors to targets that shares no code with the package."""

import math
from collections import deque

import numpy as np
from onnx.helper import make_node

from policy_runner import Policy, RobotState
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from support.bundles import save_model

WALK = [(0, (0.5, 0, 0)), (100, (0.3, 0.2, -0.15)), (150, (0.1, -0.1, 0.18))]
STOP = [(0, (0.5, 0, 0)), (60, (0, 0, 0)), (137, (0.3, 0, 0.2))]
FRESH = [
    (0, (0.2, 0.3, 0.1)),
    (23, (0, 0, 0)),
    (71, (-0.4, 0.1, -0.2)),
    (90, (0, 0, 0)),
    (131, (0.3, -0.2, 0.3)),
]


def rotation(roll, pitch, yaw):
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a), math.sin(a)) for a in (roll, pitch, yaw))
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    return np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]) @ about_y @ about_x


def quaternion_wxyz(roll, pitch, yaw):
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    return [
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    ]


class Stack:
    """A small quadruped policy. Change its attributes, or take `Stack.random(seed)`.

    A term is a dict: `name`, and optionally `pick`, `scale`, `offset`, `clip`, `scale_first` and `value`.
    `groups` is a list of (terms, ages, "term" or "frame", "zeros" or "first").
    """

    def __init__(self, joints=6):
        self.rate = 50.0
        self.names = [f"joint_{i}" for i in range(joints)]
        self.default = np.round(np.linspace(-0.6, 0.9, joints), 2)
        self.driven = list(range(joints))[::-1]
        self.wheels = []
        self.hold = self.default.copy()
        self.action_scale = np.full(joints, 0.25)
        self.action_clip = None
        self.mode = "position"
        self.low_pass = 1.0
        self.target_rate = None
        self.command_rate = None
        self.tilt = 0.1
        self.clock = {"hertz": 1.25, "gain": 0.0, "start": 0, "feet": [0.0], "shows": None, "then": "runs on"}
        self.terms = [
            {"name": "gyro", "scale": 0.25},
            {"name": "gravity"},
            {"name": "command", "scale": np.array([2, 2, 0.25])},
            {"name": "q_rel", "pick": self.driven},
            {"name": "dq", "pick": self.driven, "scale": 0.05},
            {"name": "action"},
        ]
        self.groups = [(self.terms, [0], "term", "first")]

    @classmethod
    def random(cls, seed):
        rng = np.random.default_rng(seed)

        def one_of(*choices):
            return choices[rng.integers(len(choices))]

        count = int(rng.integers(4, 11))
        self = cls(count)
        self.rate = one_of(50.0, 50.0, 100.0, 1 / 0.012, 83.0, 30.0)
        self.tilt = one_of(0.02, 0.1, 0.4)
        self.default = np.round(rng.uniform(-1.5, 1.5, count), one_of(1, 2, 3)) * (rng.random(count) < 0.7)
        order = rng.permutation(count).tolist()
        self.driven = order[: count - one_of(0, 0, 2)]
        self.wheels = self.driven[-2:] if rng.random() < 0.2 else []
        self.hold = self.default + one_of(0.0, 0.3)
        self.action_scale = one_of(
            np.full(count, 0.25), rng.choice([0.125, 0.5, -0.25], count), rng.uniform(0.1, 0.6, count)
        )
        self.action_clip = one_of(None, None, 0.5)
        self.mode = one_of(*["position"] * 6, "relative", "accumulated")
        self.low_pass = one_of(1.0, 1.0, 1.0, 0.8, 0.2) if self.mode == "position" else 1.0
        self.command_rate = one_of(None, None, None, 1.0, 2.5)
        shows = one_of(None, "zeros", 0.0, 0.5)
        self.clock = {
            "hertz": one_of(1.0, 1.5, 1 / 0.64, 1 / 0.7, 1 / 0.9),
            "gain": one_of(0.0, 0.0, 0.0, 0.5),
            "start": one_of(0, 1, 2),
            "feet": one_of([0.0], [0.0, 0.5], [0.38, 0.88], [0.0, 0.5, 0.5, 0.0]),
            "shows": shows,
            "then": "runs on" if shows is None else one_of("runs on", "pauses", "restarts"),
        }
        seen = one_of(order, order, self.driven, rng.permutation(count).tolist())

        def some(size):
            return one_of(None, None, None, rng.permutation(size)[: rng.integers(1, size + 1)].tolist())

        def scale(size):
            return one_of(1.0, 0.25, 2.0, rng.choice([0.1, 0.5, -1.0, 3.0], size))

        spin = {"name": "gyro", "pick": some(3), "scale": one_of(1.0, 0.25, 0.2)}
        position = {"name": one_of("q_rel", "q_rel", "q"), "pick": seen, "scale": scale(len(seen))}
        position["scale"] = position["scale"] * np.array([joint not in self.wheels for joint in seen])
        speed = {"name": "dq", "pick": seen, "scale": one_of(1.0, 0.05, 0.1)}
        speed |= one_of({}, {}, {"clip": 2.0}, {"clip": 2.0 * speed["scale"], "scale_first": True})
        attitude = one_of(
            {"name": "gravity", "pick": some(3)}, {"name": "euler", "pick": some(3)}, {"name": "quat"}
        )
        command = {"name": "command", "scale": scale(3), "pick": one_of(None, None, [2, 0, 1])}
        optional = [
            {"name": "action", "scale": one_of(1.0, 1.0, 0.25)},
            {"name": "action"},
            {"name": "clock", "pick": rng.permutation(2 * len(self.clock["feet"])).tolist()},
            {"name": "clock"},
            {"name": "velocity", "scale": 2.0, "pick": some(3)},
            {"name": "accel", "scale": 0.1, "offset": np.array([0, 0, 9.81])},
            {"name": "flag"},
            {"name": "constant", "value": one_of([1.56], [0.0, 0.3, 1.0], [0.0, 0.0])},
            {"name": "target", "pick": [joint for joint in self.driven if joint not in self.wheels]},
        ]
        chosen = {term["name"]: term for term in optional if rng.random() < 0.35}
        terms = [spin, position, speed, attitude, command, *chosen.values()]
        self.terms = terms = [terms[i] for i in rng.permutation(len(terms))]

        length, stride = one_of(2, 3, 5, 15, 66), one_of(1, 1, 1, 2, 5)
        ages = list(range(0, length * stride, stride) if length < 15 else range(length))[:: one_of(1, -1)]
        layout, fill = one_of("term", "frame"), one_of("zeros", "first")
        self.groups = one_of(
            [(terms, [0], layout, fill)],
            [(terms, ages, layout, fill)],
            [(terms, ages, layout, fill)],
            [(terms, [0], layout, fill), (terms[1:], [age + 1 for age in ages], layout, fill)],
            [(terms[:2], [0], layout, fill), (terms[2:], ages, layout, fill)],
            [([term], ages[ages.index(0) :][:n] or [0], "term", fill) for n, term in enumerate(terms)],
        )
        return self

    def sensors(self, commands, rows=200, seed=0, from_rest=True):
        """Smooth random motion whose gyro and velocity are those of its orientation and position."""
        rng = np.random.default_rng(seed)
        t, count = np.arange(rows) / self.rate, len(self.names)

        def waves(size):
            hertz, phase = rng.uniform(0.3, 3.0, (2, 4, size)) * [[[1]], [[2]]]
            return lambda t: np.sin(math.tau * hertz * np.reshape(t, (-1, 1, 1)) + phase).sum(axis=1) / 2

        joints, angles, place = waves(count), waves(3), waves(3)
        heading = 0.0 if from_rest else 0.8

        def euler(t):
            return (
                angles(t) * [self.tilt, self.tilt, 0.2]
                + np.outer(t * self.rate / rows, [0, 0, 1.2])
                + [0, 0, heading]
            )

        turns, later = ([rotation(*row) for row in euler(t + dt)] for dt in (0, 1e-6))
        spins = [(a.T @ b) / 1e-6 for a, b in zip(turns, later, strict=True)]
        swing = np.array([0.3 if joint in self.driven else 0.005 for joint in range(count)])
        speed = 0.05 * (place(t + 1e-6) - place(t)) / 1e-6
        arrays = {
            "joint_pos": self.default + swing * (joints(t) - from_rest * joints(0.0)),
            "joint_vel": swing
            * (joints(t + 1e-6) - joints(t))
            / 1e-6
            * (t > 0 if from_rest else t >= 0)[:, None],
            "imu_quat_wxyz": [quaternion_wxyz(*row) for row in euler(t)],
            "imu_gyro": [(spin[2, 1], spin[0, 2], spin[1, 0]) for spin in spins],
            "imu_accel": waves(3)(t) + np.array([0, 0, 9.81]),
            "base_lin_vel": [turn.T @ v for turn, v in zip(turns, speed, strict=True)],
            "base_pos": 0.05 * place(t),
            "command": [
                [command for start, command in commands if start <= row % 200][-1] for row in range(rows)
            ],
            "t": t,
        }
        return {key: np.array(array, np.float32) for key, array in arrays.items()}

    def record(self, commands=WALK, rows=200, seed=0, from_rest=True, sensors=None, model=None):
        """The arrays of a run file. `model` takes the observation and gives the action."""
        sensors = sensors or self.sensors(commands, rows, seed, from_rest)
        depth = 1 + max(max(ages) for _, ages, _, _ in self.groups)
        frames, log = deque(maxlen=depth), []
        action, command = np.zeros(len(self.driven), np.float32), np.zeros(3)
        target, speeds = self.default.copy(), np.zeros(len(self.names))
        phase = self.clock["start"] * self.clock["hertz"] / self.rate
        for row in range(len(sensors["t"])):
            now = {key: array[row] for key, array in sensors.items()}
            reach = self.command_rate / self.rate if self.command_rate else np.inf
            command = command + np.clip(now["command"] - command, -reach, reach)
            frames.appendleft(self._signals(now, command, action, target, phase))
            phase = self._next_phase(phase, np.linalg.norm(command))
            obs = self._observation(frames)
            raw = model(obs) if model else np.tanh(obs @ self.weights(len(obs)))
            action = np.clip(raw, -self.action_clip, self.action_clip) if self.action_clip else raw
            target, speeds = self._targets(action, now["joint_pos"], target, speeds)
            log.append((obs, raw, target, speeds))
        columns = (np.array(column, np.float32) for column in zip(*log, strict=True))
        kp = [0.0 if joint in self.wheels else 20.0 + joint for joint in range(len(self.names))]
        return (
            sensors
            | dict(zip(("obs", "action", "joint_target", "joint_velocity_target"), columns, strict=True))
            | {"joint_names": self.names, "kp": np.float32(kp), "kd": np.full(len(kp), 0.6, np.float32)}
        )

    def weights(self, width):
        """Small enough that the loop through the last action forgets rounding."""
        if getattr(self, "_weights", np.zeros(0)).shape[:1] != (width,):
            shape = width, len(self.driven)
            self._weights = (
                np.random.default_rng(1).normal(0, 0.6 / math.sqrt(width), shape).astype(np.float32)
            )
        return self._weights

    def _signals(self, now, command, action, target, phase):
        w, x, y, z = now["imu_quat_wxyz"]
        walking, clock = np.linalg.norm(command) >= 0.01, self.clock
        angles = [
            math.tau * (phase + foot if walking or clock["shows"] in (None, "zeros") else clock["shows"])
            for foot in clock["feet"]
        ]
        signals = {
            "gyro": now["imu_gyro"],
            "velocity": now["base_lin_vel"],
            "accel": now["imu_accel"],
            "gravity": [2 * (w * y - x * z), -2 * (y * z + w * x), 1 - 2 * (w * w + z * z)],
            "euler": [
                np.arctan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z),
                np.arcsin(2 * (w * y - z * x)),
                np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z),
            ],
            "quat": [w, x, y, z],
            "command": command,
            "flag": [walking],
            "q": now["joint_pos"],
            "q_rel": now["joint_pos"] - self.default.astype(np.float32),
            "dq": now["joint_vel"],
            "action": action,
            "target": target,
            "clock": np.concatenate([np.cos(angles), np.sin(angles)])
            * (walking or clock["shows"] != "zeros"),
        }
        frame = {}
        for term in self.terms:
            value = np.float32(
                term["value"]
                if "value" in term
                else term["of"](now)
                if "of" in term
                else signals[term["name"]]
            )
            value = (value if term.get("pick") is None else value[term["pick"]]) - np.float32(
                term.get("offset", 0)
            )
            scale, clip = np.float32(term.get("scale", 1)), term.get("clip", np.inf)
            is_first = term.get("scale_first")
            frame[id(term)] = (
                np.clip(value * scale, -clip, clip) if is_first else np.clip(value, -clip, clip) * scale
            )
        return frame

    def _next_phase(self, phase, norm):
        clock = self.clock
        if norm >= 0.01:
            return phase + min(clock["hertz"] + clock["gain"] * norm, clock.get("most", np.inf)) / self.rate
        return {"runs on": phase + clock["hertz"] / self.rate, "pauses": phase, "restarts": 0.0}[
            clock["then"]
        ]

    def _observation(self, frames):
        parts = []
        for terms, ages, layout, fill in self.groups:
            pairs = [(term, age) for term in terms for age in ages]
            for term, age in pairs if layout == "term" else [(term, age) for age in ages for term in terms]:
                value = frames[age if age < len(frames) else -1][id(term)]
                parts.append(
                    value if age < len(frames) or fill == "first" else np.zeros(len(value), np.float32)
                )
        return np.concatenate(parts).astype(np.float32)

    def _targets(self, action, position, previous, speeds):
        target, speeds = self.hold.copy(), speeds.copy()
        for value, joint in zip(action, self.driven, strict=True):
            if joint in self.wheels:
                target[joint], speeds[joint] = self.default[joint], 5.0 * value
                continue
            origin = {"position": self.default, "relative": position, "accumulated": previous}[self.mode][
                joint
            ]
            step = self.low_pass * (origin + self.action_scale[joint] * value - previous[joint])
            reach = self.target_rate / self.rate if self.target_rate else np.inf
            target[joint] = previous[joint] + np.clip(step, -reach, reach)
        return target, speeds

    def save_model(self, path, width):
        nodes = [make_node("MatMul", ["obs", "weights"], ["sum"]), make_node("Tanh", ["sum"], ["actions"])]
        save_model(
            path,
            nodes,
            {"obs": [1, width]},
            {"actions": [1, len(self.driven)]},
            {"weights": self.weights(width)},
        )
        return path

    def export(self, folder, *runs, source=None, settings=(), **options):
        """Export from these runs' arrays into `folder/bundle`. By default: a walk, and a walk with a stop."""
        runs = runs or (self.record(WALK), self.record(STOP, seed=1))
        paths = [folder / f"run{number}.npz" for number in range(len(runs))]
        for path, arrays in zip(paths, runs, strict=True):
            np.savez(path, **arrays)
        source = source or self.save_model(folder / "model.onnx", runs[0]["obs"].shape[1])
        contract = ContractOptions(settings=settings)
        return export_bundle(
            ExportRequest(source, folder / "bundle", runs=paths, contract=contract, force=True, **options)
        )


def largest_target_error(bundle, run):
    """Of `Policy` on a run's sensors, against its position and velocity targets and its gains."""
    policy, names = Policy.load(bundle), list(run["joint_names"])
    order = [names.index(name) for name in policy.joint_names]
    assert sorted(order) == list(range(len(names)))
    errors = []
    for row in range(len(run["t"])):
        state = RobotState(
            joint_pos=run["joint_pos"][row, order],
            joint_vel=run["joint_vel"][row, order],
            orientation_xyzw=run["imu_quat_wxyz"][row, [1, 2, 3, 0]],
            angular_velocity=run["imu_gyro"][row],
            linear_velocity=run["base_lin_vel"][row],
            linear_acceleration=run["imu_accel"][row] if "imu_accel" in run else None,
        )
        inputs = {name: run[name][row] for name in policy.needs.inputs}
        out = policy.step(state, run["command"][row] if policy.needs.command else None, inputs=inputs)
        errors += [
            out.position - run["joint_target"][row, order],
            out.velocity - run["joint_velocity_target"][row, order],
            out.kp - run["kp"][order],
            out.kd - run["kd"][order],
        ]
    return np.abs(errors).max()
