name: count
description: Counts a text's words and lines.
params:
  text: null
steps:
  - id: words
    run: wc -w
    stdin: "{{param:text}}"
  - id: lines
    run: grep -c .
    stdin: "{{param:text}}"
answer: '{"words": {{step:words.output}}, "lines": {{step:lines.output}}}'
