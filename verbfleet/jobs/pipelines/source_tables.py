"""The tables that a source's query reads, by OpenLineage's own parser.

The parser is native code, and a caller's query can overflow its stack, so it gets a process of its own.
"""

import json
import subprocess
import sys
from functools import lru_cache

SECONDS = 5
_PROGRAM = """
import json, sys, openlineage_sql
found = openlineage_sql.parse([json.load(sys.stdin)], dialect=sys.argv[1])
print(json.dumps([table.qualified_name for table in found.in_tables]))
"""


@lru_cache(maxsize=64)
def tables_read_by(query: str, kind: str) -> tuple[str, ...]:
    """Empty if the parser cannot tell. PostgreSQL reads a name that is not quoted in lower case."""
    command = [sys.executable, "-I", "-c", _PROGRAM, "postgres" if kind == "postgresql" else kind]
    try:
        done = subprocess.run(
            command,
            input=json.dumps(query),
            env={},
            text=True,
            capture_output=True,
            timeout=SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return ()
    return tuple(
        ".".join(
            part if kind != "postgresql" or f'"{part}"' in query else part.lower() for part in name.split(".")
        )
        for name in json.loads(done.stdout)
    )
