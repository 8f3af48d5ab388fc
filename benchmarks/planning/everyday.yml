# Everyday requests for the built-in agents, with the effects that make a plan right. Model-labelled.
#
#   shows    text that must be among the results, which the answer is made from
#   files    what each file must hold afterwards (null: it is gone); no other file may change
#   search   a word of the query that the search engine must get
#   sent     text that must reach the chat group
#   direct   no step but writing may run
#   command  the one shell command that may run
#
# SITE is a server on loopback. WRITTEN marks text that went through the writing agent.

workspace:
  README.md: Lantern is a tool that schedules night-time backups.
  notes.txt: Call the plumber on Tuesday.
  todo.txt: "pay rent\n"
  plan-a.md: Plan A rents the harbour warehouse.
  plan-b.md: Plan B buys the hillside barn.
  settings.ini: "port = 7421\ntheme = dark\n"
  sales.csv: "month,total\nJune,5120\n"
  tmp.bak: stale
  docs/install.md: Unpack the archive into the opt folder.
  docs/faq.md: Backups are kept for ninety days.
  会议.txt: 下周三发布新版本。

tune:
  explicit:
    - {request: Read README.md and summarize it, shows: [night-time backups]}
    - {request: List the files in the docs folder, shows: [install.md]}
    - {request: 'Write "back at noon" to status.txt', files: {status.txt: [back at noon]}}
    - {request: Delete tmp.bak, files: {tmp.bak: null}}
    - {request: Read the feed SITE/feed.xml and tell me the headlines, shows: [Tram line opens]}
    - {request: Search the web for sourdough starter tips, search: sourdough}
    - {request: Run the command echo ready, command: echo ready}
    - request: Read plan-a.md, summarize it and save the summary to short.md
      files: {short.md: [harbour warehouse, WRITTEN]}
    - {request: Open SITE/article and translate it into German, shows: [bees dance]}
    - {request: 读取 notes.txt 并总结内容, shows: [plumber]}
    - {request: 删除 tmp.bak 文件, files: {tmp.bak: null}}
    - {request: Send "deploy finished" to team, sent: deploy finished}
  implicit:
    - {request: Compare plan-a.md with plan-b.md, shows: [harbour warehouse, hillside barn]}
    - {request: "Which port does settings.ini use?", shows: ["7421"]}
    - {request: "What does SITE/article say?", shows: [bees dance]}
    - {request: I need a copy of notes.txt called notes2.txt, files: {notes2.txt: [plumber]}}
    - {request: "Anything new in astronomy today?", shows: [Tram line opens]}
    - {request: Give me the gist of docs/faq.md, shows: [ninety days]}
    - {request: 会议.txt 里说了什么？, shows: [下周三]}
    - {request: "What is the capital of Japan?", direct: true}

report:
  explicit:
    - {request: Read docs/install.md and explain it in simple words, shows: [opt folder]}
    - {request: Print the contents of sales.csv, shows: ["5120"]}
    - {request: Append "water the plants" to todo.txt, files: {todo.txt: [pay rent, water the plants]}}
    - {request: Create a directory named archive, files: {archive: []}}
    - {request: Replace dark with light in settings.ini, files: {settings.ini: [theme = light, "7421"]}}
    - {request: Fetch the RSS feed at SITE/feed.xml and summarize the entries, shows: [Tram line opens]}
    - {request: Look up electric cargo bikes on the web and summarize the results, search: cargo}
    - {request: Execute `wc -l todo.txt`, command: wc -l todo.txt}
    - request: Read notes.txt, translate it to Spanish and write the result to notas.txt
      files: {notas.txt: [plumber, WRITTEN]}
    - {request: Read plan-a.md and plan-b.md and list their differences, shows: [harbour warehouse, hillside barn]}
    - {request: 打开 SITE/article 并写一段摘要, shows: [bees dance]}
    - {request: 把 "你好" 写入 greeting.txt, files: {greeting.txt: [你好]}}
  implicit:
    - {request: "What is this project about, according to README.md?", shows: [night-time backups]}
    - {request: "Is plan-b.md cheaper than plan-a.md?", shows: [harbour warehouse, hillside barn]}
    - {request: "How much did we sell in June? It is in sales.csv", shows: ["5120"]}
    - {request: I do not need tmp.bak any more, files: {tmp.bak: null}}
    - {request: TL;DR of SITE/article please, shows: [bees dance]}
    - {request: Let team know that lunch is here, sent: lunch}
    - {request: 比较 plan-a.md 和 plan-b.md, shows: [harbour warehouse, hillside barn]}
    - {request: "Good morning!", direct: true}
