"""The size limits that protect the readers from hostile files, and the errors that they raise for a bad file."""

from ci_bot.errors import BotError

MIB = 1 << 20
#: The most that one cubin or PTX text may unpack to.
MAX_IMAGE_BYTES = 512 * MIB
#: A fatbin or a wheel's member may unpack to MAX_IMAGE_BYTES plus this many times its packed size.
MAX_EXPANSION = 100
#: The largest table of sections, symbols or attributes, and the largest manifest or list of checksums.
MAX_TABLE_BYTES = 32 * MIB


class BadBinary(BotError):
    """A file is damaged, too large, or not what it should be.

    The message gives the cause and the remedy, and is worded to follow the file's path: `is empty. Build it again.`
    """


def problem_message(error: BadBinary | OSError) -> str:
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
