"""Run with `mitmdump -s addon/stable_tools.py`."""

from mitm_stable_tools.proxy import create_addons

addons = create_addons()
