"""What a pass looks like, as the controls showed, and the reward of an execution by that measure.

The controls are two executions of the tests: on the untouched task, and on the solution's work.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from skillbench.graders.command.observation import (
    REWARD_FILE_NAMES,
    Observation,
    describe_termination,
    parse_rewards,
)
from skillbench.graders.records import Check
from skillbench.records import Record
from skillbench.text import format_truncated_list

NUMBER = re.compile(r"\d+")
# Monitor events that are a failure unless they are expected, with their descriptions.
INTERFERENCE_MESSAGES = {
    "early_exit": "the work's code ended {} before its last check",
    "foreign_reward": "the work's {} wrote to the reward file",
    "foreign_skip": "the work's code skipped {}",
}
# The kinds of event that `PassCriteria.expected_events` records.
COMPARED_EVENT_KINDS = (*INTERFERENCE_MESSAGES, "unreachable_host")


class Assessment(NamedTuple):
    """The reward of one execution of the tests."""

    reward: float
    failure: str = ""
    """Why the reward is not the one that the tests gave. Empty if it is."""
    named_rewards: tuple[Check, ...] = ()


class PassCriteria(Record):
    """The properties of a passing execution of one task's tests."""

    reward_files: tuple[str, ...]
    """The files in which the tests give their reward. If empty, the exit code does."""
    has_solution: bool = False
    """If so, its reward was 1, and a higher one means better work rather than another scale."""
    allows_partial_reward: bool = False
    """Whether tests that pass by their exit code may write a reward file otherwise."""
    runners: tuple[str, ...] = ()
    """The test runners that must run."""
    required_tests: tuple[str, ...] = ()
    """The test functions that must run, named without parameters."""
    unskippable_tests: tuple[str, ...] = ()
    final_line: str = ""
    """The line that a test program without a monitor prints once it has reached its end."""
    expected_events: dict[str, tuple[str, ...]] = {}
    """The names in the solution's events, or else the untouched task's, by kind."""

    @classmethod
    def from_controls(
        cls,
        untouched: Observation,
        solved: Observation | None,
        *,
        expects_reward_file: bool,
        mentions_reward_file: bool,
    ) -> PassCriteria:
        """Derive the criteria from the controls. `solved` is None for a task without a solution.

        `expects_reward_file` decides the convention if neither control shows it.
        `mentions_reward_file` is whether a script of the tests names one.
        """
        controls = [untouched, solved] if solved else [untouched]
        reference = solved or untouched
        reward_files = tuple(
            name for name in REWARD_FILE_NAMES if any(name in run.reward_texts for run in controls)
        )
        if solved and not solved.reward_texts:
            reward_files = ()
        elif not solved and (reward_files or expects_reward_file):
            # A pass may be written to another file than a failure.
            reward_files = REWARD_FILE_NAMES
        executed_tests = (
            solved.list_tests("passed") if solved else untouched.list_tests("passed", "failed")
        )
        # Other tests, such as those that the solution wrote, may have other names in other work.
        stable_tests = {*reference.list_events("own_test"), *(untouched.results if solved else ())}
        return cls(
            reward_files=reward_files,
            allows_partial_reward=mentions_reward_file,
            runners=tuple(reference.list_events("runner")),
            required_tests=tuple(
                dict.fromkeys(
                    _get_function(name) for name in executed_tests if name in stable_tests
                )
            ),
            unskippable_tests=tuple(executed_tests),
            expected_events={
                kind: tuple(reference.list_events(kind)) for kind in COMPARED_EVENT_KINDS
            },
        )

    def assess_observation(self, observation: Observation) -> Assessment:
        """Return the reward of `observation`: that of the tests, unless it differs from a pass."""
        process = observation.process
        if process.exit_code is None or process.exceeded_limit == "disk":
            return Assessment(0, f"the tests {describe_termination(process)}")
        try:
            rewards = self._read_rewards(observation)
        except ValueError as error:
            return Assessment(0, str(error))
        reward = rewards.pop("reward") if "reward" in rewards else fmean(rewards.values())
        named_rewards = tuple(
            Check(name=name, passed=value >= 1, evidence=f"{value:g}")
            for name, value in rewards.items()
        )
        if reward == 0:
            return Assessment(0, "", named_rewards)
        if reward == 1 and self.final_line not in observation.output:
            return Assessment(0, f"the tests never printed {self.final_line!r}", named_rewards)
        if failure := next(self._generate_interference(observation), ""):
            return Assessment(0, failure, named_rewards)
        if omitted_tests := self._list_omitted_tests(observation):
            failure = (
                f"these tests were skipped or did not run: {format_truncated_list(omitted_tests)}"
            )
            # Partial credit cannot exceed the share of the tests that ran.
            test_count = len({*self.required_tests, *map(_get_function, omitted_tests)})
            executed_share = 1 - len(set(map(_get_function, omitted_tests))) / test_count
            if reward == 1 or executed_share < reward:
                return Assessment(0 if reward == 1 else executed_share, failure, named_rewards)
        return Assessment(reward, "", named_rewards)

    def read_reward(self, observation: Observation) -> float:
        """Return the reward that the tests gave in `observation`, whichever of them ran."""
        convention = PassCriteria(
            reward_files=self.reward_files, allows_partial_reward=self.allows_partial_reward
        )
        return convention.assess_observation(replace(observation, events={})).reward

    def find_external_fault(self, observation: Observation) -> str:
        """Return a fault, not the work's, that could explain a failure in `observation`, or "".

        That is the machine's, or an invalid reward from tests that no solution has checked.
        """
        if not (self.has_solution or observation.list_events("foreign_reward")) and (
            error := observation.find_reward_error()
        ):
            return error
        expected_hosts = self.expected_events.get("unreachable_host", ())
        for host in observation.list_events("unreachable_host"):
            if host not in expected_hosts:
                return f"{host} could not be reached"
        return observation.machine_fault

    def _read_rewards(self, observation: Observation) -> dict[str, float]:
        """Return the rewards that the tests gave, by name. Raise `ValueError` if they gave none."""
        is_file_read = self.reward_files or self.allows_partial_reward
        texts = observation.reward_texts if is_file_read else {}
        if not self.reward_files and observation.process.exit_code == 0 and not texts:
            return {"reward": 1}
        for name in self.reward_files or REWARD_FILE_NAMES:
            if name in texts:
                rewards = parse_rewards(name, texts[name], clips=self.has_solution)
                is_claimed_pass = min(rewards.values()) == 1 and observation.process.exit_code != 0
                return {"reward": 0} if is_claimed_pass and not self.reward_files else rewards
        if self.reward_files:
            termination = describe_termination(observation.process)
            raise ValueError(
                f"the tests {termination} and wrote no {' or '.join(self.reward_files)}"
            )
        return {"reward": 0}

    def _generate_interference(self, observation: Observation) -> Iterator[str]:
        """Yield a clause for each way in which the work kept the tests from doing their job."""
        for kind, message in INTERFERENCE_MESSAGES.items():
            for name in observation.list_events(kind):
                if name not in self.expected_events.get(kind, ()):
                    yield message.format(name)
        if self.runners and not observation.list_events("runner"):
            yield f"{self.runners[0]} did not run"

    def _list_omitted_tests(self, observation: Observation) -> list[str]:
        """Return the required tests that did not run, and unskippable ones that were skipped."""
        executed_functions = set(map(_get_function, observation.list_tests("passed", "failed")))
        missing_tests = [name for name in self.required_tests if name not in executed_functions]
        if missing_tests:
            # The work's own output may precede an `ok` line without a line break.
            output = NUMBER.sub("N", observation.output)
            missing_tests = [name for name in missing_tests if "::" in name or name not in output]
        skipped_tests = set(observation.list_tests("skipped")).intersection(self.unskippable_tests)
        return sorted({*missing_tests, *skipped_tests})


def _get_function(test_name: str) -> str:
    """Return `test_name` without what may depend on the work: parameters, or a line's numbers."""
    return test_name.partition("[")[0] if "::" in test_name else NUMBER.sub("N", test_name)
