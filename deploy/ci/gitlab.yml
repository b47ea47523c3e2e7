# Add this to .gitlab-ci.yml, and set the variable LNK_IMAGE to an image that holds lnk and git.
# The runner needs no privilege: without user namespaces, lnk uses its Landlock back end. The container back end has none of
# the gaps that `lnk doctor` lists, and runs images. lnk's docs/ci.md says how to build the image, and how to get that back end.
sandbox:
  image:
    name: $LNK_IMAGE
    entrypoint: [""]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - lnk doctor
    # The checkout is another user's. A branch with no sandbox.toml has the policy that lnk then uses.
    - |
      repo() { git -c safe.directory="$CI_PROJECT_DIR" "$@"; }
      policy() {
        files=$(repo ls-tree --name-only "$1" sandbox.toml)
        if [ -n "$files" ]; then repo show "$1:sandbox.toml"; else echo 'mode = "workspace-write"'; fi
      }
      policies=$(mktemp -d)
      repo fetch --depth 1 origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
      policy FETCH_HEAD > "$policies/base.toml"
      policy HEAD > "$policies/proposed.toml"
    - lnk sandbox diff "$policies/base.toml" "$policies/proposed.toml"
    - lnk sandbox check --sandbox-file "$policies/base.toml" --junit lnk-sandbox.xml
    - lnk agent harness check --harness claude --junit lnk-harness.xml
  artifacts:
    when: always
    reports:
      junit: [lnk-sandbox.xml, lnk-harness.xml]
