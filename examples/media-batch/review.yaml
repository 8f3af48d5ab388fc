name: preview
description: Make a preview, and shrink it until the review accepts it.

params:
  max_bytes: 25000

answer: review

steps:
  - id: draft
    run: ffmpeg -v error -y -i clips/01.mp4 preview.gif
  - id: review
    after: [draft]
    run: |
      bytes=$(wc -c < preview.gif)
      if [ $bytes -le {{params.max_bytes}} ]; then echo "APPROVED: $bytes bytes"; else echo "REJECTED: $bytes bytes"; fi
  - id: fix
    when: "{{step:review.output}} contains 'REJECTED'"
    run: |
      ffmpeg -v error -y -i preview.gif -vf scale=iw/2:-1 smaller.gif
      mv smaller.gif preview.gif
    until: {condition: "{{step:review.output}} contains 'APPROVED'", repeat: [review], max: 5}
