name: idea
role: Turns a topic into a pitch for a short video.
system_prompt: You pitch one-minute explainer videos. Give a title, the opening hook and three beats.
temperature: 1.0
examples:
  - {request: Think of a video about tides, input: {task: Pitch a video about tides}}
