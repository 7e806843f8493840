"""Knows the Debian and Ubuntu packages of common C++ libraries, and writes the line that installs them."""

import re
from collections.abc import Iterable, Sequence

#: Each package, with the name that CMake's find_package knows it by, and the names that `-l` does.
_PACKAGES = {
    "libbenchmark-dev": ("benchmark", "benchmark"),
    "libcurl4-openssl-dev": ("curl", "curl"),
    "libeigen3-dev": ("eigen3", ""),
    "libfmt-dev": ("fmt", "fmt"),
    "freeglut3-dev": ("glut", "glut GLU"),
    "libgflags-dev": ("gflags", "gflags"),
    "libgl-dev": ("opengl", "GL"),
    "libglew-dev": ("glew", "GLEW"),
    "libglfw3-dev": ("glfw3", "glfw"),
    "libglm-dev": ("glm", ""),
    "libgmp-dev": ("gmp", "gmp gmpxx"),
    "libgoogle-glog-dev": ("glog", "glog"),
    "libgtest-dev": ("gtest", "gtest"),
    "libhdf5-dev": ("hdf5", "hdf5"),
    "libibverbs-dev": ("", "ibverbs"),
    "libjpeg-dev": ("jpeg", "jpeg"),
    "liblapack-dev": ("lapack", "lapack"),
    "libnuma-dev": ("numa", "numa"),
    "libopenblas-dev": ("blas", "openblas blas"),
    "libopencv-dev": ("opencv", "opencv_core"),
    "libopenmpi-dev": ("mpi", "mpi"),
    "libpng-dev": ("png", "png"),
    "libspdlog-dev": ("spdlog", "spdlog"),
    "libssl-dev": ("openssl", "ssl crypto"),
    "libtbb-dev": ("tbb", "tbb"),
    "libyaml-cpp-dev": ("yaml-cpp", "yaml-cpp"),
    "nlohmann-json3-dev": ("nlohmann_json", ""),
    "pkg-config": ("pkgconfig", ""),
    "zlib1g-dev": ("zlib", "z"),
}
#: The parts of Boost that are compiled, and so have a package of their own.
_BOOST_PARTS = re.compile(
    r"atomic|chrono|container|context|date_time|filesystem|graph|iostreams|json|locale|log|program_options|random|regex"
    r"|serialization|system|thread|timer"
)


def packages_for_cmake(name: str, arguments: Sequence[str]) -> list[str]:
    """Returns the packages for one call of find_package, or none if the library is not known."""
    if name.lower() == "boost":
        return _boost(arguments) or ["libboost-dev"]
    return [package for package, (cmake_name, _) in _PACKAGES.items() if cmake_name == name.lower()]


def packages_for_linker(words: Iterable[str]) -> list[str]:
    linked = {word[2:] for word in words if word.startswith("-l")}
    known = [package for package, (_, names) in _PACKAGES.items() if linked.intersection(names.split())]
    return known + _boost(sorted(name.removeprefix("boost_") for name in linked if name.startswith("boost_")))


def install_lines(packages: Iterable[str]) -> list[str]:
    """Returns lines for `setup`. They leave a machine alone that has the packages, or that has no dpkg."""
    if not (names := " ".join(dict.fromkeys(packages))):
        return []
    return [
        "# This runs apt-get as root where a package is missing, also under `ci-bot local`.",
        f"if command -v dpkg >/dev/null && ! dpkg -s {names} >/dev/null 2>&1; then",
        '  apt="$([ "$UID" = 0 ] || echo sudo -n) apt-get -qy"',
        "  $apt update",
        f"  $apt install {names}",
        "fi",
    ]


def _boost(parts: Iterable[str]) -> list[str]:
    named = ("test" if part == "unit_test_framework" else part for part in parts)
    return [
        f"libboost-{part.replace('_', '-')}-dev" for part in named if part == "test" or _BOOST_PARTS.fullmatch(part)
    ]
