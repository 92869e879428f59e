"""Starts a run."""

import asyncio

from mewcode.engine.launch import Launch, adopt, check_machine, checked_id, new_entry, new_id, owning
from mewcode.engine.outcome import Outcome
from mewcode.engine.placement import check_workspace
from mewcode.engine.run import Host, Run
from mewcode.engine.session import Session
from mewcode.journal.budget import Budget
from mewcode.journal.records import RUN, Header


async def start_run(launch: Launch, host: Host, interrupt: asyncio.Event) -> Outcome:
    """With the id of an existing run, resumes or reports that run instead."""
    from mewcode.engine.resume import Resume, resume_run

    definition = launch.definition
    run_id = checked_id(launch.run_id) if launch.run_id is not None else new_id(definition.name)
    if launch.run_id and await host.store.entry(run_id):
        return await resume_run(run_id, host, interrupt, Resume(launch.budget, same_as=launch))
    preflight = launch.preflight()
    check_machine(definition, preflight, host)
    await check_workspace(definition, launch.directory, preflight.inputs)
    async with owning(host, run_id, new=True):
        run = Run(run_id, host, preflight.config, [])
        header: Header = {
            "directory": str(launch.directory),
            "inputs": preflight.inputs,
            "given": sorted(launch.inputs),
            "options": dict(launch.options),
        }
        RUN.write(run.journal, "", header)
        definition = adopt(run, definition)
        entry = new_entry(run_id, definition, launch.directory)
        return await Session(
            run, entry, definition, preflight.budgets[0], launch.budget or Budget()
        ).carry_out(interrupt)
