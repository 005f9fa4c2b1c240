"""Reports to the host that a call is still at work, if the host has asked for that."""

from .._api.call import Call
from .._protocol.messages import build_message, object_at
from .shared import SharedState

WAITING_STEP = 0.001
"""A report of mere waiting counts so little that the server's own progress still goes up from it."""


def send_progress(shared: SharedState, call: Call, message: str, step: float = 1) -> None:
    request, token = call._host_request, call._host_request.progress_token
    while call.parent:
        call = call.parent
    if token is None:
        token = object_at(call.params, "_meta").get("progressToken")
    if token is not None:
        request.reported_progress = round(request.reported_progress + step, 3)
        report = {"progressToken": token, "progress": request.reported_progress, "message": message}
        shared.host.notify(build_message("notifications/progress", report), request)
