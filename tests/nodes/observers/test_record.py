import json

from switchboard.common.protocol.messages import WorkflowLog
from switchboard.nodes.observers.record import Records


def test_the_offset_is_found_by_name_past_logs_and_an_unfinished_line(tmp_path):
    event = WorkflowLog(offset=7, data={"offset": 99}).model_dump()
    rows = [json.dumps(event, sort_keys=True), WorkflowLog(message="outside any run").row()]
    records = Records(tmp_path, 1 << 20)
    records.append(rows)
    assert records.offset == 7
    with records.files[-1].open("a") as file:
        file.write('{"offset": 8')
    assert Records(tmp_path, 1 << 20).recover() == 7
    assert records.files[-1].read_text().splitlines() == rows
