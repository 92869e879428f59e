"""What is settled without a server."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from mewcode.base.errors import UsageError
from mewcode.cluster.connections import open_cluster
from mewcode.cluster.origin import for_workers, origin_of, refuse_lost_helpers, with_basis
from mewcode.config.loader import load_config
from mewcode.engine.launch import Launch
from mewcode.process.git import Git
from mewcode.scheduler.cron import times_after
from mewcode.spec.loader import load_workflow
from support.cli import configure

PLAIN = "phases: [{id: one, run: 'true'}]"


def git(project, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=project.path, text=True).strip()


def commit(project):
    git(project, "commit", "-q", "--allow-empty", "-m", "Work")
    return git(project, "rev-parse", "HEAD")


def with_remote(project):
    git(project, "init", "-q", "-b", "main")
    git(project, "init", "-q", "--bare", "../remote.git")
    git(project, "remote", "add", "origin", "../remote.git")


async def origin(project, text=PLAIN, **inputs):
    return await origin_of(Launch(load_workflow(project.write("flow.yaml", text)), project.path, inputs), "q")


async def test_a_project_that_no_worker_could_get_is_refused(project):
    with pytest.raises(UsageError, match="not in a repository"):
        await origin(project)
    git(project, "init", "-q", "-b", "main")
    with pytest.raises(UsageError, match="git remote add"):
        await origin(project)
    git(project, "remote", "add", "origin", "../remote.git")
    found = replace(await origin(project), head=(pushed := commit(project)))
    with pytest.raises(UsageError, match="cannot be read"):
        await with_basis(found)
    git(project, "init", "-q", "--bare", "../remote.git")
    with pytest.raises(UsageError, match="git push origin HEAD"):
        await with_basis(found)
    git(project, "push", "-q", "origin", "main")
    assert (await with_basis(found)).basis == [pushed]
    assert (await with_basis(replace(found, head=commit(project)))).basis == [pushed]


async def test_a_file_that_would_be_published_into_a_workers_checkout_is_refused(project):
    with_remote(project)
    text = """
        inputs: {to: {type: string, default: ""}}
        phases: [{id: out, if: "inputs.to", publish: {file: {path: "{{ inputs.to }}", content: x}}}]
    """
    with pytest.raises(UsageError, match="'out' publishes a file"):
        await origin(project, text, to="report.md")
    assert await origin(project, text, to="/shared/report.md") == await origin(project, text)


async def test_helper_scripts_outside_the_project_are_refused(project):
    with_remote(project)
    outside = project.write("../own/flow.yaml", "phases: [{id: one, run: 'sh $MEWCODE_WORKFLOW_DIR/x.sh'}]")
    with pytest.raises(UsageError, match="would not have that folder"):
        await refuse_lost_helpers(
            load_workflow(outside.resolve()), await origin(project), Git(project.path), ""
        )


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("https://user:to@ken@example.com/a/b.git", "https://example.com/a/b.git"),
        ("https://token@example.com/a@b.git", "https://example.com/a@b.git"),
        ("ssh://git:password@example.com:22/a.git", "ssh://git@example.com:22/a.git"),
        ("ssh://git@example.com:22/a.git", "ssh://git@example.com:22/a.git"),
        ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ("../remote.git", "/projects/remote.git"),
    ],
)
def test_a_remotes_address_travels_without_credentials(written, sent):
    assert for_workers(written, Path("/projects/one")) == sent


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"])
@pytest.mark.parametrize("cron", ["30 2 * * *", "15 0,2 * * 0", "10 */12 L * 1"])
def test_temporals_calendar_holds_every_slot_through_clock_changes(cron, zone):
    from mewcode.cluster.schedules import calendar_of

    calendar = calendar_of(cron, zone)
    for moment in islice(times_after(cron, zone, datetime.now(UTC)), 400):
        clock = moment.astimezone(ZoneInfo(zone))
        assert clock.minute in calendar[clock.hour]


async def test_without_settings_the_remedy_is_named(project):
    with pytest.raises(UsageError, match=r"cluster\.database_url"):
        async with open_cluster(project.path):
            pass


def test_the_clusters_keys_reach_no_journal_and_no_command(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "a-long-database-password")
    monkeypatch.setenv("TEMPORAL_KEY", "a-long-temporal-key")
    url = "postgresql://me:${DB_PASSWORD}@127.0.0.1/db"
    configure(cluster={"database_url": url, "temporal": {"api_key": "${TEMPORAL_KEY}"}})
    secrets = load_config(project.path).secrets()
    assert "a-long" not in secrets.redact_text("a-long-database-password a-long-temporal-key")
    assert "a-long" not in str(secrets.environment())


def test_config_hides_even_short_keys(project):
    configure(
        cluster={"database_url": "postgresql://me:sesame@127.0.0.1/db", "temporal": {"api_key": "sesame"}}
    )
    shown = project.run("config").stdout
    assert "127.0.0.1/db" in shown and "sesame" not in shown
