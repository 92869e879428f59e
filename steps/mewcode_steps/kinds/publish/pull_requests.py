"""Publishes the run's changes, as a branch or as a pull request."""

from dataclasses import replace

from mewcode.process.git import Git
from mewcode.workspace.remote import PUBLIC_API, Destination, find_destination, web_address
from mewcode_steps.kinds.publish.branches import GitBranches, branch_for, unresolved_in
from mewcode_steps.kinds.publish.changes import changes_of_run
from mewcode_steps.kinds.publish.github import GitHubRefusal, Item, on_github
from mewcode_steps.kinds.publish.items import Items
from mewcode_steps.kinds.publish.publication import Publication, Published, refusal
from mewcode_steps.kinds.publish.retry import PublishSetback
from mewcode_steps.kinds.publish.targets import Branch, PullRequest
from mewcode_steps.kinds.publish.text import MAX_BODY, as_body, as_title, shortened

NO_CHANGES = Published("skipped", reason="The run changed no files.")
MAX_NAMES = 50


async def _branches(publication: Publication) -> GitBranches | None:
    workspace = publication.context.workspace
    # A conflict may be resolved by leaving a file as it is.
    is_merge = bool(
        workspace.own_base and await unresolved_in(Git(workspace.checkout), workspace.own_base[1])
    )
    if not (changes := await changes_of_run(publication, even_if_none=is_merge)):
        return None
    if publication.rehearsal:
        return GitBranches(
            publication, Destination(publication.settings, changes.root, None, None, PUBLIC_API), changes
        )
    checkout = publication.context.workspace.checkout
    return GitBranches(publication, await find_destination(publication.settings, checkout), changes)


async def publish_branch(publication: Publication, target: Branch) -> Published:
    if not (branches := await _branches(publication)):
        return NO_CHANGES
    name = target.name.strip() or branch_for(publication.key)
    message = as_body(publication.redacted(target.message)) or as_title(publication.key)
    changes = branches.changes
    has_moved = changes.present_head != changes.head and (await changes.onto(changes.head))[1]
    return await branches.deliver(name, message, changes.present_head if has_moved else changes.head)


async def publish_pull_request(publication: Publication, target: PullRequest) -> Published:
    if not (branches := await _branches(publication)):
        return NO_CHANGES
    destination = branches.destination
    if destination.remote and destination.repository:
        return await on_github(
            publication, destination, lambda github: _propose(Items(publication, github), branches, target)
        )
    # With no pull request to hold the description, the commit does.
    body = shortened(as_body(publication.redacted(target.body)), MAX_BODY // 6)
    message, base = f"{_subject(publication, target)}\n\n{body}", target.base.strip()
    published = await branches.deliver(
        branch_for(publication.key), message, await branches.fork_point(base), base
    )
    if destination.remote and published.branch:
        publication.tell(
            f"The remote '{destination.remote}' is not on {web_address(destination.api)}, so the branch has "
            "no pull request. For another GitHub server, set github.base_url.",
            "warning",
        )
    return published


def _subject(publication: Publication, target: PullRequest) -> str:
    return as_title(publication.redacted(target.title)) or as_title(publication.key)


async def _propose(items: Items, branches: GitBranches, target: PullRequest) -> Published:
    publication, github = items.publication, items.github
    everyones = [each async for each in github.items("/pulls", state="open") if is_from_here(each)]
    own, usual = await items.own(everyones), branch_for(publication.key)
    pull = items.with_key(own, publication.key)
    if pull is None:  # someone may have edited the marker away
        pull = next(
            iter([p for p in everyones if p["head"]["ref"] == usual and await items.is_by_us(p)]), None
        )
    if pull is None:
        if closed := await items.closed_since("/pulls"):
            return Published("created", closed["html_url"], closed["head"]["ref"], closed["number"])
        items.check_cap(own, "max_open_pull_requests")
    default = (await github.request("GET", ""))["default_branch"]
    base = target.base.strip() or (pull["base"]["ref"] if pull else default)
    parent = await branches.fork_point(base)
    taken = {each["head"]["ref"] for each in everyones}
    name = pull["head"]["ref"] if pull else await _free_branch(branches, usual, parent, taken)
    pushed = await branches.deliver(name, _subject(publication, target), parent, base, default)
    if pushed.action == "skipped":
        return pushed
    content = items.content(target, pull) | {"base": base}
    if pull:
        await items.update(f"/pulls/{pull['number']}", pull, content)
    else:
        pull = await _open(items, content | {"head": name}, draft=target.draft)
    await items.label(pull, target.labels)
    return replace(pushed, action=items.action(pull), url=pull["html_url"], number=pull["number"])


def is_from_here(pull: Item) -> bool:
    """A fork's branch may have the same name as ours."""
    return bool((pull["head"].get("repo") or {}).get("id") == pull["base"]["repo"]["id"])


async def _free_branch(branches: GitBranches, usual: str, parent: str | None, taken: set[str]) -> str:
    """A new pull request takes over neither another's branch nor what people left on a closed one's."""
    for name in (usual, *(f"{usual}.{number}" for number in range(2, MAX_NAMES))):
        if name not in taken and await branches.is_replaceable(
            (await branches.destination.tips(name))[1].get(name), parent
        ):
            return name
    raise refusal(f"The branch {usual} and its successors all hold people's commits. Delete some of them.")


async def _open(items: Items, content: Item, *, draft: bool) -> Item:
    try:
        return await items.create("/pulls", content | {"draft": draft})
    except GitHubRefusal as refused:
        if refused.status == 422 and "already exists" in refused.reason:
            raise PublishSetback(
                "GitHub has a pull request for the branch that it does not list yet."
            ) from None
        if not (draft and refused.status == 422 and "draft" in refused.reason):
            raise
    items.publication.tell(
        "The repository has no drafts, so the pull request is ready for review.", "warning"
    )
    return await _open(items, content, draft=False)
