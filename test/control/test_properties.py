"""The Supervisor under random inputs and requests."""

import copy
import math

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support.bundles import contract, random_states, write_bundle
from support.frames import PERIOD, Operator, make_frame, make_supervisor

from policy_runner.core.state import Event
from policy_runner.recorder.packing import pack, unpack

numbers = st.one_of(
    st.floats(-1, 1), st.sampled_from([math.nan, math.inf, -math.inf, 3e15, -1e300, 40.0, 2.5])
)
triples = st.tuples(numbers, numbers, numbers)
ages = st.sampled_from([0.0, 0.05, 0.2, math.inf])
faults = st.one_of(
    *(st.fixed_dictionaries({name: triples}) for name in ("joint_pos", "joint_vel", "angular_velocity")),
    st.fixed_dictionaries({"command": triples, "command_age": ages}),
    st.fixed_dictionaries({"orientation": st.none() | st.tuples(numbers, numbers, numbers, numbers)}),
    st.fixed_dictionaries({"joint_age": st.tuples(ages, ages, ages), "imu_age": ages}),
)
events = st.sampled_from(
    [
        *map(Event, ["stand", "start", "start", "start", "stop", "reset", "reset", "lie_down", "play"]),
        *(Event("switch", name) for name in ("walker", "dancer", "nobody")),
        *(Event("estop", value=value) for value in (0, 0, 1)),
        *(Event("overrun", value=value) for value in (1, 9)),
        *(Event("block", "rival", text) for text in ("", "", "a rival")),
    ]
)
TIMES = {"ramp_time": 0.04, "ramp_speed": 100.0, "blend_time": 0.06}


def same(a, b):
    rows = [tick.command and tick.command.rows.tobytes() for tick in (a, b)]
    return rows[0] == rows[1] and (a.mode, a.fault, a.policy, a.replies) == (
        b.mode,
        b.fault,
        b.policy,
        b.replies,
    )


@pytest.mark.filterwarnings("ignore:.*encountered in")
@pytest.mark.parametrize("guarded", [True, False])
def test_no_command_is_ever_non_finite_or_out_of_mode(walker, dancer, guarded):
    guards = {
        name: {"enabled": guarded} for name in ("values", "stale", "tilt", "joint_speed", "joint_range")
    }
    supervisor = make_supervisor(walker, dancer, guards=guards, **TIMES)
    fresh, modes_seen = copy.deepcopy(supervisor.save_state()), set()

    class Machine(RuleBasedStateMachine):
        @initialize(request=st.sampled_from(["start", "stand", None]))
        def begin(self, request):
            supervisor.restore_state(copy.deepcopy(fresh))
            self.time, self.mode, self.fault = 0.0, "passive", ""
            if request:
                self.tick([Event(request)])
                self.healthy(4)

        @rule(count=st.integers(1, 4))
        def healthy(self, count):
            for _ in range(count):
                self.tick([])

        @rule(events=st.lists(events, min_size=1, max_size=2), step=st.booleans())
        def request(self, events, step):
            self.tick(events, step=step)

        @rule(events=st.lists(events, max_size=1), change=faults)
        def disturb(self, events, change):
            self.tick(events, **change)

        def tick(self, events, **change):
            self.time += PERIOD
            tick = supervisor.tick(make_frame(self.time, events, **change))
            kinds, command = {event.kind for event in events}, tick.command
            modes_seen.add(tick.mode)
            if tick.mode == "passive":
                assert command is None and not tick.fault
                assert self.mode == "passive" or "reset" in kinds
            elif change.get("step", True):
                assert np.isfinite(command.rows).all()
                assert not guarded or np.abs(command.rows).max() <= 1e6
            if tick.mode == "damp":
                assert command.rows[1:].tolist() == [[0] * 3] * 3 + [[4] * 3]
            elif command is not None:
                assert command.kp.min() >= 20 and not tick.fault
            if self.fault and "reset" not in kinds:
                assert (tick.mode, tick.fault) == ("damp", self.fault)
            if self.mode in ("passive", "damp") and kinds.isdisjoint(("stand", "start")):
                assert tick.mode in ("passive", "damp")
            if self.mode in ("passive", "damp"):
                assert tick.mode != "run"
            self.mode, self.fault = tick.mode, tick.fault

    run_state_machine_as_test(Machine, settings=settings(max_examples=50, stateful_step_count=30))
    assert modes_seen == {"passive", "ramp", "stand", "run", "damp"}


def test_state_saved_at_any_tick_and_restored_gives_the_same_commands(walker, dancer):
    script = {
        1: "start",
        12: Event("switch", "dancer"),
        20: "stand",
        26: "start",
        33: Event("overrun", value=3),
    }
    script |= {34: Event("overrun", value=3), 37: "reset", 38: "start", 48: "stop"}
    frames = [
        make_frame(
            index * PERIOD,
            [script[index]] if index in script else [],
            joint_pos=state.joint_pos,
            joint_vel=state.joint_vel,
            orientation=state.orientation_xyzw,
            command=(2.0, 0.1, 0.2) if index % 7 == 0 else (math.nan, 0, 0),
            command_age=0.0,
        )
        for index, state in enumerate(random_states(52))
    ]
    original, restored = (make_supervisor(walker, dancer, max_target_rate=3.0, **TIMES) for _ in range(2))
    history = [(original.save_state(), original.tick(frame)) for frame in frames]
    assert {tick.mode for _, tick in history} == {"passive", "ramp", "stand", "run", "damp"}
    for start, (state, _) in enumerate(history):
        restored.restore_state(state)
        assert all(same(restored.tick(frames[i]), history[i][1]) for i in range(start, len(frames))), start


def test_a_state_saved_in_a_run_holds_clocks_and_filters(tmp_path):
    clock = {
        "term": "gait_clock",
        "params": {"period": 0.7, "frequency_gain": 1, "restart": 0},
        "standing": 0,
    }
    data = contract(
        [clock, "velocity_command", "walking_flag", "target_error", "last_action"],
        command={"rate_limit": 3, "standing_below": 0.1},
        actions=[{"target": "accumulated_position", "scale": 0.1, "low_pass": 0.5, "rate_limit": 0.4}],
    )
    bundle = write_bundle(tmp_path, data, 12)
    first, second = Operator(bundle).run(), Operator(bundle)
    commands = np.repeat([[0.4, 0, 0.1], [0, 0, 0], [-0.3, 0.2, 0]], 12, axis=0)

    def targets(robot, command):
        tick = robot.tick(command=command, command_age=0.0)
        assert tick.mode == "run"
        return tick.command.position.tolist()

    saved, expected = [], []
    for command in commands:
        saved.append((first.time, pack(first.supervisor.save_state())))
        expected.append(targets(first, command))
    for split in range(0, len(commands), 5):
        second.time, state = saved[split]
        second.supervisor.restore_state(unpack(state))
        assert [targets(second, command) for command in commands[split:]] == expected[split:]
