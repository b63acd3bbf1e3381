"""Tells what is not business only: a command, a path, a host or a port."""

import re

_PROGRAMS = (
    "curl|wget|psql|mysql|sqlite3|redis-cli|mongosh|ssh|scp|sudo|kubectl|docker|systemctl|bash|sh|python3?|"
    "pytest|npm|npx|java|mvn|git|rm|cat|ls|grep|chmod"
)
_DOMAINS = "com|net|org|io|cn|dev|app|co|uk|de|local|localdomain|internal|lan|corp|svc|test|example|invalid"
_FILES = "sh|py|js|sql|json|ya?ml|csv|xlsx?|txt|log|conf|ini|xml|md|db|sqlite3?|png|jpe?g|pdf|zip"
_START = r"(?<![\w@.\\/-])"
_PATTERNS = {
    "an address": r"(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{0,30}://\S+",
    "a command": (
        r"\b(?:curl|wget|psql|sqlite3|redis-cli|mongosh|kubectl|systemctl|sudo)\b[^\n]{0,60}"
        rf"|{_START}(?-i:{_PROGRAMS}) +(?:--?[a-z]|[\w./-]{{1,100}}\.(?:{_FILES})\b"
        rf"|[\w.-]{{1,60}}@)[^\n]{{0,60}}"
        rf"|(?:^\$ |(?<!`)`)(?-i:{_PROGRAMS}) [^\n]{{0,60}}"
        r"|\b(?:docker (?:run|exec|compose|restart|stop)|npm (?:run|install|test)"
        r"|git (?:clone|pull|checkout))\b"
        r"|```(?:sh|bash|shell|console|zsh|powershell|bat|cmd|sql|http)\b"
        r"|\bselect\s+(?:\*\s+from|count\()|\bselect\b[^\n]{1,80}\bfrom\s+[\w.]+\s+where\s+[\w.]+\s*="
        r"|\binsert\s+into\s+[\w.]+\s*(?:\(|values\b)|\bupdate\s+[\w.]+\s+set\s+\w+\s*="
        r"|\bdelete\s+from\s+[\w.]+\s+where\s+[\w.]+\s*="
    ),
    "a host": (
        r"\blocalhost\b|\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*\]"
        r"|(?<![\w.])(?<!version )(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}"
        r"(?:25[0-5]|2[0-4]\d|1?\d?\d)(?!\w|\.\d)"
        rf"|{_START}(?:[a-z0-9-]{{1,63}}\.){{1,8}}(?-i:{_DOMAINS})(?![\w@-]|\.[\w.]*@)"
    ),
    "a port": (
        r"(?:\bport\b|端口号?)\s*[:：=为是]?\s*\d{2,5}\b|\d{2,5}\s*端口"
        rf"|{_START}[a-z][\w.-]{{0,60}}:(?:443|3306|5432|6379|8000|8080|8443|9200|27017)\b"
        rf"|{_START}[a-z]+[\d.-][\w.-]{{0,60}}:\d{{4,5}}\b"
    ),
    "a path": (
        r"(?<![\w/)%*<\]}])(?<![\u4e00-\u9fff](?=/[\w-]+(?![\w/.-])))(?:~|\.{1,2})?/[a-z_.{][\w.{}-]*(?:/[\w.{}-]*)*"
        r"|\b[a-z]:[\\/]\w\S*|\\\\[\w.-]+\\\S+"
        rf"|{_START}(?:[\w.-]{{1,100}}[/\\]){{1,20}}[\w-]{{1,100}}\.(?:{_FILES})\b"
    ),
}
_COMPILED = {
    kind: re.compile(pattern, re.ASCII | re.IGNORECASE | re.MULTILINE) for kind, pattern in _PATTERNS.items()
}


def technical(text: str) -> tuple[str, str] | None:
    """The kind of the first such thing in the text, and its words."""
    for kind, pattern in _COMPILED.items():
        if match := pattern.search(text):
            return kind, match[0]
    return None
