"""Fill the report's template."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from coterie.app.plan import Plan
from coterie.app.record import RunRecord
from coterie.app.report import formats, plots
from coterie.app.report.figures import Figure
from coterie.disclosure import CAVEAT

SIGNATURE = '<meta name="generator" content="Coterie">'

_templates = Environment(
    loader=PackageLoader("coterie.app.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    size=formats.size,
    duration=formats.duration,
    number=formats.number,
    measure=formats.measure,
    cell=formats.cell,
    svg=plots.svg,
    legend=plots.legend,
    statements=formats.statements,
)


def render(plan: Plan, record: RunRecord, figures: Mapping[str, Sequence[Figure]]) -> str:
    return _templates.get_template("page.html").render(
        job=plan.job,
        run=record,
        figures=figures,
        connecting=plan.connecting,
        disclosures=plan.disclosures,
        caveat=CAVEAT,
        signature=SIGNATURE,
    )
