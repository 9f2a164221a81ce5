"""Gives resource hints, such as the GPU, to inference and the steps that are fused with it."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import RunInference
from apache_beam.transforms.resources import parse_resource_hints
from apache_beam.transforms.userstate import is_stateful_dofn


def hint(pipeline: beam.Pipeline, given: Mapping[str, str]) -> None:
    """With a hint on inference alone, Dataflow would be free to save records only at the end."""
    hints = parse_resource_hints(dict(given))
    steps = list(_below(pipeline.transforms_stack[0]))
    mapping = [step for step in steps if _can_fuse(step.transform)]
    chain = {
        inner
        for step in steps
        if isinstance(step.transform, RunInference)
        for inner in _below(step)
        if inner in mapping
    }
    while linked := [s for s in mapping if s not in chain and any(_adjoin(s, c) for c in chain)]:
        chain.update(linked)
    for step in chain:
        step.resource_hints.update(hints)


def _can_fuse(transform: Any) -> bool:
    """A step with state, such as a stream's batching, comes after a shuffle."""
    return isinstance(transform, beam.ParDo) and not is_stateful_dofn(transform.dofn)


def _below(step: Any) -> Iterator[Any]:
    for part in step.parts:
        yield part
        yield from _below(part)


def _adjoin(one: Any, other: Any) -> bool:
    return any(a.inputs[0].producer is b for a, b in ((one, other), (other, one)))
