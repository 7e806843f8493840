"""The keys `bench` and `max_slowdown`."""

import pytest

from ci_bot.errors import InputError
from ci_bot.matrix.schema import load_matrix


def speed(keys):
    text = f"TORCH_CUDA_ARCH_LIST: '9.0'\ntargets:\n  b: {{command: make}}\n  speed: {{{keys}}}\n"
    return load_matrix(text.encode()).targets["speed"]


@pytest.mark.parametrize("written", ["2.5%", "'2.5 %'", "2.50%", "+2.5%", "'2.5\u00a0%'"])
def test_a_percentage_has_one_form(written):
    assert speed(f"needs: b, bench: x, max_slowdown: {written}").max_slowdown == "2.5%"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("bench: x", "speed.bench: .* Name that build's target in `needs`"),
        ("needs: b, bench: ' '", "the command is empty"),
        ("needs: b, test: x, max_slowdown: 3%", "applies to `bench` only"),
        ("needs: b, bench: x, test: y", "speed.test: .* a target of its own"),
        ("needs: b, bench: x, command: y", "speed.command: .* a target of its own"),
        ("needs: b, bench: x, gpus: 0", "needs a GPU"),
        ("needs: b, bench: x, retries: 1", "repeats its command by itself"),
        ("needs: b, bench: x, shards: 2", "applies to `test` only"),
        ("needs: b, bench: x, setup: pip install $CI_BOT_IN/a.whl", "Install the outputs in `bench`"),
        *((f"needs: b, bench: x, max_slowdown: {each}", "as in 3%") for each in ("3", "0.03", "-3%", "'2,5%'", "1.1x")),
        ("needs: b, bench: x, max_slowdown: 0%", "could never pass"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(InputError, match=f"arch_matrix.yaml:4: .*{message}"):
        speed(keys)
