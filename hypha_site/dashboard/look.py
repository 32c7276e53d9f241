"""Dresses the admin as the dashboard. The colours are those of `static/tokens.css`."""

from typing import Any

_WEIGHTS = ("50", "100", "200", "300", "400", "500", "600", "700", "800", "900", "950")
_GREYS = "#f7f8f8 #eff1f1 #e1e5e5 #c8cfcf #9aa5a5 #5f6b6b #475252 #343d3e #242b2c #161b1c #0f1314"
_TEALS = "#effaf8 #d3f3ee #a6e6dd #6fd6c8 #45c4b4 #14a090 #0f766e #0d635d #0f504c #10403d #062625"

UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "Hypha",
    "SITE_HEADER": "Hypha",
    "SITE_SUBHEADER": "Admin",
    "SITE_ICON": "/static/favicon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/favicon.svg"}],
    "SIDEBAR": {"navigation": "hypha_site.dashboard.admin_sidebar.groups"},
    "BORDER_RADIUS": "6px",
    "COLORS": {
        "base": dict(zip(_WEIGHTS, _GREYS.split(), strict=True)),
        "primary": dict(zip(_WEIGHTS, _TEALS.split(), strict=True)),
    },
}
