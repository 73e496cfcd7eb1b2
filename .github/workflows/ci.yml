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
    timeout-minutes: 45
    # .ci/run is written for Debian. The tests that build and mount images need root's privileges.
    container:
      image: debian:12
      options: --privileged
    steps:
      - name: Install Python and git
        run: apt-get update -qq && apt-get install -qq -y --no-install-recommends ca-certificates git python3-dev python3-venv
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Let git use a checkout that the runner's user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
