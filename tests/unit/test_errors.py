import pytest

from extender import errors


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (302, errors.ApiError),
        (401, errors.UnauthorizedError),
        (403, errors.RejectedError),
        (404, errors.NotFoundError),
        (408, errors.ApiError),
        (409, errors.ConflictError),
        (410, errors.ExpiredError),
        (422, errors.InvalidError),
        (429, errors.ThrottledError),
        (504, errors.ApiError),
    ],
)
def test_the_api_servers_codes_are_classified_and_never_blamed_on_our_caller(code, kind):
    error = errors.api_error("list pods", code, "no")
    assert (type(error), str(error), error.status) == (kind, f"cannot list pods: {code} no", 502)
