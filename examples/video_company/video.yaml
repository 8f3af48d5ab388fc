# A topic becomes an edited script, which is published to published/ once you approve.
#
#   switchboard add agents
#   switchboard run video.yaml --set topic="Why bread rises"
name: video
params:
  topic: null
steps:
  - id: idea
    agent: idea
    prompt: "Pitch one video about: {{params.topic}}"
  - id: script
    agent: writer
    after: [idea]
    prompt: |
      Write the script for the pitch. If the editor has left notes below, follow them.
      {{step:edit.output}}
  - id: edit
    agent: editor
    prompt: "Review this script:\n{{step:script.result}}"
    until: {condition: "{{step:edit.output}} contains 'VERDICT: READY'", repeat: [script], max: 3}
  - id: publish
    agent: publisher
    prompt: "Publish this script:\n{{step:script.result}}"
    after: [edit]
