"""Compare a plan with the store's confirmations: the verdicts on runs that had `confirm` set."""

from collections.abc import Container
from itertools import permutations, product

from skillbench.files import compute_digest
from skillbench.grading.design import build_design
from skillbench.store.upgrades import find_key_definition
from skillbench.store.verdicts import StoredVerdict, load_verdicts
from skillbench.study.keys import compute_run_keys
from skillbench.study.plan import Plan


def find_finished_confirmation(plan: Plan) -> str | None:
    """Return the latest `confirm` name under which the runs and design of `plan` had a verdict."""
    verdicts = _load_confirmations(plan)
    design_digest = verdicts and build_design(plan).compute_design_digest()
    runs_by_name: dict[str, set[tuple[str, int]]] = {}
    for verdict in reversed(verdicts):
        if verdict.design_digest != design_digest:
            continue
        key, _ = min(verdict.runs)
        if (definition := find_key_definition(plan, key)) and definition.confirm:
            runs_by_name.setdefault(definition.confirm, set()).update(verdict.runs)
    # Under `stop_early` or `adaptive_reps`, a finished study may lack any rep but the first.
    rep_count = 1 if plan.config.stop_early or plan.is_adaptive else plan.config.reps
    for name, stored_runs in runs_by_name.items():
        config = plan.config.model_copy(update={"confirm": name})
        keys = compute_run_keys(plan.model_copy(update={"config": config}))
        if all(
            (keys[run.task][run.arm], run.rep) in stored_runs for run in plan.list_runs(rep_count)
        ):
            return name
    return None


def describe_kept_confirmation(plan: Plan, overridden_keys: Container[str]) -> str:
    """Return a sentence if `plan` has a `confirm` override that is not in `overridden_keys`."""
    if "confirm" in overridden_keys or "confirm" not in plan.overrides:
        return ""
    return (
        f"This version has a verdict under confirm={plan.config.confirm}, whose runs are used. For "
        "the exploratory runs, add `--config confirm=null`."
    )


def describe_used_name(plan: Plan) -> str:
    """Return a message if `plan` compares a new arm with runs that its `confirm` name has used.

    Otherwise return "", as for more reps, more tasks, or any edit before the name's first verdict.
    """
    if not plan.config.confirm:
        return ""
    used_keys = {key for verdict in _load_confirmations(plan) for key, _ in verdict.runs}
    for keys, pair in product(plan.keys.values(), plan.pairs):
        for old_arm, new_arm in permutations((pair.control, pair.arm)):
            has_one_used_arm = keys[old_arm] in used_keys and keys[new_arm] not in used_keys
            # A key with a definition was planned earlier, so a `partial` verdict omitted it.
            if has_one_used_arm and not find_key_definition(plan, keys[new_arm]):
                return (
                    f"confirm={plan.config.confirm} is used up: the arm {new_arm} is new or has "
                    f"changed since its verdict, and reusing its runs of {old_arm} could give only "
                    "an exploratory one. Set `confirm` to a new name."
                )
    return ""


def describe_repeated_confirmation(plan: Plan) -> str:
    """Return a sentence if these arms and tasks were confirmed on other runs, and otherwise ""."""
    if not plan.config.confirm:
        return ""
    design = build_design(plan)
    digests = set(map(design.compute_confirmation_digest, plan.pairs))
    current_keys = {key for keys in plan.keys.values() for key in keys.values()}
    for verdict in _load_confirmations(plan):
        if verdict.confirmation_digest in digests and current_keys.isdisjoint(
            key for key, _ in verdict.runs
        ):
            return (
                "This version was already confirmed on other runs, so the verdict of "
                f"confirm={plan.config.confirm} will be exploratory."
            )
    return ""


def compute_arms_hash(plan: Plan) -> str:
    """Hash each arm's model, effort and skills, as the agent receives them."""
    return compute_digest([(arm.treatment, arm.model) for arm in build_design(plan).arms])


def _load_confirmations(plan: Plan) -> list[StoredVerdict]:
    """Load the verdicts in the store of `plan` that had `confirm` set, oldest first."""
    verdicts = load_verdicts(plan.store_directory)
    return [verdict for verdict in verdicts if verdict.confirmation_digest]
