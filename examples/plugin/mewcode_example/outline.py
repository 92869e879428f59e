"""The tool `Outline`: a Python file's classes and functions, for far fewer tokens than reading it."""

import ast
import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from mewcode_steps.extension import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput


class OutlineArguments(ToolArguments):
    file_path: str = Field(description="The Python file.")

    def path(self, directory: Path) -> Path:
        return Path(os.path.abspath(directory / self.file_path))


class Outline(Tool[OutlineArguments]):
    name = "Outline"
    description = "List the classes and functions of a Python file, each with its range of lines."
    arguments = OutlineArguments
    read_only = True

    def access(self, arguments: OutlineArguments, directory: Path) -> Access:
        return Access(reads=(arguments.path(directory),))

    async def run(self, arguments: OutlineArguments, context: ToolContext) -> ToolOutput:
        path = arguments.path(context.directory)
        if not path.is_file():
            raise ToolError(f"{arguments.file_path} is not a file. Find it with Glob.")
        try:
            tree = ast.parse(await asyncio.to_thread(path.read_bytes))
        except (SyntaxError, ValueError) as error:
            raise ToolError(f"{arguments.file_path} is not valid Python: {error}. Use ReadFile.") from None
        return ToolOutput("\n".join(_definitions(tree)) or "It has no classes or functions.")


def _definitions(parent: ast.AST, indent: str = "") -> Iterator[str]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef):
            yield f"{indent}class {node.name}: lines {node.lineno}-{node.end_lineno}"
            yield from _definitions(node, indent + "  ")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield f"{indent}def {node.name}({ast.unparse(node.args)}): lines {node.lineno}-{node.end_lineno}"
        elif not isinstance(node, ast.expr):
            yield from _definitions(node, indent)
