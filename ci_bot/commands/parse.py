"""A comment becomes a `Command`, nothing at all, or a `Refusal`."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from ci_bot.commands.grammar import FOREIGN_FLAGS, VERBS, FlagSyntax, VerbSyntax
from ci_bot.commands.lines import MAX_CHARACTERS, command_lines
from ci_bot.commands.types import Command, Refusal
from ci_bot.commands.words import CommandWord, as_word, split_words
from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.job import BuildOptions
from ci_bot.options import parse_compiler, parse_options

MAX_LINE_CHARACTERS = 2000
#: A waiver's globs are kept in a status's link.
MAX_WAIVER_CHARACTERS = 500

_RULES = {name: rule for rule in VERBS for name in (rule.verb, *rule.aliases)}
_HELP_FLAGS = (CommandWord("--help", is_flag=True), CommandWord("--h", is_flag=True))
_STAGE_LIST = re.compile(r"stage[\W_]?list", re.IGNORECASE)
_JOB_LIKE = re.compile(r"\S*(sm_[0-9]|\*)\S*")
_NARROWING = {"--archs", "--arch", "--gpu-type", "--tier", "--post-merge", "--job", "--jobs", "--target", "--only"}
_LISTS = {"--archs", "--stage-list", "--gpu-type", "--enable", "--disable", "--dump"}

#: Each flag that was given, by its main name, and its value.
Flags = dict[str, str]


def parse_comment(body: str, prefix: str) -> Command | None:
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
        return _command(split_words(lines[0]), prefix)
    except Refusal:
        raise
    except InputError as error:
        raise Refusal(str(error), f"{prefix} help") from None


def _command(words: list[CommandWord], prefix: str) -> Command:
    if not words or any(word in _HELP_FLAGS for word in words):
        return Command("help", f"{prefix} help")
    name = unicodedata.normalize("NFKC", words[0].text).lower()
    if name not in _RULES:
        near = _nearest(name, _RULES) or "help"
        raise Refusal(f"There is no command {quoted(words[0].text)}. {suggestion(name, _RULES)}", f"{prefix} {near}")
    rule = _RULES[name]
    if rule.verb == "help":
        return Command("help", f"{prefix} help")
    start = f"{prefix} {rule.verb}"
    flags = _flags(words[1:], rule, prefix)
    if rule.verb == "skip" and not flags.get("--comment"):
        raise Refusal(
            "A skip needs its reason, after `--comment`.", _spell(start, {**flags, "--comment": "the reason"})
        )
    if "--stage-list" not in flags and _STAGE_LIST.search(flags.get("--comment", "")):
        cause = "The reason holds `stage-list`, so a quote or a dash may be missing, and this would pass every job."
        raise Refusal(cause, _spell(start, {"--stage-list": "GLOBS", "--comment": "the reason"}))
    if rule.verb == "skip" and len(flags.get("--stage-list", "")) > MAX_WAIVER_CHARACTERS:
        raise InputError(f"`--stage-list` is longer than {MAX_WAIVER_CHARACTERS} characters. Use globs.")
    for one, other in (("--tier", "--post-merge"), ("--reuse-test", "--disable-reuse-test")):
        if one in flags and other in flags:
            raise Refusal(f"`{one}` and `{other}` do not go together.", _spell(start, _without(flags, one)))
    tier = "post-merge" if "--post-merge" in flags else flags.get("--tier")
    options = _options(flags)
    return Command(
        verb=rule.verb,
        line=_spell(start, _without(flags, "--commit")),
        commit=flags["--commit"].strip("`").lower() if "--commit" in flags else None,
        archs=parse_arch_list(flags["--archs"]) if "--archs" in flags else (),
        stages=_names(flags.get("--stage-list", "")),
        gpu_types=_names(flags.get("--gpu-type", "")),
        tier=tier,
        fail_fast="--disable-fail-fast" not in flags and tier is None,
        reuse=not ("--disable-reuse-test" in flags or options.dump or options.detailed_log),
        options=options,
        reason=flags.get("--comment"),
    )


def _flags(words: list[CommandWord], rule: VerbSyntax, prefix: str) -> Flags:
    start = f"{prefix} {rule.verb}"
    known = {name: flag for flag in rule.flags for name in (flag.name, *flag.aliases)}
    groups: list[tuple[str, list[str]]] = [("", [])]
    for word in words:
        if word.is_flag:
            groups.append((word.text, []))
        else:
            groups[-1][1].append(word.text)
    # All that was understood, so that the line to paste loses none of it.
    understood = {known[name].name: " ".join(values) for name, values in groups if name in known}
    if stray := " ".join(groups[0][1]):
        instead = _skip_flags(stray, understood) if rule.verb == "skip" else {}
        raise Refusal(f"{quoted(stray)} is not a flag. Put remarks on a line of their own.", _spell(start, instead))
    flags: Flags = {}
    for name, values in groups[1:]:
        if name not in known and "--comment" in flags and not _nearest(name, known):
            raise Refusal(f"{quoted(name)} reads as a flag. Put the whole reason in quotes.", f"{prefix} help")
        if name not in known:
            if rule.verb == "skip" and name in _NARROWING:
                advice = f"`skip` has no flag `{name}`. To waive some jobs and not all, name them with `--stage-list`."
                raise Refusal(advice, _spell(start, {"--stage-list": "GLOBS", **understood}))
            raise _unknown_flag(name, " ".join(values), known, _spell(start, understood), prefix)
        flag = known[name]
        value = " ".join(" ".join(values).split())
        if cause := _value_fault(flag, value, flags):
            rest = _without(understood, flag.name)
            raise Refusal(cause, _spell(start, rest if flag.value else {**rest, flag.name: ""}))
        flags[flag.name] = f"{flags[flag.name]},{value}" if flag.name in flags.keys() & _LISTS else value
    return flags


def _skip_flags(stray: str, understood: Flags) -> Flags:
    """For the line to paste. Words that name jobs must not become the reason, or that line would pass every job."""
    if stray and ("--comment" in understood or _JOB_LIKE.fullmatch(stray)):
        return {"--stage-list": stray, "--comment": "the reason", **understood}
    return {**understood, "--comment": stray or "the reason"}


def _value_fault(flag: FlagSyntax, value: str, earlier: Flags) -> str | None:
    if value and not flag.value:
        return f"`{flag.name}` takes no value, and {quoted(value)} follows it. Put remarks on a line of their own."
    is_missing = not (_names(value) if flag.name in _LISTS else value)
    if is_missing and flag.value and not flag.value_is_optional and flag.name != "--comment":
        return f"`{flag.name}` needs a value: `{flag.usage}`."
    if flag.name not in _LISTS and earlier.get(flag.name, value) != value:
        return f"`{flag.name}` is given twice, with different values."
    return None


def _unknown_flag(name: str, value: str, known: dict[str, FlagSyntax], line: str, prefix: str) -> Refusal:
    if name in FOREIGN_FLAGS:
        advice, nearest = FOREIGN_FLAGS[name]
        return Refusal(f"`{name}` is a flag of TensorRT-LLM's bot only. {advice}", f"{prefix} run {nearest}".strip())
    if rule := _RULES.get(name.removeprefix("--")):
        reason = _skip_flags(value, {}) if rule.verb == "skip" else {}
        return Refusal(f"`{rule.verb}` is a command of its own, not a flag.", _spell(f"{prefix} {rule.verb}", reason))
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
