"""`inspect` and `verify`."""

from argparse import Namespace

import tensorferry
from tensorferry.cli.commands import Commands, command
from tensorferry.cli.terminal import progress_bar, say, say_json


def declare(commands: Commands) -> None:
    parser = command(commands, "inspect", inspect, json=True)
    parser.add_argument("uri")
    parser.add_argument("--weights-only", action="store_true", help="plain names, without training state")
    parser.add_argument(
        "--tag", action="append", help="a tag of the SavedModel's meta graph; may be repeated"
    )

    command(commands, "verify", verify).add_argument("uri")


def inspect(given: Namespace) -> None:
    """Show a checkpoint's tensors, or a SavedModel's signatures, variables and assets."""
    from tensorferry.cli import outline, reports
    from tensorferry.savedmodel import is_saved_model, open_saved_model

    if is_saved_model(given.uri):
        report = reports.of_model(open_saved_model(given.uri, given.tag))
        draw = outline.of_model
    else:
        with tensorferry.open_checkpoint(given.uri, weights_only=given.weights_only) as checkpoint:
            report = reports.of_checkpoint(checkpoint)
        draw = outline.of_checkpoint
    if given.json:
        say_json(report)
    else:
        outline.show(draw(report))


def verify(given: Namespace) -> None:
    """Check every tensor of a checkpoint or SavedModel against its checksum."""
    with progress_bar("Verifying") as progress:
        tensorferry.verify(given.uri, progress=progress)
    say(f"OK {given.uri}")
