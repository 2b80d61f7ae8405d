"""What every endpoint does alike: reading the body, and answering a failure."""

import logging
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from http import HTTPStatus
from wsgiref.types import WSGIEnvironment

from gunicorn.http.errors import ParseException
from msgspec.json import encode

from extender.errors import ExtenderError, InputError, TooLargeError

log = logging.getLogger(__name__)

# The server puts Crowding.upload in the environ under this key.
UPLOAD = "extender.upload"
_LARGEST_BODIES_AT_ONCE = 2
_PIECE_BYTES = 64 * 2**10

Query = Mapping[str, str]
# From a request's body and query to the JSON of its answer.
Handler = Callable[[bytes, Query], bytes]


def read_body(environ: WSGIEnvironment, max_bytes: int) -> bytes:
    declared = int(environ.get("CONTENT_LENGTH") or 0)
    # A chunked body declares no length.
    size = max_bytes + 1 if "HTTP_TRANSFER_ENCODING" in environ else 0 if declared > max_bytes else declared
    pieces: list[bytes] = []
    upload = environ.get(UPLOAD) or (lambda max_total: nullcontext(lambda size: None))
    try:
        with upload(_LARGEST_BODIES_AT_ONCE * max_bytes) as make_room:
            while size > 0 and (piece := environ["wsgi.input"].read(min(size, _PIECE_BYTES))):
                make_room(len(piece))
                pieces.append(piece)
                size -= len(piece)
    except (OSError, ParseException) as error:
        raise InputError(f"request body: cut short or badly chunked ({type(error).__name__})") from None
    data = b"".join(pieces)
    if max(declared, len(data)) > max_bytes:
        raise TooLargeError(f"request body: larger than {max_bytes >> 20} MiB")
    # curl sends a file as it was saved.
    return data.removeprefix(BOM_UTF8)


def error_json(message: str) -> bytes:
    return encode({"Error": message})


def failure(error: Exception) -> tuple[HTTPStatus, bytes]:
    if isinstance(error, ExtenderError):
        return error.status, error_json(str(error))
    log.error("a request failed", exc_info=error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, error_json("internal error; the extender's log has the cause")
