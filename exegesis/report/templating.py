"""Renders the pages in templates/. Every value is escaped, and a page loads nothing from outside itself."""

import base64
import gzip
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from exegesis.version import __version__
from exegesis.wording import counted

_TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "script_json": _script_json, "packed": _packed}
    return environment


def render(template: str, scripts: tuple[str, ...] = (), **values: Any) -> str:
    """Render a page with the named script files inlined. Its security policy lets only that script run."""
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(values, script=Markup(script), script_digest=digest, version=__version__) + "\n"


def _packed(value: Any) -> str:
    """Return JSON, gzipped and in base 64, which makes a sweep's snippets a tenth of their size."""
    text = json.dumps(value, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _script_json(value: Any) -> Markup:
    """Inside a script element only '<' is special. Jinja's `tojson` escapes more, and sorts the keys."""
    return Markup(json.dumps(value, separators=(",", ":")).replace("<", "\\u003c"))
