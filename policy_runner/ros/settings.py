"""The parameters of the two nodes, besides those of the Supervisor, the output and the extensions."""

from typing import Annotated, Literal

from policy_runner.core.typed import Record, doc


class RealtimeSettings(Record, frozen=True):
    """How the operating system schedules the node."""

    cpus: Annotated[
        list[Annotated[int, doc("cpu", ge=0)]], doc("The node is pinned to the CPUs in this list.")
    ] = []
    priority: Annotated[
        int, doc("The node asks for this SCHED_FIFO priority. 0 keeps normal scheduling.", ge=0, le=99)
    ] = 0
    lock_memory: Annotated[bool, doc("If true, the node locks its memory against swapping.")] = False


class WatchdogSettings(Record, frozen=True):
    """The process that damps the robot when the node cannot."""

    enabled: Annotated[
        bool, doc("If true, a second process damps the robot when the node dies or hangs.")
    ] = True
    timeout: Annotated[
        float,
        doc(
            "The watchdog damps the robot once the control thread is silent for this many seconds.",
            ge=0.02,
            le=60,
        ),
    ] = 0.1


class NodeSettings(Record, frozen=True):
    """What the policy node loads, and how its loop runs."""

    policy: Annotated[str, doc("The node runs the bundle in this folder. It is required.")] = ""
    policies: Annotated[list[str], doc("The node can switch to the bundles in this list of folders.")] = []
    autostart: Annotated[
        bool, doc("If true, the policy starts by itself, once, when every check passes.")
    ] = False
    dry_run: Annotated[
        bool, doc("If true, commands are published only under `~/debug/`, so nothing moves.")
    ] = False
    threads: Annotated[
        Annotated[int, doc("threads", ge=0, le=256)] | Literal["auto"],
        doc(
            "Inference uses this many threads. 0 takes one per 16 MB of model, and `auto` times the "
            "candidates."
        ),
    ] = 0
    provider: Annotated[
        Literal["cpu", "cuda", "tensorrt", "auto"],
        doc("Inference runs on this onnxruntime provider: `cpu`, `cuda`, `tensorrt` or `auto`."),
    ] = "cpu"
    provider_fallback: Annotated[
        bool, doc("If true, the node accepts another provider when the chosen one is unavailable.")
    ] = False
    background: Annotated[
        bool | Literal["auto"],
        doc(
            "If true, the model runs off the control thread. `auto` does that for chunk models that take over "
            "half a period."
        ),
    ] = "auto"
    trigger: Annotated[
        Literal["sample", "clock"],
        doc(
            "A tick begins on the joint `sample` nearest its deadline (fresher), or by the `clock` "
            "(steadier)."
        ),
    ] = "sample"
    loop: Annotated[
        Literal["direct", "executor"],
        doc("The control loop uses rclpy's wait set (`direct`), or its slower executor (`executor`)."),
    ] = "direct"
    deadline_periods: Annotated[
        float,
        doc(
            "The command topic offers a DDS deadline of this many control periods. 0 offers none.",
            ge=0,
            le=1000,
        ),
    ] = 2.5
    command_rate: Annotated[
        float,
        doc(
            "The last command is repeated between ticks at this rate, in Hz. 0 turns that off. "
            "A stop may then wait for up to 5 ms.",
            ge=0,
            le=2000,
        ),
    ] = 0.0
    watchdog: WatchdogSettings = WatchdogSettings()
    realtime: RealtimeSettings = RealtimeSettings()


class SimNodeSettings(Record, frozen=True):
    """How the simulated robot talks to the policy node."""

    policy: Annotated[
        str, doc("The bundle in this folder gives the joints, poses and rate. The default is the demo's.")
    ] = ""
    policies: Annotated[list[str], doc("This lists the policy node's further bundles.")] = []
    interface: Annotated[str, doc("The simulated robot speaks this `output` of the policy node.")] = (
        "joint_targets"
    )
    controller: Annotated[str, doc("The simulator follows and calls the policy node with this name.")] = (
        "policy_runner"
    )
    base_velocity: Annotated[
        Literal["odom", "estimate"],
        doc("The simulator sends `odom`, or with `estimate` sends none and measures the node's estimate."),
    ] = "odom"
    lock_step: Annotated[
        bool,
        doc(
            "If true, the simulator publishes `/clock` and waits for each command. The policy node needs "
            "`use_sim_time`."
        ),
    ] = False
    paced: Annotated[bool, doc("If true, lock step runs no faster than the wall clock.")] = True
    sensor_rate: Annotated[
        float, doc("Outside lock step, sensors publish at this rate, in Hz.", ge=1, le=10_000)
    ] = 500.0
    report: Annotated[bool, doc("If true, progress and the outcome are printed as JSON lines.")] = False
    overwrite: Annotated[bool, doc("If true, `video` may replace an existing file.")] = False
