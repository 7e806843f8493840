"""Hashes what a local result depends on besides the working tree: the shell's variables and, for some jobs, HEAD."""

import hashlib
import re
from collections.abc import Mapping

from ci_bot.model.job import Job

_READ_BY_COMPILERS = re.compile(
    r"(NVCC|NVRTC|NVVM|NVSHMEM|CICC|GCC|LD)\w*|\w*(_FLAGS|INCLUDES|INCLUDE_PATH)|CUDA_HOME|C?PATH|(COMPILER|LIBRARY)_PATH"
)
#: These differ from one terminal, login or CI run to the next, and say nothing about a build or a test. The GPUs that
#: CUDA_VISIBLE_DEVICES leaves are in the fingerprint already.
_OF_THE_SESSION = re.compile(
    r"_|(OLD)?PWD|SHLVL|PS[0-4]|PROMPT_COMMAND|HIST(FILE|SIZE|FILESIZE|CONTROL)|COLUMNS|LINES|STY|WINDOW(ID|PATH)"
    r"|COLOR(TERM|FGBG)|(NO|FORCE)_COLOR|LS_COLORS|(WAYLAND_)?DISPLAY|XAUTHORITY|GPG_TTY|SESSION_MANAGER|WT_SESSION"
    r"|TERM(_PROGRAM\w*|_SESSION_ID)?|TMUX(_PANE)?|JOURNAL_STREAM|INVOCATION_ID|CUDA_VISIBLE_DEVICES|PYTEST_CURRENT_TEST"
    r"|(ZELLIJ|SSH|XDG|DBUS|GNOME|KONSOLE|KITTY|ITERM|ALACRITTY|WEZTERM|VTE|WSL|VSCODE|STARSHIP|ATUIN|DIRENV|SYSTEMD"
    r"|GIT|GITHUB|ACTIONS|CI_BOT)_\w+"
)


def digest_of_circumstances(job: Job, environ: Mapping[str, str], head: str | None) -> str:
    """A project's own command may read any variable. The bot's compiles read only those that the compilers know."""
    recipe = job.recipe
    if scripts := " ".join(recipe.scripts):
        named = {*re.findall(r"\w+", scripts), *recipe.secrets} - {"_", "PWD", "OLDPWD"}
        names = [name for name in environ if name in named or not _OF_THE_SESSION.fullmatch(name)]
    else:
        names = [name for name in environ if _READ_BY_COMPILERS.fullmatch(name)]
    variables = sorted((name, environ[name]) for name in names if name not in {*recipe.env, *job.withheld_secrets})
    return hashlib.sha256(ascii([variables, recipe.checkout.history and head]).encode()).hexdigest()[:16]
