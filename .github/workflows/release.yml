name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # It runs the dependencies' build scripts, so it holds no right to publish. Each architecture builds on a machine of
  # its own, since the tests and `make dist` run the binary.
  build:
    strategy:
      matrix:
        include:
        - {arch: amd64, runner: ubuntu-24.04}
        - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    outputs:
      image: ${{ steps.name.outputs.image }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
        persist-credentials: false
    - name: Install Rust
      run: |
        rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$rust" --profile minimal
        rustup default "$rust"
    - name: Name the image
      id: name
      run: |
        version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
        if [[ $GITHUB_REF_NAME != "v$version" ]]; then
          echo "the tag is $GITHUB_REF_NAME, but Cargo.toml says $version" >&2
          exit 1
        fi
        echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:$version" >>"$GITHUB_OUTPUT"
    - run: make test-offline
    - run: make dist IMAGE="$IMAGE"
      env:
        IMAGE: ${{ steps.name.outputs.image }}
    - run: test/dist dist
    - uses: actions/upload-artifact@v4
      with:
        name: dist-${{ matrix.arch }}
        path: dist
        if-no-files-found: error

  merge:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v4
      with:
        pattern: dist-*
        path: parts
    - run: scripts/merge-dist dist parts/*
    - uses: actions/upload-artifact@v4
      with:
        name: dist
        path: dist
        if-no-files-found: error

  publish:
    needs: [build, merge]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      IMAGE: ${{ needs.build.outputs.image }}
    steps:
    - uses: actions/download-artifact@v4
      with:
        name: dist
    - run: sha256sum --check --strict SHA256SUMS
    - name: Push the image
      run: |
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        tags=()
        for archive in image-*.tar; do
          tag=$IMAGE-$(basename "${archive#image-}" .tar)
          docker load --input "$archive"
          docker tag "$IMAGE" "$tag"
          docker push "$tag"
          tags+=("$tag")
        done
        docker buildx imagetools create --tag "$IMAGE" "${tags[@]}"
    - name: Draft the release
      run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes ./*
