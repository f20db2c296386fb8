name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # The checks install Debian's packages, as root.
    container:
      image: rust:1.95-bookworm
      options: --security-opt seccomp=unconfined # Docker's filter refuses io_uring.
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - run: rustup target add aarch64-apple-darwin aarch64-unknown-linux-gnu
      - run: .ci/run all

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked --all-features --no-fail-fast

  oldest-rust:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.89 --profile minimal
      - run: cargo +1.89 check --locked --workspace --all-features
