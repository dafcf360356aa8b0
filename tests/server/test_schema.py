"""Requests made at random from the OpenAPI description."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

schemathesis = pytest.importorskip("schemathesis")


def test_no_request_gets_a_server_error(site):
    site.judged("olga", "# passed 5")
    description = site.get(None, "/openapi.json").json()
    # Without these, hardly any request would name a task or an entry that is there.
    known = {"id": 1, "mode": "test", **dict.fromkeys(("name", "task", "board"), "nvfp4_gemv")}
    headers = {"Authorization": f"Bearer {site.tokens['olga']}"}
    statuses = set()
    for operation in (it.ok() for it in schemathesis.openapi.from_dict(description).get_all_operations()):
        cases = st.one_of([operation.as_strategy(generation_mode=it) for it in schemathesis.GenerationMode])

        @settings(max_examples=10, suppress_health_check=[*HealthCheck], phases=[Phase.generate])
        @given(cases, st.booleans())
        def check(case, use_known):
            if use_known and case.path_parameters:
                case.path_parameters = {key: known.get(key, it) for key, it in case.path_parameters.items()}
            site.server.drainer.pause(False)  # or an entry that is followed would never end
            statuses.add(status := case.call(site.url, headers=headers).status_code)
            assert status < 500

        check()
    assert statuses >= {200, 400, 404, 422}
