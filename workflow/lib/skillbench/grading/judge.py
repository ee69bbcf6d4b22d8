"""Request the judge's replies concurrently, and store them so that each is paid for once."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from skillbench.errors import UserError
from skillbench.files import compute_digest
from skillbench.graders.base import Json, JudgeRequest
from skillbench.model_client import (
    ModelCallCancelledError,
    ModelCallError,
    ModelClient,
    ModelQuestion,
)
from skillbench.records import Record
from skillbench.store.migrations import load_record

# Stored in the ledger with each of the judge's charges.
JUDGE_LABEL = "the judge"
# Enough for thinking, and then for grading fifty expectations with their evidence.
MAX_OUTPUT_TOKENS = 24_000
MAX_CONCURRENT_REQUESTS = 4
PAID_MARKER_SUFFIX = ".paid"


class StoredReply(Record):
    """One validated reply of the judge."""

    rehearsal: bool
    model: str
    judgement: Json


@dataclass(frozen=True)
class ReplyStore:
    """The replies of the judge `model`, in files named by a digest of the model and the request."""

    directory: Path
    model: str

    def resolve_reply_path(self, request: JudgeRequest) -> Path:
        """Return the path at which the reply to `request` is, or will be, stored.

        Raise a `UserError` if the reply is missing but its `.paid` marker file exists, so that the
        API call is not billed again without the user's consent.
        """
        path = self._build_path(request, request.text)
        if not path.exists():
            for text in request.list_equivalent_texts():
                candidate = self._build_path(request, text)
                if candidate.exists() or candidate.with_suffix(PAID_MARKER_SUFFIX).exists():
                    path = candidate
                    break
        marker_path = path.with_suffix(PAID_MARKER_SUFFIX)
        if marker_path.exists() and not path.exists():
            raise UserError(
                f"{path}: missing, though it was paid for. Restore it, or delete {marker_path} to "
                "ask the judge again."
            )
        return path

    def load_reply(self, request: JudgeRequest) -> Json | None:
        """Load the stored reply to `request`, or return None if none was ever saved.

        Raise a `UserError` if it was saved and its file is now missing.
        """
        path = self.resolve_reply_path(request)
        return load_record(StoredReply, path).judgement if path.exists() else None

    def save_reply(self, request: JudgeRequest, reply: BaseModel, *, is_rehearsal: bool) -> None:
        """Store `reply` to `request`, with a `.paid` marker file that reveals a later deletion.

        `is_rehearsal` records that the reply came from the scripted judge.
        """
        path = self.resolve_reply_path(request)
        judgement = reply.model_dump(mode="json")
        StoredReply(rehearsal=is_rehearsal, model=self.model, judgement=judgement).save(path)
        path.with_suffix(PAID_MARKER_SUFFIX).touch()

    def _build_path(self, request: JudgeRequest, text: str) -> Path:
        """Return the path for the instructions of `request` with this rendering of its `text`."""
        picture_ids = [picture.path.parts[-2:] for picture in request.pictures]
        digest = compute_digest(self.model, request.instructions, text, *picture_ids)
        return self.directory / f"{digest}.json"


class Judge:
    """Sends judge requests through `client`, and saves the replies in `store`."""

    def __init__(self, client: ModelClient, store: ReplyStore) -> None:
        self._client = client
        self._store = store
        # The messages of failures that every other request would get too.
        self._fatal_errors: list[str] = []

    def request_replies(self, requests: Iterable[JudgeRequest]) -> dict[JudgeRequest, str]:
        """Store a reply to each of `requests`, and return an error message for each without one.

        A fatal error, an outage or an exhausted budget cancels the remaining requests.
        """
        requests = list(requests)
        with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            try:
                errors = list(pool.map(self._request_reply, requests))
            except BaseException:
                self._client.cancellation.set()
                raise
        return {request: error for request, error in zip(requests, errors, strict=True) if error}

    def _request_reply(self, request: JudgeRequest) -> str | None:
        """Store the reply to `request` and return None, or return why there is no reply.

        An error that would affect every request also cancels the client's other calls.
        """
        question = ModelQuestion(
            request.instructions,
            request.text,
            request.reply_model,
            MAX_OUTPUT_TOKENS,
            request.pictures,
        )
        is_rehearsal = self._client.endpoint.is_scripted
        try:
            self._client.request_reply(
                question, partial(self._store.save_reply, request, is_rehearsal=is_rehearsal)
            )
        except ModelCallCancelledError as error:
            return self._fatal_errors[-1] if self._fatal_errors else str(error)
        except UserError as error:
            if not isinstance(error, ModelCallError) or error.affects_all_calls:
                self._fatal_errors.append(str(error))
                self._client.cancellation.set()
            return str(error)
        return None
