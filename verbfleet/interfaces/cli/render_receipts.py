"""Receipts, bundles and replays, for a person at a terminal."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from verbfleet.interfaces.cli.terminal import err, out, plain, say, show_error, table
from verbfleet.schemas.job import WorkflowReceipt
from verbfleet.schemas.receipts import SignedReceipt

if TYPE_CHECKING:
    from verbfleet.interfaces.client.receipts import Contents
    from verbfleet.interfaces.client.replay import Replay


def show_export(path: Path, contents: "Contents") -> None:
    """The path alone goes to standard output, for scripts."""
    if contents.contains_personal_data:
        say(plain("warning", "bold yellow"), "the bundle holds inputs marked as personal data", console=err)
    say(str(path))
    command = f"verbfleet receipt verify {shlex.quote(str(path))} --key fleet.pem"
    say(plain(f"To check it: verbfleet receipt key > fleet.pem; {command}", "dim"), console=err)


def show_verified(contents: "Contents") -> None:
    receipt = contents.receipt
    facts = {"signed by": contents.key_id, "receipt": contents.to_json()["receipt_sha256"]}
    if isinstance(receipt, WorkflowReceipt):
        facts |= {
            "workflow": f"{receipt.verb}, {receipt.outcome}",
            "code": "{name}@{version} {sha256}".format_map(defaultdict(str, receipt.pack)),
            "request": receipt.request_sha256,
            "entries": receipt.entries_sha256,
            "product": receipt.result_sha256,
        }
    else:
        facts |= {
            "recipe": receipt.recipe_sha256,
            "inputs": receipt.input_sha256,
            "outputs": receipt.output_sha256,
            "run": f"proof {receipt.proof}; sandbox {receipt.sandbox}",
            "adopted": ", ".join(contents.adopted_nodes),
        }
    for label, text in facts.items():
        if text:
            say(plain(label.ljust(9), "dim"), text)
    size = decimal(sum(contents.members.values()))
    say(plain("verified", "bold green"), f"the signature and all {len(contents.members)} members ({size})")


def show_replay(replay: "Replay") -> None:
    if not replay.signature_checked:
        say(plain("warning", "bold yellow"), "with no --key, anybody may have made this bundle", console=err)
    if replay.engine_differences:
        rows = ([d.what, d.recorded or "absent", d.replayed or "absent"] for d in replay.engine_differences)
        out.print(table(["differs", "recorded", "here"], rows))
        out.print()
    else:
        say("The engine is the recorded one.")
    if replay.error:
        show_error(replay.error.code, replay.error.message, replay.error.diagnostics)
        say(plain("not replayed", "bold red"))
    elif replay.same:
        say(plain("same outputs", "bold green"), replay.output_sha256)
        if replay.same_cells_only:
            say(f"The cells of {', '.join(replay.same_cells_only)} are the recorded ones, in other bytes.")
    else:
        say(plain("recorded", "dim"), replay.recorded_output_sha256)
        say(plain("here    ", "dim"), replay.output_sha256)
        say(plain("different outputs", "bold red"), ", ".join(replay.changed_outputs or ()))


def show_receipts(found: Sequence[SignedReceipt]) -> None:
    """A line each, never folded, so that an id can be copied."""
    for signed in found:
        receipt = signed.receipt
        digests = {
            "recipe": receipt.recipe_sha256,
            "input": receipt.input_sha256,
            "output": receipt.output_sha256,
        }
        state = plain(signed.signature.replace("_", " "), "green" if signed.signature == "valid" else "red")
        say(
            signed.job_id,
            plain(" ".join(f"{name} {sha[:12]}" for name, sha in digests.items()), "dim"),
            state,
        )
    if not found:
        say("No receipt in this scope has that digest.")
