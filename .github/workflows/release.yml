# Tests on Linux, macOS and Windows, and builds the collector and the wheels for each. A tag such as v0.2.0 also drafts a release.
name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: 0
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      # The files of released formats are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - name: Lint
        run: cargo clippy --locked --workspace --all-targets --features tickscope/tracing-enabled -- -D warnings
      # The tests in server/tests/e2e are for Linux on x86-64, and `.ci/test` below runs them.
      - name: Test the libraries
        if: matrix.runner != 'ubuntu-24.04'
        run: cargo test --locked --workspace --exclude tickscope-collector --no-fail-fast
      - name: Test the collector with a program
        run: |
          packages=(--locked -p tickscope-collector -p tickscope-test-portable --features tracing-enabled)
          cargo build "${packages[@]}"
          cargo test "${packages[@]}" --bin collector --test portable --no-fail-fast
      - name: Test all that needs Linux
        if: matrix.runner == 'ubuntu-24.04'
        env:
          SUDO: sudo
        # The runner's own setting forbids sampling, whose tests would then be skipped.
        run: |
          sudo sysctl kernel.perf_event_paranoid=2
          .ci/test

  build:
    strategy:
      matrix:
        include:
          # Linux builds in an old system, so that the binary needs no recent C library.
          - { runner: ubuntu-24.04, container: "rust:1.95.0-bullseye", target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95.0-bullseye", target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
      # The binary then needs no Visual C++ runtime beside it.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -Ctarget-feature=+crt-static
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo build --locked --release -p tickscope-collector --target "$TARGET"
      - name: Pack
        run: |
          name=tickscope-collector-$TARGET
          mkdir "$name" archives
          cp README.md LICENSE-APACHE LICENSE-MIT "$name"
          if [ "$RUNNER_OS" = Windows ]; then
            cp "target/$TARGET/release/collector.exe" "$name"
            7z a "archives/$name.zip" "$name"
          else
            cp "target/$TARGET/release/collector" "$name"
            tar -czf "archives/$name.tar.gz" "$name"
          fi
      - uses: astral-sh/setup-uv@v7
      - name: Build the wheels
        env:
          CARGO_BUILD_TARGET: ${{ matrix.target }}
        run: |
          COLLECTOR=$(echo "$PWD/tickscope-collector-$TARGET"/collector*)
          export COLLECTOR MATURIN_PEP517_ARGS=--compatibility=pypi
          for python in 3.10 3.11 3.12 3.13 3.14 3.14t; do
            uv build --wheel --python "$python" --out-dir archives --no-create-gitignore sdk/python
          done
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: archives

  release:
    if: github.ref_type == 'tag'
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum tickscope-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "docs/changelog.md says what is new." \
            tickscope-* SHA256SUMS
