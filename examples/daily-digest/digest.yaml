name: daily-digest
description: Every morning, reads Chinese and English AI feeds and posts a digest of what is new.
schedule: {cron: "0 8 * * *", timezone: Asia/Shanghai}

params:
  language: English

steps:
  # Entries count as seen only once the whole run has succeeded, so a failed post loses none.
  - id: news
    agent: rss
    input:
      url: [qbitai, solidot, techcrunch-ai, hugging-face]
      new_only: true
      limit: 20

  - id: best
    agent: react
    when: "{{step:news.result}}"
    prompt: Choose the three most important entries about AI. Reply with their links only, one on each line.
    input: {rounds: 0}

  # A page that cannot be read leaves its entry's summary to go by.
  - id: articles
    agent: web_search
    when: "{{step:best.result}}"
    for_each: "{{step:best.result}}"
    input: {op: open, url: "{{item}}", links: false}
    continue_on_failure: true

  - id: digest
    agent: react
    when: "{{step:news.result}}"
    after: [articles]
    prompt: >-
      Write a news digest in {{params.language}}, in Markdown. Start with a short paragraph on each article.
      Then give every other entry one line. Link each to its source, and name any feed that was unavailable.

  - id: post
    agent: notify
    when: "{{step:digest.result}}"
    input: {to: team, title: AI digest, text: "{{step:digest.result}}"}

answer: digest
