name: media-batch
description: Make a small copy of every clip.

params:
  width: 160

steps:
  - id: folder
    run: mkdir -p small
  - id: convert
    after: [folder]
    for_each: clips/*.mp4
    max_parallel: 4
    run: ffmpeg -v error -y -i {{item}} -vf scale={{params.width}}:-2 small/{{item.name}}
    sources: "{{item}}"
    outputs: small/{{item.name}}
  - id: report
    after: [convert]
    run: echo "$(ls small | wc -l) clips are in small/"
