#!/bin/bash
# Writes the reports in this folder with the real programs. It needs g++, CTest, googletest and Catch2 3, and takes
# the flags that find those in CXXFLAGS. The reports here are from CMake 4.4, googletest 1.18 and Catch2 3.16.
cd "$(dirname "$0")" || exit
here=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
g++ -std=c++17 $CXXFLAGS googletest.cpp -o "$work/googletest" -lgtest_main -lgtest -pthread || exit
g++ -std=c++17 $CXXFLAGS catch2.cpp -o "$work/unit" -lCatch2Main -lCatch2 || exit
cp ctest.cmake "$work/CTestTestfile.cmake"
cd "$work" || exit

./googletest --gtest_output="xml:$here/googletest.xml"
NO_DRIVER=1 ./googletest --gtest_filter=Gemm.Passes --gtest_output="xml:$here/googletest_environment.xml"
for tag in green red crash; do
  ./unit "[$tag]" --order decl --reporter "junit::out=$here/catch2_$tag.xml"
done
ctest --output-junit "$here/ctest.xml"
echo 'add_test(unit ./googletest --gtest_filter=Gemm.Passes:Gemm.FailsTwice)' > CTestTestfile.cmake
ctest --output-junit "$here/ctest_of_googletest.xml"
exit 0
