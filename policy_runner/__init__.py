"""Run trained policies on ROS 2 robots."""
