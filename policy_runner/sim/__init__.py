"""The MuJoCo robot. No other package imports mujoco."""
