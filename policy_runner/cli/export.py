"""The `policy-export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from policy_runner.cli.reporting import ForceFlag, console, new_app, run
from policy_runner.export.pipeline import ExportRequest, export_bundle

app = new_app()


@app.command()
def export(
    source: Annotated[Path, Argument()],
    output: Annotated[Path, Option("--output", "-o")],
    config: Annotated[list[Path] | None, Option()] = None,
    robot: Annotated[list[str] | None, Option()] = None,
    force: ForceFlag = False,
) -> None:
    result = export_bundle(ExportRequest(source, output, config or (), robot or (), force=force))
    for line in (*result.notes, *result.todo, f"Wrote {output}"):
        console.print(line)


def main() -> None:
    run(app)
