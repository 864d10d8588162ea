"""Reading each config into a draft, with the checks that hold for every format."""

from policy_runner.export.configs.config import NAMELESS, Config, Context
from policy_runner.export.configs.draft import Draft, Unknown
from policy_runner.export.configs.formats import FORMATS
from policy_runner.export.configs.tidy import records


def read_configs(configs: list[Config], context: Context) -> list[Draft]:
    drafts = [_read(config, context) for config in configs]
    nameless = [draft for draft in drafts if NAMELESS.format(0) in draft.data.get("joints", ())]
    if nameless and not any(need.startswith("joint names") for draft in nameless for need in draft.todo):
        nameless[0].todo.append(
            f"joint names: {nameless[0].origin} has none. Give them in the policy's order with --joints A,B,..."
            + ("" if context.robot.presets else f" Or, if it has motor indices: {context.robot.preset_hint}")
        )
    return nameless or drafts  # values by name cannot be matched with values by place


def _read(config: Config, context: Context) -> Draft:
    draft = FORMATS[config.kind].read(config, context)
    for root in filter(None, (config.root, config.base)):
        todo, warnings = root.ledger.report(root.origin)
        draft.todo += todo
        draft.warnings += warnings
    _open_placeholder_gains(draft)
    return draft


def _open_placeholder_gains(draft: Draft) -> None:
    """With kp and kd both 0 no target moves a joint. A simulator has those where its own code computes the torque."""
    joints = draft.data.get("joints")
    need = Unknown(
        f"{draft.origin} has kp 0 and kd 0, as for an explicit or a learned actuator. Give the true gain."
    )
    for action in records(draft.data.get("actions")):
        if (
            isinstance(joints, dict)
            and action.get("target") != "effort"
            and isinstance(action.get("joints"), list)
        ):
            for joint in (joints[name] for name in action["joints"]):
                if (joint.get("kp"), joint.get("kd")) == (0, 0):
                    joint.update(kp=need, kd=need)
