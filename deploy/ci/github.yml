# Copy this to .github/workflows/sandbox.yml, and set the repository's variables LNK_GIT_URL and LNK_GIT_TAG.
name: sandbox

on: pull_request

permissions:
  contents: read

jobs:
  sandbox:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache: false

      - name: Install lnk
        env:
          LNK_GIT_URL: ${{ vars.LNK_GIT_URL }}
          LNK_GIT_TAG: ${{ vars.LNK_GIT_TAG }}
        run: |
          git clone --depth 1 --branch "$LNK_GIT_TAG" -- "$LNK_GIT_URL" "$RUNNER_TEMP/lnk"
          make -C "$RUNNER_TEMP/lnk" install PREFIX="$HOME/.local"
          echo "$HOME/.local/bin" >> "$GITHUB_PATH"

      # lnk needs no privilege, and uses its Landlock back end here. The container back end has none of the gaps that
      # `lnk doctor` lists, and runs images. For that one, first run: lnk doctor profile apparmor | sudo apparmor_parser -r
      - name: Check the runner
        run: lnk doctor

      # A branch with no sandbox.toml has the policy that lnk then uses.
      - name: Read both policies
        run: |
          policy() {
            files=$(git ls-tree --name-only "$1" sandbox.toml)
            if [ -n "$files" ]; then git show "$1:sandbox.toml"; else echo 'mode = "workspace-write"'; fi
          }
          policy "refs/remotes/origin/$GITHUB_BASE_REF" > "$RUNNER_TEMP/base.toml"
          policy HEAD > "$RUNNER_TEMP/proposed.toml"

      - name: Fail if the change opens anything
        run: lnk sandbox diff "$RUNNER_TEMP/base.toml" "$RUNNER_TEMP/proposed.toml"

      - name: Try to get out of the sandboxes
        run: |
          lnk sandbox check --sandbox-file "$RUNNER_TEMP/base.toml" --junit "$RUNNER_TEMP/lnk-sandbox.xml"
          lnk agent harness check --harness claude --junit "$RUNNER_TEMP/lnk-harness.xml"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lnk-check
          path: ${{ runner.temp }}/lnk-*.xml
