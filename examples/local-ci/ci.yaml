name: local-ci
description: Check, build and publish wordfreq.

params:
  version: 1.0.0
  tools: [ruff, pytest]  # installed into a cached environment; [] uses those on PATH

stages:
  - name: check
    mode: parallel
    steps:
      - id: lint
        run: ruff check .
        input: {packages: "{{params.tools}}"}
      - id: test
        run: pytest -q
        input: {packages: "{{params.tools}}"}

  - name: build
    steps:
      - id: build
        run: |
          mkdir -p dist
          python3 -m zipapp src --main wordfreq:main --output dist/wordfreq-{{params.version}}.pyz
          echo "it works" | python3 dist/wordfreq-{{params.version}}.pyz

  - name: changelog
    steps:
      - id: commits
        run: git log -20 --format='- %s' -- .
      - id: draft
        agent: react
        prompt: |
          Write a short changelog for wordfreq {{params.version}} from these commits:
          {{step:commits.output}}
      - id: changelog
        agent: file_op
        input: {op: write, path: dist/CHANGELOG.md, content: "{{step:draft.result}}"}

  - name: release
    steps:
      - id: publish
        approve: true
        run: |
          mkdir -p published/{{params.version}}
          cp dist/wordfreq-{{params.version}}.pyz dist/CHANGELOG.md published/{{params.version}}/
          ls published/{{params.version}}/*
