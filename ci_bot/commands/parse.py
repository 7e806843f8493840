"""Turns a comment into a typed command, or refuses it with a line that its author can paste instead."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import assert_never

from ci_bot.commands.grammar import FOREIGN_FLAGS, VERBS, FlagSyntax, VerbSyntax
from ci_bot.commands.lines import MAX_CHARACTERS, command_lines
from ci_bot.commands.scope import ScopeNames, scope_flags
from ci_bot.commands.types import (
    Command,
    HelpCommand,
    KillCommand,
    Refusal,
    ReusePipelineCommand,
    RunCommand,
    SkipCommand,
    StatusCommand,
)
from ci_bot.commands.words import CommandWord, as_word, split_words
from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.job import BuildOptions
from ci_bot.options import parse_compiler, parse_options

MAX_LINE_CHARACTERS = 2000
#: A waiver's patterns are limited because they are stored in the link of a status.
MAX_WAIVER_CHARACTERS = 500

_VERBS_BY_NAME = {name: syntax for syntax in VERBS for name in (syntax.verb, *syntax.aliases)}
_HELP_FLAGS = (CommandWord("--help", is_flag=True), CommandWord("--h", is_flag=True))
_STAGE_LIST = re.compile(r"stage[\W_]?list", re.IGNORECASE)
_JOB_LIKE = re.compile(r"\S*(sm_[0-9]|\*)\S*")
#: Someone who gives one of these flags to `skip` means to skip only some jobs.
_NARROWING = {"--archs", "--arch", "--gpu-type", "--tier", "--post-merge", "--job", "--jobs", "--target", "--only"}
#: These flags take lists, so they may be given more than once.
_LISTS = {"--archs", "--stage-list", "--gpu-type", "--enable", "--disable", "--dump"}

#: The value of each flag that was given, by the flag's main name. A switch has an empty value.
Flags = dict[str, str]
#: Reads the project's names, which may cost requests. So it is called only for a word that may be one of them.
ReadNames = Callable[[], ScopeNames]


def parse_comment(body: str, prefix: str, read_names: ReadNames = ScopeNames) -> Command | None:
    """The comment's one command, or None if it holds none."""
    if len(body) > MAX_CHARACTERS:
        raise Refusal(f"The comment is longer than {MAX_CHARACTERS} characters.", f"{prefix} help")
    lines = command_lines(body, prefix)
    if not lines:
        return None
    if len(lines[0]) > MAX_LINE_CHARACTERS:
        raise Refusal(f"The command is longer than {MAX_LINE_CHARACTERS} characters.", f"{prefix} help")
    if len(lines) > 1:
        raise Refusal(f"Write one command a comment; this has {len(lines)}.", f"{prefix} {lines[0]}".strip())
    try:
        return _command(split_words(lines[0]), prefix, read_names)
    except Refusal:
        raise
    except InputError as error:
        raise Refusal(str(error), f"{prefix} help") from None


def _command(words: list[CommandWord], prefix: str, read_names: ReadNames) -> Command:
    if not words or any(word in _HELP_FLAGS for word in words):
        return HelpCommand(f"{prefix} help")
    syntax = _verb_named(words[0].text, prefix)
    start = f"{prefix} {syntax.verb}"
    flags = {} if syntax.verb == "help" else _flags(words[1:], syntax, prefix, read_names)
    line = _spell(start, _without(flags, "--commit"))
    commit = flags["--commit"].strip("`").lower() if "--commit" in flags else None
    match syntax.verb:
        case "run":
            return _run_command(line, commit, flags, start)
        case "skip":
            return _skip_command(line, commit, flags, start)
        case "kill":
            return KillCommand(line, commit)
        case "reuse-pipeline":
            return ReusePipelineCommand(line, commit)
        case "status":
            return StatusCommand(line)
        case "help":
            return HelpCommand(line)
        case _:
            assert_never(syntax.verb)


def _verb_named(word: str, prefix: str) -> VerbSyntax:
    name = unicodedata.normalize("NFKC", word).lower()
    if name not in _VERBS_BY_NAME:
        near = _nearest(name, _VERBS_BY_NAME) or "help"
        raise Refusal(f"There is no command {quoted(word)}. {suggestion(name, _VERBS_BY_NAME)}", f"{prefix} {near}")
    return _VERBS_BY_NAME[name]


def _run_command(line: str, commit: str | None, flags: Flags, start: str) -> RunCommand:
    for one, other in (("--tier", "--post-merge"), ("--reuse-test", "--disable-reuse-test")):
        if one in flags and other in flags:
            raise Refusal(f"`{one}` and `{other}` do not go together.", _spell(start, _without(flags, one)))
    tier = "post-merge" if "--post-merge" in flags else flags.get("--tier")
    options = _options(flags)
    return RunCommand(
        line,
        commit,
        archs=parse_arch_list(flags["--archs"]) if "--archs" in flags else (),
        job_patterns=_names(flags.get("--stage-list", "")),
        runner_names=_names(flags.get("--gpu-type", "")),
        tier=tier,
        fail_fast="--disable-fail-fast" not in flags and tier is None,
        reuse=not ("--disable-reuse-test" in flags or options.dump or options.detailed_log),
        options=options,
    )


def _skip_command(line: str, commit: str | None, flags: Flags, start: str) -> SkipCommand:
    reason, patterns = flags.get("--comment"), flags.get("--stage-list", "")
    if not reason:
        cause = "A skip needs its reason, after `--comment`."
        raise Refusal(cause, _spell(start, {**flags, "--comment": "the reason"}))
    if not patterns and _STAGE_LIST.search(reason):
        cause = "The reason holds `stage-list`, so a quote or a dash may be missing, and this would pass every job."
        raise Refusal(cause, _spell(start, {"--stage-list": "GLOBS", "--comment": "the reason"}))
    if len(patterns) > MAX_WAIVER_CHARACTERS:
        raise InputError(f"`--stage-list` is longer than {MAX_WAIVER_CHARACTERS} characters. Use globs.")
    return SkipCommand(line, commit, reason, _names(patterns))


def _flags(words: list[CommandWord], syntax: VerbSyntax, prefix: str, read_names: ReadNames) -> Flags:
    start = f"{prefix} {syntax.verb}"
    known = {name: flag for flag in syntax.flags for name in (flag.name, *flag.aliases)}
    groups: list[tuple[str, list[str]]] = [("", [])]
    for word in words:
        if word.is_flag:
            groups.append((word.text, []))
        else:
            groups[-1][1].append(word.text)
    # A refusal offers a line to paste, and that line must keep every flag that was understood.
    understood = {known[name].name: " ".join(values) for name, values in groups if name in known}
    if syntax.verb == "run":
        _refuse_bare_scope(groups, known, start, read_names)
    if stray := " ".join(groups[0][1]):
        instead = _skip_flags(stray, understood, read_names) if syntax.verb == "skip" else understood
        advice = " To run only some jobs, name them with `--stage-list`." * (syntax.verb == "run")
        raise Refusal(
            f"{quoted(stray)} is not a flag. Put remarks on a line of their own.{advice}", _spell(start, instead)
        )
    flags: Flags = {}
    for name, values in groups[1:]:
        if name not in known and "--comment" in flags and not _nearest(name, known):
            raise Refusal(f"{quoted(name)} reads as a flag. Put the whole reason in quotes.", f"{prefix} help")
        if name not in known:
            if syntax.verb == "skip" and name in _NARROWING:
                advice = f"`skip` has no flag `{name}`. To waive some jobs and not all, name them with `--stage-list`."
                raise Refusal(advice, _spell(start, {"--stage-list": "GLOBS", **understood}))
            raise _unknown_flag(name, " ".join(values), known, _spell(start, understood), prefix, read_names)
        flag = known[name]
        value = " ".join(" ".join(values).split())
        if cause := _value_fault(flag, value, flags):
            rest = _without(understood, flag.name)
            raise Refusal(cause, _spell(start, rest if flag.value else {**rest, flag.name: ""}))
        flags[flag.name] = f"{flags[flag.name]},{value}" if flag.name in flags.keys() & _LISTS else value
    return flags


def _refuse_bare_scope(
    groups: list[tuple[str, list[str]]], known: dict[str, FlagSyntax], start: str, read_names: ReadNames
) -> None:
    """Refuses a `run` that names jobs without the flag for that, and offers the line that runs just those.

    `groups` holds each flag with the words after it. The first has no flag.
    """
    understood: Flags = {}
    loose: list[str] = []
    for name, values in groups:
        flag = known.get(name)
        if flag and flag.value and (not flag.value_is_optional or "".join(values).isdigit()):
            earlier = [understood[flag.name]] if flag.name in understood.keys() & _LISTS else []
            understood[flag.name] = ",".join([*earlier, " ".join(values)])
        elif flag:
            understood[flag.name] = ""
            loose += values
        elif name in _NARROWING or not (name in FOREIGN_FLAGS or name[2:] in _VERBS_BY_NAME or _nearest(name, known)):
            loose += [name.removeprefix("--"), *values] if name else values
    words = " ".join(loose)
    if not (words and (scope := scope_flags(words, read_names()))):
        return
    cause = f"{quoted(words)} is not a flag. To run only some jobs, choose them with `{'` and `'.join(scope)}`."
    for name in scope.keys() & understood.keys() & _LISTS:
        scope[name] = f"{understood[name]},{scope[name]}"
    raise Refusal(cause, _spell(start, {**understood, **scope}))


def _skip_flags(stray: str, understood: Flags, read_names: ReadNames) -> Flags:
    """The flags to suggest when `skip` is followed by words that belong to no flag.

    Words that name jobs must not become the reason, because the suggested line would then pass every job.
    """
    if stray and ("--comment" in understood or _JOB_LIKE.fullmatch(stray) or _names_only_targets(stray, read_names)):
        return {"--stage-list": stray, "--comment": "the reason", **understood}
    return {**understood, "--comment": stray or "the reason"}


def _names_only_targets(words: str, read_names: ReadNames) -> bool:
    return set(_names(words)) <= set(read_names().targets)


def _value_fault(flag: FlagSyntax, value: str, earlier: Flags) -> str | None:
    if value and not flag.value:
        return f"`{flag.name}` takes no value, and {quoted(value)} follows it. Put remarks on a line of their own."
    is_missing = not (_names(value) if flag.name in _LISTS else value)
    if is_missing and flag.value and not flag.value_is_optional and flag.name != "--comment":
        return f"`{flag.name}` needs a value: `{flag.usage}`."
    if flag.name not in _LISTS and earlier.get(flag.name, value) != value:
        return f"`{flag.name}` is given twice, with different values."
    return None


def _unknown_flag(
    name: str, value: str, known: dict[str, FlagSyntax], line: str, prefix: str, read_names: ReadNames
) -> Refusal:
    if name in FOREIGN_FLAGS:
        advice, nearest = FOREIGN_FLAGS[name]
        return Refusal(f"`{name}` is a flag of TensorRT-LLM's bot only. {advice}", f"{prefix} run {nearest}".strip())
    if syntax := _VERBS_BY_NAME.get(name.removeprefix("--")):
        reason = _skip_flags(value, {}, read_names) if syntax.verb == "skip" else {}
        return Refusal(
            f"`{syntax.verb}` is a command of its own, not a flag.", _spell(f"{prefix} {syntax.verb}", reason)
        )
    cause = f"This command has no flag {quoted(name)}. {suggestion(name, known) if known else 'It takes none.'}"
    near = _nearest(name, known)
    return Refusal(cause, _spell(line, {near: value if known[near].value else ""}) if near else line)


def _options(flags: Flags) -> BuildOptions:
    return BuildOptions(
        compiler=parse_compiler(flags["--compiler"]) if "--compiler" in flags else None,
        dump=parse_options("dump", flags.get("--dump", "")),
        enable=parse_options("enable", flags.get("--enable", "")),
        disable=parse_options("disable", flags.get("--disable", "")),
        skip_test="--skip-test" in flags,
        detailed_log="--detailed-log" in flags,
    )


def _names(value: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^\s,;，；、`]+", value)))


def _nearest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word[:80], list(choices), n=1)), None)


def _without(flags: Flags, name: str) -> Flags:
    return {flag: value for flag, value in flags.items() if flag != name}


def _spell(start: str, flags: Flags) -> str:
    return " ".join([start, *(f"{name} {as_word(value)}" if value else name for name, value in flags.items())])
