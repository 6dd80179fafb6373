"""Templates, and the escaping that each kind of output needs."""

import re
from pathlib import Path

import jinja2

from leaseproof.text import printable


def markdown(text: object) -> str:
    """As entities, which can neither format, link, nor mention anybody."""
    return re.sub(
        r"[^\w ,.;'=%/()+-]|_(?!\w)|(?<![^\W_])_|(?<=www)\.", _entity, printable(str(text))
    )


def _entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"


def fenced(lines: list[str]) -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def render(name: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html", "svg"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"md": markdown, "fenced": fenced, "printable": printable, "py": repr}
    return environment.get_template(name).render(context)
