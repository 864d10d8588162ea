"""A motionless robot on Cyclone DDS, without ROS. `support.cyclone` runs it.

Its argument is JSON: `types` (the fields of each message), `sends` (topic: [type, values]) and `hears`
(topic: type). It prints each message that it hears as one line of JSON, [topic, values].
"""

import dataclasses
import json
import re
import resource
import sys
import time
from functools import cache

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

SETUP = json.loads(sys.argv[1])


def fields(kind):
    """(name, type, length) of each field. The length is None for a single value, and "" for a sequence."""
    for line in re.split("[;\n]", SETUP["types"][kind]):
        element, length, name = re.fullmatch(r"([\w/]+)(?:\[(\d*)\])? (\w+)", line.strip()).groups()
        nested = element[0].isupper()
        yield name, f"{kind.split('/')[0]}/{element}" if nested else element, length


@cache
def idl_type(kind):
    if kind not in SETUP["types"]:
        return str if kind == "string" else getattr(types, kind)
    members = {}
    for name, element, length in fields(kind):
        members[name] = idl_type(element)
        if length is not None:
            members[name] = (
                types.array[members[name], int(length)] if length else types.sequence[members[name]]
            )
    package, name = kind.split("/")
    return make_idl_struct(f"{name}_", f"{package}::msg::dds_::{name}_", members)


def make(kind, value):
    """A message from nested dicts and lists. What they leave out is zero."""
    if kind not in SETUP["types"]:
        return value or ("" if kind == "string" else 0)
    members = {}
    for name, element, length in fields(kind):
        given = (value or {}).get(name)
        if length is None:
            members[name] = make(element, given)
        else:
            items = list(given or ())
            members[name] = [make(element, each) for each in items + [None] * (int(length or 0) - len(items))]
    return idl_type(kind)(**members)


def main():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    participant = DomainParticipant(SETUP["domain"])
    qos = Qos(Policy.Reliability.Reliable(10**8), Policy.History.KeepLast(1000))

    def topic(name, kind):
        return Topic(participant, f"rt/{name}", idl_type(kind))

    writers = [
        (DataWriter(participant, topic(name, kind)), make(kind, values))
        for name, (kind, values) in SETUP["sends"].items()
    ]
    readers = {name: DataReader(participant, topic(name, kind), qos) for name, kind in SETUP["hears"].items()}
    print(json.dumps(["ready", {}]), flush=True)
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < SETUP["seconds"]:
        for writer, message in writers:
            if hasattr(message, "tick"):
                message.tick = 1 + int(elapsed * 1000)
            writer.write(message)
        for name, reader in readers.items():
            for message in reader.take(100):
                if message.sample_info.valid_data:
                    print(json.dumps([name, dataclasses.asdict(message)], default=list), flush=True)
        time.sleep(0.02)


main()
