"""Carries one job through: its workspace, the child's conversation, the merge and the ending."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mewcode.base.errors import JournalError, MewError, PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.stretches import merge
from mewcode.journal.budget import Budget
from mewcode.journal.keys import is_within, join
from mewcode.journal.ledger import Account
from mewcode.journal.records import RESULT
from mewcode.process.git import GitError
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.roles import Role
from mewcode_steps.features.subagents.children import answer_of_child
from mewcode_steps.features.subagents.family import NOT_MERGED, Family, Job, Status, note_end
from mewcode_steps.features.subagents.records import PLACE

MAX_LISTED_FILES = 30


async def carry_out(work: "Work") -> None:
    """Signals and cancellation leave the job open, and a later call goes on from there."""
    parent, family, job = work.parent, work.family, work.job
    status: Status = "completed"
    try:
        text = await work.run()
    except asyncio.CancelledError:
        if (stopped := family.ending(job)) and work.place:
            if await work.keep_if_changed(work.place):
                family.run.notify(job.key, "warning", " ".join([f"{job.id} was stopped.", *stopped["notes"]]))
            else:
                note_end(family.run, job.key, "stopped", stopped["text"], [])
        raise
    except JournalError:
        raise
    except (MewError, OSError) as error:
        status, text = "failed", str(error)
        await parent.context.run.abandon(job.key)
        if work.place and await work.keep_if_changed(work.place):
            work.notes.append(NOT_MERGED.format(work.place.workspace.root))
    family.end(job, status, text, [*work.notes, *work.cautions()], unmerged=work.unmerged)


class Work:
    def __init__(self, parent: Agent, family: Family, job: Job) -> None:
        self.parent = parent
        self.job = job
        self.family = family
        self.earlier = [each.key for each in family.jobs_of(job.id) if each.number < job.number]
        self.context = replace(
            parent.context, key=job.key, accounts=_accounts(parent.context, job), fields={}
        )
        self.place: Context | None = None
        self.notes: list[str] = []
        self.unmerged = False
        self.preface = ""
        """What the child must know before it reads its prompt."""

    @property
    def is_read_only(self) -> bool:
        return self.parent.permissions.mode == "plan"

    async def run(self) -> str:
        journal, job = self.context.journal, self.job
        if job.in_worktree:
            self.place = await self.isolated()

        async def answer() -> str:
            context = self.place or self.context
            await context.workspace.ensure()
            prompt = f"{self.preface}\n\n{job.prompt}"
            return await answer_of_child(self.parent, context, prompt, Role(**job.role), self.earlier)

        text: str = await journal.effect(join(job.key, "answer"), answer)
        if self.place:
            self.notes.append(await self.merged(self.place))
        return text

    async def isolated(self) -> Context:
        """A child keeps one worktree for all its jobs, since its conversation names that path."""
        context, home = self.context, (self.earlier or [self.job.key])[0]
        base = await context.journal.effect(join(home, "base"), context.workspace.snapshot)
        workspace = await context.workspace.isolate(join(home, "worktree"), base)
        if not context.journal.get(PLACE, home):
            PLACE.write(context.journal, home, {"root": str(workspace.root)})
        return replace(context, workspace=workspace, workspace_key=home)

    def base(self, place: Context) -> Any:
        """The snapshot up to which the parent has the child's changes."""
        merged = [self.context.journal.get(RESULT, join(each, "merged")) for each in self.earlier]
        return next((each.data["value"] for each in reversed(merged) if each), place.workspace.seed)

    async def keep_if_changed(self, place: Context) -> bool:
        self.unmerged = True
        with suppress(PhaseFailure, GitError, OSError):
            if not await place.workspace.changed_since(self.job.key, self.base(place)):
                await place.workspace.remove()
                self.unmerged = False
        return self.unmerged

    async def merged(self, place: Context) -> str:
        context, journal, key = self.context, self.context.journal, join(self.job.key, "merging")
        base = self.base(place)
        done = await journal.effect(join(self.job.key, "done"), place.workspace.snapshot)
        changed = await place.workspace.changed(key, base, done)
        kept = f"They are in {place.workspace.root}."
        self.unmerged = bool(changed)
        if changed and self.is_read_only and not journal.has(key):
            return f"Its changes were not merged, because plan mode is on. {kept}"
        if changed and (conflicts := await merge(context, key, base, done)):
            return f"Its changes were not merged, because they conflict in {listed(conflicts)}. {kept}"
        self.unmerged = False
        RESULT.write(journal, join(self.job.key, "merged"), {"value": done})
        await place.workspace.remove()
        return (
            f"Its changes are merged into your files: {listed(changed)}."
            if changed
            else "It changed no files."
        )

    def cautions(self) -> list[str]:
        """What the child's own account may leave out."""
        journal, cautions = self.context.journal, []
        if denials := [each for each in journal.under(self.job.key, DECISION) if not each.data["allowed"]]:
            cautions.append(
                f"{len(denials)} of its calls were denied. The first: {denials[0].data['reason']}"
            )
        if (mail := self.family.mail_for(self.job.id)) and len(mail) > self.family.heard(self.job.id):
            cautions.append("It ended before it read your last message. SendMessage makes it go on.")
        return cautions


def _accounts(context: Context, job: Job) -> tuple[Account, ...]:
    """A later reply of a chat may be the one that picks the job up."""
    present = {account.owner: account for account in context.accounts if is_within(job.key, account.owner)}
    for owner, caps, opened in job.accounts:
        present.setdefault(owner, Account(owner, Budget.model_validate(caps), opened))
    return tuple(present.values())


def listed(files: list[str]) -> str:
    more = len(files) - MAX_LISTED_FILES
    return ", ".join(files[:MAX_LISTED_FILES]) + (f" and {more} more" if more > 0 else "")
