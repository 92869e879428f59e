"""Ways to leave a phase that are not failures of it.

They stand outside `Exception`, so neither `retry`, `allow_failure` nor a broad handler stops them.
"""


class Signal(BaseException):
    run_status: str
    phase_status = "cancelled"
    kind: str

    def __init__(self, message: str, phase: str) -> None:
        super().__init__(message)
        self.message = message
        self.phase = phase


class Stopped(Signal):
    run_status = phase_status = "succeeded"
    kind = "stop"


class Skipped(Stopped):
    """Ends only the nearest item or iteration."""

    kind = "skip"


class Failed(Signal):
    run_status = phase_status = "failed"
    kind = "fail"


class Parked(Signal):
    """Not an ending: the run goes on from here once it is answered, due or resumed."""

    run_status = phase_status = "waiting"
    kind = "waiting"


class BudgetSpent(Signal):
    run_status = "out_of_budget"
    kind = "budget"

    def __init__(self, message: str, phase: str, *, owner: str, measure: str) -> None:
        """`owner` is the path of the phase that has the budget, or empty for the run."""
        super().__init__(message, phase)
        self.owner = owner
        self.measure = measure
