"""Calls examples/grpc with gRPC's own Python client, and prints one word for each thing that works.

usage: grpc_client.py ADDRESS
"""

import queue
import sys

import grpc

channel = grpc.insecure_channel(sys.argv[1], options=[("grpc.enable_http_proxy", 0)])


def method(kind: str, name: str):
    # A reply is one short string, after its tag and its length.
    return getattr(channel, kind)(f"/helloworld.Greeter/{name}", response_deserializer=lambda reply: reply[2:].decode())


def request(name: str, times: int = 0, pause_ms: int = 0) -> bytes:
    """Each number must be under 128."""
    return bytes([0x0A, len(name), *name.encode(), 0x10, times, 0x18, pause_ms])


def failure(call) -> str:
    try:
        list(call())
    except grpc.RpcError as error:
        return error.code().name
    return "none"


say, keep_saying = method("unary_unary", "SayHello"), method("unary_stream", "KeepSayingHello")
assert say(request("Ada")) == "Hello Ada"
assert list(keep_saying(request("Ada", 3))) == ["Hello Ada"] * 3
assert method("stream_unary", "SayHelloToAll")(map(request, "ab")) == "Hello a, b"
names = queue.Queue()
replies = method("stream_stream", "SayHelloToEach")(map(request, iter(names.get, None)))
for name in "abc":
    names.put(name)
    assert next(replies) == f"Hello {name}"
names.put(None)
assert list(replies) == []
print("four kinds")

print(failure(lambda: say(request(""))), failure(lambda: method("unary_unary", "Missing")(b"")))
print(failure(lambda: keep_saying(request("Ada", 0, 100), timeout=0.3)))
survivor, cancelled = keep_saying(request("Ada", 10, 100)), [keep_saying(request("Ada", 0, 100)) for _ in range(150)]
for call in cancelled:
    next(call)
    call.cancel()
print(len(list(survivor)), say(request("again")))
