"""A conversation's task list, which its agent and all of that agent's children share."""

import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypedDict

from mewcode.engine.run import Run
from mewcode.journal.store import Kind
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.subagents.family import Scope

TaskStatus = Literal["pending", "in_progress", "completed", "deleted"]
MAX_TASKS = 500


class TaskState(TypedDict):
    scope: str
    task: dict[str, Any]


TASK = Kind[TaskState]("task")


@dataclass(frozen=True)
class Task:
    id: str
    subject: str
    description: str = ""
    status: TaskStatus = "pending"
    owner: str = ""
    blocked_by: list[str] = field(default_factory=list)


class Board:
    """Each change is one record at its call's key, checked and made with no wait between: it is atomic."""

    def __init__(self, run: Run, scope: Scope) -> None:
        self._run = run
        self._scope = scope
        self._tasks: dict[str, Task] | None = None

    @staticmethod
    def of(run: Run, scope: Scope) -> "Board":
        return run.shared(("task board", scope), lambda: Board(run, scope))

    def forget(self) -> None:
        """A retry may have taken changes back."""
        self._tasks = None

    @property
    def _all(self) -> dict[str, Task]:
        if self._tasks is None:
            stored = (record.data["task"] for record in self._scope.records(self._run, TASK))
            self._tasks = {each["id"]: Task(**each) for each in stored}
        return self._tasks

    @property
    def tasks(self) -> list[Task]:
        return [task for task in self._all.values() if task.status != "deleted"]

    def get(self, task_id: str) -> Task:
        task = self._all.get(task_id.strip().removeprefix("#"))
        if task is None or task.status == "deleted":
            raise ToolError(f"There is no task '{task_id}'. TaskList shows the ids.")
        return task

    def blockers(self, task: Task) -> list[str]:
        """What it still waits for."""
        needed = filter(None, map(self._all.get, task.blocked_by))
        return [each.id for each in needed if each.status in ("pending", "in_progress")]

    def line(self, task: Task) -> str:
        owner = f" (owner: {task.owner})" if task.owner else ""
        waits = f" (blocked by {', '.join(blockers)})" if (blockers := self.blockers(task)) else ""
        return f"{task.id} [{task.status}] {task.subject}{owner}{waits}"

    def brief(self, task: Task) -> str:
        """For whoever is to do it."""
        return f"{self.line(task)}\n{textwrap.indent(task.description, '  ')}".rstrip()

    def create(self, key: str, subject: str, description: str, blocked_by: Iterable[str]) -> Task:
        if made := self._made_at(key):
            return made
        if len(self.tasks) >= MAX_TASKS:
            raise ToolError(
                f"The list holds {MAX_TASKS} tasks at most. Delete finished ones with TaskUpdate."
            )
        number = max(map(int, self._all), default=0) + 1
        return self._save(key, Task(str(number), subject, description, blocked_by=self._ids(blocked_by)))

    def update(self, key: str, task_id: str, by: str, *, may_reassign: bool, **changes: Any) -> Task:
        """Starting a task claims it for `by`. Another's task is changed only with `may_reassign`."""
        made = self._made_at(key)
        return made or self._save(key, self.changed(task_id, by, may_reassign=may_reassign, **changes))

    def changed(self, task_id: str, by: str, *, may_reassign: bool, **changes: Any) -> Task:
        """The task as `update` would leave it. Raises `ToolError`."""
        old = self.get(task_id)
        if old.owner not in ("", by) and not may_reassign:
            raise ToolError(f"Task {old.id} belongs to {old.owner}. Take another.")
        if "blocked_by" in changes:
            changes["blocked_by"] = self._ids(changes["blocked_by"])
            if self._leads_to(changes["blocked_by"], old.id):
                raise ToolError(f"Task {old.id} would then wait for itself. Leave that dependency out.")
        new = replace(old, **changes)
        if changes.get("status") in ("in_progress", "completed") and (blockers := self.blockers(new)):
            raise ToolError(f"Task {old.id} is blocked by {', '.join(blockers)}. Finish that first.")
        if "owner" not in changes and changes.get("status") in ("in_progress", "pending"):
            new = replace(new, owner=(old.owner or by) if new.status == "in_progress" else "")
        return new

    def _ids(self, given: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.get(each).id for each in given))

    def _leads_to(self, start: Iterable[str], goal: str) -> bool:
        pending, seen = list(start), set[str]()
        while pending:
            if (task := self._all.get(pending.pop())) and task.id not in seen and task.status != "deleted":
                seen.add(task.id)
                pending += task.blocked_by
        return goal in seen

    def _made_at(self, key: str) -> Task | None:
        return Task(**record.data["task"]) if (record := self._run.journal.get(TASK, key)) else None

    def _save(self, key: str, task: Task) -> Task:
        tasks = self._all
        record = TASK.write(self._run.journal, key, {"scope": self._scope.name, "task": asdict(task)})
        tasks[task.id] = Task(**record.data["task"])
        return tasks[task.id]
