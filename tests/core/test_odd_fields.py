"""A field of an unexpected type must never raise an internal error."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitm_stable_tools.core.limits import Unsupported
from tests.support import dialects
from tests.support.rewriting import Rewriting, path_of
from tests.support.wire import (
    LOADED,
)

each_wire = pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)
JUNK = st.sampled_from(
    [
        None,
        1,
        True,
        "",
        "x",
        [],
        {},
        [1],
        [{}],
        {"a": 1},
        "\ud83d",
        '["tool_reference"]',
    ]
)
KEYS = st.sampled_from(
    """
    content output arguments tools tool_calls type role name function input system id
    tool_use_id call_id text input_schema parameters thinking reasoning instructions
    """.split()  # noqa: SIM905
)


def objects_within(value):
    if isinstance(value, dict):
        return [value, *objects_within(list(value.values()))]
    if isinstance(value, list):
        return [found for child in value for found in objects_within(child)]
    return []


@each_wire
@given(st.data(), KEYS, JUNK)
def test_a_field_of_any_type_is_refused_by_name_or_handled_twice_alike(
    dialect, data, key, junk
):
    body = copy.deepcopy(dialect.request(LOADED, ["Cron"]))
    path = path_of(body)
    data.draw(st.sampled_from(objects_within(body)))[key] = junk
    rewrite = Rewriting()
    try:
        outcome = rewrite.outcome(body, path=path)
    except Unsupported as refusal:
        assert (
            key in str(refusal)
            or "shape" in str(refusal)
            or "function tool" in str(refusal)
        )
        return
    again = rewrite.begin(body, path=path)
    assert again.body == outcome.body
    again.answered(200)
    again.end()  # explaining it raises nothing
