"""Obtain a study's replies from the judge's model: from its store, or else from the API."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from skillbench.api.endpoints import Endpoint
from skillbench.errors import UserError
from skillbench.graders.base import Json, JudgeRequest
from skillbench.grading.judge import Judge, ReplyStore
from skillbench.locks import lock_file
from skillbench.model_client import ModelClient, serve_scripted_replies
from skillbench.runner.machine import select_study_sandbox
from skillbench.study.plan import Plan


class Replies(NamedTuple):
    """The results of some requests. One whose follow-up failed has a reply and an error."""

    values: dict[JudgeRequest, Json]
    errors: dict[JudgeRequest, str]


def get_or_request_replies(plan: Plan, requests: Iterable[JudgeRequest], label: str) -> Replies:
    """Return the replies to `requests`, each merged with those to its follow-up requests.

    Only requests without a stored reply are sent, and charged under `label`.
    """
    replies = Replies({}, {})
    current_requests = {request: request for request in requests}
    while current_requests:
        values, errors = _complete_round(plan, dict.fromkeys(current_requests.values()), label)
        follow_ups = {}
        for first_request, request in current_requests.items():
            if request in errors:
                replies.errors[first_request] = errors[request]
            if reply := values.get(request):
                replies.values[first_request] = replies.values.get(first_request, {}) | reply
                if follow_up := request.create_follow_up(reply):
                    follow_ups[first_request] = follow_up
        current_requests = follow_ups
    return replies


def _complete_round(plan: Plan, requests: Collection[JudgeRequest], label: str) -> Replies:
    """Send those of `requests` that have no stored reply, and return the replies to all."""
    assert plan.config.judge_model
    store = ReplyStore(plan.store_directory / "judge", plan.config.judge_model)
    errors = {}
    with lock_file(store.directory / "lock"):
        pending = [
            request for request in requests if not store.resolve_reply_path(request).exists()
        ]
        if pending:
            try:
                with _open_endpoint(plan, pending) as endpoint:
                    client = ModelClient.from_plan(
                        plan, label, endpoint, select_study_sandbox(plan)
                    )
                    errors = Judge(client, store).request_replies(pending)
            except UserError as error:
                errors = dict.fromkeys(pending, str(error))
    values = {
        request: reply for request in requests if (reply := store.load_reply(request)) is not None
    }
    return Replies(values, errors)


def _open_endpoint(
    plan: Plan, requests: Sequence[JudgeRequest]
) -> AbstractContextManager[Endpoint]:
    """Open the configured endpoint, or in a rehearsal a scripted one that answers `requests`."""
    if not plan.is_rehearsal:
        return nullcontext(Endpoint.from_environment())
    return serve_scripted_replies(
        {request.text: json.dumps(request.get_scripted_reply()) for request in requests}
    )
