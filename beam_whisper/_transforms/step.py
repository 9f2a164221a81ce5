"""The base of this package's transforms."""

from typing import Any

import apache_beam as beam
from apache_beam.typehints.decorators import IOTypeHints


class Step(beam.PTransform):
    def default_type_hints(self) -> Any:
        """The annotations are for mypy. Beam would log a warning for each that it cannot use."""
        return IOTypeHints.empty()
