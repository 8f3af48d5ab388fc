name: codex
role: Codex, a coding agent. Reads, explains, reviews and edits the code in the workspace.
driver: codex
# model: NAME                # a step's own `model` wins
# driver_config:
#   command: [/path/to/program, --extra-flag]
#   env: {NAME: "${VALUE}"}
