import pytest

from mewcode_steps.features.repo_map.builder import build_map
from mewcode_steps.features.repo_map.languages import language_of
from mewcode_steps.features.repo_map.page_rank import Focus
from mewcode_steps.features.repo_map.symbols import read_symbols
from mewcode_steps.models.tokens import estimate_tokens
from support.cli import configure
from support.repos import write_files

SAMPLES = {
    "a.py": (
        'LIMIT = 3\n@cache\nclass Box(Base):\n    size = 1\n    async def put(\n        self, key="0123456789abc",  # why\n    ) -> None:\n        def local(): ...\n"""\ndef fake(): ...\n"""',
        {"LIMIT": "LIMIT", "Box": "class Box(Base)", "put": 'async def put(self, key="...") -> None'},
    ),
    "a.js": (
        "const fs = require('fs');\nexport const add = (a, b) => { const local = 1 };\nclass Box { put(x) {} }\nexports.run = function (x) {};",
        {
            "add": "export const add = (a, b) =>",
            "Box": "class Box",
            "put": "put(x)",
            "run": "exports.run = function (x)",
        },
    ),
    "a.tsx": (
        "export interface Props {\n  draw(): void\n}\nexport type Id = string\nexport default function App(p: Props) { return <a/> }",
        {
            "Props": "export interface Props",
            "draw": "draw(): void",
            "Id": "export type Id",
            "App": "export default function App(p: Props)",
        },
    ),
    "a.go": (
        "package a\ntype Box struct {\n\tn int\n}\nfunc (b *Box) Put(n int) error { return nil }\nconst Max = 3\n",
        {"Box": "type Box struct", "Put": "func (b *Box) Put(n int) error", "Max": "const Max"},
    ),
    "a.rs": (
        "pub struct Box<'a> { n: &'a str }\nimpl<'a> Box<'a> {\n    pub fn put(&'a self, other: &'a str) -> u8 { 1 }\n}",
        {
            "Box": "pub struct Box<'a>",
            "": "impl<'a> Box<'a>",
            "put": "pub fn put(&'a self, other: &'a str) -> u8",
        },
    ),
    "A.java": (
        "public class Box {\n  @Override\n  public List<T> put(int n) { return null; }\n}",
        {"Box": "public class Box", "put": "public List<T> put(int n)"},
    ),
    "a.cs": (
        "namespace N;\npublic class Box {\n  public int Put(int n) => n;\n}",
        {"Box": "public class Box", "Put": "public int Put(int n)"},
    ),
    "a.c": (
        "#ifndef A\nstruct box {\n  int n;\n};\ntypedef unsigned long id;\nint count;\nstatic char *put(struct box *b) { return 0; }\n#endif\n",
        {"box": "struct box", "id": "typedef unsigned long id", "put": "static char *put(struct box *b)"},
    ),
    "a.cpp": (
        "namespace n {\nclass Box {\n  int &get() const;\n};\nvoid Box::put(int n) {}\n}",
        {"Box": "class Box", "get": "int &get() const", "put": "void Box::put(int n)"},
    ),
    "a.rb": (
        "module M\n  class Box < Base\n    def put(n)\n      n\n    end\n  end\nend",
        {"M": "module M", "Box": "class Box < Base", "put": "def put(n)"},
    ),
    "a.php": (
        "<?php\nclass Box {\n  public function put(int $n): void {}\n}",
        {"Box": "class Box", "put": "public function put(int $n): void"},
    ),
    "a.sh": ("put() {\n  echo\n}", {"put": "put()"}),
    "a.kt": (
        "data class Box(val n: Int) {\n  suspend fun put(n: Int) = n\n}\nfun main() {\n  fun local() {}\n}",
        {"Box": "data class Box(val n: Int)", "put": "suspend fun put(n: Int)", "main": "fun main()"},
    ),
}
PROJECT = {
    "aaa.py": "def unused_helper(): ...\ndef lonely_one(): ...",
    "core/money.py": "def rarely_used(): ...\nclass Amount:\n    def add_tax(self): ...\n    def name(self): ...",
    "mail.py": "from smtp import open_socket\ndef send_mail(): open_socket()",
    "smtp.py": "def open_socket(): ...",
    "talk.py": "# unused_helper\nx.y('unused_helper')\nname = 1",
    "tests/helpers.py": "def make_thing(): ...",
    **{f"shop{n}.py": f"from core.money import Amount\ndef sell{n}(): Amount().add_tax()" for n in range(4)},
    **{f"tests/test_{n}.py": "from helpers import make_thing\nmake_thing()" for n in range(9)},
}
NO_FOCUS = Focus()


def mapped(folder, files, focus=NO_FOCUS, tokens=2000, seconds=600):
    write_files(folder, files)
    return build_map(
        str(folder), {name: name for name in files}, focus, tokens, seconds, str(folder / "cache")
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_definitions_are_found_with_their_signatures(name):
    text, expected = SAMPLES[name]
    definitions = read_symbols(text, language_of(name)).definitions
    assert {each.name: each.signature for each in definitions} == expected
    assert all(each.name in text.split("\n")[each.line - 1] for each in definitions)


def test_what_other_files_use_comes_first(tmp_path):
    assert mapped(tmp_path, PROJECT, tokens=50).splitlines()[:5] == [
        "core/money.py",
        " 2 class Amount",
        "  3 def add_tax(self)",
        "smtp.py",
        " 1 def open_socket()",
    ]


@pytest.mark.parametrize("focus", [Focus(paths=("mail.py",)), Focus(words=("sendMail",))])
def test_a_focus_brings_its_subject_and_what_that_uses(tmp_path, focus):
    files = [line for line in mapped(tmp_path, PROJECT, focus).splitlines() if line.endswith(".py")]
    assert files[:2] == ["mail.py", "smtp.py"]


def test_of_two_definitions_the_imported_one_is_credited(tmp_path):
    files = {
        "a.ts": "export function parse() {}",
        "z-lib.ts": "export function parse() {}",
        "m.ts": "import {parse} from './z-lib'",
    }
    assert mapped(tmp_path, files).startswith("z-lib.ts")


@pytest.mark.parametrize("tokens", [200, 1000])
def test_the_map_fills_its_limit_and_no_more(tmp_path, tokens):
    files = {f"m{n}.py": "".join(f"def 函数{n}_{k}(a, b): ...\n" for k in range(30)) for n in range(9)}
    assert (
        0.85 * tokens < estimate_tokens(mapped(tmp_path, files, Focus(words=("absent",)), tokens)) <= tokens
    )


def test_odd_files_are_read_or_counted(tmp_path):
    files = {
        "wide.py": "def wide(): ...".encode("utf-16"),
        "broken.py": b"def fine(): ...\r\n# \xe9\r\nclass (",
    }
    files |= {"min.js": "function a(){};" * 900, "blob.c": b"\0\1", "deep.js": "{\n" * 5000}
    text = mapped(tmp_path, files)
    assert "def wide()" in text and "def fine()" in text and "2 large, minified or unreadable" in text


def test_a_call_that_runs_out_of_time_says_so_and_the_next_goes_on(tmp_path):
    write_files(tmp_path, {"a.py": "def one(): ...", "b.py": "def two(): ..."})

    def again():
        return build_map(
            str(tmp_path), {"a.py": "a.py", "b.py": "b.py"}, NO_FOCUS, 500, -1, str(tmp_path / "cache")
        )

    assert "1 files unread" in again()
    assert "def one()" in (whole := again()) and "def two()" in whole and "unread" not in whole
    write_files(tmp_path, {"a.py": "def changed(): ..."})
    assert "def changed()" in again()


async def test_an_agent_sees_neither_ignored_nor_denied_nor_linked_files(engine, project, requests):
    configure(permissions={"deny": ["ReadFile(private/**)"]})
    hidden = dict.fromkeys(["build/a.py", "private/a.py", "../outside.py"], "def hidden(): ...")
    write_files(project.path, {**PROJECT, **hidden, ".gitignore": "build/", "json.py": "raise SystemExit(9)"})
    (project.path / "link.py").symlink_to("../outside.py")
    turns = [{"calls": [{"RepoMap": {"focus": "mail.py"}}]}, "Done."]
    await engine.run("name: w\nphases:\n  - {id: work, agent: Work.}\n", model=engine.script(turns))
    result = requests[-1][-1]
    assert result.startswith("mail.py\n 2 def send_mail()\nsmtp.py") and "hidden" not in result


@pytest.mark.exhaustive
async def test_a_large_repository_is_read_by_several_processes(engine, project, requests, monkeypatch):
    monkeypatch.setattr("mewcode_steps.features.repo_map.tool.READING_SECONDS", 100)
    many = {f"p{n % 30}/m{n}.py": f"from core.money import Amount\ndef f{n}(): Amount()" for n in range(1500)}
    write_files(project.path, PROJECT | many)
    turns = [{"calls": [{"RepoMap": {}}]}, "Done."]
    await engine.run("name: w\nphases:\n  - {id: work, agent: Work.}\n", model=engine.script(turns))
    assert requests[-1][-1].startswith("core/money.py") and "in 1,519 file(s)" in requests[-1][-1]


@pytest.mark.parametrize(
    ("name", "text", "signature"),
    [
        (
            "a.py",
            "@t.overload\ndef f(a: int): ...\n@overload\ndef f(a: str): ...\ndef f(a): pass",
            "def f(a)",
        ),
        ("a.ts", "function f(a: number): void;\nfunction f(a: any) {}", "function f(a: any)"),
    ],
)
def test_an_overloaded_function_is_its_implementation(name, text, signature):
    assert [each.signature for each in read_symbols(text, language_of(name)).definitions] == [signature]


@pytest.mark.parametrize("door", ["from .api import Client, fetch", "from .api import *"])
def test_what_a_library_offers_comes_before_what_it_uses_within(tmp_path, door):
    files = {f"lib/part{n}.py": f"from .inner import _MARK, LIMIT\n_x{n} = _MARK, LIMIT" for n in range(5)}
    files |= {
        "lib/__init__.py": door,
        "lib/main.py": "import sys",
        "lib/inner.py": "_MARK = object()\nLIMIT = 3",
        "lib/api.py": "__all__ = ['Client', 'fetch']\ndef helper(): ...\ndef fetch(): ...\nclass Client: ...",
        "lib/api.pyi": "def fetch() -> None: ...",
    }
    write_files(tmp_path, files)
    shown = build_map(str(tmp_path), {name: name for name in files}, Focus(), 34, 60)
    assert shown.splitlines()[:-1] == ["lib/api.py", " 3 def fetch()", " 4 class Client"]
