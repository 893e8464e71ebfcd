name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - id: check
        name: The tag, the crates, the chart and the Python package name one version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/stokehold/Chart.yaml
          grep -Fx "appVersion: $version" charts/stokehold/Chart.yaml
          grep -Fx "__version__ = \"$version\"" python/src/stokehold/_version.py
          echo "version=$version" >>"$GITHUB_OUTPUT"

  # The binary and the adapter are taken out of the image, so that it, the archive and the wheel are one build.
  linux:
    needs: version
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag "stokehold:$ARCH" .
      - run: docker run --rm "stokehold:$ARCH" run --example tasks -- 1 2
      - run: |
          mkdir dist
          docker cp "$(docker create "stokehold:$ARCH"):/usr/local/bin/." .
          tar -czf "dist/stoke-$VERSION-$ARCH-linux.tar.gz" stoke stokehold-spark.jar LICENSE
          docker save --output "dist/image-$ARCH.tar" "stokehold:$ARCH"
      - run: sudo tests/install/static stoke
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python/build-wheel stoke stokehold-spark.jar dist
      - name: The wheel installs and counts words
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/venv/bin/python" -c 'import stokehold'
          "$RUNNER_TEMP/venv/bin/stoke" run --example wordcount -- README.md
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: dist

  macos:
    needs: version
    runs-on: macos-15
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo run --locked --release -- run --example wordcount -- README.md
      - run: mkdir dist && tar -czf "dist/stoke-$VERSION-aarch64-macos.tar.gz" LICENSE -C target/release stoke
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - run: mvn --quiet --batch-mode --file spark-adapter package -DskipTests
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python/build-wheel target/release/stoke spark-adapter/target/stokehold-spark.jar dist
      - name: The wheel installs and counts words
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/venv/bin/python" -c 'import stokehold'
          "$RUNNER_TEMP/venv/bin/stoke" run --example wordcount -- README.md
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: dist

  publish:
    needs: [version, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      # The repository variable REGISTRY names the host, and the secret REGISTRY_TOKEN is needed unless it is GitHub's.
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Push the image
        run: |
          image=${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY,,}
          docker login --username "$GITHUB_ACTOR" --password-stdin "$REGISTRY" <<<"$REGISTRY_TOKEN"
          for arch in x86_64 aarch64; do
            docker load --input "dist/image-$arch.tar" && rm "dist/image-$arch.tar"
            docker tag "stokehold:$arch" "$image:$VERSION-$arch"
            docker push "$image:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$image:$VERSION" "$image:$VERSION"-{x86_64,aarch64}
          echo "IMAGE=$image" >>"$GITHUB_ENV"
      - name: Package the chart, with that image as its default
        run: |
          sed -i "s|^  repository: stokehold$|  repository: $IMAGE|" charts/stokehold/values.yaml
          helm package charts/stokehold --destination dist
      - run: (cd dist && sha256sum -- * >../SHA256SUMS)
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes SHA256SUMS dist/*
