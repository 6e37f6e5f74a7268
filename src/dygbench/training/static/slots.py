"""Assigns trials to the rows of stacks.

A row's rounding errors depend on its index and on the size of its stack. Both are therefore part of
a trial's checkpoint, and the assignment depends on nothing else.
"""

from collections import defaultdict

from dygbench.training.trial_stack import partition_trials
from dygbench.training.trial_state import TrialSlot, TrialState

type Rows = list[TrialState | None]


def assign_rows(members: list[TrialState], max_size: int, mixes_seeds: bool) -> list[Rows]:
    """The rows of each stack. Trials keep their slots until half of the rows are vacant."""
    stacks = _restore_rows(members, max_size, mixes_seeds)
    if stacks and 2 * len(members) > sum(map(len, stacks)):
        return stacks
    groups = partition_trials(members, max_size, mixes_seeds)
    for index, group in enumerate(groups):
        for row, member in enumerate(group):
            member.slot = TrialSlot(index, row, len(group))
    return [[*group] for group in groups]


def _restore_rows(members: list[TrialState], max_size: int, mixes_seeds: bool) -> list[Rows]:
    """Empty if a trial has no slot, or if the slots come from different cohorts."""
    stacks: dict[int, Rows] = {}
    seeds: dict[int, set[int]] = defaultdict(set)
    for member in members:
        if member.slot is None:
            return []
        index, row, size = member.slot
        rows = stacks.setdefault(index, [None] * size)
        seeds[index].add(member.trial.seed)
        if size > max_size or size != len(rows) or rows[row]:
            return []
        if len(seeds[index]) > 1 and not mixes_seeds:
            return []
        rows[row] = member
    return [stacks[index] for index in sorted(stacks)]
