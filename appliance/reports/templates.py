"""Rendering of the Jinja templates in this package. All values are HTML-escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from appliance import __version__

_ENVIRONMENT = Environment(
    loader=PackageLoader("appliance", "reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template: str, **values: object) -> str:
    """Return the file named `template`, rendered with `values` and the release's `version`."""
    return _ENVIRONMENT.get_template(template).render(version=__version__, **values)
