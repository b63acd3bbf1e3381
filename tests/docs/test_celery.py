import subprocess
import sys
from functools import partial
from types import SimpleNamespace

from tests.docs.test_manual import blocks
from tests.support.fleet import RealFleet
from tests.support.reference import ROOT


def test_the_celery_guide_and_the_readmes_caller(tmp_path):
    with RealFleet(tmp_path) as fleet:
        app, command = fleet.celery, [sys.executable, "-m", "tests.support.other_app", fleet.redis.url]
        names = {
            "app": app,
            "fetch": SimpleNamespace(s=lambda day: app.signature("other.fetch", args=[day])),
            "notify": SimpleNamespace(s=partial(app.signature, "other.note", kwargs={"label": "guide"})),
        }
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as other:
            try:
                fleet.start_worker()
                exec(blocks("docs/guides/celery.md", "python")[0], names)
                jobs = [names["one"].get(60), *names["both"].get(60)]
            finally:
                other.kill()
        reports = [job["outputs"]["digest_report"]["report_md"] for job in jobs]
        assert [[word in text for text in reports] for word in ("storage", "search")] == [
            [True, True, False],
            [False, False, True],
        ]
        code = f"BROKER_URL = {fleet.redis.url!r}\n{blocks('README.md', 'python')[-1]}"
        assert "storage" in subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
