"""What `sonic` and `tracking` add to a policy, as names for `pkgutil.resolve_name`.

They build on this package, so it cannot import them. Each name is resolved only when a bundle needs it.
"""

RELEASE_READER = "policy_runner.sonic.release:read_release"  # for a path that has no policy.yaml
PLAYER_LOADER = "policy_runner.tracking.loading:load_player"  # for a bundle that has a `reference`
REFERENCE_TERMS = {
    "reference_joint_pos": "policy_runner.tracking.terms:joint_positions",
    "reference_joint_vel": "policy_runner.tracking.terms:joint_velocities",
    "reference_orientation": "policy_runner.tracking.terms:Orientation",
    "reference_height": "policy_runner.tracking.terms:height",
    "reference_points": "policy_runner.tracking.terms:points",
    "reference_point_rotations": "policy_runner.tracking.terms:PointRotations",
    "reference_smpl": "policy_runner.tracking.terms:smpl_points",
    "reference_mode": "policy_runner.tracking.terms:ModeNumber",
    "reference_frame": "policy_runner.tracking.terms:FrameNumber",
    "reference_phase": "policy_runner.tracking.terms:Phase",
    "token": "policy_runner.tracking.terms:Token",
}
