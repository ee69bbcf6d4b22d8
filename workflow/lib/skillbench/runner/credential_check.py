"""Keep a study to one credential type, because Claude Code's system prompt depends on the type."""

from skillbench.agents.registry import create_agent
from skillbench.api.endpoints import Endpoint
from skillbench.errors import UserError
from skillbench.store.attempts import RunAttempts
from skillbench.store.integrity import REQUEST_FILE
from skillbench.study.plan import Plan


def check_credential_unchanged(plan: Plan) -> None:
    """Raise `UserError` if a stored run of `plan` used another credential type than is now set.

    The type is the environment variable that holds the credential. Call it before a run makes
    billed API calls. It reads the stored requests, so it covers merged stores too.
    """
    current_variable = Endpoint.from_environment().credential_variable
    for run in plan.list_runs():
        attempt_directories = list(RunAttempts.from_plan(plan, run).load_scorable())
        if not attempt_directories:
            continue
        agent = create_agent(plan.arms[run.arm].agent)
        stored_variable = agent.detect_credential_variable(attempt_directories[-1] / REQUEST_FILE)
        if stored_variable not in (None, current_variable):
            raise UserError(
                f"{run} was run with {stored_variable}, and Claude Code sends a different system "
                f"prompt with {current_variable}, so new runs would not be comparable with it. Set "
                f"{stored_variable} and unset {current_variable}, or use a new study directory."
            )
