"""Launches the kernel of every archive in a folder, checks the numbers, and leaves JUnit XML in CI_BOT_OUT.

The inputs are small whole numbers, so float arithmetic is exact in any order, and results can be compared with ==.
"""

import os
import random
import sys
from array import array
from pathlib import Path
from xml.etree import ElementTree

from launch import launch


def numbers(count):
    return array("f", random.Random(count).choices(range(-8, 9), k=count))


def dot(left, right):
    return sum(x * y for x, y in zip(left, right, strict=True))


def check_reduce(archive):
    values, total = numbers(100_003), array("f", [0])
    launch(archive, "reduce_sum", (24, 1), (256, 1), values, len(values), total)
    return total, [sum(values)]


def check_matmul(archive):
    m, n, k = 37, 29, 53  # No multiple of the tile, so that the edges count.
    a, b, c = numbers(m * k), numbers(k * n), numbers(m * n)
    launch(archive, "tiled_product", (2, 3), (16, 16), a, b, c, m, n, k)
    return c, [dot(a[i * k : (i + 1) * k], b[j::n]) for i in range(m) for j in range(n)]


def check_wgmma(archive):
    m, n, k = 64, 8, 8
    a, b, c = numbers(m * k), numbers(n * k), numbers(m * n)
    launch(archive, "wgmma_product", (1, 1), (128, 1), a, b, c)
    return c, [dot(a[i * k : (i + 1) * k], b[j * k : (j + 1) * k]) for i in range(m) for j in range(n)]


CHECKS = {"reduce": check_reduce, "matmul": check_matmul, "wgmma": check_wgmma}


def failure_of(check, archive):
    try:
        found, expected = check(archive)
    except RuntimeError as error:
        return str(error)
    pairs = enumerate(zip(found, expected, strict=True))
    return next((f"element {i} is {one}, and should be {other}" for i, (one, other) in pairs if one != other), None)


def main(folder):
    suite = ElementTree.Element("testsuite", name="examples")
    for archive in sorted(folder.glob("*.cubin.tar.zst")):
        name = archive.name.split("_")[0]
        case = ElementTree.SubElement(suite, "testcase", classname="examples", name=name)
        if failure := failure_of(CHECKS[name], archive):
            ElementTree.SubElement(case, "failure", message=failure)
        print(f"{name}: {failure or 'ok'}")
    if len(suite) == 0:
        sys.exit(f"There is no archive in {folder}.")
    ElementTree.ElementTree(suite).write(Path(os.environ.get("CI_BOT_OUT", folder), "junit.xml"))
    sys.exit(1 if suite.findall("*/failure") else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
