name: GPU
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test:
    # A fork's code must never reach our own machine.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        include:
          - { name: tensorrt-10, edition: tensorrt, package: "tensorrt==10.16.*" }
          - { name: tensorrt-11, edition: tensorrt, package: "tensorrt==11.*" }
          - { name: tensorrt-rtx, edition: tensorrt-rtx, package: tensorrt-rtx }
    env:
      TRTLAB_TENSORRT: ${{ matrix.edition }}
      GPU_PACKAGES: "'${{ matrix.package }}'"
    steps:
      - uses: actions/checkout@v4
      - run: make .venv/dev
      - run: for tool in modelopt triton; do .venv/bin/trtlab install --tool="$tool"; done
      - run: make test-gpu
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.name }}
          path: |
            build/junit.xml
            build/failed/
