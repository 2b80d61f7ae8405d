name: kind
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # The runner has docker, kubectl and helm already.
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          install_only: true
      - run: pip install -e '.[test]'
      - run: tests/kind.sh
