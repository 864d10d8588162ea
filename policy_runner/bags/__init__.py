"""Reading bags, recording runs and replaying them, all without ROS."""
