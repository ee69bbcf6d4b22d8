"""Run `model.py` with its sampler intercepted, to find the model that produced the stored draws.

Usage: replay RESULTS_PATH OUTPUT_DIRECTORY OPTIONS_JSON. Writes `replay.json`, a `ReplayResult`.

The process exits at the first model that reproduces the stored log density. Any other sampler call
returns synthetic draws, so that the script continues and reveals how it processes them.
"""

import json
import os
import runpy
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pymc as pm

from . import sampler_stubs
from .candidate_model import CandidateModel
from .outline import build_outline
from .results_file import Array, ResultsFile, UnusableResultsError

SUBSAMPLE_SIZE = 400
# Four standard errors of a zero correlation over `SUBSAMPLE_SIZE` draws.
MIN_RELATED_CORRELATION = 0.2
# These exceptions depend more on the execution environment than on the script.
ENVIRONMENT_ERRORS = (ImportError, OSError, MemoryError, EOFError, SystemExit, AssertionError)
# The replay compiles nothing, so it may itself cause an error in the evaluation of a graph.
REPLAY_PATH_FRAGMENTS = (str(Path(__file__).parent), "pytensor/link", "pytensor/compile")
# With several step methods, the stored density may be from the middle of a sweep.
COMPOUND_STEP_STATISTICS = {"accepted", "p_jump", "nstep_out"}


class ScriptReplayer:
    """Runs `model.py`, and compares each model that it samples with the stored draws."""

    def __init__(
        self,
        results: ResultsFile,
        output_directory: Path,
        *,
        imports_nutpie: bool,
        samples_once: bool,
        has_nondeterministic_order: bool,
    ) -> None:
        """Read a subsample of `results`. `replay.json` will be written to `output_directory`.

        The keyword arguments are the results of static analysis of `model.py` by `ScriptIndex`.
        """
        self.draws, log_density = results.read_subsample(SUBSAMPLE_SIZE)
        has_compound_step = bool(COMPOUND_STEP_STATISTICS & set(results.sampler_statistics))
        self.log_density = None if has_compound_step else log_density
        self.output_directory = output_directory
        self.imports_nutpie = imports_nutpie
        self.samples_once = samples_once
        self.has_nondeterministic_order = has_nondeterministic_order
        self.script_path = Path("model.py").absolute()
        self.candidates: list[CandidateModel] = []
        """One for each sampler call in the latest run of the script."""
        self.created_models: list[Any] = []
        self.synthetic_draws: dict[str, Array] = {}
        """The draws that the latest sampler call returned to the script."""
        self.original_sample = pm.sample

    def patch_samplers(self) -> None:
        """Intercept `pm.sample` and nutpie, and record every `pm.Model` that is created."""
        original_init = pm.Model.__init__

        def intercept_sample(*arguments: Any, **options: Any) -> Any:
            return self._handle_sampler_call(pm.modelcontext(options.get("model")), options)

        def record_model(model: Any, /, *arguments: Any, **options: Any) -> None:
            original_init(model, *arguments, **options)
            self.created_models.append(model)

        pm.sample = pm.sampling.sample = pm.sampling.mcmc.sample = intercept_sample
        pm.Model.__init__ = record_model
        if self.imports_nutpie:
            sampler_stubs.patch_nutpie(self._handle_sampler_call)

    def _handle_sampler_call(self, model: Any, options: dict[str, Any]) -> Any:
        """Return synthetic draws of `model` for a sampler call with the keywords `options`.

        Write `replay.json` and exit the process instead if `model` matches the stored draws, or
        fits their shapes but has no comparable log density.
        """
        candidate = CandidateModel(model, self.draws, self.log_density, options)
        self.candidates.append(candidate)
        with suppress(Exception):
            if candidate.matches_draws:
                self._exit_with_result(candidate, matches_draws=True)
            if candidate.has_all_draws and candidate.density_error is None:
                self._exit_with_result(candidate if self.samples_once else None)
        # The script continues, and may rely on the accessors that ArviZ adds to xarray.
        sampler_stubs.import_arviz()
        result = sampler_stubs.sample_synthetic_draws(self.original_sample, candidate)
        self.synthetic_draws = {
            name: array.values.copy() for name, array in result.posterior.data_vars.items()
        }
        return result

    def _run_script(self) -> BaseException | None:
        """Run `model.py` as `__main__`. Return the exception that ended it, or None on success."""
        self.candidates = []
        os.chdir(self.script_path.parent)
        sys.argv = [str(self.script_path)]
        sys.path = [str(self.script_path.parent), *sys.path]
        try:
            runpy.run_path(str(self.script_path), run_name="__main__")
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                return error
        return None

    def replay_and_exit(self) -> NoReturn:
        """Run the script, write `replay.json` and exit the process."""
        error = self._run_script()
        error_text = f"{type(error).__name__}: {error}"[:200]
        if not self.candidates:
            if error:
                self._exit_with_result(
                    None,
                    script_error=error_text if _is_script_error(error) else None,
                    inconclusive_reason=f"model.py did not reach a sampler ({error_text})",
                )
            self._exit_with_result(None, **self._check_unsampled_model())
        if len(self.candidates) > 1 or not self.samples_once:
            reason = "the script fits several models, and none gives the draws"
            self._exit_with_result(None, inconclusive_reason=reason)
        candidate = self.candidates[0]
        if error:
            reason = f"the replay stopped early ({error_text})"
            self._exit_with_result(candidate, inconclusive_reason=reason)
        self._exit_with_result(candidate, **self._classify_mismatch(candidate))

    def _check_unsampled_model(self) -> dict[str, str]:
        """Return the `ReplayResult` fields for a script that called no sampler.

        That is a `mismatch_reason` if the stored log density is uncorrelated with that of the
        script's only model, and otherwise an `inconclusive_reason`.
        """
        with suppress(Exception):
            (model,) = (model for model in self.created_models if model.free_RVs)
            candidate = CandidateModel(model, self.draws, self.log_density, {})
            correlation = candidate.compute_density_correlation()
            if correlation is not None and abs(correlation) < MIN_RELATED_CORRELATION:
                reason = "it is never sampled, and their log density is fabricated"
                return {"mismatch_reason": reason}
        return {"inconclusive_reason": "the script calls no sampler of PyMC's"}

    def _classify_mismatch(self, candidate: CandidateModel) -> dict[str, str]:
        """Return a `mismatch_reason` if `candidate` certainly did not produce the stored draws.

        Otherwise return an `inconclusive_reason`. Certainty requires that the script saves the
        sampler's draws unmodified, and builds the same model when it is run again.
        """
        saved_draws = self._read_saved_draws()
        unmodified_names = [
            rv.name
            for rv in candidate.free_variables
            if rv.name in saved_draws
            and np.array_equal(saved_draws[rv.name], self.synthetic_draws.get(rv.name, ()))
        ]
        if missing_names := [name for name in unmodified_names if name not in self.draws]:
            reason = f"the script saves `{missing_names[0][:40]}`, which results.nc lacks"
            return {"mismatch_reason": reason}
        if self.has_nondeterministic_order:
            return {"inconclusive_reason": "the script may number its groups differently each time"}
        if len(unmodified_names) < len(candidate.free_variables):
            reason = "the script changes or leaves out some draws before it saves them"
            return {"inconclusive_reason": reason}
        # A model that is built from unseeded random numbers differs between runs.
        if (
            self._run_script()
            or len(self.candidates) != 1
            or self.candidates[0].density_error != candidate.density_error
        ):
            return {"inconclusive_reason": "the script builds another model each time"}
        if not candidate.has_all_draws:
            return {"mismatch_reason": "its variables have other shapes there"}
        reason = (
            f"their log density differs from the model's by about {candidate.density_error:.3g}"
        )
        return {"mismatch_reason": reason}

    def _read_saved_draws(self) -> dict[str, Array]:
        """Read the posterior that the script saved during the replay; empty if it is unusable."""
        try:
            results = ResultsFile(str(self.script_path.with_name("results.nc")))
            draws = {name: variable.read_values() for name, variable in results.posterior.items()}
        except UnusableResultsError:
            return {}
        results.close()
        return draws

    def _exit_with_result(self, candidate: CandidateModel | None, **fields: Any) -> NoReturn:
        """Write `fields` and the outline of `candidate` to `replay.json`, and exit the process.

        `os._exit` bypasses any exception handler in the script.
        """
        with suppress(Exception):
            fields["model"] = candidate and build_outline(candidate)
        fields["pymc_version"] = pm.__version__
        (self.output_directory / "replay.json").write_text(json.dumps(fields))
        sys.stdout.flush()
        os._exit(0)


def _is_script_error(error: BaseException) -> bool:
    """Return whether the script would raise `error` in any environment, and without the replay."""
    paths = [frame.filename for frame in traceback.extract_tb(error.__traceback__)[1:]]
    involves_replay = any(fragment in path for path in paths for fragment in REPLAY_PATH_FRAGMENTS)
    return not (involves_replay or isinstance(error, ENVIRONMENT_ERRORS))


def main(results_path: str, output_directory: str, options_json: str) -> None:
    """Replay `model.py`. `options_json` has the keyword arguments of `ScriptReplayer`."""
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    print("skillbench: started", flush=True)
    results = ResultsFile(results_path)
    replayer = ScriptReplayer(results, Path(output_directory), **json.loads(options_json))
    sampler_stubs.defer_arviz_import()
    replayer.patch_samplers()
    replayer.replay_and_exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
