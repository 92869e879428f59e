"""The order in which the built-in features are asked, lowest first. Plugins rely on these numbers."""

from enum import IntEnum, unique


@unique
class Order(IntEnum):
    # Before permissions: nobody is asked to approve a listing, or a call that cannot run.
    WORKFLOW_CALLS = 5
    # Before every feature that looks at the workspace.
    WORKTREES = 10
    # Before others, so that they see the input as they would in any workflow.
    ATTACHMENTS = 11
    # So that every later feature sees a call's real name.
    DISCOVERY = 50
    # After discovery has unwrapped a call, and before anything judges it.
    MCP = 60
    CUT_REPLIES = 100
    # Before those that judge an answer, which is not the last while children are at work.
    SUB_AGENTS = 120
    # Before those that judge an answer, which is not the last while teammates are at work.
    TEAMS = 125
    CONFINEMENT = 140
    # Before permissions, so that nobody is asked to approve a call that a hook blocks.
    HOOKS = 150
    # Before the features that add to the input, so that the task is matched by its own words.
    SKILL_MATCHING = 170
    # Before permissions, so that nobody is asked to approve a call that would be refused anyway.
    SKILLS = 180
    # Before permissions, which let more pass in a sandbox.
    SANDBOX = 190
    PERMISSIONS = 200
    BLOCKED = 201
    # After permissions, so that only a command that will run has the worktree set up.
    PROJECT = 210
    # After permissions, so that a denied call uses nothing up.
    RATE_LIMIT = 300
    # After permissions, since it answers in place of the tool.
    WAKEUPS = 310
    COMPACTION = 491
    INSTRUCTIONS = 492
    MEMORY = 493
    REPETITION = 494
    STRUCTURED_OUTPUT = 495
    SYSTEM_PROMPT = 496
    ABSENCE = 497
    SKILL_COMMANDS = 498
    TRACKING = 499
    # A plugin's, unless it names another.
    DEFAULT = 500
    # After the approval, and before a large result is shortened for the model.
    TOOL_DETAILS = 800
    LARGE_RESULTS = 900
    # Late, so that a message which comes while the others judge an answer is still read.
    TASKS = 950
    # Late, so that it judges only an answer that would otherwise stand.
    CRITIC = 990
    # After all that wait, so that no cancel can come between taking a line and journaling it.
    STEERING = 991
    # So that an agent which another feature has sent back is not sent back twice.
    CLAIMS = 992
    # After all that may send an answer back, steering included.
    PLAN_MODE = 995
    # After all that add to the input.
    SHARED_OPENINGS = 996
    # Last, so that the snapshot also holds what hooks did after the call.
    ON_WORKER = 10_000
