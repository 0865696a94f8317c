"""The report as one page that loads nothing and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...core.printable import printable
from ..prices import dollars
from .report import Report, counters


def render_page(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {
        "dollars": dollars,
        "counters": counters,
        "printable": printable,
        "n": "{:,}".format,
    }
    return environment.get_template("page.html").render(report=report)
