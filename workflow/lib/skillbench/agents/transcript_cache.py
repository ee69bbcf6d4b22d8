"""Parse each attempt's raw output once, and cache the result under `results/transcripts`."""

from contextlib import suppress
from pathlib import Path

from skillbench.agents.registry import create_agent
from skillbench.agents.transcript import TRANSCRIPT_VERSION, Transcript
from skillbench.errors import UserError
from skillbench.files import compute_digest, compute_file_digest
from skillbench.store.integrity import TRANSCRIPT_FILE
from skillbench.store.migrations import load_record
from skillbench.store.records import RunRecord
from skillbench.study.paths import StudyPaths


def load_transcript(paths: StudyPaths, attempt_directory: Path, agent_name: str) -> Transcript:
    """Return the transcript of the attempt in `attempt_directory`, parsing it if none is cached.

    The transcript is empty if the attempt has no raw output.
    """
    raw_path = attempt_directory / TRANSCRIPT_FILE
    if not raw_path.exists():
        return Transcript()
    cache_path = _get_cache_path(paths, raw_path, agent_name)
    with suppress(OSError, UserError):
        cached_transcript = load_record(Transcript, cache_path)
        # Every field has a default, so a corrupt file such as `{}` would pass validation.
        if cached_transcript.model_fields_set == set(Transcript.model_fields):
            return cached_transcript
    transcript = create_agent(agent_name).parse_transcript(raw_path)
    cache_transcript(paths, attempt_directory, agent_name, transcript)
    return transcript


def cache_transcript(
    paths: StudyPaths, attempt_directory: Path, agent_name: str, transcript: Transcript
) -> None:
    """Cache `transcript` as the parse of the attempt's raw output. A write error is ignored."""
    with suppress(OSError):
        transcript.save(_get_cache_path(paths, attempt_directory / TRANSCRIPT_FILE, agent_name))


def load_run_transcript(paths: StudyPaths, record: RunRecord) -> Transcript:
    """Return the transcript of the attempt that `record` selects."""
    return load_transcript(paths, paths.results_directory / record.directory, record.attempt.agent)


def _get_cache_path(paths: StudyPaths, raw_path: Path, agent_name: str) -> Path:
    """Return the cache file for the content of `raw_path`, the agent and the parser's version."""
    cache_key = compute_digest(agent_name, TRANSCRIPT_VERSION, compute_file_digest(raw_path))
    return paths.transcripts_directory / f"{cache_key}.json"
