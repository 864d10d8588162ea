"""go2_rl_gym's training `config.yaml`. It sorts its joints alphabetically, so it states no order."""

from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs.config import Config, Context, Section, rate_of
from policy_runner.export.configs.draft import Data, Draft, Unknown
from policy_runner.export.configs.rl_gym import stack_for_onnx, standard_terms
from policy_runner.export.configs.terms import NO_ORDER, unknown_action, velocity_limits

_TRAINING_ONLY = "asset domain_rand init_member_classes noise rewards terrain viewer"
_START = "pos rot lin_vel ang_vel turn_over turn_over_init_heights turn_over_proportions"
_EPISODES = "env_spacing episode_length_s num_actions num_envs num_privileged_obs send_timeouts test"


def recognise(data: Data) -> bool:
    return isinstance(data.get("env_cfg"), dict) and "control" in data["env_cfg"]


def robot_name(config: Config) -> str | None:
    return config.root.section("env_cfg.asset", optional=True).get("name", str, None)


def read(config: Config, context: Context) -> Draft:
    env = config.root.child("env_cfg")
    control, clips = env.child("control").strict(), env.child("normalization").strict()
    config.root.ignore("train_cfg", because="it describes the network, which the checkpoint's reader takes")
    env.ignore(*_TRAINING_ONLY.split(), because="only training reads them")
    env.child("init_state").ignore(*_START.split(), because="they place the robot at a reset")
    env.child("env").ignore(*_EPISODES.split(), because="they size the training run")
    angles = env.section("init_state.default_joint_angles")
    own_names = {context.robot.name(name, angles.origin): name for name in angles.data}
    joints = context.order or list(own_names)
    table = {}
    for joint in joints:
        name = next((own_names[s] for s in (joint, *context.robot.spellings(joint)) if s in own_names), joint)
        table[joint] = {
            "default": angles.get(name, Finite),
            "kp": _gain(control.child("stiffness"), name),
            "kd": _gain(control.child("damping"), name),
        }
    kind, limit = control.get("control_type", str, "P"), clips.get("clip_actions", Positive)
    action = {
        "target": "position" if kind == "P" else unknown_action(f"control_type {kind}"),
        "joints": joints,
        "scale": control.get("action_scale", Finite),
        "raw_clip": {name: [-limit, limit] for name in joints},
    }
    period = env.child("sim").get("dt", Positive) * control.get("decimation", Positive)
    data = {
        "rate": rate_of(period),
        "joints": table,
        "models": context.models(_terms(env, joints, context)),
        "actions": [action],
        "command": _command(env.child("commands", optional=True)),
    }
    env.child("sim").ignore_rest("they tune the physics")
    env.child("commands", optional=True).ignore_rest("they say how training draws commands")
    for name in ("stiffness", "damping"):
        control.child(name).ignore_rest("they match no joint")
    draft = Draft(env.origin, data)
    if context.order is None:
        draft.todo.append(NO_ORDER.format(f"{env.origin} lists them alphabetically"))
    return draft


def _gain(gains: Section, joint: str) -> float | Unknown:
    """A key matches any name that contains it."""
    matches = [key for key in gains.data if str(key) in joint]
    values = {gains.get(key, Finite) for key in matches}
    # The last match wins in training, but the file has sorted the keys.
    return (
        values.pop() if len(values) == 1 else Unknown(f"{gains.where('')[:-1]} has no single value for it.")
    )


def _terms(env: Section, joints: list[str], context: Context) -> list[Data] | Unknown:
    frame, width = 9 + 3 * len(joints), env.child("env").count("num_observations")
    if width != frame:
        env.child("normalization").ignore_rest("the terms are left to supply")
        return Unknown(f"num_observations is {width} in {env.origin}, not the stock {frame}. List the terms.")
    factors = env.section("normalization.obs_scales")
    factors.ignore("height_measurements", because="only the critic has a height scan")
    scales = {name: factors.get(name, Finite) for name in ("lin_vel", "ang_vel", "dof_pos", "dof_vel")}
    terms = standard_terms(joints, scales | {"command": [scales["lin_vel"]] * 2 + [scales["ang_vel"]]})
    limit = env.child("normalization").get("clip_observations", Positive)
    for term in terms:
        term.update(clip=[-limit, limit], scale_first=True)
    stack_for_onnx(terms, frame, context)
    return terms


def _command(commands: Section) -> Data:
    """`ranges` is only where a curriculum starts. Its last step is what a finished run has seen."""
    if steps := commands.data.get("command_range_curriculum") and commands.items("command_range_curriculum"):
        last = max(steps, key=lambda step: step.count("iter"))
        for step in steps:
            if step is not last:
                step.ignore_rest("a later step replaces it")
        return velocity_limits(last, "ang_vel_yaw")
    if commands.get("curriculum", bool, False):
        return {}  # it widens with the reward, and the file does not say how far
    return velocity_limits(commands.child("ranges", optional=True), "ang_vel_yaw")
