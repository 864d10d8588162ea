import json
import re
import runpy
import shlex
import shutil

import pytest
from support.environment import ROOT, need_rclpy, run_command, run_json

from policy_runner.policy.observation.registry import TERMS
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# .ci/installs clones, makes the demo, installs with pip and builds with colcon. The rest needs ROS from apt.
RUN_ELSEWHERE = (
    "git clone",
    "make ",
    "pip install",
    "python -m colcon",
    "python3 -m venv",
    "rosdep",
    "ros2 ",
)


def commands(page):
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if not line.startswith(RUN_ELSEWHERE)]


def test_the_readmes_commands_run(tmp_path):
    pytest.importorskip("mujoco")
    need_rclpy()
    from support import rig

    shutil.copytree(DEMO_POLICY, tmp_path / "my_run", ignore=shutil.ignore_patterns("*.npz"))
    shutil.copy(DEMO_ROBOT, tmp_path / "my_robot.xml")
    export, sweep, doctor = commands("README.md")
    assert run_json(*export, cwd=tmp_path)["complete"]
    margins = run_json(*sweep, "--trials", 1, "--seconds", 0.1, cwd=tmp_path)["sweep"]  # shortened
    assert all(margins[disturbance]["always_survives"] for disturbance in ("delay", "noise", "push"))

    with rig.open_graph(tmp_path) as graph:
        graph.start("sim_node", sensor_rate=100.0)
        graph.wait(lambda: "ready" in graph.log)
        done = run_command(*doctor, "--json", cwd=tmp_path, env=graph.environment)
    statuses = {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    passed = {name for name, status in statuses.items() if status == "pass"}
    objections = {name for name, status in statuses.items() if status in ("fail", "warn")}
    assert passed >= {"topics", "messages", "joint_names", "joint_positions", "upright", "listeners", "qos"}
    assert objections <= {
        "rates",
        "gaps",
        "inference",
        "realtime",
    }  # these depend on the machine and its load
    assert done.returncode == ("fail" in statuses.values())


def test_the_export_guide_ends_in_a_checked_bundle(tmp_path):
    pytest.importorskip("rsl_rl")
    shutil.copy(DEMO_POLICY / "policy.onnx", tmp_path)
    shutil.copy(DEMO_ROBOT, tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    guide = commands("docs/guides/training-to-bundle.md")
    record = next(command for command in guide if command[0] == "python")
    export = next(command for command in guide if "--run" in command)
    assert run_command(*record, cwd=tmp_path).returncode == 0
    assert run_json(*export, cwd=tmp_path)["checked_against_run"]


@pytest.mark.parametrize("name", ["bundle-reference.md", "parameters.md"])
def test_the_generated_pages_are_current(name):
    if name == "parameters.md":
        need_rclpy()
    page = runpy.run_path(ROOT / "docs" / "generate.py")["PAGES"][name]()
    assert (ROOT / "docs" / name).read_text() == page, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_every_page_and_every_term_can_be_found():
    readme, manual = PAGES[0].read_text(), "".join(page.read_text() for page in PAGES)
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
    assert [term for term in TERMS if f"`{term}`" not in manual] == []
