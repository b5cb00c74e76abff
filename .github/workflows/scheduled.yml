name: Scheduled
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the released notebooks are read from history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make .venv/dev
      - run: for tool in modelopt triton; do .venv/bin/trtlab install --tool="$tool"; done
      - run: make test-scheduled
