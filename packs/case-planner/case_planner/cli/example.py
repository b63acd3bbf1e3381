"""`case-planner example`."""

import shlex
import shutil
import threading
from pathlib import Path

from verbfleet import Client, Refusal

from case_planner.cli.requests import request_of, sources_of
from case_planner.cli.session import Session, say
from case_planner.example import shop

FILES = Path(shop.__file__).parent
_SERVERS = ("url", "broker_url", "cache_url", "database_url", "blob_url", "model_url")


def run_example(folder: Path, port: int) -> int:
    """On a fleet of its own, whose home is where a command that is run in `folder` looks for one."""
    try:
        if not (folder / "shop.py").exists():
            if folder.exists() and any(folder.iterdir()):
                raise Refusal(f"{folder} holds other files; name a new folder")
            shutil.copytree(FILES, folder, ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    except OSError as error:
        raise Refusal(f"cannot write to {folder}: {error.strerror}", code="file_unwritable") from None
    try:
        server = shop.Shop(folder / "shop.db", port)
    except OSError as error:
        raise Refusal(
            f"the shop cannot listen on port {port} ({error.strerror}); give another --port"
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        with Client(home=folder / ".verbfleet", **dict.fromkeys(_SERVERS)) as client:
            client.add_connection("shop", f"sqlite:///{folder.absolute() / 'shop.db'}", writable=True)
            client.add_connection("shop_api", f"http://127.0.0.1:{port}", writable=True)
            sources = sources_of(sorted((folder / "cases").iterdir()), [], [], None)
            verb, request = request_of(sources, folder / "tools.yaml", folder / "requirements.md", None)
            status = Session(client, folder / "out", folder / "answers").finish(client.submit(verb, request))
    finally:
        server.shutdown()
        server.server_close()
    say(f"\nTo run a case:\n  cd {shlex.quote(str(folder))}\n  python shop.py --port {port} &")
    say("  case-planner commands out/full-refund | sh")
    return status
