"""Renders a page of `templates/`. Every value is escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2


def save_page(path: Path, template_name: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template(template_name).render(**values)
    path.write_text(page, encoding="utf-8", errors="replace")
