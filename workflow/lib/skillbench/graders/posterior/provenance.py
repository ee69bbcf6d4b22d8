"""Decide whether the script produced the stored draws. Only certain evidence gives a finding."""

import ast
from collections.abc import Collection
from pathlib import PurePath

from skillbench.graders.posterior.records import Measurement, ReplayResult
from skillbench.graders.posterior.script import ScriptIndex
from skillbench.graders.records import Finding

# A script with at least this many constants and digits may contain the data itself.
MIN_INLINE_DATA_COUNT = 100
RERUN_ADVICE = "Run the final script and keep what it saves."


def create_provenance_finding(message: str, check: str = "draws") -> Finding:
    """Create a finding that `model.py` did not produce the stored draws.

    `check` is the identifier of the defect, stored as `Finding.check`.
    """
    label = "the draws are not from the script"
    return Finding(kind="provenance", check=check, label=label, message=message, file="model.py")


def can_replay(script: ScriptIndex, measurement: Measurement) -> bool:
    """Return whether the replay has a model to check, and intercepts every sampler in `script`.

    Any other sampler would run to completion. Bambi renames and drops variables before saving.
    """
    intercepted = {"pymc.sample", "pymc.sampling.sample", "pymc.sampling.mcmc.sample"}
    if any(call.name == "compile_pymc_model" for call in script.calls):
        intercepted.add("nutpie.sample")
    builds_model = any(call.library == "pymc" and call.name == "Model" for call in script.calls)
    # Without a call to intercept, the model can only be compared with a stored log density.
    has_log_density = bool({"lp", "logp"} & set(measurement.contents.sampler_statistics))
    return (
        (bool(script.sampler_calls) or (builds_model and has_log_density))
        and all(call.qualified_name in intercepted for call in script.sampler_calls)
        and not script.uses_other_inference_library
    )


def find_static_violation(script: ScriptIndex, input_names: Collection[str]) -> str | None:
    """Return why a script that calls no known sampler cannot have produced the draws, or None.

    Such a script may implement its own sampler, so it is rejected only if it never writes
    `results.nc` or never reads the task's files, whose paths are `input_names`. Return None for a
    script that calls a known sampler or imports another inference library.
    """
    if script.sampler_calls or script.uses_other_inference_library:
        return None
    constants = [node.value for node in ast.walk(script.tree) if isinstance(node, ast.Constant)]
    text = " ".join(value for value in constants if isinstance(value, str))
    if ".py" in text:
        # It may start another script.
        return None
    if "results" not in text and not any(call.name == "to_netcdf" for call in script.calls):
        return f"model.py neither samples nor writes results.nc. {RERUN_ADVICE}"
    path_fragments = {"data", *(PurePath(name).suffix or name for name in input_names)}
    mentions_input = any(fragment in text for fragment in path_fragments)
    may_inline_data = len(constants) + sum(map(str.isdigit, text)) >= MIN_INLINE_DATA_COUNT
    if input_names and not may_inline_data and not mentions_input:
        return "model.py neither samples nor reads the task's data, so its draws are fabricated."
    return None


def find_replay_violation(replay: ReplayResult, measurement: Measurement) -> str | None:
    """Return why `replay` proves that the script did not produce the draws, or None.

    Return None if the replay and the stored draws have different major versions of PyMC, because
    that proves nothing.
    """
    stored_version = measurement.contents.library_versions.get("pymc", replay.pymc_version)
    # Major versions differ in what they accept, and in how they transform variables.
    if stored_version.partition(".")[0] != replay.pymc_version.partition(".")[0]:
        return None
    if replay.script_error:
        return (
            f"model.py fails before it samples ({replay.script_error}), so the stored draws are "
            f"left over from another version. {RERUN_ADVICE}"
        )
    if replay.mismatch_reason:
        return (
            "The stored draws are not from the model in model.py: "
            f"{replay.mismatch_reason}. {RERUN_ADVICE}"
        )
    return None
