"""The files that a shell command shows or changes. A command that is not understood touches none."""

import re
from collections.abc import Callable, Iterator

from ctxviz.facts.tool_calls import OPEN_FILE, FileAccess, Lines, read_of, resolve

# shlex is some 20 times slower, and gives up on the unbalanced quotes in a here-document.
_TOKEN = re.compile(
    r"""&&|\|\||[;|\n()]|[\d&]?>>?(?:&\d)?|<+|&|(?:[^\s;|&<>()'"\\]+|\\.|'[^']*'|"(?:[^"\\]+|\\.)*+")++""",
    re.S,
)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|\\([ ()\[\]])""")
_HEREDOC = re.compile(r"""<<-?[ ]*['"]?(\w+)['"]?([^\n]*)(?:\n[^\n]*+)*?(?:\n\s*\1[ ]*(?=\n|\Z)|\Z)""")
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(\d{1,9}|\$))?p")
_COUNT = re.compile(r"(?:-n|--lines=|-)?(\+?)(\d{1,9})")
_NOT_A_FILE = re.compile(r"[*?$`{\n]|^/dev/|^-|^\+?\d*$")
_SEPARATORS = frozenset(("&&", "||", ";", "\n", "&", "(", ")"))
_PRINTERS = frozenset(("cat", "nl", "bat", "less", "more", "Get-Content", "gc"))
_TO_FILE = frozenset((">", ">>"))
_HEAD_LINES = 10

Words = list[str]


def shell_accesses(command: str, folder: str = "") -> Iterator[FileAccess]:
    if not _WORTH_PARSING.search(f"\n{command}"):
        return
    for pipeline in _pipelines(command):
        if pipeline[0][0] == "cd" and len(pipeline[0]) > 1:
            folder = resolve(pipeline[0][-1], folder)
        for access in _pipeline_accesses(pipeline):
            if not _NOT_A_FILE.search(access.path):
                yield access._replace(path=resolve(access.path, folder))


def _pipelines(command: str) -> Iterator[list[Words]]:
    if "<<" in command:
        command = _HEREDOC.sub(r"\2", command)
    pipeline: list[Words] = [[]]
    for token in (*_TOKEN.findall(command.replace("\\\n", " ")), ";"):
        if token in _SEPARATORS:
            if all(pipeline):
                yield pipeline
            pipeline = [[]]
        elif token == "|":
            pipeline.append([])
        elif pipeline[-1] or token not in ("sudo", "then", "do", "else", "{"):
            pipeline[-1].append(token)


def _pipeline_accesses(pipeline: list[Words]) -> Iterator[FileAccess]:
    program = pipeline[0][0]
    # Most `echo`s only print a heading.
    if program not in _PROGRAMS or (
        program == "echo" and len(pipeline) == 1 and _TO_FILE.isdisjoint(pipeline[0])
    ):
        return
    words, target = _without_redirections(pipeline[0])
    filters = [_without_redirections(stage)[0] for stage in pipeline[1:]]
    if filters and filters[0][:1] == ["tee"]:
        target = (">>" if "-a" in filters[0] else ">", filters[0][-1])
    if target and program in ("cat", "echo", "printf", "tee"):
        yield FileAccess(target[1], "write", True) if target[0] == ">" else FileAccess(target[1], "edit")
    for access in _PROGRAMS[program](words):
        if access.action != "read" or not (filters or target):
            yield access
        elif not target and all(
            stage[:1] in (["head"], ["tail"], ["sed"], ["nl"], ["cat"]) for stage in filters
        ):
            yield _filtered(access, filters)


def _filtered(read: FileAccess, filters: list[Words]) -> FileAccess:
    cuts = [stage for stage in filters if stage[0] not in _PRINTERS]
    if not cuts:
        return read
    return _part(read.path, _shown_lines(cuts[0]) if read.is_whole and len(cuts) == 1 else None)


def _without_redirections(tokens: Words) -> tuple[Words, tuple[str, str] | None]:
    """The unquoted words, and how and where standard output is sent."""
    words, target = [], None
    rest = iter(tokens)
    for token in rest:
        if token in _TO_FILE:
            target = (token, _unquote(next(rest, "")))
        elif token in ("1>", "2>", "2>>", "&>", "&>>", "<<<"):
            next(rest, "")
        elif token not in ("<", "2>&1", ">&2", "1>&2"):
            words.append(_unquote(token))
    return words, target


def _unquote(word: str) -> str:
    return _QUOTED.sub(lambda match: match[1] or match[2] or match[3] or "", word)


def _part(path: str, lines: Lines | None) -> FileAccess:
    return read_of(path, *lines) if lines else FileAccess(path, "read")


def _shown_lines(words: Words) -> Lines | None:
    """The lines that `sed`, `head` or `tail` lets through, where they are one known range."""
    if words[0] == "sed":
        match = next(filter(None, map(_SED_RANGE.fullmatch, words)), None)
        return match and (int(match[1]), None if match[2] == "$" else int(match[2] or match[1]))
    if any(word.startswith("-c") for word in words):
        return None
    count = next(filter(None, map(_COUNT.fullmatch, words)), None)
    if words[0] == "head":
        return 1, int(count[2]) if count else _HEAD_LINES
    return (int(count[2]), None) if count and count[1] else None


def _operands(words: Words) -> Words:
    return [word for word in words[1:] if word and not word.startswith("-")]


def _print(words: Words) -> list[FileAccess]:
    return [read_of(path) for path in _operands(words)]


def _cut(words: Words) -> list[FileAccess]:
    return [_part(path, _shown_lines(words)) for path in _operands(words)]


def _sed(words: Words) -> list[FileAccess]:
    paths = _operands(words)[max(words.count("-e"), 1) :]
    if any(word.startswith(("-i", "-Ei", "-pi", "-0pi", "--in-place")) for word in words):
        return [FileAccess(path, "edit") for path in paths]
    return [_part(path, _shown_lines(words)) for path in paths if words[0] == "sed"]


def _tee(words: Words) -> list[FileAccess]:
    appends = "-a" in words
    return [FileAccess(path, "edit" if appends else "write", not appends) for path in _operands(words)]


def _editor(words: Words) -> list[FileAccess]:
    """SWE-agent's editor commands, which it types into the shell."""
    match words:
        case ["str_replace_editor", "view", path, *options]:
            return [FileAccess(path, "read", not options)]
        case ["open", path] | ["open", path, _] if "://" not in path:
            return [FileAccess(path, "read")]
        case ["str_replace_editor", "create", path, *_] | ["create", path]:
            return [FileAccess(path, "write", True)]
        case ["str_replace_editor", _, path, *_]:
            return [FileAccess(path, "edit")]
        case ["edit" | "insert", _, *_]:
            return [FileAccess(OPEN_FILE, "edit")]
    return []


_PROGRAMS: dict[str, Callable[[Words], list[FileAccess]]] = {
    **dict.fromkeys(_PRINTERS, _print),
    **dict.fromkeys(("head", "tail"), _cut),
    **dict.fromkeys(("sed", "perl"), _sed),
    **dict.fromkeys(("echo", "printf"), lambda _: []),
    **dict.fromkeys(("str_replace_editor", "open", "create", "edit", "insert"), _editor),
    "tee": _tee,
}
# Each choice opens with one character, which lets Python skip quickly to those.
_COMMAND_START = r"(?:;|&|\(|\n|\|\||then|do|else|sudo) *"
_WORTH_PARSING = re.compile(
    rf"{_COMMAND_START}(?:(?:{'|'.join(_PROGRAMS.keys() - {'echo'})}) |echo [^;&\n]*[>|])"
)
