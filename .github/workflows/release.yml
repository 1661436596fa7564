name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

env:
  # topo loads NVML with dlopen, which a static binary cannot do. So it links glibc dynamically,
  # at the oldest version that Rust supports (that of RHEL 7).
  GLIBC: "2.17"
  RUST: "1.95"

defaults:
  run:
    # Named, so that a failure inside a pipe fails the step.
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      TOPO: target/${{ matrix.target }}/release/topo
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install Rust and a linker for old glibc
        run: |
          rustup toolchain install "$RUST" --profile minimal
          rustup default "$RUST"
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.1 ziglang==0.17.1
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"

      - name: Test
        run: cargo test --locked

      - name: Build
        run: cargo zigbuild --locked --release --target "$TARGET.$GLIBC"

      - name: Verify the version and the glibc floor
        run: |
          version=$("$TOPO" --version)
          if [ "$version" != "topo ${GITHUB_REF_NAME#v}" ]; then
            echo "the tag is $GITHUB_REF_NAME, but the binary is $version" >&2
            exit 1
          fi
          if [[ "$(readelf --dynamic "$TOPO")" != *"[libc.so.6]"* ]]; then
            echo "the binary does not link glibc dynamically, so it cannot load NVML" >&2
            exit 1
          fi
          needed=$(readelf --version-info "$TOPO" | grep -oP 'Name: GLIBC_\K\S+' | sort -V | tail -n 1)
          if [ "$(printf '%s\n' "$needed" "$GLIBC" | sort -V | tail -n 1)" != "$GLIBC" ]; then
            echo "the binary needs glibc $needed, above the floor of $GLIBC" >&2
            exit 1
          fi
          "$TOPO" show example:dgx-h100

      - name: Pack
        run: |
          name="topo-$GITHUB_REF_NAME-$TARGET"
          mkdir -p dist "$name/completions" "$name/man"
          cp -r "$TOPO" LICENSE README.md docs "$name/"
          "$TOPO" completions bash > "$name/completions/topo.bash"
          "$TOPO" completions zsh > "$name/completions/_topo"
          "$TOPO" completions fish > "$name/completions/topo.fish"
          "$TOPO" man "$name/man"
          test -s "$name/man/topo.1"
          tar --owner=0 --group=0 --sort=name -czf "dist/$name.tar.gz" "$name"

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - name: Publish the archives and their checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          sha256sum topo-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            --prerelease="$PRERELEASE" topo-*.tar.gz SHA256SUMS
