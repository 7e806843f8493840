"""A kind of machine that takes jobs, as the policy names it."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from ci_bot.errors import InputError, quoted
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.fields import Many, Name, Scalar, Variable, YamlSection, checked_by
from ci_bot.model.launcher import launcher_words

#: The name of the only runner of `ci-bot local` and `ci-bot build`.
THIS_MACHINE = "local"


def _gpu(text: str) -> Arch:
    """The architecture of a GPU, from a runner's `arch`. A suffix or `+PTX` is dropped."""
    first, *others = parse_arch_list(text)
    if others:
        raise InputError(f'{quoted(text)} is several architectures. Give the GPU\'s own, such as "9.0".')
    return Arch(first.number)


class Runner(YamlSection):
    """A kind of machine that takes jobs: the labels that GitHub finds it by, and its GPUs."""

    name: Name = Field(description="What `runner` and `--gpu-type` call it.")
    labels: Many[str] = Field(description="The labels of `runs-on`.")
    arch: Annotated[Scalar, checked_by(_gpu)] | None = Field(default=None, description="Its GPUs' compute capability.")
    gpus: NonNegativeInt = Field(default=1, description="How many GPUs it has, where it has an `arch`.")
    env: dict[Variable, Scalar] = Field(default={}, description="Variables for every job that it takes.")
    container_options: str = Field(
        default="", description="Options of `docker create`, for targets with a `container`."
    )
    launcher: Annotated[str, checked_by(launcher_words)] | None = Field(
        default=None, description="A command that takes each test to a cluster's node, such as srun --gpus={gpus}."
    )

    @property
    def gpu(self) -> Arch | None:
        """The architecture of the runner's GPUs, or None if it has none."""
        return _gpu(self.arch) if self.arch else None

    def can_run(self, archs: tuple[Arch, ...]) -> bool:
        """Whether machine code for one of these architectures runs here."""
        gpu = self.gpu
        return gpu is not None and any(runs_on(arch, gpu) for arch in archs)
