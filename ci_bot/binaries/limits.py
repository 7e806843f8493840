"""How much a binary may ask of the reader, and the error for one that is not what it should be."""

from ci_bot.errors import BotError

MIB = 1 << 20
#: One cubin or PTX text, unpacked.
MAX_IMAGE_BYTES = 512 * MIB
#: A fatbin or a wheel's member may unpack to MAX_IMAGE_BYTES and this many times its packed size.
MAX_EXPANSION = 100
#: A table of sections, symbols or attributes, a manifest or a list of checksums.
MAX_TABLE_BYTES = 32 * MIB


class BadBinary(BotError):
    """The cause and the remedy, worded to follow the file's path: `is empty. Build it again.`"""


def reason(error: BadBinary | OSError) -> str:
    return (
        str(error) if isinstance(error, BadBinary) else f"cannot be read: {error.strerror}. Check it, and who owns it."
    )


def damaged(detail: str) -> BadBinary:
    return BadBinary(f"is damaged: {detail}. Build or download it again.")


def cut_off(what: str) -> BadBinary:
    return BadBinary(f"is cut off or damaged: {what} ends past the end of the data. Build or download it again.")


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise BadBinary(f"is too large: {what} is past the limit of {limit // MIB} MiB. Split it into smaller ones.")


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > MAX_IMAGE_BYTES + MAX_EXPANSION * packed:
        raise BadBinary(
            f"is too large: it unpacks to {unpacked // MIB} MiB or more, past the limit of "
            f"{MAX_IMAGE_BYTES // MIB} MiB and {MAX_EXPANSION} times its packed size. Split it into smaller ones."
        )
