"""Every stated limit. Input past one is refused at once."""

MIB = 1 << 20

REQUEST_BYTES = 24 * MIB  # one HTTP body or file
HOOK_BYTES = 5 * MIB  # a webhook's payload, which is read before its sender is known
UPLOAD_BYTES = 1024 * MIB  # one file that is attached, or read as a value
ATTACHMENTS = 100  # per run
QUERY_CHARS = 200_000  # a request in words
MESSAGE_BYTES = 32 * MIB  # one row between nodes; dora itself stops at 64 MiB
FETCH_BYTES = 10 * MIB  # one page or feed
STEPS = 50_000  # per run, items and child steps included
OPEN_RUNS = 2_000  # runs that are running at once
NESTING = 64
YAML_NODES = 1_000_000  # values in a file once its aliases are expanded
PIPELINE_DEPTH = 10  # sub-pipelines of sub-pipelines
CALL_DEPTH = 6  # child steps of child steps
STDOUT_BYTES = 12 * MIB  # of a command, in its result, which a later message may hold twice
STDERR_BYTES = 1 * MIB
LOG_BYTES = 4096 * MIB  # one stream of one command, on disk
OUTBOX_BYTES = 1 * MIB  # the entries that one command reports
COPY_BYTES = 2048 * MIB  # that a sandboxed command writes to its copy of the workspace
TEMPORARY_BYTES = 1024 * MIB  # in each of its temporary folders, which are in memory
PROCESSES = 2048  # of one sandboxed command
PROGRESS_CHARS = 256_000  # live output per attempt
PLAN_STEPS = 500  # that a model writes in one go
REPLY_CHARS = 2_000_000  # one reply of a model


def oversize(row: str) -> int:
    """A row's bytes if they are past MESSAGE_BYTES, and else 0. A short row is not encoded to find out."""
    if len(row) * 4 <= MESSAGE_BYTES:
        return 0
    size = len(row.encode())
    return size if size > MESSAGE_BYTES else 0
