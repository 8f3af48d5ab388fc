# A plain agent and a plain client, wired by hand. The marked lines are all that the router needs.

env:
  DORA_ZENOH_MULTICAST: "off"

nodes:
  - id: router
    path: switchboard-node
    args: router
    restart_policy: on-failure
    inputs:
      query: {source: client/query, queue_size: 10000, queue_policy: backpressure}
      query_plain: plain_client/query                     # the client
      register_word_count: word_count/register_word_count # the agent
      result_word_count: word_count/result_word_count     # the agent
    outputs:
      - init
      - reply
      - workflow_status
      - word_count                                        # the agent

  - id: word_count
    path: python
    args: agent.py
    restart_policy: on-failure
    inputs:
      init: router/init
      word_count: router/word_count
    outputs:
      - register_word_count
      - result_word_count

  - id: plain_client
    path: python
    args: client.py
    inputs:
      workflow_status: {source: router/workflow_status, queue_size: 10000}
    outputs:
      - query

  # HTTP, for the `switchboard` command.
  - id: client
    path: switchboard-node
    args: client
    restart_policy: on-failure
    inputs:
      reply: {source: router/reply, queue_size: 10000, queue_policy: backpressure}
      workflow_status: {source: router/workflow_status, queue_size: 10000, queue_policy: backpressure}
    outputs:
      - query

  # The embedded model, which plans the request unless an endpoint is configured.
  - id: model
    path: switchboard-node
    args: model
    restart_policy: on-failure
    inputs:
      init: router/init
