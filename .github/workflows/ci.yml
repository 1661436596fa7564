name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian, since .ci/run installs Debian's packages.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: rustfmt, clippy with warnings denied, and cargo test --locked
        run: bash .ci/run
