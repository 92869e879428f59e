"""Which files are source code, and which nodes of each grammar define something."""

import os
from typing import NamedTuple


class Grammar(NamedTuple):
    module: str
    leaves: str
    """Node types that define a name. What is inside them is local, and passed over."""
    scopes: str = ""
    """Node types that define a name and hold members."""
    wrappers: str = ""
    """Node types to look through."""
    loader: str = "language"


class Language(NamedTuple):
    family: str
    """Names are looked up only among the files of one family."""
    grammar: Grammar | None = None
    """Without one, definitions are found by their keywords."""
    comment: str = "//"


_PREPROCESSOR = "preproc_if preproc_ifdef preproc_else preproc_elif"
_PYTHON = Grammar(
    "tree_sitter_python",
    "function_definition assignment type_alias_statement",
    "class_definition",
    "block decorated_definition expression_statement if_statement else_clause try_statement",
)
_JAVASCRIPT = Grammar(
    "tree_sitter_javascript",
    "function_declaration generator_function_declaration function_signature method_definition "
    "method_signature abstract_method_signature type_alias_declaration enum_declaration variable_declarator "
    "assignment_expression",
    "class_declaration abstract_class_declaration interface_declaration",
    "export_statement lexical_declaration variable_declaration class_body interface_body ambient_declaration "
    "expression_statement internal_module module statement_block",
)
_TYPESCRIPT = _JAVASCRIPT._replace(module="tree_sitter_typescript", loader="language_typescript")
_GO = Grammar(
    "tree_sitter_go",
    "function_declaration method_declaration type_spec type_alias const_spec var_spec",
    "",
    "type_declaration const_declaration var_declaration var_spec_list",
)
_RUST = Grammar(
    "tree_sitter_rust",
    "function_item function_signature_item struct_item enum_item union_item type_item const_item static_item "
    "macro_definition",
    "trait_item impl_item",
    "declaration_list mod_item",
)
_JAVA = Grammar(
    "tree_sitter_java",
    "method_declaration annotation_type_declaration",
    "class_declaration interface_declaration enum_declaration record_declaration",
    "class_body interface_body enum_body enum_body_declarations",
)
_C_SHARP = Grammar(
    "tree_sitter_c_sharp",
    "method_declaration property_declaration enum_declaration delegate_declaration",
    "class_declaration interface_declaration struct_declaration record_declaration",
    f"namespace_declaration file_scoped_namespace_declaration declaration_list {_PREPROCESSOR}",
)
_C = Grammar(
    "tree_sitter_c",
    "function_definition declaration field_declaration type_definition alias_declaration enum_specifier "
    "preproc_function_def",
    "struct_specifier union_specifier class_specifier",
    "linkage_specification declaration_list namespace_definition template_declaration field_declaration_list "
    + _PREPROCESSOR,
)
_RUBY = Grammar(
    "tree_sitter_ruby", "method singleton_method", "class module", "body_statement singleton_class"
)
_PHP = Grammar(
    "tree_sitter_php",
    "function_definition method_declaration",
    "class_declaration interface_declaration trait_declaration enum_declaration",
    "namespace_definition compound_statement declaration_list enum_declaration_list if_statement",
    "language_php",
)
_BY_EXTENSIONS = {
    "py pyi": Language("python", _PYTHON, "#"),
    "js jsx mjs cjs": Language("javascript", _JAVASCRIPT),
    "ts mts cts": Language("javascript", _TYPESCRIPT),
    "tsx": Language("javascript", _TYPESCRIPT._replace(loader="language_tsx")),
    "vue svelte": Language("javascript"),
    "go": Language("go", _GO),
    "rs": Language("rust", _RUST),
    "java": Language("jvm", _JAVA),
    "kt kts scala": Language("jvm"),
    "cs": Language("c#", _C_SHARP),
    "c": Language("c", _C),
    "h cc cpp cxx hh hpp hxx cu": Language("c", _C._replace(module="tree_sitter_cpp")),
    "rb rake": Language("ruby", _RUBY, "#"),
    "php": Language("php", _PHP),
    "sh bash": Language("shell", Grammar("tree_sitter_bash", "function_definition"), "#"),
    "swift": Language("swift"),
    "lua": Language("lua", comment="--"),
    "ex exs": Language("elixir", comment="#"),
}
_LANGUAGES = {f".{each}": language for names, language in _BY_EXTENSIONS.items() for each in names.split()}


def language_of(name: str) -> Language | None:
    return _LANGUAGES.get(os.path.splitext(name)[1].lower())
