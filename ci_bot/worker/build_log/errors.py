"""Recognizes the errors of compilers, linkers, CMake and make in a build's output, one line at a time."""

import re
from collections import deque
from dataclasses import dataclass, field

from ci_bot.worker.build_log.remedies import MISSING_TOOLKIT

#: The first error of this many files is kept.
MAX_FILES = 10
_MAX_FOLDERS = 64
_MAX_CALLERS = 100
_LINES_QUOTED = 6
_LINES_OF_CONTEXT = 300
# A template's name can fill any length of line. What matters is at the line's start or at its end.
_LINE_START, _LINE_END = 1500, 500

# Nearly all lines have none of these words, and cost no more than this one search.
_MAY_MATTER = re.compile(
    r"rror|atal|arning|from |undefined ref|multiple def|ound|No such|not find|to find|cannot|\*\*\*|FAILED"
    r"|ing directory|CUDA_HOME|ld: "
)
_NUMBER = r"\d{1,9}"
# nvcc writes "a.cu(3): error", and gcc and clang write "a.cu:3:5: error".
_AT_A_LINE = re.compile(
    rf"(?:\((?P<nvcc_line>{_NUMBER})\)|:(?P<line>{_NUMBER})(?::\d+)?): (?:[a-z-]+ ){{0,2}}"
    r"(?P<kind>[Ee]rror|[Ww]arning)(?: #[\w-]+)?: *(?P<message>.+)"
)
_MAKEFILE = re.compile(rf":(?P<line>{_NUMBER}): \*\*\* (?P<message>[^\[].*?)(?:  Stop\.)?$")
_UNRESOLVED = re.compile(
    rf"(?::(?P<line>{_NUMBER}))?(?::\([^()]*\))?: (?P<message>(?:undefined reference to|multiple definition of) [^;]+)"
)
_CMAKE = re.compile(rf"CMake Error(?: at (?P<path>.+?):(?P<line>{_NUMBER})(?: \((?P<command>\w+)\))?| in .+?)?:(.*)")
_END_OF_CMAKES_TEXT = re.compile(r"\s*(?:-- |CMake |Call Stack)")
_CUDA_TOOL = re.compile(
    r"\b(?P<tool>ptxas|nvcc|nvlink|fatbinary) (?:(?P<ptx>\S+|application ptx input), line \d+; )?(?:error|fatal) *: "
    r"(?P<message>.+)"
)
_HOST_TOOL = re.compile(
    r"(?:^|[\s/-])(?P<tool>cc1|cc1plus|g?cc|[gc]\+\+|clang(?:\+\+)?|collect2|ninja|<command-line>)(?:-\d+)?: "
    r"(?:fatal |internal compiler )?error: (?P<message>.+)"
)
_LINKER = re.compile(
    r"(?:^|[\s/-])(?:ld(?:\.\w+)?|mold): (?!.*(?:warning|[Ii]n function|note|skipping incompatible)\b)"
    r"(?:fatal error: |error: )?(?P<message>.+)"
)
_NO_RULE = re.compile(r"make(?:\[\d+\])?: \*\*\* (?P<message>No rule to make target (?:(?!  Stop\.).)+)")
#: These errors only say that there was an earlier one.
_AFTERMATH = re.compile(
    r"ld returned \d+ exit status|command failed with exit code|aborted due to errors|merge_elf failed"
    r"|final link failed: (?:bad value|nonrepresentable)|CMAKE_\w+_COMPILER not set, after"
)

_CALLER_BEFORE = re.compile(
    rf"(?:In file included|^ +) from (?P<path>[^:]+):(?P<line>{_NUMBER})(?::\d+)?[,:]$"
    rf"|^\s*+(?P<instance>[^:]++):(?P<instance_line>{_NUMBER}):\d+: +(?:recursively )?required from "
)
_CALLER_AFTER = (
    re.compile(rf" at line (?P<line>{_NUMBER}) of (?P<path>[^:]+)$"),
    re.compile(rf"^\s*+(?P<path>[^:]++):(?P<line>{_NUMBER}):\d+: note: (?:in instantiation|in expansion|while subst)"),
    re.compile(rf"^\s*>>> (?:referenced by|defined at) (?:\S+ \()?(?P<path>[^:(]+)(?::(?P<line>{_NUMBER}))?"),
    re.compile(rf"^\s+(?P<path>[^:\s][^:]*):(?P<line>{_NUMBER}) \(\w+\)$"),
)
_FOLDER = re.compile(r"(?:make(?:\[\d+\])?|ninja): (?P<verb>Entering|Leaving) directory [`'‘](?P<path>.+)['’]")
_NINJA_FAILED = re.compile(r"^\s*FAILED: (?:\[code=\d+\] )?(\S+)")
_MAKE_FAILED = re.compile(r"make(?:\[\d+\])?: \*\*\* \[(?:[^\]\s]++ )?([^\]\[]++)\] Error")
# A compiler quotes the source below a warning, and that source may itself print something like an error.
_QUOTED_SOURCE = re.compile(r'^\s*\d* \| |"')

#: A path as the log has it, and a line of that file if the log names one.
LoggedPlace = tuple[str, int | None]


@dataclass
class LoggedError:
    """One error as the log has it, with the clues to the file that it is about."""

    message: str
    path: str = ""
    line: int | None = None
    #: The program that gave the error. It is set if the program names no source file.
    tool: str = ""
    #: The object file or the PTX file that was being made, which is named after its source.
    product: str = ""
    #: The folders that make and ninja were in, the latest first.
    folders: tuple[str, ...] = ()
    #: The places that instantiated the template or used the symbol, and the places that included the file.
    callers: list[LoggedPlace] = field(default_factory=list)
    includers: tuple[LoggedPlace, ...] = ()
    #: The next few lines, among which a compiler quotes the source.
    quoted: list[str] = field(default_factory=list)
    #: For an error of CMake's, the command on that line.
    cmake_command: str = ""


class ErrorCollector:
    """Keeps the first error of each file, and of each program that names no file."""

    def __init__(self) -> None:
        self._by_origin: dict[object, LoggedError] = {}
        self.has_more = False
        self._folders: deque[str] = deque(maxlen=_MAX_FOLDERS)
        self._includers: deque[LoggedPlace] = deque(maxlen=_MAX_CALLERS)
        self._instances: deque[LoggedPlace] = deque(maxlen=_MAX_CALLERS)
        self._ninja_product = ""
        #: The error that the next lines may say more about, and how many more of them are read for it.
        self._open: LoggedError | None = None
        self._lines_left = 0
        self._blank_lines = 0

    @property
    def found(self) -> list[LoggedError]:
        return list(self._by_origin.values())

    def read(self, line: str) -> None:
        if len(line) > _LINE_START + _LINE_END:
            line = f"{line[:_LINE_START]} ... {line[-_LINE_END:]}"
        is_cmakes_text = self._open is not None and self._read_context(self._open, line)
        if not _MAY_MATTER.search(line):
            return
        self._note_surroundings(line)
        at_a_line = _AT_A_LINE.search(line)
        error = _error_at_a_line(line, at_a_line) if at_a_line else _other_error(line)
        # CMake's error explains itself, and may quote the errors of a trial compile, whose file is not the project's.
        if error and not (is_cmakes_text and (error.path or not error.tool)):
            self._keep(error)
        if at_a_line:
            self._includers.clear()
            self._instances.clear()
            if not is_cmakes_text and self._open is not error:
                self._open = None

    def _keep(self, error: LoggedError) -> None:
        # Under a recursive make, files in different folders can have the same relative path.
        folder = self._folders[-1] if self._folders and error.path[:1] not in ("", "/") else ""
        origin = (folder, error.path, error.tool, error.product)
        if origin in self._by_origin or _AFTERMATH.search(error.message):
            return
        if len(self._by_origin) >= MAX_FILES:
            self.has_more = True
            return
        error.folders = tuple(reversed(self._folders))
        if error.path:
            error.callers, error.includers = list(self._instances), tuple(self._includers)
        elif error.tool in ("ptxas", "nvcc"):
            error.product = error.product or self._ninja_product
        self._by_origin[origin] = self._open = error
        self._lines_left, self._blank_lines = _LINES_OF_CONTEXT, 0

    def _note_surroundings(self, line: str) -> None:
        if caller := _CALLER_BEFORE.search(line):
            if caller["path"]:
                self._includers.append((caller["path"], int(caller["line"])))
            else:
                self._instances.append((caller["instance"], int(caller["instance_line"])))
        elif folder := _FOLDER.search(line):
            if folder["verb"] == "Entering":
                self._folders.append(folder["path"])
            elif folder["path"] in self._folders:
                self._folders.remove(folder["path"])
        elif failed := _NINJA_FAILED.match(line):
            self._ninja_product = failed[1]

    def _read_context(self, error: LoggedError, line: str) -> bool:
        """Takes from a line what it says about the error before it. Returns whether it is part of CMake's message."""
        self._lines_left -= 1
        if not self._lines_left:
            self._open = None
        if len(error.quoted) < _LINES_QUOTED:
            error.quoted.append(line)
        if caller := next(filter(None, (pattern.search(line) for pattern in _CALLER_AFTER)), None):
            error.callers.append((caller["path"].strip(), int(caller["line"]) if caller["line"] else None))
        if failed := _MAKE_FAILED.search(line):
            if error.tool in ("ptxas", "nvcc"):
                error.product = error.product or failed[1]
            self._open = None
        if error.tool != "CMake" or self._blank_lines >= 2:
            return False
        # Two blank lines end CMake's message, and one parts its paragraphs.
        self._blank_lines = 2 if _END_OF_CMAKES_TEXT.match(line) else 0 if line.strip() else self._blank_lines + 1
        if not self._blank_lines and len(error.message) < _LINE_START:
            error.message = " ".join([error.message, *line.split()])
        return self._blank_lines < 2


def _error_at_a_line(line: str, found: re.Match[str]) -> LoggedError | None:
    if found["kind"].lower() == "warning" or _QUOTED_SOURCE.search(line[: found.start()]):
        return None
    return LoggedError(found["message"].strip(), _path_before(line, found), int(found["line"] or found["nvcc_line"]))


def _other_error(line: str) -> LoggedError | None:
    if found := _CMAKE.match(line.lstrip()):
        number = int(found["line"]) if found["line"] else None
        message = f"CMake: {found[4].strip()}".strip()
        return LoggedError(message, found["path"] or "", number, "CMake", cmake_command=found["command"] or "")
    found = _UNRESOLVED.search(line) or _MAKEFILE.search(line)
    if found and not _QUOTED_SOURCE.search(line[: found.start()]):
        return LoggedError(found["message"], _path_before(line, found), int(found["line"]) if found["line"] else None)
    found = _CUDA_TOOL.search(line) or _HOST_TOOL.search(line) or _LINKER.search(line) or _NO_RULE.search(line)
    if found and not _QUOTED_SOURCE.search(line[: found.start()]):
        tool = found.groupdict().get("tool") or ("ld" if found.re is _LINKER else "make")
        named = re.search(r" in '([^']+\.o)'", found["message"]) if tool == "nvlink" else None
        product = named[1] if named else found.groupdict().get("ptx") or ""
        return LoggedError(f"{tool}: {found['message'].strip()}", tool=tool, product=product)
    # The line's start is left out if it is the shell's, because that has the number of a line of no file.
    return LoggedError(re.sub(r"^\S*sh: (line )?\d+: ", "", line.strip())) if MISSING_TOOLKIT.search(line) else None


def _path_before(line: str, found: re.Match[str]) -> str:
    """The path that ends where `found` starts. Words before it, such as Docker's step and time, may be included."""
    return line[: found.start()].rpartition(": ")[2].strip()
