# yaml-language-server: $schema=ci-bot.schema.json
# This repository's own policy. It names no GPU, so on GitHub the examples are built and not tested.
# A line such as this one sends their tests to a GPU:
#   - {name: h100, arch: "9.0", labels: [self-hosted, linux, h100]}
version: 1
gate: gpu-ci
runners:
  - {name: hosted, labels: [ubuntu-24.04]}
