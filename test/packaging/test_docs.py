import re
import runpy
import shlex
import shutil

import pytest
from support.environment import ROOT, need_rclpy, run_command

from policy_runner.policy.observation.registry import TERMS
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


def readme_commands():
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    return [line for block in blocks for line in block.splitlines()]


def test_the_readmes_commands_run(tmp_path):
    pytest.importorskip("mujoco")
    need_rclpy()
    from support import rig

    shutil.copytree(DEMO_POLICY, tmp_path / "my_run", ignore=shutil.ignore_patterns("*.npz"))
    shutil.copy(DEMO_ROBOT, tmp_path / "my_robot.xml")
    export, sweep, doctor = (
        shlex.split(line) for line in readme_commands() if not line.startswith(RUN_ELSEWHERE)
    )
    for command in (export, sweep):
        done = run_command(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert all(disturbance in done.stdout for disturbance in ("delay", "noise", "push"))
    with rig.open_graph(tmp_path) as graph:
        graph.start("sim_node", sensor_rate=100.0)
        graph.wait(lambda: "ready" in graph.log)
        done = run_command(*doctor, cwd=tmp_path, env=graph.environment)
    assert done.returncode in (0, 1) and "joint_states" in done.stdout  # a busy machine may show gaps


@pytest.mark.parametrize("name", ["bundle-reference.md", "parameters.md"])
def test_the_generated_pages_are_current(name):
    if name == "parameters.md":
        need_rclpy()
    page = runpy.run_path(ROOT / "docs" / "generate.py")["PAGES"][name]()
    assert (ROOT / "docs" / name).read_text() == page, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_every_page_and_every_term_can_be_found():
    readme, manual = PAGES[0].read_text(), "".join(page.read_text() for page in PAGES)
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [term for term in TERMS if f"`{term}`" not in manual] == []
