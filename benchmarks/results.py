"""What was measured. Results are kept as JSON, and those of several runs can be added together."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from changes.errors import Fatal, Unavailable

log = logging.getLogger(__name__)


@dataclass
class Sample:
    """One round of one contender in one trial."""

    trial: str
    contender: str
    scale: float
    figures: dict[str, float] = field(default_factory=dict)
    failure: str = ""


@dataclass
class Results:
    setting: str = ""
    """The machine and the versions."""
    samples: list[Sample] = field(default_factory=list)

    @classmethod
    def load(cls, file: Path) -> "Results":
        try:
            found = json.loads(file.read_bytes())
            return cls(found["setting"], [Sample(**sample) for sample in found["samples"]])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Fatal(f"Cannot read {file} as what --save writes: {error}") from None

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def add(self, other: "Results") -> None:
        if self.setting not in ("", other.setting):
            raise Fatal(f"These cannot be added together:\n{self.setting}\n{other.setting}")
        scales = {sample.trial: sample.scale for sample in self.samples}
        for sample in other.samples:
            if scales.get(sample.trial, sample.scale) != sample.scale:
                raise Fatal(f"Results of {sample.trial} at two scales cannot be added together.")
        self.setting = other.setting
        self.samples += other.samples

    def of(self, trial: str, contender: str) -> list[Sample]:
        return [s for s in self.samples if (s.trial, s.contender) == (trial, contender)]

    def failure(self, trial: str, contender: str) -> str:
        return next((s.failure for s in self.of(trial, contender) if s.failure), "")

    def values(self, trial: str, contender: str, figure: str) -> list[float]:
        """None at all if any round went wrong."""
        samples = [] if self.failure(trial, contender) else self.of(trial, contender)
        return [sample.figures[figure] for sample in samples if figure in sample.figures]

    def median(self, trial: str, contender: str, figure: str) -> float | None:
        values = self.values(trial, contender, figure)
        return median(values) if values else None

    def rate(self, trial: str, contender: str) -> float | None:
        """None also where noise in the start-up was larger than the work."""
        count, seconds = (self.median(trial, contender, f) for f in ("count", "seconds"))
        return count / seconds if count and seconds and seconds > 0 else None


@contextmanager
def noting_failure(sample: Sample) -> Iterator[None]:
    """One contender's failure is a result, and the others go on."""
    try:
        yield
    except (Fatal, Unavailable) as error:
        sample.failure = str(error)
    except Exception as error:  # Nor may a mistake in one part end a long run.
        log.exception("%s: %s failed", sample.trial, sample.contender)
        sample.failure = f"the harness failed: {error!r}"
