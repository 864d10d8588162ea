"""The numbers of policy.yaml that training needs."""

from pathlib import Path

import numpy as np
import yaml

CONTRACT = yaml.safe_load(Path(__file__).with_name("policy.yaml").read_text())

TICK = 1 / CONTRACT["rate"]
JOINTS = CONTRACT["joints"]
DEFAULT_POSE, KP, KD = (np.array([j[key] for j in JOINTS.values()], float) for key in ("default", "kp", "kd"))
ACTION_SCALE = CONTRACT["actions"][0]["scale"]
COMMAND_LIMITS = np.array(CONTRACT["command"]["limits"])

TERMS = {term["term"]: term for term in CONTRACT["models"][0]["inputs"]["obs"]["terms"]}
HISTORY = {name: term.get("history", {}).get("length", 1) for name, term in TERMS.items()}
GAIT_PERIOD = TERMS["gait_clock"]["params"]["period"]
