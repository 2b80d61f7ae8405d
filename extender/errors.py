"""The failures that users are told about. Each carries the HTTP status that we answer with."""

from http import HTTPStatus


class ExtenderError(Exception):
    """A failure whose one-line message is all that the user needs."""

    status = HTTPStatus.INTERNAL_SERVER_ERROR


class InputError(ExtenderError):
    """A request, file or setting is unusable. The message names the field or file."""

    status = HTTPStatus.BAD_REQUEST


class TooLargeError(InputError):
    """An input is past a stated limit."""

    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class NotAManifestError(InputError):
    """A file is sound, but is something else, such as a chart's values."""


class AccessError(ExtenderError):
    """This caller may not use this endpoint."""

    status = HTTPStatus.FORBIDDEN


class NotReadyError(ExtenderError):
    """The state is unsynced or stale, so nothing may be decided from it."""

    status = HTTPStatus.SERVICE_UNAVAILABLE


class BindRefusedError(ExtenderError):
    """The pod must not go on this node now."""

    status = HTTPStatus.CONFLICT


class ApiError(ExtenderError):
    """A call to the API server failed. Unless it is a RejectedError, the write may still have been made."""

    status = HTTPStatus.BAD_GATEWAY


class NoAnswerError(ApiError):
    """The connection failed or timed out."""


class RejectedError(ApiError):
    """The API server answered that it did nothing."""


class UnauthorizedError(RejectedError):
    """Our credentials are not accepted at present."""


class NotFoundError(RejectedError):
    """There is no such object or resource."""


class ConflictError(RejectedError):
    """The object has changed since the version that we named."""


class ExpiredError(RejectedError):
    """A watch or a list cannot go on from so old a version."""


class InvalidError(RejectedError):
    """The object that would result is not valid. A patch that names another UID gets this."""


class ThrottledError(RejectedError):
    """The API server is overloaded."""

    retry_after_seconds = 1


# The pod that we wrote to has gone, changed, or been replaced by one of its name.
GONE = (NotFoundError, ConflictError, InvalidError)

_REJECTIONS: dict[int, type[RejectedError]] = {
    HTTPStatus.UNAUTHORIZED: UnauthorizedError,
    HTTPStatus.NOT_FOUND: NotFoundError,
    HTTPStatus.CONFLICT: ConflictError,
    HTTPStatus.GONE: ExpiredError,
    HTTPStatus.UNPROCESSABLE_ENTITY: InvalidError,
    HTTPStatus.TOO_MANY_REQUESTS: ThrottledError,
}


def api_error(action: str, code: int, message: str) -> ApiError:
    """The one place that interprets the API server's status codes."""
    kind: type[ApiError] = ApiError
    if 400 <= code < 500 and code != HTTPStatus.REQUEST_TIMEOUT:
        kind = _REJECTIONS.get(code, RejectedError)
    return kind(f"cannot {action}: {code} {message}")
