"""The nodes and their tick loop. No other package imports rclpy."""
