"""Which links are feet, and which points of them meet the ground."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.core.state import Array
from policy_runner.robot_files.skeleton import Part, Skeleton

_LOWEST_SHARE = 0.2  # of the standing height
_SOLE_DEPTH = 0.015  # m above a foot's lowest point
_MOST_POINTS = 32
_LEVEL = 0.94  # the cosine of 20 degrees


def find_soles(skeleton: Skeleton, default_pose: Mapping[str, float]) -> dict[str, Array]:
    """By each leg's last joint: [K, 4], the centres and radii of balls, in the base's frame at zero."""
    motions = skeleton.motions(default_pose)
    parents = {joint.parent for joint in skeleton.joints.values()}
    ends = [name for name in skeleton.joints if name not in parents]
    balls: dict[str, Array] = {}
    origins: dict[str, float] = {}
    for end in ends:
        shapes = [shape for shape in skeleton.shapes if shape.joint == end]
        balls[end] = np.array([b for shape in shapes for b in _balls(shape, motions[end][2, :3])]).reshape(
            -1, 4
        )
        points = [skeleton.joints[end].anchor, *(k.pose[:3, 3] for k in skeleton.links if k.joint == end)]
        origins[end] = min(motions[end][2] @ [*point, 1.0] for point in points)
    heights = {
        end: balls[end][:, :3] @ motions[end][2, :3] + motions[end][2, 3] - balls[end][:, 3] for end in ends
    }
    lowest = {end: heights[end].min(initial=origins[end]) for end in ends}
    ground = min(lowest.values(), default=0.0)
    top = max([0.0, *(joint.anchor[2] for joint in skeleton.joints.values() if not joint.parent)])
    feet = [end for end in ends if lowest[end] < ground + _LOWEST_SHARE * (top - ground)]
    if not feet:
        raise _state_them(skeleton, "no link reaches below the base in the default pose", ["LAST_JOINT"])
    # A shape that ends above its link's origin is a shin or an ankle.
    if bare := [end for end in feet if heights[end].min(initial=np.inf) > origins[end] + _SOLE_DEPTH]:
        raise _state_them(
            skeleton, f"the feet beyond {', '.join(bare)} are only meshes, or have no shape", feet
        )
    if wheels := [end for end in feet if _is_wheel(skeleton, end)]:
        radius = origins[wheels[0]] - lowest[wheels[0]]
        raise _state_them(
            skeleton,
            f"{', '.join(wheels)} look like wheels, of radius {radius:.3f} m; state each as one ball on its axle",
            feet,
        )
    soles = {}
    for end in feet:
        above = heights[end] - heights[end].min()
        if motions[end][2, 2] > _LEVEL:  # a default pose may lift the heel of a sole that is flat at zero
            at_zero = balls[end][:, 2] - balls[end][:, 3]
            above = np.minimum(above, at_zero - at_zero.min())
        above[_buried(balls[end])] = np.inf
        lowest_first = np.argsort(above, kind="stable")[:_MOST_POINTS]
        soles[end] = balls[end][np.sort(lowest_first[above[lowest_first] <= _SOLE_DEPTH])]
    return soles


def _buried(balls: Array) -> Array:
    """[K]: which of the balls [K, 4] lie inside another, as a shin's corners in a ball foot, and never touch."""
    reach = np.linalg.norm(balls[:, None, :3] - balls[:, :3], axis=2) + balls[:, 3:]
    return np.asarray((reach < balls[:, 3] - 1e-9).any(axis=1))


def _balls(shape: Part, up: Array) -> list[list[float]]:
    """The balls that stand for a shape; none for a mesh. `up` [3] is the world's in the default pose."""
    up, (a, b, c) = up @ shape.pose[:3, :3], (*shape.size, 0.0, 0.0, 0.0)[:3]
    points: list[tuple[float, ...]] = []
    radius = 0.0
    if shape.name == "sphere":
        points, radius = [(0, 0, 0)], a
    elif shape.name == "box":
        points = list(product((-a, a), (-b, b), (-c, c)))
    elif shape.name == "cylinder" and abs(up[2]) > _LEVEL:  # it stands on its rim
        points = [(x, y, z) for x, y in ((a, 0), (-a, 0), (0, a), (0, -a)) for z in (-b, b)]
    elif shape.name in ("capsule", "cylinder"):
        points, radius = [(0, 0, -b), (0, 0, b)], a
    elif shape.name == "ellipsoid" and min(a, b, c) > 0:  # a ball that touches the ground where it does
        radius, stretched = min(a, b, c), np.array([a, b, c]) * up
        points = [tuple(radius * up - np.array([a, b, c]) * stretched / np.linalg.norm(stretched))]
    return [[*(shape.pose @ [*point, 1.0])[:3], radius] for point in points]


def _is_wheel(skeleton: Skeleton, end: str) -> bool:
    """It may turn for ever, about the middle of one of its round shapes."""
    joint = skeleton.joints[end]
    centres = [s.pose[:3, 3] for s in skeleton.shapes if s.joint == end and s.name not in ("box", "capsule")]
    return not joint.limited and any(
        np.linalg.norm(np.cross(c - joint.anchor, joint.axis)) < 0.005 for c in centres
    )


def _state_them(skeleton: Skeleton, problem: str, feet: list[str]) -> InputError:
    example = ", ".join(f"{name}: [[X, Y, Z, RADIUS]]" for name in feet)
    return InputError(
        f"{skeleton.path}: {problem}. Give each sole as balls, in m from its leg's last joint: "
        f"--set 'legs.feet={{{example}}}'"
    )
