#!/bin/sh
# Generates 40 one-second clips, and damages one of them.
set -e
mkdir -p clips
ffmpeg -v error -y -f lavfi -i testsrc2=size=320x240:rate=10:duration=40 -c:v mpeg4 -g 10 -q:v 4 \
  -f segment -segment_time 1 -segment_start_number 1 -reset_timestamps 1 clips/%02d.mp4
echo "not a video" > clips/17.mp4
