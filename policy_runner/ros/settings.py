"""The parameters of the two nodes, besides those of the Supervisor, the output and the extensions."""

from typing import Annotated, Literal

from policy_runner.core.typed import Record, doc


class RealtimeSettings(Record, frozen=True):
    """How the operating system schedules the node."""

    cpus: Annotated[list[Annotated[int, doc("cpu", ge=0)]], doc("Pin the node to these CPUs.")] = []
    priority: Annotated[int, doc("SCHED_FIFO priority; 0 leaves the scheduler alone.", ge=0, le=99)] = 0
    lock_memory: Annotated[bool, doc("Lock the node's pages in memory.")] = False


class WatchdogSettings(Record, frozen=True):
    """The process that damps the robot when the node cannot."""

    enabled: Annotated[
        bool, doc("Start a second process that damps the robot when the node dies or hangs.")
    ] = True
    timeout: Annotated[
        float,
        doc(
            "How long the control thread may be silent before a watchdog damps the robot, s.", ge=0.02, le=60
        ),
    ] = 0.1


class NodeSettings(Record, frozen=True):
    """What the policy node loads, and how its loop runs."""

    policy: Annotated[str, doc("The bundle's folder. Required.")] = ""
    policies: Annotated[list[str], doc("More bundles to switch to. Each goes by its folder's name.")] = []
    autostart: Annotated[bool, doc("Start, once, as soon as every check passes.")] = False
    dry_run: Annotated[bool, doc("Compute everything, but publish commands only under `~/debug/`.")] = False
    threads: Annotated[
        Annotated[int, doc("threads", ge=0, le=256)] | Literal["auto"],
        doc("Inference threads. 0 goes by the model's size; `auto` times the candidates on load."),
    ] = 0
    provider: Annotated[Literal["cpu", "cuda", "tensorrt", "auto"], doc("Where inference runs.")] = "cpu"
    provider_fallback: Annotated[bool, doc("Accept another provider than the one asked for.")] = False
    background: Annotated[
        bool | Literal["auto"],
        doc("Run the model off the control thread. `auto`: a chunk model that takes over half a period."),
    ] = "auto"
    trigger: Annotated[
        Literal["sample", "clock"],
        doc("Tick on the joint sample nearest to each deadline (fresher), or on the deadline (steadier)."),
    ] = "sample"
    loop: Annotated[
        Literal["direct", "executor"], doc("`executor` uses rclpy's plain executor, and is slower.")
    ] = "direct"
    deadline_periods: Annotated[
        float, doc("The DDS deadline offered on the command topic, in periods. 0 is none.", ge=0, le=1000)
    ] = 2.5
    command_rate: Annotated[
        float,
        doc(
            "Repeat the last command between ticks at this rate, Hz. With 0, each tick sends one.",
            ge=0,
            le=2000,
        ),
    ] = 0.0
    watchdog: WatchdogSettings = WatchdogSettings()
    realtime: RealtimeSettings = RealtimeSettings()


class SimNodeSettings(Record, frozen=True):
    """How the simulated robot talks to the policy node."""

    policy: Annotated[str, doc("The bundle that gives the joints, poses and rate. Default: the demo's.")] = ""
    policies: Annotated[list[str], doc("The policy node's further bundles.")] = []
    interface: Annotated[str, doc("The messages to speak: one of the policy node's `output` choices.")] = (
        "joint_targets"
    )
    controller: Annotated[str, doc("The policy node's name, for its mode and services.")] = "policy_runner"
    base_velocity: Annotated[
        Literal["odom", "estimate"],
        doc("The policy node's. With `estimate`, send no `odom`, and measure the estimate's error."),
    ] = "odom"
    lock_step: Annotated[
        bool,
        doc(
            "Publish /clock, one sample a period, and wait for each command. The policy node needs use_sim_time."
        ),
    ] = False
    paced: Annotated[bool, doc("In lock step, run no faster than the wall clock.")] = True
    sensor_rate: Annotated[float, doc("Samples per second when not in lock step.", ge=1, le=10_000)] = 500.0
    report: Annotated[bool, doc("Print progress and the outcome on standard output, as JSON lines.")] = False
    overwrite: Annotated[bool, doc("Let `video` replace an existing file.")] = False
