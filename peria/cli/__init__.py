"""The command line. Each command imports what it needs, so that --help is instant."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

import peria
from peria.cli import making, reading, running
from peria.errors import PeriaError

app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, help=peria.__doc__.split("\n")[0]
)

app.command("ask")(running.ask)
app.command("demo")(running.demo)
app.command("check")(running.check)
app.command("tool")(running.tool)
app.command("mcp")(running.mcp)
app.command("generate")(making.generate)
app.command("eval")(running.evaluate)
app.command("report")(reading.report)
app.command("rescore")(reading.rescore)
app.command("trace")(reading.trace)
app.command("view")(reading.view)
app.command("import")(reading.import_run)
app.command("export-model")(making.export_model)
app.command("synthesize")(running.synthesize)
app.command("export-data")(reading.export_data)
app.command("figures", context_settings={"ignore_unknown_options": True})(making.figures)
app.command("recipe")(making.recipe)
app.command("lab")(making.lab)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        from importlib import metadata

        print(f"peria {metadata.version('peria')}")
        raise typer.Exit


def _as_one_line(message: Warning | str, *place: object, **line: object) -> str:
    """A warning without the file and line of code that gave it, which mean nothing to a user."""
    from peria.viz.text import printable

    return f"Warning: {printable(' '.join(str(message).split()))}\n"


def main() -> None:
    warnings.formatwarning = _as_one_line
    if sys.argv[1:2] == ["ask"]:
        # One question is over before garbage matters, and the collector would keep walking torch's modules.
        gc.disable()
        atexit.register(gc.freeze)
    try:
        sys.exit(app(standalone_mode=False, args=sys.argv[1:] or ["--help"]))
    except PeriaError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.filename or 'A file'} cannot be used ({error.strerror or error}); check the path and the disk."
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except Exception as error:
        if not hasattr(error, "format_message"):  # A usage error has it, whichever click typer brings.
            raise
        cause = f"{error.format_message()} See peria --help."
    finally:
        gc.enable()
    from peria.viz.text import printable

    sys.exit("peria: " + printable(" ".join(cause.split())))
