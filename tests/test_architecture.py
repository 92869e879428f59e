"""What the import contracts in pyproject.toml cannot say."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import grimp

from mewcode_cli.chat.features.installed import chat_features
from mewcode_steps.agent.installed import installed_features
from mewcode_steps.agent.order import Order

PACKAGES = ("mewcode", "mewcode_steps", "mewcode_cli")
ROOT = Path(__file__).parents[1]


def test_no_import_closes_a_cycle_even_inside_a_function():
    graph = grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_one_name_means_one_class():
    """The Python API's types are copies on purpose, under the same names."""
    homes = defaultdict(list)
    for file in (each for package in PACKAGES for each in ROOT.glob(f"*/{package}/**/*.py")):
        for node in ast.parse(file.read_text()).body if file.name != "api_types.py" else ():
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(file.name)
    assert homes and {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_each_built_in_feature_has_its_own_place_in_the_order():
    orders = [each.order for each in (*installed_features(), *chat_features())]
    assert len(set(orders)) == len(orders) and all(isinstance(each, Order) for each in orders)
    assert Order.DEFAULT not in orders


def test_the_files_that_the_architecture_page_names_exist():
    named = set(re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text()))
    assert named and [each for each in named if not any(ROOT.glob(f"*/mewcode*/{each}"))] == []
