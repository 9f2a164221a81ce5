"""What this package's transforms share."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.typehints.decorators import IOTypeHints

_Step = TypeVar("_Step")


class Step(beam.PTransform):
    def default_type_hints(self) -> Any:
        """The annotations are for mypy. Beam would log a warning for each that it cannot use."""
        return IOTypeHints.empty()


def each(
    function: Callable[..., Iterable[Any]],
    *arguments: Any,
    tags: Iterable[str] = (),
    label: str = "",
) -> Any:
    """As `FlatMap`, but Beam does not take the function's annotations for its type hints.

    With `tags`, the untagged output is `rest`.
    """
    label = label or function.__name__.title().replace("_", "")
    step = beam.ParDo(_Each(function), *arguments)
    return label >> (step.with_outputs(*tags, main="rest") if tags else step)


def check_is_one(given: Any, step: str) -> None:
    if not isinstance(given, beam.PCollection):
        raise TypeError(f"{step} takes one collection, such as the step before's `.recordings`.")


def is_stream(collection: beam.PCollection) -> bool:
    """Whether it is anything but one finite set. Some steps forget that they are unbounded."""
    is_bounded = all(each.is_bounded for each in _with_sources(collection))
    return not (is_bounded and collection.windowing.is_default())


def upstream(collection: beam.PCollection, kind: type[_Step]) -> _Step | None:
    """The nearest transform of that kind that the collection has come through."""
    for each in _with_sources(collection):
        step = each.producer
        while step is not None:
            if isinstance(step.transform, kind):
                return step.transform
            step = step.parent
    return None


def _with_sources(collection: beam.PCollection) -> list[beam.PCollection]:
    found = [collection]
    for each in found:
        inputs = each.producer.inputs if each.producer else ()
        found += [i for i in inputs if isinstance(i, beam.PCollection) and i not in found]
    return found


class _Each(beam.DoFn):
    def __init__(self, function: Callable[..., Iterable[Any]]) -> None:
        self._function = function

    def process(self, element: Any, *arguments: Any) -> Iterable[Any]:
        return self._function(element, *arguments)
