"""What an HTTP status means to a caller, and whether it is worth another try."""

import errno

from filesystems.errors import TransientError, UnsupportedError, VersionMismatchError
from filesystems.http.response import Response

_LONGEST_REFUSAL = 64 << 10
_ERRNOS = {
    400: errno.EINVAL,
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    410: errno.ENOENT,
    507: errno.ENOSPC,  # A full store stays full for longer than we retry.
}


def status_error(status: int, message: str) -> OSError:
    """The error to raise for a status that is not a success.

    Args:
        status: The reply's status.
        message: What the error says. Characters that a terminal would act on are dropped.

    Returns:
        `TransientError`, which the framework retries, for 408, 429, and every 5xx but 501 and 507.
        `PermissionError` for 401 and 403, `FileNotFoundError` for 404 and 410, `UnsupportedError` for 405 and
        501, and `VersionMismatchError` for 412. Otherwise an `OSError`: `EINVAL` for 400, `ENOSPC` for 507,
        and `EIO` for the rest.

    Example:
        >>> status_error(404, "No such blob")
        FileNotFoundError(2, 'No such blob')
    """
    message = "".join(filter(str.isprintable, message))
    if status in _ERRNOS:
        return OSError(_ERRNOS[status], message)
    if status in (405, 501):
        return UnsupportedError(message)
    if status == 412:
        return VersionMismatchError("The file is not the expected version")
    if status in (408, 429) or status >= 500:
        return TransientError(message)
    return OSError(errno.EIO, message)


def if_success(response: Response) -> Response | None:
    """For a request that the framework sent. After `None`, the plugin repeats it to word the error."""
    if response.status < 300:
        return response
    with response:
        response.read(_LONGEST_REFUSAL)
    error = status_error(response.status, f"The store answered {response.status}")
    if isinstance(error, TransientError):  # An overloaded store is not asked again without a pause.
        raise error
    return None
