name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba
          init-shell: none
      # .ci/run wants root on Debian. The tests make namespaces, cgroups and containers of their own, and run lnk from many paths.
      - name: Run .ci/run
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          docker run --rm --init --privileged --cgroupns host --volume "$PWD:/checkout:ro" --volume /var/tmp --volume /tmp \
            --volume "$RUNNER_TEMP/micromamba:/usr/local/bin/micromamba:ro" golang:1.26-bookworm \
            sh -ec 'cp -R /checkout /lnk && chmod 1777 /tmp /var/tmp && exec /lnk/.ci/run'
