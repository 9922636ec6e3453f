# On a tag such as v0.1.0: binaries and plugins for a GitHub release, and an image for two platforms.
# Set the variables REGISTRY and IMAGE (its path there), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.IMAGE }}
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      # bubblewrap needs user namespaces.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/run

  binaries:
    needs: test
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, name: linux-amd64}
          - {os: ubuntu-24.04-arm, name: linux-arm64}
    runs-on: ${{ matrix.os }}
    # As in deploy/Dockerfile. Its glibc is the oldest that deploy/build-host works with.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: deploy/build-host
      - run: mkdir dist && tar -czf "dist/wopf-${{ matrix.name }}.tar.gz" LICENSE -C target/release wopf
      - if: matrix.name == 'linux-amd64'
        run: for plugin in plugins/*; do target/release/wopf build "$plugin" -o "dist/${plugin#plugins/}.wasm"; done
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.name }}", path: dist}

  images:
    needs: test
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, name: amd64}
          - {os: ubuntu-24.04-arm, name: arm64}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with: {registry: "${{ vars.REGISTRY }}", username: "${{ secrets.REGISTRY_USER }}", password: "${{ secrets.REGISTRY_PASSWORD }}"}
      - if: matrix.name == 'amd64'
        uses: mamba-org/setup-micromamba@v2
      - if: matrix.name == 'amd64'
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal && tests/layout.py
      - run: docker build --push -f deploy/Dockerfile -t "$IMAGE:${GITHUB_REF_NAME#v}-${{ matrix.name }}" .

  publish:
    needs: [binaries, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: docker/login-action@v3
        with: {registry: "${{ vars.REGISTRY }}", username: "${{ secrets.REGISTRY_USER }}", password: "${{ secrets.REGISTRY_PASSWORD }}"}
      - run: |
          tagged="$IMAGE:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create -t "$tagged" "$tagged-amd64" "$tagged-arm64"
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - run: cd dist && sha256sum -- * > ../SHA256SUMS && gh release create "$GITHUB_REF_NAME" --generate-notes ./* ../SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
