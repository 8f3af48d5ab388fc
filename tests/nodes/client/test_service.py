import json

from switchboard.common.protocol.commands import Reply
from switchboard.nodes.client.service import RawReply, read_reply


def test_a_reply_is_read_by_its_fields_names_in_any_order():
    result = {"result": [10**30, "中"], "id": "inner"}
    reply = read_reply(json.dumps({"result": result, "error": ',"result":', "id": "outer"}, indent=1))
    assert (reply.id, reply.error, json.loads(bytes(reply.result))) == ("outer", ',"result":', result)


def test_every_field_of_a_reply_is_read():
    assert set(RawReply.__struct_fields__) == set(Reply.model_fields)
