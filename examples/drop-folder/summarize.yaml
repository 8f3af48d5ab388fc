name: summarize
description: Turns each document that is dropped in inbox/ into a summary.
on:
  files: inbox/*

steps:
  - id: read
    agent: file_op
    input: {op: read, path: "{{params.event.path}}"}

  - id: summary
    agent: react
    after: [read]
    prompt: Summarize this document in at most five bullet points, in its own language.
    input: {rounds: 0}

  - id: save
    agent: file_op
    input: {op: write, path: "summaries/{{params.event.name}}.md", content: "{{step:summary.result}}"}

answer: summary
