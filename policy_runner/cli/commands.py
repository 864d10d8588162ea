"""The commands of `policy-runner`. Each imports its heavy dependencies only when it runs."""

from policy_runner.cli.bench import bench
from policy_runner.cli.dataset import dataset
from policy_runner.cli.demo import demo
from policy_runner.cli.doctor import doctor
from policy_runner.cli.inspect import inspect
from policy_runner.cli.replay import replay
from policy_runner.cli.reporting import new_app
from policy_runner.cli.sim import SimCommand, sim

app = new_app(help="Run, check and time trained policies.")
for _command in (demo, inspect, sim, bench, doctor, replay, dataset):
    app.command(cls=SimCommand if _command is sim else None)(_command)
