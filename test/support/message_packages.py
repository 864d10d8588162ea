"""Stand-ins for message packages that the ROS wheels lack, compiled once and kept under build/.

The Unitree ones have the vendor's wire layout. Run `python -m support.message_packages` in test/ to build
them ahead of the tests.
"""

import ctypes
import fcntl
import hashlib
import importlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support.environment import IN_CI, ROOT, need_rclpy

_GO_HEAD = (
    "uint8[2] head; uint8 level_flag; uint8 frame_reserve; uint32[2] sn; uint32[2] version; uint16 bandwidth"
)
_IMU = "float32[4] quaternion; float32[3] gyroscope; float32[3] accelerometer; float32[3] rpy"
_MOTOR_CMD = "uint8 mode; float32 q; float32 dq; float32 tau; float32 kp; float32 kd"
_MOTOR_STATE = "uint8 mode; float32 q; float32 dq; float32 ddq; float32 tau_est"

PACKAGES = {
    "unitree_go": {
        "msg/IMUState.msg": f"{_IMU}; int8 temperature",
        "msg/MotorCmd.msg": f"{_MOTOR_CMD}; uint32[3] reserve",
        "msg/MotorState.msg": f"""{_MOTOR_STATE}; float32 q_raw; float32 dq_raw; float32 ddq_raw
            int8 temperature; uint32 lost; uint32[2] reserve""",
        "msg/BmsCmd.msg": "uint8 off; uint8[3] reserve",
        "msg/BmsState.msg": """uint8 version_high; uint8 version_low; uint8 status; uint8 soc; int32 current
            uint16 cycle; int8[2] bq_ntc; int8[2] mcu_ntc; uint16[15] cell_vol""",
        "msg/LowCmd.msg": f"""{_GO_HEAD}; MotorCmd[20] motor_cmd; BmsCmd bms_cmd; uint8[40] wireless_remote
            uint8[12] led; uint8[2] fan; uint8 gpio; uint32 reserve; uint32 crc""",
        "msg/LowState.msg": f"""{_GO_HEAD}; IMUState imu_state; MotorState[20] motor_state; BmsState bms_state
            int16[4] foot_force; int16[4] foot_force_est; uint32 tick; uint8[40] wireless_remote
            uint8 bit_flag; float32 adc_reel; int8 temperature_ntc1; int8 temperature_ntc2
            float32 power_v; float32 power_a; uint16[4] fan_frequency; uint32 reserve; uint32 crc""",
    },
    "unitree_hg": {
        "msg/IMUState.msg": f"{_IMU}; int16 temperature",
        "msg/MotorCmd.msg": f"{_MOTOR_CMD}; uint32 reserve",
        "msg/MotorState.msg": f"""{_MOTOR_STATE}; int16[2] temperature; float32 vol; uint32[2] sensor
            uint32 motorstate; uint32[4] reserve""",
        "msg/LowCmd.msg": "uint8 mode_pr; uint8 mode_machine; MotorCmd[35] motor_cmd; uint32[4] reserve; uint32 crc",
        "msg/LowState.msg": """uint32[2] version; uint8 mode_pr; uint8 mode_machine; uint32 tick
            IMUState imu_state; MotorState[35] motor_state; uint8[40] wireless_remote
            uint32[4] reserve; uint32 crc""",
    },
    # These two are used by field name only, so they hold just the fields that we use.
    "unitree_api": {
        "msg/Identity.msg": "int64 id; int64 api_id",
        "msg/Status.msg": "int32 code",
        "msg/Header.msg": "Identity identity; Status status",
        "msg/Request.msg": "Header header",
        "msg/Response.msg": "Header header; string data",
    },
    "controller_manager_msgs": {
        "msg/ControllerState.msg": "string name; string state",
        "srv/ListControllers.srv": "---; ControllerState[] controller",
        "srv/SwitchController.srv": """string[] activate_controllers; string[] deactivate_controllers
            int32 strictness; int32 BEST_EFFORT=1; int32 STRICT=2; ---; bool ok""",
    },
}

_PACKAGE_XML = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>For tests</description><license>Apache-2.0</license>
  <maintainer email="maintainers@policy-runner.invalid">The policy_runner project</maintainer>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""
_CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project({name} C CXX)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
# The wheels name an include folder of the machine that built them.
find_package(service_msgs QUIET)
foreach(package service_msgs builtin_interfaces)
  if(TARGET ${{package}}::${{package}}__rosidl_generator_py)
    set_property(TARGET ${{package}}::${{package}}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
  endif()
endforeach()
rosidl_generate_interfaces({name} {files})
ament_package()
"""
# Only what rclpy loads. The rest, C++ twins of it all, takes longer than these.
_TARGETS = (
    "_s__rosidl_typesupport_c",
    "__rosidl_typesupport_fastrtps_c",
    "__rosidl_typesupport_introspection_c",
)


def build():
    """The folder that holds lib/ and python/. Only a missing package is compiled."""
    rclpy_stamp = os.stat(importlib.util.find_spec("rclpy").origin).st_size
    key = repr((PACKAGES, _CMAKE_LISTS, _TARGETS, sys.version, sys.prefix, rclpy_stamp))
    folder = ROOT / "build" / f"test-messages-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "COLCON_IGNORE").touch()
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, files in PACKAGES.items():
            if not (done := folder / f"{name}.done").exists():
                _compile(name, files, folder)
                done.touch()
    return folder


def _compile(name, files, folder):
    source, scratch = folder / name, folder / name / "build"
    for path, fields in files.items():
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_text(
            "".join(f"{line.strip()}\n" for line in fields.replace(";", "\n").split("\n"))
        )
    (source / "package.xml").write_text(_PACKAGE_XML.format(name=name))
    (source / "CMakeLists.txt").write_text(_CMAKE_LISTS.format(name=name, files=" ".join(files)))
    prefixes = [sys.prefix, *filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))]
    options = {
        "CMAKE_PREFIX_PATH": ";".join(prefixes),
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": folder / "lib",
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    targets = [name + suffix for suffix in _TARGETS]
    for command in (
        ["cmake", "-S", source, "-B", scratch, *(f"-D{key}={value}" for key, value in options.items())],
        ["cmake", "--build", scratch, "--parallel", str(os.cpu_count()), "--target", *targets],
    ):
        environment = {**os.environ, "AMENT_PREFIX_PATH": os.pathsep.join(prefixes)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        if done.returncode:
            raise OSError(f"{name} did not build:\n{done.stdout[-2000:]}{done.stderr[-3000:]}")
    shutil.copytree(scratch / "rosidl_generator_py" / name, folder / "python" / name, dirs_exist_ok=True)
    shutil.rmtree(source)


@contextmanager
def installed():
    """Make the packages importable, here and in child processes. Skips where they cannot be built."""
    need_rclpy()
    try:
        prefix = build()
    except OSError as error:
        (pytest.fail if IN_CI and platform.machine() == "x86_64" else pytest.skip)(str(error))
    modules = str(prefix / "python")
    # This process read its library path when it started, so ROS finds only what is already loaded.
    for library in sorted(prefix.glob("lib/*.so")):
        ctypes.CDLL(str(library))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", modules, prepend=os.pathsep)
        patch.setenv("LD_LIBRARY_PATH", str(prefix / "lib"), prepend=os.pathsep)
        patch.setattr(sys, "path", [modules, *sys.path])
        importlib.invalidate_caches()
        yield


if __name__ == "__main__":
    print(build())
