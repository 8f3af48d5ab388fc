# Implements a change in a git repository, reviews it, fixes what the review found, and runs the tests.
#
#   switchboard add agents
#   switchboard run change.yaml --workspace ~/my-repo --allow write \
#     --set change="Add a --quiet flag" --set tests=tests
name: change
params:
  change: null
  tests: .
steps:
  - id: implement
    agent: developer
    prompt: "{{params.change}}"
  - id: review
    agent: reviewer
    prompt: "Review the uncommitted work. It is meant to do this: {{params.change}}"
    after: [implement]
  - id: fix
    agent: developer
    prompt: "Fix what this review found:\n{{step:review.result}}"
    when: "not {{step:review.output}} contains 'VERDICT: SHIP'"
  - id: verify
    run: python3 -B -m unittest discover -s {{params.tests}} && git status --short
    after: [review, fix]
