name: ROS 2

on: [push, pull_request]

permissions:
  contents: read

jobs:
  build-and-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    container: ros:${{ matrix.distro }}-ros-base
    defaults:
      run:
        shell: bash
    env:
      POLICY_RUNNER_NO_CORPUS: "1"  # the corpus is other people's data, and is not in the repository
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/policy_runner
      - name: Install dependencies
        run: |
          apt-get update
          apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src -y
          python3 -m venv --system-site-packages .venv
          touch .venv/COLCON_IGNORE
          .venv/bin/pip install "numpy<2" "pytest<9" pytest-timeout hypothesis "./src/policy_runner[cpu,sim,bags,dataset]"
      - name: Build
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          .venv/bin/python -m colcon build
      - name: Test
        run: |
          source install/setup.bash
          # ROS's own pytest plug-ins are written for the pytest of its Ubuntu release.
          PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/pytest -p pytest_timeout src/policy_runner/test
