"""What a parent reads about its children."""

from mewcode_steps.features.subagents.family import Family, Job
from mewcode_steps.features.subagents.settings import SubAgentKeys

# In any script, this stays below the size at which a tool's result is moved to a file.
PAGE_CHARACTERS = 12_000


def heading(family: Family, job: Job) -> str:
    return f"{job.id} [{family.status(job)}] {job.role['name']}: {job.description}"


def shortened(family: Family, job: Job) -> str:
    """Of a job that has ended. A long answer is cut down to its opening summary and its last lines."""
    ending, limit = family.ending(job), SubAgentKeys.of(family.run.config.settings).subagents.max_result_chars
    assert ending
    text: str = ending["text"] or "(It gave no answer.)"
    if len(text) > limit:
        gap = f'[Shortened from {len(text):,} characters. TaskGet with id "{job.id}" opens all of it.]'
        text = f"{text[: limit // 4]}\n{gap}\n{text[-(limit // 16) :]}"
    return text


def report(family: Family, job: Job) -> str:
    ending = family.ending(job)
    assert ending
    hint = ["SendMessage makes it go on with all that it knew."] if ending["status"] == "failed" else []
    return "\n".join([heading(family, job), *ending["notes"], *hint, "", shortened(family, job)])


def page(family: Family, job: Job, offset: int) -> str:
    ending = family.ending(job)
    assert ending
    text, end = ending["text"], offset + PAGE_CHARACTERS
    lines = [heading(family, job), *ending["notes"], "", text[offset:end]]
    if end < len(text):
        lines.append(f"[{len(text) - end:,} more characters; go on with offset {end}.]")
    elif offset and offset >= len(text):
        lines.append(f"[The result has only {len(text):,} characters.]")
    return "\n".join(lines)
