"""Puts packs where a process finds them by entry point."""

import shutil
import subprocess
import sys

from tests.support.reference import ROOT


def pip_install(project, target):
    """From a copy beside `target`, so that nothing of the checkout is used. Returns what PYTHONPATH needs."""
    source = shutil.copytree(project, target.with_name(f"{target.name}-source"))
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", target, source], check=True)
    shutil.rmtree(source)
    return str(target)


def register(folder, name, entry_point, source=None):
    """What pip would leave of a distribution with this entry point, and with `source` as its module."""
    (info := folder / f"{name}-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[verbfleet.packs]\n{name} = {entry_point}\n")
    if source is not None:
        (folder / f"{entry_point.partition(':')[0]}.py").write_text(source)
    return str(folder)


SHOP = ROOT / "examples/shop-pack"
