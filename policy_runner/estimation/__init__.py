"""The base velocity, from the legs and the IMU."""
