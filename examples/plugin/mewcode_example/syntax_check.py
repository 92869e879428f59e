"""A feature that tells an agent at once when its edit leaves a Python file unparsable."""

import ast
from dataclasses import replace

from mewcode_steps.extension import Call, Feature, ToolOutput


class SyntaxCheck(Feature):
    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        if output.is_error:
            return output
        for path in call.access.writes:
            if path.suffix == ".py" and path.is_file():
                try:
                    ast.parse(path.read_bytes(), path.name)
                except (SyntaxError, ValueError) as error:
                    output = replace(output, text=f"{output.text}\nThe file no longer parses: {error}")
        return output
