FROM debian:bookworm-slim

# Add the programs that your pipelines run. libgomp1 is for the embedded model.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git libgomp1 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/source
RUN python3 -m venv /opt/switchboard \
    && /opt/switchboard/bin/pip install --no-cache-dir /tmp/source \
    && ln -s /opt/switchboard/bin/switchboard /usr/local/bin/ \
    && rm -rf /tmp/source

RUN useradd --create-home --uid 1000 switchboard \
    && install -d -o switchboard -g switchboard /project /home/switchboard/.cache
USER switchboard
WORKDIR /project
VOLUME /project

ENV LANG=C.UTF-8 SWITCHBOARD_CLIENT_ADDRESS=0.0.0.0 SWITCHBOARD_CLIENT_PORT=8765
EXPOSE 8765
HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD switchboard status --json | grep -q '"ready": true'

# The link that `up` prints holds the token, and so stays out of the logs. `switchboard status` shows it.
CMD ["sh", "-c", "exec switchboard up --no-open >/dev/null"]
