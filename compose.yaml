# See docs/server.md.
name: switchboard

services:
  switchboard:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 40s
    shm_size: 1gb  # dora passes large messages through shared memory
    ports:
      - 127.0.0.1:8765:8765
    environment:
      TZ: ${TZ:-UTC}  # for schedules that name no time zone
    volumes:
      - ${PROJECT:-project}:/project
      - cache:/home/switchboard/.cache

  # Started only by `docker compose --profile ollama up`.
  ollama:
    image: ollama/ollama
    profiles: [ollama]
    restart: unless-stopped
    volumes:
      - ollama:/root/.ollama

volumes:
  project:
  cache:
  ollama:
