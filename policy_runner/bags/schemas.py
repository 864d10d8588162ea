"""The definitions of the standard messages in a recording, so that any tool can decode it."""

_POINT = "float64 x\nfloat64 y\nfloat64 z"
_HEADER = "std_msgs/Header header"
_FIELDS = {
    "builtin_interfaces/Time": "int32 sec\nuint32 nanosec",
    "std_msgs/Header": "builtin_interfaces/Time stamp\nstring frame_id",
    "std_msgs/String": "string data",
    "std_msgs/MultiArrayDimension": "string label\nuint32 size\nuint32 stride",
    "std_msgs/MultiArrayLayout": "std_msgs/MultiArrayDimension[] dim\nuint32 data_offset",
    "std_msgs/Float64MultiArray": "std_msgs/MultiArrayLayout layout\nfloat64[] data",
    "std_msgs/UInt8MultiArray": "std_msgs/MultiArrayLayout layout\nuint8[] data",
    "geometry_msgs/Vector3": _POINT,
    "geometry_msgs/Point": _POINT,
    "geometry_msgs/Quaternion": f"{_POINT}\nfloat64 w",
    "geometry_msgs/Pose": "geometry_msgs/Point position\ngeometry_msgs/Quaternion orientation",
    "geometry_msgs/Twist": "geometry_msgs/Vector3 linear\ngeometry_msgs/Vector3 angular",
    "geometry_msgs/PoseWithCovariance": "geometry_msgs/Pose pose\nfloat64[36] covariance",
    "geometry_msgs/TwistWithCovariance": "geometry_msgs/Twist twist\nfloat64[36] covariance",
    "sensor_msgs/JointState": f"{_HEADER}\nstring[] name\nfloat64[] position\nfloat64[] velocity\nfloat64[] effort",
    "sensor_msgs/Imu": (
        f"{_HEADER}\ngeometry_msgs/Quaternion orientation\nfloat64[9] orientation_covariance\n"
        "geometry_msgs/Vector3 angular_velocity\nfloat64[9] angular_velocity_covariance\n"
        "geometry_msgs/Vector3 linear_acceleration\nfloat64[9] linear_acceleration_covariance"
    ),
    "nav_msgs/Odometry": (
        f"{_HEADER}\nstring child_frame_id\n"
        "geometry_msgs/PoseWithCovariance pose\ngeometry_msgs/TwistWithCovariance twist"
    ),
}


def definition(kind: str) -> str:
    """In MCAP's `ros2msg` encoding: the type's fields, then those of each type that it uses."""
    names = [kind.replace("/msg/", "/")]
    for name in names:
        for line in _FIELDS[name].splitlines():
            used = line.split()[0].partition("[")[0]
            if used in _FIELDS and used not in names:
                names.append(used)
    parts = [_FIELDS[names[0]], *(f"{'=' * 80}\nMSG: {name}\n{_FIELDS[name]}" for name in names[1:])]
    return "\n".join(parts) + "\n"
