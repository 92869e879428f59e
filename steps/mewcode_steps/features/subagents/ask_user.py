"""AskUser."""

from string import ascii_lowercase

from pydantic import Field

from mewcode.engine.waits import Question, ask
from mewcode_steps.agent.tool import ToolArguments, ToolContext, ToolOutput
from mewcode_steps.features.subagents.tools import CoordinatingTool

NOBODY = (
    "Nobody is there to answer. Make the reasonable choice yourself, and say in your reply which you made."
)


class AskUserArguments(ToolArguments):
    question: str = Field(min_length=1, max_length=4000)
    options: list[str] = Field(
        default_factory=list, max_length=10, description="Suggested answers. The user may give another."
    )


class AskUser(CoordinatingTool[AskUserArguments]):
    name = "AskUser"
    description = (
        "Ask the user a question and wait for the answer. Only for a choice that is theirs to make, "
        "and that the task and the code do not settle."
    )
    arguments = AskUserArguments

    async def run(self, arguments: AskUserArguments, context: ToolContext) -> ToolOutput:
        agent = context.caller
        # Letters, since the options themselves are often numbers.
        options = dict(zip(ascii_lowercase, arguments.options, strict=False))
        lines = [arguments.question.strip(), *(f"  {letter}) {option}" for letter, option in options.items())]
        lines += ["Answer with a letter, or in your own words."] if options else []
        on_ask = agent.options.permissions.on_ask or agent.context.run.config.settings.permissions.on_ask
        question = Question("\n".join(lines), subject=arguments)
        answer = await ask(agent.context, f"{context.key}/question", question, park=on_ask == "park")
        if answer is None:
            message = f"Nobody was there to answer: {arguments.question.strip()[:300]}"
            agent.context.run.notify(agent.context.key, "warning", message)
            return ToolOutput(NOBODY)
        text = answer["text"].strip()
        if text not in arguments.options:
            text = options.get(text.lower().removesuffix(")"), text)
        return ToolOutput(f"The user answered: {text}\n{answer['note']}".strip())
