"""A row's measurements, kept as JSON, and the lines that are made of them."""

import json
from dataclasses import asdict, dataclass, field
from statistics import median

from harness import scaled

# Time that grows exactly with the work lands on either side of the limit by chance.
NOISE = 1.1


@dataclass(frozen=True)
class Figure:
    values: list
    unit: str

    def __bool__(self):
        return bool(self.values)

    @property
    def median(self):
        return median(self.values)

    def __str__(self):
        if not self:
            return "not measured"
        factor, unit = 1, self.unit
        if unit == "s" and self.median < 1:
            factor, unit = 1000, "ms"
        elif unit == "B":
            factor, unit = 1e-6, "MB"
        low, middle, high = (_digits(factor * each(self.values)) for each in (min, median, max))
        spread = " (once)" if len(self.values) == 1 else "" if low == high else f" ({low} to {high})"
        return f"{middle} {unit}".strip() + spread


def _digits(number):
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


@dataclass
class Results:
    scale: float
    setting: dict
    """The machine and the versions."""
    samples: dict = field(default_factory=dict)
    """By case, the figures of each round."""
    errors: dict = field(default_factory=dict)
    borrowed: list = field(default_factory=list)
    """The peers' cases that were kept from an earlier run."""

    @classmethod
    def load(cls, file):
        return cls(**json.loads(file.read_text())) if file.exists() else None

    def save(self, file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(asdict(self), indent=1))

    def size(self, full):
        return scaled(full, self.scale)

    def figure(self, case, name, unit=""):
        return Figure([each[name] for each in self.samples.get(case, ()) if name in each], unit)

    def time(self, case, name="seconds"):
        return self.figure(case, name, "s")

    def memory(self, case):
        return self.figure(case, "memory", "B")

    def step(self, full):
        """The largest tenfold step that was measured of `harness.sizes`: its two sizes and two cases."""
        size = self.size(full)
        if "MewCode, large" in self.samples:
            return (size, 10 * size), ("MewCode", "MewCode, large")
        return (scaled(size, 0.1), size), ("MewCode, small", "MewCode")

    def growth(self, work, case, large, name="seconds", limit=10):
        times = self.time(case, name), self.time(large, name)
        return Growth(work, times, (self.memory(case), self.memory(large)), limit)


@dataclass(frozen=True)
class Comparison:
    """MewCode beside something else. With no target, it is for information."""

    work: str
    ours: Figure
    other: str = ""
    theirs: Figure | None = None
    faster: float | None = None
    """The least that theirs may be, as a multiple of ours."""
    within: float | None = None
    """The most that ours may be, as a multiple of theirs."""
    limit: float | None = None
    """The most that ours may be."""

    HEADINGS = ("Work", "MewCode", "Beside", "Ratio", "Target", "Holds")

    @property
    def ratio(self):
        return self.ours.median / self.theirs.median if self.ours and self.theirs else None

    @property
    def holds(self):
        if self.limit is not None:
            return self.ours.median <= self.limit if self.ours else None
        most = 1 / self.faster if self.faster else self.within
        return None if most is None or self.ratio is None else self.ratio <= most

    @property
    def cells(self):
        ratio = target = ""
        if self.ratio:
            ratio = f"{1 / self.ratio:.1f}× faster" if self.faster else f"{self.ratio:.2f}×"
        if self.faster:
            target = f"{self.faster:g}× faster"
        elif self.within:
            target = f"at most {self.within:g}×"
        elif self.limit is not None:
            target = f"at most {Figure([self.limit] * 2, self.ours.unit)}"
        beside = f"{self.other}: {self.theirs}" if self.other else ""
        return self.work, str(self.ours), beside, ratio, target, verdict(self.holds) if target else ""


@dataclass(frozen=True)
class Growth:
    """The same work at two sizes."""

    work: str
    times: tuple
    memories: tuple
    limit: float = 10

    HEADINGS = ("Work", "Time", "Grew", "Peak memory", "Grew", "Limit", "Holds")

    @property
    def factors(self):
        pairs = self.times, self.memories
        return [large.median / small.median for small, large in pairs] if all(map(all, pairs)) else None

    @property
    def holds(self):
        return self.factors and self.factors[0] <= self.limit * NOISE and self.factors[1] <= 10

    @property
    def cells(self):
        if not self.factors:
            return self.work, "not measured", "", "", "", "", verdict(None)
        time, memory = (
            " to ".join(str(Figure([each.median] * 2, each.unit)) for each in pair)
            for pair in (self.times, self.memories)
        )
        grew = [f"{factor:.1f}×" for factor in self.factors]
        return self.work, time, grew[0], memory, grew[1], f"{self.limit:.3g}×", verdict(self.holds)


def verdict(holds):
    return {True: "yes", False: "**no**", None: "not measured"}[holds]
