"""Node parameters for tests on the wall clock. The test machine may stall for longer than a robot may."""

PATIENT = {"guards__stale__joints": 20, "guards__stale__imu": 20, "guards__overrun__enabled": False}
WALL_CLOCK = {"use_sim_time": False, "autostart": True, **PATIENT}
