# Switchboard's default dataflow. Edit it by hand, or with `switchboard add` and `remove`.
#
# An agent NAME needs a node like those at the end, and three lines in the router: the inputs
# register_NAME and result_NAME, and the output NAME. `switchboard doctor` prints any that are missing.
# dora's short input form keeps only the last 10 messages, so busy inputs state a queue.
# A node that dies is back at once. If it keeps dying, the delay doubles up to `max_restart_delay`.
# To use `dora up` and `dora start` instead of `switchboard up`, first export DORA_ZENOH_MULTICAST=off.

nodes:
  # Plans requests, schedules steps and keeps the journal.
  - id: router
    path: switchboard-node
    args: router
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      keepalive: dora/timer/secs/60  # without a timer, dora stops a dataflow that is idle for two minutes
      query: {source: client/query, queue_size: 10000, queue_policy: backpressure}
      register_file_op: file_op/register_file_op
      result_file_op: {source: file_op/result_file_op, queue_size: 10000, queue_policy: backpressure}
      register_web_search: web_search/register_web_search
      result_web_search: {source: web_search/result_web_search, queue_size: 10000, queue_policy: backpressure}
      register_rss: rss/register_rss
      result_rss: {source: rss/result_rss, queue_size: 10000, queue_policy: backpressure}
      register_react: react/register_react
      result_react: {source: react/result_react, queue_size: 10000, queue_policy: backpressure}
      register_shell: shell/register_shell
      result_shell: {source: shell/result_shell, queue_size: 10000, queue_policy: backpressure}
      register_notify: notify/register_notify
      result_notify: {source: notify/result_notify, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - init
      - reply
      - workflow_status
      - file_op
      - web_search
      - rss
      - react
      - shell
      - notify

  # Serves HTTP, MCP and the workbench, and starts pipelines on their schedules and triggers.
  - id: client
    path: switchboard-node
    args: client
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      reply: {source: router/reply, queue_size: 10000, queue_policy: backpressure}
      workflow_status: {source: router/workflow_status, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - query

  # Prints one line per event.
  - id: status-node
    path: switchboard-node
    args: status
    max_log_size: 16MB
    max_rotated_files: 1
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      workflow_status: {source: router/workflow_status, queue_size: 10000, queue_policy: backpressure}

  # Writes every event to .switchboard/records.
  - id: record
    path: switchboard-node
    args: record
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      workflow_status: {source: router/workflow_status, queue_size: 10000, queue_policy: backpressure}

  # Serves the embedded model, when no endpoint is configured and a step first needs one.
  - id: model
    path: switchboard-node
    args: model
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init

  # Reads and changes files inside the workspace.
  - id: file_op
    path: switchboard-node
    args: file_op
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init
      file_op: {source: router/file_op, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - register_file_op
      - result_file_op

  # Searches the web and reads pages.
  - id: web_search
    path: switchboard-node
    args: web_search
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init
      web_search: {source: router/web_search, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - register_web_search
      - result_web_search

  # Reads feeds.
  - id: rss
    path: switchboard-node
    args: rss
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init
      rss: {source: router/rss, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - register_rss
      - result_rss

  # Writes, and revises with its own critique.
  - id: react
    path: switchboard-node
    args: react
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init
      react: {source: router/react, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - register_react
      - result_react

  # Runs commands.
  - id: shell
    path: switchboard-node
    args: shell
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init
      shell: {source: router/shell, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - register_shell
      - result_shell

  # Posts to chat, mail or a webhook.
  - id: notify
    path: switchboard-node
    args: notify
    restart_policy: on-failure
    restart_delay: 0.05
    max_restart_delay: 2
    restart_window: 20
    inputs:
      init: router/init
      notify: {source: router/notify, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - register_notify
      - result_notify
